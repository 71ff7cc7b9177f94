//! Every view as text, and at every size.

use super::{PLAIN, drawn, from_flags, from_plan, line, live_at, rehearse, ui};
use crate::board::{BoardReading, DriveRow, DriveState};
use crate::command::Command;
use crate::load::Limit;
use crate::plan::{Plan, PlanInputs};
use crate::record::Entry;
use crate::run::RunOptions;
use crate::stats::{DepthTime, Histogram};
use crate::store::RecordingPath;
use crate::tui::board::BoardScreen;
use crate::tui::*;
use crate::units::{Bytes, Celsius, SizeOrPercent};
use crossterm::event::KeyCode;
use ratatui::backend::TestBackend;

fn snapshot(name: &str, screen: &TestBackend) {
    let area = screen.buffer().area;
    insta::with_settings!({snapshot_path => "../../../tests/snapshots", prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!(format!("{name}-{}x{}", area.width, area.height), screen);
    });
}

fn snapshots(name: &str, timeline: &Timeline, ui: &UiState, review: Option<&ReplayState>) {
    for size in [(80, 24), (200, 50)] {
        snapshot(name, &drawn(Scene { timeline, ui, review }, size));
    }
}

fn stepped() -> (Timeline, Vec<Entry>) {
    let note = (Nanos::secs(30), Command::Note("fan off".into()));
    let depths = (1..=6).map(|step| line(20 + step * 6, &format!("qd {}", 2 << step)));
    let script = [line(20, "pattern random read 100 bs 4k qd 2"), note].into_iter().chain(depths).collect();
    rehearse(
        RunOptions {
            size: Some(SizeOrPercent::Bytes(Bytes::gib(1))),
            ..from_flags("sim:ssd", "pattern seq, read 0, bs 128k, qd 8", 63)
        },
        script,
    )
}

#[test]
fn every_view_has_its_picture_and_no_size_panics() {
    let session = stepped();
    let timeline = live_at(&session, Nanos::secs(62));
    for view in [View::Live, View::Latency, View::Curve, View::Drive, View::Events, View::Map] {
        snapshots(&view.name().to_lowercase(), &timeline, &ui(&timeline, view), None);
    }
    snapshots("help", &timeline, &UiState { help: true, ..ui(&timeline, View::Live) }, None);
    let asking = Prompt {
        kind: PromptKind::Confirm { risk: "Writing would destroy it.".into(), word: "write".into() },
        typed: "wr".into(),
    };
    for timeline in [&timeline, &live_at(&session, Nanos::ZERO), &session.0] {
        for (view, zoom) in View::ALL.into_iter().zip([0, 2, 9].into_iter().cycle()) {
            let ui = UiState {
                zoom,
                help: zoom == 0,
                prompt: (zoom == 9).then(|| asking.clone()),
                ..ui(timeline, view)
            };
            for size in [0, 1, 39, 40, 41, 79, 121, 500]
                .into_iter()
                .flat_map(|width| [0, 1, 9, 10, 11, 13, 35].map(|height| (width, height)))
            {
                assert_eq!(
                    drawn(Scene { timeline, ui: &ui, review: None }, size).buffer().area.as_size(),
                    size.into()
                );
            }
        }
    }
}

#[test]
fn steady_state_grids_and_the_overview_have_their_pictures() {
    let settling =
        live_at(&rehearse(from_flags("sim:ssd", "read 0, qd 32", 131), Vec::new()), Nanos::secs(130));
    snapshots("steady", &settling, &ui(&settling, View::Steady), None);
    let plan = Plan::from_preset("snia-iops", &PlanInputs::default()).unwrap();
    let options = RunOptions {
        shorten: 600.0,
        size: Some(SizeOrPercent::Bytes(Bytes::mib(512))),
        ..from_plan(plan, 48)
    };
    let snia = live_at(&rehearse(options, Vec::new()), Nanos::secs(44));
    snapshots("grid", &snia, &ui(&snia, View::Curve), None);
    snapshots("rounds", &snia, &ui(&snia, View::Steady), None);
    let options =
        RunOptions { targets: vec!["sim:ssd".into(); 3], ..from_flags("sim:ssd", "read 0, qd 8", 11) };
    let slowed = (Nanos::secs(5), Command::Line(Focus { target: 1, stream: 0 }, "ps 2".into()));
    let three = live_at(&rehearse(options, vec![slowed]), Nanos::secs(10));
    snapshots("overview", &three, &ui(&three, View::Overview), None);
    assert!(
        drawn(Scene { timeline: &three, ui: &ui(&three, View::Overview), review: None }, (80, 24))
            .to_string()
            .contains("lags")
    );
}

#[test]
fn a_plans_own_charts_and_a_batch_have_their_pictures_and_no_size_panics() {
    let preset = |name: &str, targets: usize, shorten: f64| RunOptions {
        targets: vec!["sim:ssd".into(); targets],
        shorten,
        skip_precondition: name == "mixed",
        size: Some(SizeOrPercent::Bytes(Bytes::mib(64))),

        ..from_plan(
            Plan {
                required: Limit::parse_list("iops>=7k,max<=1s").unwrap(),
                ..Plan::from_preset(name, &PlanInputs::default()).unwrap()
            },
            60,
        )
    };
    let cases = [
        ("mixed", preset("mixed", 1, 600.0), View::Curve),
        ("bars", preset("quick", 1, 100.0), View::Curve),
        ("batch", preset("quick", 3, 100.0), View::Overview),
    ];
    for (name, options, view) in cases {
        let timeline = live_at(&rehearse(options, Vec::new()), Nanos::secs(60));
        snapshots(name, &timeline, &ui(&timeline, view), None);
        for view in [View::Curve, view] {
            for size in [(40, 10), (41, 14), (80, 11), (121, 35), (500, 13)] {
                drawn(Scene { timeline: &timeline, ui: &ui(&timeline, view), review: None }, size);
            }
        }
    }
}

#[test]
fn several_streams_have_their_pictures_and_no_size_panics() {
    let mut script = vec![
        line(3, "pattern random read 100 bs 4k rate 20k qd 64"),
        line(10, "add writer read 0 bs 128k rate 2MB/s"),
    ];
    for (index, rate) in (0..).zip([5, 20, 50, 100]) {
        script.push(line(16 + index * 6, &format!("writer rate {rate}MB/s")));
    }
    script.push(line(40, "writer hold main.p99=250us"));
    let options = RunOptions {
        size: Some(SizeOrPercent::Bytes(Bytes::mib(256))),
        ..from_flags("sim:ssd", "pattern seq, read 0, bs 128k, qd 8", 61)
    };
    let timeline = live_at(&rehearse(options, script), Nanos::secs(60));
    let on_writer = |view| UiState { dial: Dial::ALL.len() + Dial::Rate as usize, ..ui(&timeline, view) };
    snapshots("streams", &timeline, &on_writer(View::Live), None);
    snapshots("interference", &timeline, &on_writer(View::Curve), None);
    for followed in [Followed::Named("writer".into()), Followed::Named("gone".into()), Followed::All] {
        for view in View::ALL {
            let ui = UiState { followed: followed.clone(), ..on_writer(view) };
            for size in [(40, 10), (41, 14), (80, 11), (121, 35), (500, 13)] {
                let screen = drawn(Scene { timeline: &timeline, ui: &ui, review: None }, size);
                assert!(screen.to_string().contains("q quit"), "{view:?} at {size:?}:\n{screen}");
            }
        }
    }
}

#[test]
fn the_board_has_its_picture_and_no_size_panics() {
    let row = |name: &str, holds: &str, iops: u64| {
        let mut second = Totals { span: Nanos::SECOND, ..Totals::default() };
        let tally = second.stream_mut(0);
        tally.operations.read.latency = Histogram::mean_only(iops, Nanos::micros(iops * 340));
        tally.operations.read.bytes = iops * 4096;
        tally.depth_time = DepthTime::of(Nanos::micros(iops * 340));
        DriveRow {
            is_replacement: false,
            name: name.into(),
            node: name.into(),
            holds: holds.into(),
            state: DriveState::Counted,
            in_all: second.clone(),
            depth: second.depth(),
            is_stalled: false,
            second,
            p99_ns: (iops > 0).then_some(1.9e6),
            iops: (0..60).map(|at| iops as f64 * if (30..40).contains(&at) { 3.0 } else { 1.0 }).collect(),
            recent_depth: iops as f64 * 340e-6,
            temperature: Some(Celsius(41.0)),
        }
    };
    let rows = vec![
        row("sda", "/backup", 0),
        row("nvme0n1", "/", 152),
        row("nvme1n1", "/var/lib/postgresql", 12_400),
    ];
    let screen = BoardScreen {
        reading: BoardReading { at: Nanos::secs(75), rows, untimed_because: None },
        chosen: None,
        notice: None,
    };
    for (width, height) in [(80, 24), (200, 50), (0, 0), (1, 1), (20, 4), (41, 5)] {
        let mut terminal = ratatui::Terminal::new(TestBackend::new(width, height)).unwrap();
        terminal.draw(|frame| screen.draw(frame, PLAIN)).unwrap();
        if width >= 80 {
            snapshot("board", terminal.backend());
        }
    }
}

#[test]
fn spikes_have_their_picture() {
    let options = RunOptions {
        size: Some(SizeOrPercent::Bytes(Bytes::mib(64))),
        ..from_flags("sim:ssd", "read 50, rate 300, arrivals poisson, slow 94us", 21)
    };
    let timeline = live_at(&rehearse(options, Vec::new()), Nanos::secs(20));
    assert!(!timeline.targets[0].spikes.listed.is_empty());
    snapshots("spikes", &timeline, &ui(&timeline, View::Spikes), None);
}

#[test]
fn ascii_and_no_colour_leave_nothing_else() {
    let timeline = live_at(&stepped(), Nanos::secs(62));
    for view in View::ALL {
        let ui = UiState { look: Appearance { colour: false, ascii: true }, ..ui(&timeline, view) };
        let screen = drawn(Scene { timeline: &timeline, ui: &ui, review: None }, (160, 45));
        assert!(screen.buffer().content.iter().all(|cell| cell.symbol().is_ascii()
            && cell.fg == Default::default()
            && cell.bg == Default::default()));
        assert_eq!(
            screen.to_string().matches('?').count(),
            1 + usize::from([View::Events, View::Live].contains(&view)),
            "every glyph has a twin: {screen}"
        );
    }
}

#[test]
fn a_one_second_gap_in_a_day_stays_visible_and_a_range_is_exact() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("day");
    let options = RunOptions {
        record: Some(RecordingPath::File(path.clone())),
        polling: crate::run::SensorPolling::Off,
        ..from_flags("sim:ssd", "rate 20", 86_400)
    };
    rehearse(
        options,
        [40_000_300, 40_001_300].map(|millis| (Nanos::millis(millis), Command::TogglePause)).into(),
    );
    let mut review = ReplayState::open(&path).unwrap();
    let chart = crate::chart::time::TimeWindow::recent(&review.playback.timeline, 0, None, 60, 2).iops();
    assert_eq!(chart.series[1].dots().filter(|dot| dot.low == 0.0).count(), 1);
    let range = review.playback.range(0, Nanos::secs(1007)..Nanos::secs(31_013), &[]).unwrap();
    assert_eq!((range.span, range.all().ios()), (Nanos::secs(30_006), 30_006 * 20));
    let ui = UiState { role: ScreenRole::Replay, zoom: 4, ..ui(&review.playback.timeline, View::Live) };
    for key in "g]]m]".chars().chain(['.'; 90]) {
        review.press(KeyCode::Char(key), &ui).unwrap();
    }
    snapshots("replay", &review.playback.timeline, &ui, Some(&review));
}
