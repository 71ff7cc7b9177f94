//! What must hold whatever keys are pressed.

use super::{by_hand, drawn, line, live_at, rehearse, ui};
use crate::command::Command;
use crate::report::json;
use crate::run::Options;
use crate::store::Destination;
use crate::target::Consent;
use crate::testing::seeded;
use crate::timeline::Playback;
use crate::tui::keys::Effect;
use crate::tui::*;
use crate::units::{Bytes, Extent};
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
        let session = rehearse(Options { offset, size, consent: Consent::from_flags(allowed, &[]), ..by_hand(file.path(), "rate 2000, qd 4", 60) }, script);
        let after = std::fs::read(&file).unwrap();
        prop_assert!(after.len() == before.len() && after[..256 << 10] == before[..256 << 10] && after[768 << 10..] == before[768 << 10..]);
        let steps = &live_at(&session, Nanos::NEVER).targets[0].segments;
        let wrote = steps.iter().any(|step| step.totals.all().write.ios() > 0);
        prop_assert!(wrote == (after != before) && (allowed || !wrote));
    }
}
