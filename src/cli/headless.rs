//! A run without a screen: progress on stderr, and the summary on stdout.

use super::{page, print, print_json, say};
use crate::load::Metric;
use crate::record::{Entry, EventKind, Record, Verdict};
use crate::report::{Report, json, text};
use crate::stats::Totals;
use crate::timeline::Timeline;
use crate::units::{Celsius, show};
use anyhow::Result;
use std::sync::mpsc::{Receiver, SyncSender, channel, sync_channel};
use std::time::{Duration, Instant};

/// Writes from a thread, and drops lines rather than wait, so that a full pipe never holds up the run.
pub struct ProgressPrinter {
    lines: SyncSender<String>,
    done: Receiver<()>,
    started: Instant,
    /// When each target's progress was last given.
    told: Vec<Option<Instant>>,
    /// It tells only of errors.
    is_quiet: bool,
}

impl ProgressPrinter {
    pub fn start(is_quiet: bool) -> std::io::Result<Self> {
        let (lines, queue) = sync_channel::<String>(256);
        let (writing, done) = channel();
        std::thread::Builder::new().name("iodyno-stderr".into()).spawn(move || {
            let _writing = writing;
            for line in queue {
                say(line);
            }
        })?;
        Ok(Self { lines, done, started: Instant::now(), told: Vec::new(), is_quiet })
    }

    pub fn tell(&mut self, timeline: &Timeline, entry: &Entry) {
        if self.is_quiet && !matches!(&entry.record, Record::Event(event) if event.kind == EventKind::Error) {
            return;
        }
        let history = entry.target.map(|target| &timeline.targets[target]);
        let words = match (&entry.record, history, entry.target) {
            (Record::Event(event), ..) => format!("{}: {}", event.kind.name(), event.message),
            (Record::Second(second), Some(history), Some(target)) if second.totals.span.as_secs() > 0.5 => {
                // Seldom, once it is clear that the run is a long one.
                let is_long = self.started.elapsed() >= Duration::from_secs(30);
                let pause = Duration::from_millis(if is_long { 9900 } else { 900 });
                self.told.resize(timeline.targets.len(), None);
                if self.told[target].is_some_and(|then| then.elapsed() < pause) {
                    return;
                }
                self.told[target] = Some(Instant::now());
                let step = history.status.progress.as_ref().map(|at| {
                    format!("step {}/{}{} ", at.step, at.steps, if at.rest.open { "+" } else { "" })
                });
                let latency = if timeline.has_only_counters() { Metric::Mean } else { Metric::P99 };
                let phrases = |totals: &Totals, metrics: &[Metric]| -> Vec<String> {
                    metrics.iter().filter_map(|metric| metric.phrase_of(totals)).collect()
                };
                let streams =
                    history.segments.get(second.segment).map_or(&[][..], |step| &step.segment.streams);
                let mut figures = Vec::new();
                if streams.len() > 1 {
                    for (place, stream) in streams.iter().enumerate() {
                        let own = phrases(&second.totals.only(place), &[Metric::Iops, latency]);
                        figures.push(format!("{} {}", stream.name, own.join(" ")));
                    }
                } else {
                    figures = phrases(&second.totals, &[Metric::Iops, Metric::Bandwidth, latency]);
                }
                figures.extend(phrases(&second.totals, &[Metric::Watts]));
                figures
                    .extend(second.totals.gauges.temperature_c.mean().map(|mean| Celsius(mean).to_string()));
                let title =
                    show::or_unknown(history.segments.get(second.segment), |step| step.segment.title());
                format!("{}{title}: {}", step.unwrap_or_default(), figures.join(", "))
            }
            _ => return,
        };
        let name = timeline.prefix_for(entry.target);
        let _ = self.lines.try_send(format!("{:>7}  {}{words}", entry.at.clock(), name));
    }

    pub fn finish(self) {
        drop(self.lines);
        let _ = self.done.recv_timeout(Duration::from_millis(500));
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SummaryForm {
    Text,
    /// Where stdout is taken.
    TextOnStderr,
    Json,
    OnlyTroubles,
}

/// How to go on with a run that was stopped before its end.
fn way_to_resume(timeline: &Timeline) -> Option<String> {
    let can_go_on = timeline.info.recording.is_some() && timeline.outcome.as_ref()?.can_go_on;
    can_go_on.then(|| format!("To go on from here: iodyno resume {}", timeline.info.id))
}

/// Prints the summary, and gives the run's exit status.
pub fn summarise(timeline: &Timeline, form: SummaryForm) -> Result<u8> {
    let as_json = form == SummaryForm::Json;
    let is_lost = timeline.outcome.as_ref().is_some_and(|outcome| outcome.outputs.has_lost_recording);
    let recording = if is_lost { None } else { timeline.info.recording.as_ref() };
    let recorded = recording.map(|path| format!("Recorded in {path}"));
    if as_json {
        print_json(&json::summary(timeline))?;
    } else if form != SummaryForm::OnlyTroubles {
        let mut page = page();
        let last_lines: Vec<String> = recorded.iter().cloned().chain(way_to_resume(timeline)).collect();
        text::write(&mut page, &Report::of(&[timeline]), text::Detail::Summary, &last_lines);
        if form == SummaryForm::Text {
            print(page.finish())?;
        } else {
            for line in page.finish().lines() {
                say(line);
            }
        }
    }
    let Some(outcome) = &timeline.outcome else {
        say(
            "iodyno: the run's process ended without a word, as if killed; what it had recorded can be opened",
        );
        return Ok(1);
    };
    for trouble in outcome.outputs.failures.iter().chain(&outcome.outputs.remarks) {
        say(format!("iodyno: {trouble}"));
    }
    if as_json || (form == SummaryForm::OnlyTroubles && outcome.exit_status != 0) {
        for finding in timeline.targets.iter().flat_map(|history| &history.findings) {
            if finding.verdict().is_some_and(|verdict| verdict != Verdict::Pass) {
                say(format!("{}: {}", finding.tag(), finding.message));
            }
        }
        if let Some(recorded) = recorded {
            say(recorded);
        }
    }
    Ok(outcome.exit_status)
}
