//! The screen, memory, and sessions of a day and more.

use crate::Spread;
use crate::support::{Lab, Terminal, number, segments};
use std::sync::atomic::Ordering;
use std::time::Instant;

fn status(process: u32, field: &str) -> f64 {
    let text = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
    text.lines()
        .find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse().ok())
        .unwrap_or(0.0)
}

fn cpu_s(lab: &Lab, process: u32) -> f64 {
    lab.shell(&format!("awk '{{print ($14 + $15) / 100}}' /proc/{process}/stat")).parse().unwrap()
}

fn millis(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64() * 1e3
}

fn answer_ms(terminal: &mut Terminal, keys: &str, words: &str) -> f64 {
    millis(|| assert!(terminal.press(keys).expect(words).process() > 0))
}

/// What a screen costs while it runs for so long.
fn screen_cost(lab: &Lab, terminal: &mut Terminal, seconds: f64) -> String {
    let used = |terminal: &Terminal| {
        (cpu_s(lab, terminal.process()), terminal.received_bytes.load(Ordering::Relaxed) as f64)
    };
    let before = used(terminal);
    let after = used(terminal.wait(seconds));
    format!(
        "{:.1}% of a core, {:.1} kB/s",
        (after.0 - before.0) / seconds * 100.0,
        (after.1 - before.1) / seconds / 1e3
    )
}

/// Seconds and peak MiB of one command.
fn measured(lab: &Lab, arguments: &str) -> (f64, f64) {
    let started = Instant::now();
    let mut peak_kib = 0f64;
    let mut child = lab.spawn(&format!("{arguments} >/dev/null 2>&1"));
    while child.try_wait().unwrap().is_none() {
        peak_kib = peak_kib.max(status(child.id(), "VmHWM:"));
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    assert!(child.wait().unwrap().success(), "{arguments}");
    (started.elapsed().as_secs_f64(), peak_kib / 1024.0)
}

pub fn screen(lab: &Lab) {
    lab.shell("truncate -s 1G sparse");
    let open = |flags: &str| Terminal::sized(lab, &format!("run sparse {flags}"), 200, 50);
    let mut first_frames = Vec::new();
    let mut turns = Vec::new();
    for _ in 0..7 {
        let started = Instant::now();
        let mut terminal = open("");
        first_frames.push(answer_ms(&mut terminal, "", "Steps").max(started.elapsed().as_secs_f64() * 1e3));
        turns.push(answer_ms(terminal.wait(0.3), "]", "▸QD 2◂"));
        terminal.press("q").exits(0);
    }
    println!(
        "start to first frame {:.0} ms; key to the changed load on screen {:.0} ms",
        Spread::from_iter(first_frames),
        Spread::from_iter(turns)
    );
    let iops = |summary: serde_json::Value| number(&segments(&summary)[0]["iops"]);
    let kept = (0..7).map(|_| {
        open("--qd 128 --duration 2").exits(0);
        iops(lab.recorded("").unwrap()) / iops(lab.run("sparse --qd 128 --duration 2"))
    });
    println!("IOPS with the screen over those without: {}", kept.collect::<Spread>());
    let mut terminal = open("--qd 128");
    println!("the first minute at 200x50: {}", screen_cost(lab, terminal.expect("Steps"), 60.0));
    terminal.press("q").exits(0);
}

pub fn memory(lab: &Lab) {
    for flags in ["sim:null --qd 128", "sim:null --rate 1G --qd 128", "--size 64M --qd 32 --read 70"] {
        println!("{flags}: {:.1} MiB", measured(lab, &format!("run {flags} --duration 3")).1);
    }
}

/// The dearest stream to store: reads and writes, each timed from submission and from the due time.
pub fn days(lab: &Lab, count: u32, rate: u32) {
    let (_, run_mib) = measured(
        lab,
        &format!("run sim:ssd --read 70 --rate {rate} --arrivals poisson --duration {count}d --record long"),
    );
    println!(
        "{count} d at {rate} IOPS: {:.0} MB on disk, {run_mib:.0} MiB to run",
        lab.path("long").metadata().unwrap().len() as f64 / 1e6
    );
    for (form, flags) in [("text", ""), ("HTML", "--html long.html")] {
        let (seconds, mib) = measured(lab, &format!("report long {flags}"));
        println!("report as {form}: {seconds:.2} s, {mib:.0} MiB");
    }
    let mut terminal = Terminal::sized(lab, "replay long", 200, 50);
    let opened = answer_ms(&mut terminal, "", "REPLAY");
    let end = format!("{}:", count * 24 - 1);
    terminal.press("G").expect(&format!("{}:00:00 of", count * 24));
    let seeks: Spread =
        (1..=9).map(|back| answer_ms(&mut terminal, ",", &format!("{end}59:{} of", 60 - back))).collect();
    println!(
        "replay opens in {opened:.0} ms and seeks back, near the end, in {seeks:.0} ms; {:.0} MiB",
        status(terminal.process(), "VmHWM:") / 1024.0
    );
    println!(
        "playing there at 200x50: {}",
        screen_cost(lab, terminal.press(&"\x1b[D".repeat(6)).press(" ").wait(2.0), 20.0)
    );
    println!(
        "the same, zoomed out to all of it: {}",
        screen_cost(lab, terminal.press("zzzzzzzz").wait(1.0), 10.0)
    );
    terminal.press("q").exits(0);
}

/// Twenty minutes of random keys. What the two processes hold should stay flat.
pub fn soak(lab: &Lab) {
    let keys = [
        "]",
        "[",
        "[",
        "+",
        "-",
        "-",
        "-",
        " ",
        "\t",
        "z",
        "Z",
        "r",
        "R",
        "nnote\r",
        "??",
        ":qd 4 threads 2 bs 4k rate 2k\r",
        ":read 50\r",
        ":read 100\r",
        ":bs 64k\r",
        "b,,b",
    ];
    let mut terminal = Terminal::sized(lab, "run --size 64M --rate 2k --qd 4", 200, 50);
    let mut random = 1u64;
    let screen = terminal.expect("Steps").process();
    let run: u32 = lab.shell(&format!("pgrep -P {screen}")).parse().unwrap();
    for minute in 1..=crate::setting("MINUTES", 20.0) as u32 {
        for _ in 0..120 {
            random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            terminal.press(keys[(random >> 33) as usize % keys.len()]).wait(0.5);
        }
        let held = |process| {
            format!(
                "{:.1} MiB, {} threads, {} descriptors",
                status(process, "VmRSS:") / 1024.0,
                status(process, "Threads:"),
                lab.shell(&format!("ls /proc/{process}/fd | wc -l"))
            )
        };
        println!("minute {minute}: run {}; screen {}", held(run), held(screen));
    }
    terminal.press("\x03").exits(130);
}
