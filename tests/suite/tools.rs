//! Against other programs: a real compressor, and fio itself.

use crate::support::*;
use serde_json::Value;

/// Reads, writes, read bytes and written bytes, as fio counts them.
fn by_fio(lab: &Lab, job: &str) -> [f64; 4] {
    lab.shell(&format!("fio --filename=data --output-format=json --output=fio.json {job}"));
    let text = String::from_utf8(lab.read("fio.json")).unwrap();
    let output: Value = serde_json::from_str(&text[text.find('{').unwrap()..]).unwrap();
    let sum = |side: &str, what: &str| list(&output["jobs"]).iter().map(|job| number(&job[side][what])).sum();
    [sum("read", "total_ios"), sum("write", "total_ios"), sum("read", "io_bytes"), sum("write", "io_bytes")]
}

fn by_iodyno(summary: &Value) -> [f64; 4] {
    let sum = |of: &dyn Fn(&Value) -> f64| segments(summary).iter().map(of).sum::<f64>().round();
    let bytes = |side: &str| sum(&|s| number(&s[side]["bytes_per_s"]) * number(&s["duration_s"]));
    [sum(&|s| number(&s["read"]["ios"])), sum(&|s| number(&s["write"]["ios"])), bytes("read"), bytes("write")]
}

fn lab_with_data() -> Lab {
    let lab = Lab::new();
    lab.shell("head -c 32M /dev/urandom > data; sync data");
    lab
}

#[test]
#[ignore = "needs zstd"]
fn written_data_compresses_as_far_as_its_entropy_says() {
    let lab = Lab::new();
    lab.write("fill.toml", "[params]\ne = 100\n[[step]]\naction = 'fill'\nentropy = '${e}'");
    for entropy in [0.0, 25.0, 50.0, 100.0] {
        lab.run(&format!("data --size 16M --plan fill.toml --set e={entropy} --allow-writes"));
        let left_pct = lab.shell("zstd -9 --long=24 -c data | wc -c").parse::<f64>().unwrap()
            / f64::from(16 << 20)
            * 100.0;
        assert!(left_pct >= entropy && left_pct < entropy + 2.0, "{left_pct}% is left at entropy {entropy}");
    }
}

#[test]
#[ignore = "needs fio"]
fn a_job_does_the_same_ios_here_as_in_fio() {
    let lab = lab_with_data();
    // With the share by which chance or the clock may part the two.
    let jobs = [
        ("[a]\nsize=1m", 0.0),
        (
            "[global]\ndirect=1\nioengine=libaio\niodepth=8\n[a]\nrw=randread\nsize=2m\nnumjobs=3\nloops=2\n[b]\nstonewall\nrw=write\nbs=48k\nsize=25%\noffset=1m",
            0.0,
        ),
        ("[a]\nrw=write\nsize=1m\nnumjobs=4\noffset_increment=2m\nio_size=3m\nruntime=60", 0.0),
        ("[a]\nrw=randwrite\nsize=1m\nverify=crc32c\nverify_state_save=0\ndirect=1", 0.0),
        ("[a]\nrw=write\nsize=1m\nend_fsync=1\nstartdelay=200ms", 0.0),
        ("[a]\nkb_base=1000\nbs=4KiB\nsize=1MiB\nnumber_ios=100", 0.0),
        (
            "[a]\nrw=randrw\nrwmixread=90\nrate_iops=200,100\nnumjobs=2\ntime_based\nruntime=3\nramp_time=500ms",
            0.05,
        ),
        (
            "[a]\nrw=randrw\nrwmixwrite=30\nbssplit=4k/70:16k/\nnorandommap\nrandom_distribution=zoned:50/5:50/95\nio_size=128m",
            0.05,
        ),
        ("[a]\nthinktime=100ms\nthinktime_blocks=5\ntime_based\nruntime=3", 0.15),
    ];
    for (job, share) in jobs {
        lab.write("job.fio", job);
        let ours = by_iodyno(&lab.run("data --plan job.fio --allow-writes"));
        let theirs = by_fio(&lab, "job.fio");
        assert!(
            ours.iter().zip(theirs).all(|(ours, theirs)| (ours - theirs).abs() <= theirs * share),
            "{job}\n{ours:?} against {theirs:?}"
        );
    }
}

#[test]
#[ignore = "needs fio"]
fn fio_repeats_an_exported_session() {
    let lab = lab_with_data();
    lab.write("plan.toml", "[[step]]\naction='fill'\nthreads=2\n[[step]]\naction='idle'\nduration=0.1\n[[step]]\nread=75\nbs='8k'\nrate=2000\nthreads=2\nduration=3");
    let ours = by_iodyno(&lab.run("data --plan plan.toml --allow-writes --record s.iodyno --seed 1"));
    assert!(
        lab.shell("iodyno export s.iodyno --as fio | tee job.fio")
            .contains("; fio cannot do the same: the drive was idle")
    );
    for (theirs, ours) in by_fio(&lab, "job.fio").into_iter().zip(ours) {
        assert_near(theirs, ours, 0.08);
    }
    for (again, ours) in by_iodyno(&lab.run("data --plan job.fio --allow-writes")).into_iter().zip(ours) {
        assert_near(again, ours, 0.08);
    }
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_metrics_of_a_run_while_it_goes_and_once_it_is_over() {
    let lab = Lab::new();
    let child = lab.start(
        r#"run 'a "quoted\ name' --size 2M --read 50 --verify --rate 500 --duration 1m --metrics-file m"#,
    );
    wait_until("a second is written", || lab.try_shell("grep -q iodyno_latency_seconds m").status == 0);
    lab.shell("promtool check metrics < m");
    signal(child.id(), rustix::process::Signal::TERM);
    finish(child);
    lab.shell("promtool check metrics < m; grep -x 'iodyno_running{run=\"m\"} 0' m");
}
