//! Screens and keys against real sessions, run in this process.

use super::keys::Effect;
use super::*;
use crate::command::Command;
use crate::plan::{Inputs, Step, presets};
use crate::record::{Action, Entry};
use crate::report::json;
use crate::run::{Inbox, Input, Options, Prepared, Work};
use crate::steady::Rule;
use crate::store::Destination;
use crate::target::Consent;
use crate::testing::{seeded, stream};
use crate::timeline::Playback;
use crate::units::{Bytes, Extent};
use crossterm::event::KeyCode;
use proptest::prelude::*;
use ratatui::backend::TestBackend;

const PLAIN: Look = Look { colour: true, ascii: false };

fn by_hand(target: impl Into<std::path::PathBuf>, settings: &str, seconds: u64) -> Options {
    let step =
        Step::new(Action::Load, vec![stream(settings)], Rule { round: Nanos::secs(5), ..Rule::default() });
    let id = format!("test-{}", crate::payload::unique());
    Options {
        duration: Some(Nanos::secs(seconds)),
        seed: 1,
        ..Options::new(vec![target.into()], Work::Hand(step), id)
    }
}

/// Runs a session with commands at given times, and gives how it began and all that followed.
fn rehearse(options: Options, mut script: Vec<(Nanos, Command)>) -> (Timeline, Vec<Entry>) {
    let (inbox, inputs) = Inbox::new();
    let mut session = Prepared::new(options, &mut |_, _, _| true).unwrap().start(&inbox, inputs).unwrap();
    let (start, mut entries) = (session.timeline.clone(), Vec::new());
    session.run(&mut |timeline, entry| {
        entries.push(entry.clone());
        script
            .extract_if(.., |(at, _)| *at <= timeline.now)
            .for_each(|(_, command)| assert!(inbox.send(Input::Command(0, command))));
    });
    (start, entries)
}

fn live_at((start, entries): &(Timeline, Vec<Entry>), now: Nanos) -> Timeline {
    let mut timeline = start.clone();
    entries.iter().filter(|entry| entry.at <= now).for_each(|entry| timeline.apply(entry.clone()));
    Timeline { now: if now == Nanos::NEVER { timeline.now } else { now }, ..timeline }
}

fn line(seconds: u64, typed: &str) -> (Nanos, Command) {
    (Nanos::secs(seconds), Command::Line(Focus::default(), typed.into()))
}

fn ui(timeline: &Timeline, view: View) -> Ui {
    Ui { view, ..Ui::new(Role::Owner, PLAIN, timeline, view) }
}

fn drawn(scene: Scene<'_>, (width, height): (u16, u16)) -> TestBackend {
    let mut terminal = ratatui::Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| chrome::draw(frame, scene)).unwrap();
    terminal.backend().clone()
}

fn snapshots(name: &str, timeline: &Timeline, ui: &Ui, review: Option<&Review>) {
    for size in [(80, 24), (200, 50)] {
        insta::with_settings!({snapshot_path => "../../tests/snapshots", prepend_module_to_snapshot => false, omit_expression => true}, {
            insta::assert_snapshot!(format!("{name}-{}x{}", size.0, size.1), drawn(Scene { timeline, ui, review }, size));
        });
    }
}

fn stepped() -> (Timeline, Vec<Entry>) {
    let note = (Nanos::secs(30), Command::Note("fan off".into()));
    let depths = (1..=6).map(|step| line(20 + step * 6, &format!("qd {}", 2 << step)));
    let script = [line(20, "pattern random read 100 bs 4k qd 2"), note].into_iter().chain(depths).collect();
    rehearse(
        Options {
            size: Some(Extent::Bytes(Bytes::gib(1))),
            ..by_hand("sim:ssd", "pattern seq, read 0, bs 128k, qd 8", 63)
        },
        script,
    )
}

#[test]
fn every_view_has_its_picture_and_no_size_panics() {
    let session = stepped();
    let timeline = live_at(&session, Nanos::secs(62));
    for view in [View::Live, View::Latency, View::Curve, View::Drive, View::Events] {
        snapshots(&view.name().to_lowercase(), &timeline, &ui(&timeline, view), None);
    }
    snapshots("help", &timeline, &Ui { help: true, ..ui(&timeline, View::Live) }, None);
    let asking = Prompt {
        kind: PromptKind::Confirm { risk: "Writing would destroy it.".into(), word: "write".into() },
        typed: "wr".into(),
    };
    for timeline in [&timeline, &live_at(&session, Nanos::ZERO), &session.0] {
        for (view, zoom) in View::ALL.into_iter().zip([0, 2, 9].into_iter().cycle()) {
            let ui = Ui {
                zoom,
                help: zoom == 0,
                prompt: Some(asking.clone()).filter(|_| zoom == 9),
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
    let settling = live_at(&rehearse(by_hand("sim:ssd", "read 0, qd 32", 131), Vec::new()), Nanos::secs(130));
    snapshots("steady", &settling, &ui(&settling, View::Steady), None);
    let work = Work::Plan(presets::read("snia-iops", &Inputs::default()).unwrap());
    let options = Options {
        work,
        shorten: 600.0,
        size: Some(Extent::Bytes(Bytes::mib(512))),
        ..by_hand("sim:ssd", "", 48)
    };
    let snia = live_at(&rehearse(options, Vec::new()), Nanos::secs(44));
    snapshots("grid", &snia, &ui(&snia, View::Curve), None);
    snapshots("rounds", &snia, &ui(&snia, View::Steady), None);
    let options = Options { targets: vec!["sim:ssd".into(); 3], ..by_hand("sim:ssd", "read 0, qd 8", 11) };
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
fn ascii_and_no_colour_leave_nothing_else() {
    let timeline = live_at(&stepped(), Nanos::secs(62));
    for view in View::ALL {
        let ui = Ui { look: Look { colour: false, ascii: true }, ..ui(&timeline, view) };
        let screen = drawn(Scene { timeline: &timeline, ui: &ui, review: None }, (160, 45));
        assert!(screen.buffer().content.iter().all(|cell| cell.symbol().is_ascii()
            && cell.fg == Default::default()
            && cell.bg == Default::default()));
        assert_eq!(
            screen.to_string().matches('?').count(),
            1 + usize::from(view == View::Events),
            "every glyph has a twin: {screen}"
        );
    }
}

#[test]
fn a_one_second_gap_in_a_day_stays_visible_and_a_range_is_exact() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("day");
    let options = Options {
        record: Some(Destination::File(path.clone())),
        polling: crate::run::Polling::Off,
        ..by_hand("sim:ssd", "rate 20", 86_400)
    };
    rehearse(
        options,
        [40_000_300, 40_001_300].map(|millis| (Nanos::millis(millis), Command::TogglePause)).into(),
    );
    let mut review = Review::open(&path).unwrap();
    let chart = crate::chart::time::Span::recent(&review.playback.timeline, 0, None, 60, 2).iops();
    assert_eq!(chart.series[1].dots().filter(|dot| dot.low == 0.0).count(), 1);
    let range = review.playback.range(0, Nanos::secs(1007)..Nanos::secs(31_013)).unwrap();
    assert_eq!((range.span, range.all().ios()), (Nanos::secs(30_006), 30_006 * 20));
    let ui = Ui { role: Role::Replay, zoom: 4, ..ui(&review.playback.timeline, View::Live) };
    "g]]m]".chars().chain(['.'; 90]).for_each(|key| review.press(KeyCode::Char(key), &ui).unwrap());
    snapshots("replay", &review.playback.timeline, &ui, Some(&review));
}

/// Keys and typed lines, with the milliseconds between them.
fn operator(pause_ms: std::ops::Range<u64>) -> impl Strategy<Value = Vec<(u64, String)>> {
    let lines = ":read 0\n|:read 50 verify on\n|:offset 0 size 100%\n|:size 9G\n|:bs 12k align 512\n|:pattern seq threads 3\n|:round 2s\n|nnote\n|<|<<|>|^|v|vv|]|[|+|-| |s|h";
    prop::collection::vec(
        (pause_ms, prop::sample::select(lines.split('|').map(String::from).collect::<Vec<_>>())),
        1..14,
    )
}

fn commands(keys: &[(u64, String)]) -> Vec<(Nanos, Command)> {
    let timeline = live_at(&rehearse(by_hand("sim:ssd", "rate 1", 1), Vec::new()), Nanos::NEVER);
    let (mut ui, mut at, mut script) = (ui(&timeline, View::Live), Nanos::ZERO, Vec::new());
    let code = |key| {
        [('<', KeyCode::Left), ('>', KeyCode::Right), ('^', KeyCode::Up), ('\n', KeyCode::Enter)]
            .iter()
            .find(|(c, _)| *c == key)
            .map(|(_, code)| *code)
    };
    for (pause_ms, keys) in keys {
        at += Nanos::millis(*pause_ms);
        for key in keys.chars().map(|key| {
            if key == 'v' && !keys.starts_with(':') {
                KeyCode::Down
            } else {
                code(key).unwrap_or(KeyCode::Char(key))
            }
        }) {
            if let Some(Effect::Send(command)) = ui.press(key.into(), &timeline, false) {
                script.push((at, command));
            }
        }
    }
    script
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn replay_gives_the_summary_and_the_screens_that_were_live(keys in operator(0..40_000), seconds in 1u64..1300, looks in prop::array::uniform4(0.0..1.0)) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("session");
        let options = Options { record: Some(Destination::File(path.clone())), ..by_hand("sim:ssd", "rate 100, qd 4", seconds) };
        let (session, mut playback) = (rehearse(options, commands(&keys)), Playback::open(&path).unwrap());
        let summary = |timeline: &Timeline| serde_json::to_string(&json::summary(timeline)).unwrap();
        prop_assert_eq!(summary(&playback.timeline), summary(&live_at(&session, Nanos::NEVER)));
        for (now, zoom) in looks.map(|share| playback.end.scaled(share)).into_iter().zip([0, 2, 5, 9]) {
            playback.seek(now).unwrap();
            let live = live_at(&session, now);
            for ui in View::ALL.map(|view| Ui { zoom, ..ui(&live, view) }) {
                let [then, again] = [&live, &playback.timeline].map(|timeline| drawn(Scene { timeline, ui: &ui, review: None }, (150, 40)));
                prop_assert!(then == again, "{then}\n{again}");
            }
        }
    }

    #[test]
    fn no_keys_change_a_byte_without_permission_or_outside_the_region(keys in operator(0..80), allowed: bool, answer in "yes|y|writ|") {
        let file = tempfile::NamedTempFile::new_in(std::env::current_exe().unwrap().parent().unwrap()).unwrap();
        let before: Vec<u8> = (0..1 << 20).map(|n: u32| (n % 251) as u8).collect();
        std::fs::write(&file, &before).unwrap();
        let mut script: Vec<_> = [line(0, "read 50")].into_iter().chain(commands(&keys)).flat_map(|(at, command)| [(at, command), (at, Command::Answer(answer.clone()))]).collect();
        script.push((script.last().unwrap().0 + Nanos::millis(200), Command::Stop(None)));
        let [offset, size] = [256, 512].map(|kib| Some(Extent::Bytes(Bytes::kib(kib))));
        rehearse(Options { offset, size, consent: Consent::from_flags(allowed, &[]), ..by_hand(file.path(), "rate 2000, qd 4", 60) }, script);
        let after = std::fs::read(&file).unwrap();
        prop_assert!(after.len() == before.len() && after[..256 << 10] == before[..256 << 10] && after[768 << 10..] == before[768 << 10..]);
        prop_assert!(allowed || after == before);
    }
}
