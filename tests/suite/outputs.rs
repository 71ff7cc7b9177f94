//! The files that iodyno writes for the user.

use crate::support::*;

const JOB: &str = "fio --name=j --filename=sim:ssd --size=1m --no-record";
const RUN: &str = "run sim:ssd --duration 1 --no-record";

/// Each command, and the file that it writes.
fn commands(lab: &Lab) -> [(String, &'static str); 6] {
    lab.run("sim:ssd --duration 1 --record s.iodyno");
    [
        (format!("{JOB} --output=text"), "text"),
        (format!("{JOB} --output-format=json --output=document"), "document"),
        (format!("{RUN} --metrics-file metrics"), "metrics"),
        (format!("{RUN} --json-lines lines"), "lines"),
        ("report s.iodyno --html page".into(), "page"),
        ("generate share".into(), "share/man/iodyno.1"),
    ]
}

#[test]
fn only_what_iodyno_wrote_and_nobody_changed_is_replaced() {
    let lab = Lab::new();
    for (command, file) in commands(&lab) {
        lab.iodyno(&command).exits(0);
        lab.iodyno(&command).exits(0);
        lab.shell(&format!("mv {file} own"));
        let users_files = [
            format!("(cat own; echo 'my notes') > {file}"),
            format!("(head -n 1 own; echo 'my notes') > {file}"),
            format!("sed '1s/^/my notes /' own > {file}"),
            format!("echo '{{\"time_utc\":\"noon\",\"level\":\"info\"}}' > {file}"),
            format!("ln -s $PWD/own {file}"),
        ];
        for make in users_files {
            let before = lab.shell(&format!("rm -f {file}; {make}; cksum {file}"));
            lab.refused(&command, "it exists already");
            assert_eq!(lab.shell(&format!("cksum {file}")), before, "{command}: {make}");
        }
    }
}

#[test]
fn generate_follows_no_link_to_a_folder_and_an_empty_log_in_use_is_left_alone() {
    let lab = Lab::new();
    lab.shell("mkdir share elsewhere; ln -s ../elsewhere share/man");
    lab.refused("generate share", "it exists already");
    assert_eq!(lab.shell("ls elsewhere"), "");
    let _others = std::fs::File::create(lab.path("log")).unwrap();
    lab.refused(&format!("{RUN} --json-lines log"), "it exists already");
}

#[test]
fn an_output_that_cannot_be_written_is_said_on_screen_and_in_the_status() {
    let lab = Lab::new();
    let job = "fio --name=j --filename=sim:ssd --time_based --runtime=1h --no-record --output=out";
    let mut terminal = Terminal::open(&lab, job);
    terminal.expect("IOPS");
    lab.write("out", "my notes");
    terminal.press("s").exits(1).expect("--output: out");
    assert_eq!(lab.read("out"), b"my notes");
}

#[test]
fn two_runs_metrics_have_no_series_in_common() {
    let lab = Lab::new();
    lab.iodyno(&format!("{RUN} --metrics-file a.prom")).exits(0);
    lab.iodyno(&format!("{RUN} --metrics-file b.prom")).exits(0);
    assert_eq!(
        lab.shell("grep -hv '^#' a.prom b.prom | cut -d ' ' -f 1 | sort | uniq -c | awk '{print $1}' | uniq"),
        "1"
    );
}

#[test]
#[ignore = "needs root"]
fn under_sudo_they_belong_to_the_user() {
    let lab = Lab::new();
    let sudo = "SUDO_UID=65534 SUDO_GID=65534 iodyno";
    for (command, _) in commands(&lab) {
        lab.shell(&format!("{sudo} {command}; {sudo} {command}"));
    }
    lab.shell(&format!(
        "{sudo} {JOB} --write_bw_log=log; {sudo} run made --size 1M --duration 0.1 --no-record"
    ));
    assert_eq!(
        lab.shell("ls log_* made > /dev/null; find * ! -path 'state*' ! -name 's.iodyno*' ! -uid 65534"),
        ""
    );
}

#[test]
fn a_metric_that_only_looks_like_iodynos_is_kept() {
    let lab = Lab::new();
    let command = "run sim:null --rate 10 --duration 0.1 --metrics-file m.prom";
    lab.iodyno(command).exits(0);
    lab.shell("sed -i '1i iodyno_rack_info 1' m.prom");
    lab.iodyno(command).exits(2);
    assert!(lab.read("m.prom").starts_with(b"iodyno_rack_info"));
}

#[test]
fn an_output_that_is_removed_during_the_run_is_missed() {
    let lab = Lab::new();
    for flag in ["--record", "--no-record --json-lines"] {
        let run = lab.spawn(&format!("run sim:null --rate 100 --duration 10m --headless {flag} gone"));
        wait_until("it is there", || lab.path("gone").metadata().is_ok_and(|meta| meta.len() > 0));
        std::thread::sleep(std::time::Duration::from_secs(1));
        lab.shell("rm gone*");
        signal(run.id(), rustix::process::Signal::INT);
        let ran = finish(run);
        assert!(
            ran.err.contains("replaced during the run") && !ran.out.contains("Recorded in"),
            "{}",
            ran.err
        );
    }
}
