-- Format 2, which has the tables of format 1 and adds `trim_ios`, `checkpoints` and `capture`. Times are nanoseconds from the session's start. `seq` gives the order of rows across tables.

CREATE TABLE journal (
    seq INTEGER PRIMARY KEY,
    at_ns INTEGER NOT NULL,
    target INTEGER,
    kind TEXT NOT NULL,
    data TEXT NOT NULL
);
CREATE INDEX journal_by_time ON journal (at_ns);

CREATE TABLE ticks (
    target INTEGER NOT NULL,
    tick INTEGER NOT NULL,
    read_ios INTEGER NOT NULL,
    write_ios INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    depth_us INTEGER NOT NULL,
    oldest_us INTEGER NOT NULL,
    backlog INTEGER NOT NULL,
    trim_ios INTEGER NOT NULL,
    PRIMARY KEY (tick, target)
) WITHOUT ROWID;

CREATE TABLE seconds (
    seq INTEGER PRIMARY KEY,
    target INTEGER NOT NULL,
    segment INTEGER NOT NULL,
    start_ns INTEGER NOT NULL,
    end_ns INTEGER NOT NULL,
    read_ios INTEGER NOT NULL,
    write_ios INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    p50_us REAL,
    p99_us REAL,
    max_us REAL,
    temperature_c REAL,
    power_w REAL,
    totals BLOB NOT NULL,
    trim_ios INTEGER NOT NULL
);
CREATE INDEX seconds_by_end ON seconds (end_ns);

CREATE TABLE minutes (
    seq INTEGER PRIMARY KEY,
    target INTEGER NOT NULL,
    segment INTEGER NOT NULL,
    start_ns INTEGER NOT NULL,
    end_ns INTEGER NOT NULL,
    read_ios INTEGER NOT NULL,
    write_ios INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    p50_us REAL,
    p99_us REAL,
    max_us REAL,
    temperature_c REAL,
    power_w REAL,
    totals BLOB NOT NULL,
    trim_ios INTEGER NOT NULL
);
CREATE INDEX minutes_by_end ON minutes (end_ns);

CREATE TABLE checkpoints (
    target INTEGER NOT NULL,
    part TEXT NOT NULL,
    state TEXT NOT NULL,
    PRIMARY KEY (part, target)
);

CREATE TABLE capture (
    id INTEGER PRIMARY KEY,
    start_ns INTEGER NOT NULL,
    ios INTEGER NOT NULL,
    data BLOB NOT NULL
);
