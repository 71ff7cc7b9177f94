//! Plans and job files: what they mean, and how they are refused.

use super::{fit, outline};
use crate::load::{Pattern, WorkAmount};
use crate::plan::source::PlanText;
use crate::plan::*;
use crate::units::Bytes;
use crate::units::Nanos;
use anyhow::Result;
use proptest::prelude::*;

fn read(name: &str, text: &str) -> Result<Plan> {
    let source = PlanText::new(name, text);
    let inputs = PlanInputs::default();
    if name.ends_with(".fio") { fio::read(&source, &inputs) } else { toml::read(&source, &inputs, 0) }
}

#[test]
fn sweeps_nest_in_the_stated_order() {
    let plan = read("p.toml", "[[step]]\nduration = 1\nqd = [1, 2]\nbs = ['4k', '8k']\norder = ['bs']\n[[step.step]]\n[[step.step]]\nread = 0").unwrap();
    let point = |bs, qd| ["read", "write"].map(|way| format!("rand {way} {bs} QD {qd}, for 1 s"));
    assert_eq!(outline(&plan), [point("4k", 1), point("4k", 2), point("8k", 1), point("8k", 2)].concat());
}

#[test]
fn errors_name_the_file_line_and_key() {
    let cases = [
        (
            "p.toml",
            "[[step]]\n\nduraton = 1",
            "p.toml, line 3, key \"duraton\": no such key here; did you mean \"duration\"?",
        ),
        ("p.toml", "[[step]]\nduration = 1\nqd = [1,\n 'lots']", "line 4, key \"qd\""),
        ("p.toml", "[[step]]\naction = 'fil'", "did you mean \"fill\"?"),
        ("p.toml", "[[step]]\nbs = 4k", "go in quotes"),
        ("p.toml", "[[step]]\nqd = 4", "would never end"),
        ("p.toml", "[[step]]\nduration = '${t}'", "not in [params]"),
        (
            "p.toml",
            "[[step]]\nduration = 1\nfinding = { kind = 'limits', at_most = { p99 = 5 } }",
            "needs its unit",
        ),
        ("p.toml", "[[step]]\nduration = 1\npower_cmd = 'x'", "cannot grant permission"),
        ("j.fio", "[a]\n[b]\nstonewall\nstartdelay=5", "line 2: after a stonewall"),
        (
            "j.fio",
            "[a]\nsize=${UNSET_A}\nbs=${UNSET_B}",
            "line 2: there is no value for ${UNSET_A}, ${UNSET_B};",
        ),
        ("j.fio", "[a]\nprio=1\n[b]\nzonemode=zbd", "j.fio, line 4: zonemode: zoned"),
        ("p.toml", "[[step]]\nduration=1\nfinding={kind='limits', at_most={p100.5='1ms'}}", "line 3"),
        ("j.fio", "[a]\nrw=trimwrite", "j.fio, line 2: rw"),
        ("j.fio", "[a]\n\niodeph=4", "line 3: \"iodeph\" is no fio option"),
        ("j.fio", "[a]\npre_read=1", "line 2: pre_read: it changes the load"),
        ("j.fio", "[a]\nsize=${NOT_SET_ANYWHERE}", "--set NOT_SET_ANYWHERE="),
    ];
    for (name, text, expected) in cases {
        let error = format!("{:#}", read(name, text).unwrap_err());
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_preset_in_a_step_keeps_its_engine() {
    assert!(read("p.toml", "[[step]]\npreset = 'etcd'").unwrap().wants_sync_engine);
}

#[test]
fn a_limit_that_could_never_be_measured_is_refused_beforehand() {
    let checked = |load: &str, metric: &str| {
        let text =
            format!("[[step]]\nduration=10\n{load}\nfinding={{kind='limits', at_most={{{metric}='1ms'}}}}");
        read("p.toml", &text).unwrap().fitted(&fit(512, 2)).map(drop).map_err(|error| format!("{error:#}"))
    };
    assert!(
        checked("rate=999", "p99_99")
            .unwrap_err()
            .contains("needs 10,000 I/Os, and there would be only 9990")
    );
    assert!(checked("ios=99", "p99").unwrap_err().contains("needs 100 I/Os"));
    assert!(checked("", "response_p99").unwrap_err().contains("needs a rate"));
    assert!(checked("read=0", "flush_p99").unwrap_err().contains("needs fdatasync"));
    assert_eq!([checked("rate=1000", "p99_99"), checked("", "p99_99")], [Ok(()), Ok(())]);
}

#[test]
fn a_job_sizes_its_file_and_a_shared_delay_is_waited_once() {
    let job =
        "[global]\nstartdelay=2\nsize=4m\n[a]\nnumjobs=3\noffset=1m\noffset_increment=8m\n[b]\nstonewall";
    let plan = read("j.fio", job).unwrap();
    assert_eq!(outline(&plan), ["idle", "seq read 4k QD 3 in 3 threads in 4M", "seq read 4k QD 1 in 4M"]);
    assert_eq!(plan.file_size(), Some(Bytes::mib(21)));
    assert_eq!(read("j.fio", "[a]\nsize=4m\n[b]\nsize=50%").unwrap().file_size(), None);
}

#[test]
fn fio_jobs_mean_what_they_mean_to_fio() {
    let job = "[global] ; shared\nioengine=libaio\niodepth=8\ntime_based\ntimeout=1m\n[one]\nreadwrite=randrw\nrate_iops=1k,\nnumjobs=2 # clones\n\
               [global]\nbs=4KiB\n[two]\nstonewall\nioengine=psync\nrw=rw\nrwmixread=10\nrwmixwrite=25\nexec_prerun=reboot";
    let plan = read("j.fio", job).unwrap();
    assert_eq!(
        outline(&plan),
        ["rand 50/50 4k QD 16 in 2 threads reads≤2.05k IOPS, for 1 min", "seq 75/25 4000B QD 1, for 1 min"]
    );
    assert!(plan.steps().flat_map(|step| &step.streams).all(|stream| stream.buffered && stream.overlap));
    for words in &["reads \"4KiB\" as 4,000", "synchronous engine", "never runs a command"] {
        assert!(plan.notes.join("\n").contains(words));
    }
    let jumpy =
        read("j.fio", "[a]\nrw=randwrite\npercentage_random=0,2,0\nthinktime=50\nsize=100%%\nloops=2")
            .unwrap()
            .groups
            .remove(0)
            .steps
            .remove(0)
            .streams
            .remove(0);
    assert_eq!(
        (jumpy.pattern, jumpy.jumps.0, jumpy.think, jumpy.amount),
        (Pattern::Sequential, 2.0, Some(Nanos::micros(50)), Some(WorkAmount::Fills(2.0)))
    );
}

/// Lines of real keys with hostile values.
fn lines(keys: &'static str, values: &'static str) -> impl Strategy<Value = String> {
    let (keys, values): (Vec<_>, Vec<_>) = (keys.split(' ').collect(), values.split('|').collect());
    let line = (prop::sample::select(keys), prop::sample::select(values)).prop_map(|(key, value)| {
        if key.starts_with('[') { format!("{key}\n") } else { format!("{key}={value}\n") }
    });
    prop::collection::vec(line, 0..7).prop_map(|lines| lines.concat())
}

/// A plan is refused, or else it can be estimated, listed and begun.
fn is_refused_or_sound(plan: Result<Plan>) -> bool {
    let fit = FitContext { shorten: 7.0, ..fit(512, 2) };
    plan.and_then(|plan| plan.fitted(&fit)).ok().is_none_or(|plan| {
        let sound = plan.estimate(&fit.geometry).time <= Nanos::NEVER
            && plan.groups.iter().flat_map(StepGroup::listed).all(|step| !step.label().is_empty());
        sound && PlanCursor::new(plan, fit.geometry).next(&DriveEvidence::default()).is_some()
    })
}

proptest! {
    #![proptest_config(crate::testing::seeded(3000))]

    #[test]
    fn no_job_file_panics(text in lines(
        "[b] [global] rw bs bssplit bsrange ba size io_size offset offset_increment numjobs iodepth rate rate_iops runtime time_based \
         loops thinktime percentage_random random_distribution number_ios fsync verify stonewall ramp_time rwmixread \
         verify_backlog rate_min max_latency latency_target sprandom spr_op ss ss_dur exitall wait_for nrfiles filesize startdelay",
        "0|1|4k|randrw|0,0|,|4k,|99%|0%|18446744073709551615|4294967295|1p|0/50:4k/|/|:|4k-1k|0-0|zoned:100/0:0/100|zoned:|1d|é|-1|${|0x|\
         write|randwrite|read:-8k|write:1p|(1/0)|(9^99)|$ncpus*é|a",
    )) {
        let sound = is_refused_or_sound(read("j.fio", &format!("[a]\n{text}")));
        prop_assert!(sound);
    }

    #[test]
    fn no_plan_panics(text in lines(
        "[[step]] [[step.step]] [[step.stream]] action bs qd threads rate read align size offset stride bytes fills ios scale repeat search \
         finding track until_steady min_duration max_threads small_blocks zones order",
        "0|1|1e18|[]|[1,2]|{}|[[1]]|true|'fill'|'purge'|'round-up'|'until-steady'|'100%'|'0/100'|'100/0:0/100'|{from=1,factor=2}|\
         {from=2,to=0,step=1}|{dial='qd',from=4e9}|{dial='rate',from=9}|{kind='table'}|{kind='health'}|nan|-1",
    )) {
        let sound = is_refused_or_sound(read("p.toml", &format!("[[step]]\nduration=1\n{text}")));
        prop_assert!(sound);
    }
}
