//! `cargo bench [-- NAME...]`: iodyno beside fio, in turn, on the same work in one run.
//!
//! `FIO` names the fio to use, `PAIRS` the turns of each, and `SECONDS_EACH` their length.

mod bare_ring;
mod causes;
mod contest;
mod generator;
mod long_runs;
mod paths;
mod power_cuts;
#[allow(dead_code, reason = "the test suite uses the rest")]
#[path = "../suite/support/mod.rs"]
mod support;
mod watching;

use support::Lab;

type Benchmark = fn(&Lab);

/// Each with whether it runs when none is named.
const ALL: [(&str, Benchmark, bool); 23] = [
    ("cpu", generator::cpu_bound, true),
    ("writes", paths::writes, true),
    ("paced", paths::paced, true),
    ("verifying", paths::verifying, true),
    ("large", paths::large_blocks, true),
    ("null", generator::own_cost, true),
    ("depths", generator::depths, true),
    ("device", generator::device_bound, true),
    ("link", paths::link, true),
    ("rates", generator::rates, true),
    ("screen", long_runs::screen, true),
    ("memory", long_runs::memory, true),
    ("day", |lab| long_runs::days(lab, 1, 2000), true),
    ("ten-days", |lab| long_runs::days(lab, 10, 200), false),
    ("passthrough", generator::passthrough, false),
    ("powercut", power_cuts::cost, false),
    ("watch", watching::cost, false),
    ("blktrace", watching::beside_blktrace, false),
    ("board", watching::idle_drives, false),
    ("causes", causes::injected, false),
    ("slow-region", causes::slow_region, false),
    ("quiet", causes::quiet, false),
    ("soak", long_runs::soak, false),
];

fn setting(name: &str, default: f64) -> f64 {
    std::env::var(name).map_or(default, |value| value.parse().expect("a number"))
}

fn is_in_guest() -> bool {
    std::env::var_os("IODYNO_GUEST").is_some()
}

/// Runs a benchmark in the virtual machine.
fn run_in_guest(lab: &Lab, name: &str) {
    let machine = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tools/nvme-vm");
    let settings = format!("IODYNO_GUEST=1 FIO=${{FIO:-fio}} PAIRS={} SECONDS_EACH=2", setting("PAIRS", 9.0));
    let benchmark = std::env::current_exe().unwrap();
    println!("{}", lab.shell(&format!("{machine} env {settings} {} {name}", benchmark.display())));
}

/// Some measurements, in order.
struct Spread(Vec<f64>);

impl FromIterator<f64> for Spread {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut values = Vec::from_iter(values);
        values.sort_by(f64::total_cmp);
        Self(values)
    }
}

impl Spread {
    fn median(&self) -> f64 {
        self.0[self.0.len() / 2].midpoint(self.0[(self.0.len() - 1) / 2])
    }
}

impl std::fmt::Display for Spread {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let digits = f.precision().unwrap_or(2);
        write!(
            f,
            "{:.digits$} ({:.digits$} to {:.digits$})",
            self.median(),
            self.0[0],
            self.0[self.0.len() - 1]
        )
    }
}

fn main() {
    let named: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    for (name, benchmark, usual) in ALL {
        if named.iter().any(|word| word == name) || (named.is_empty() && usual) {
            println!("\n== {name}");
            benchmark(&Lab::new());
        }
    }
}
