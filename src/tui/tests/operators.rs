//! What must hold whatever keys are pressed.

use super::{drawn, from_flags, line, live_at, rehearse, ui};
use crate::command::Command;
use crate::plan::{Plan, PlanInputs};
use crate::report::json;
use crate::run::RunOptions;
use crate::store::RecordingPath;
use crate::target::Consent;
use crate::testing::seeded;
use crate::timeline::Playback;
use crate::tui::keys::KeyEffect;
use crate::tui::*;
use crate::units::{Bytes, SizeOrPercent};
use crossterm::event::KeyCode;
use proptest::prelude::*;

/// Keys and typed lines, with the milliseconds between them.
fn operator(pause_ms: std::ops::Range<u64>) -> impl Strategy<Value = Vec<(u64, String)>> {
    let lines = ":read 0\n|:read 50 verify on\n|:offset 0 size 100%\n|:size 9G\n|:bs 12k align 512\n|:pattern seq threads 3\n|:round 2s\n|nnote\n|<|<<|>|^|v|vv|]|[|+|-| |s|h";
    prop::collection::vec(
        (pause_ms, prop::sample::select(lines.split('|').map(String::from).collect::<Vec<_>>())),
        1..14,
    )
}

fn commands(keys: &[(u64, String)]) -> Vec<(Nanos, Command)> {
    let timeline = live_at(&rehearse(from_flags("sim:ssd", "rate 1", 1), Vec::new()), Nanos::NEVER);
    let mut ui = ui(&timeline, View::Live);
    let mut at = Nanos::ZERO;
    let mut script = Vec::new();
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
            if let Some(KeyEffect::Send(command)) = ui.press(key.into(), &timeline, false) {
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
        let options = RunOptions { record: Some(RecordingPath::File(path.clone())), ..from_flags("sim:ssd", "rate 100, qd 4", seconds) };
        let mut script = commands(&keys);
// It may have been left paused.
script.push((Nanos::secs(seconds + 100), Command::Stop(None)));
let session = rehearse(options, script);
let mut playback = Playback::open(&path).unwrap();
        let summary = |timeline: &Timeline| serde_json::to_string(&json::summary(timeline)).unwrap();
        prop_assert_eq!(summary(&playback.timeline), summary(&live_at(&session, Nanos::NEVER)));
        for (now, zoom) in looks.map(|share| playback.end.scaled(share)).into_iter().zip([0, 2, 5, 9]) {
            playback.seek(now).unwrap();
            let live = live_at(&session, now);
            for ui in View::ALL.map(|view| UiState { zoom, ..ui(&live, view) }) {
                let [then, again] = [&live, &playback.timeline].map(|timeline| drawn(Scene { timeline, ui: &ui, review: None }, (150, 40)));
                prop_assert!(then == again, "{then}\n{again}");
            }
        }
    }

    #[test]
    fn keys_write_only_with_permission_and_inside_the_region(keys in operator(0..80), allowed: bool, sweeps: bool, answer in "yes|y|writ||write") {
        let folder = tempfile::tempdir_in(std::env::current_exe().unwrap().parent().unwrap()).unwrap();
        let file = folder.path().join("data");
let plan = folder.path().join("plan.toml");
        let before: Vec<u8> = (0..1 << 20).map(|n: u32| (n % 251) as u8).collect();
        std::fs::write(&file, &before).unwrap();
        std::fs::write(&plan, "[[step]]\nrate = 2000\nqd = { from = 1, to = 20, step = 1 }\nduration = 60").unwrap();
        // The first change comes alone, so that its writes have time to happen.
        let mut script = vec![line(0, "read 0"), (Nanos::ZERO, Command::Answer(answer.clone()))];
        for (at, command) in commands(&keys) {
            script.extend([command, Command::Answer(answer.clone())].map(|command| (at + Nanos::millis(500), command)));
        }
        script.push((script.last().unwrap().0 + Nanos::millis(700), Command::Stop(None)));
        let [offset, size] = [256, 512].map(|kib| Some(SizeOrPercent::Bytes(Bytes::kib(kib))));
        let mut options = RunOptions { offset, size, consent: Consent::from_flags(allowed, &[]), ..from_flags(&file, "rate 2000, qd 4", 60) };
        if sweeps {
            options.plan = Plan::from_file(&plan, &PlanInputs::default()).unwrap();
        }
        let session = rehearse(options, script);
        let after = std::fs::read(&file).unwrap();
        prop_assert!(after.len() == before.len() && after[..256 << 10] == before[..256 << 10] && after[768 << 10..] == before[768 << 10..]);
        let steps = &live_at(&session, Nanos::NEVER).targets[0].segments;
        let is_permitted = allowed || answer == "write";
        prop_assert_eq!(steps.iter().any(|step| step.totals.all().operations.write.ios() > 0), is_permitted);
        prop_assert_eq!(after != before, is_permitted);
    }
}

#[test]
fn a_rate_that_was_held_before_a_pause_does_not_outlive_a_cliff() {
    let options = from_flags("sim:consumer", "read 0, bs 128k, rate 1000, hold p99=1ms", 21);
    let pause = [6000, 6400].map(|millis| (Nanos::millis(millis), Command::TogglePause));
    let session = rehearse(options, pause.into());
    let held_at = |now| live_at(&session, now).targets[0].steps[0].hold.held_iops();
    assert_eq!([Nanos::secs(15), Nanos::NEVER].map(held_at), [Some(1000.0), None]);
}
