//! The page, Markdown, JUnit and the charts that stand alone.

use crate::support::*;

const SHORT: &str = "sim:ssd --size 64M --read 0 --duration 2";
const ALL: &str =
    "--html out/page.html --markdown out/report.md --junit out/junit.xml --charts 'out/all charts'";
const MARKUP: &str =
    "1. <b>a</b> & *b* _c_ `d` [e](f) ![g](h) | ~~i~~ \\ # www.j.org http://k.org ]]> --> \"l\"";

#[test]
fn a_run_writes_what_a_report_of_it_would_and_may_do_so_again() {
    let lab = Lab::new();
    lab.iodyno(&format!("run {SHORT} --no-record {ALL}")).exits(0);
    lab.iodyno(&format!("run {SHORT} --require 'iops>=1G' --record s {ALL}")).exits(1);
    lab.shell(&format!("cp -r out of-run; iodyno report s {ALL}; diff -r out of-run"));
    let markdown = String::from_utf8(lab.read("out/report.md")).unwrap();
    assert!(markdown.contains("**FAIL**"), "{markdown}");
    let links: Vec<&str> = markdown.split("](").skip(1).map(|rest| rest.split(')').next().unwrap()).collect();
    assert_eq!(links.len().to_string(), lab.shell("ls 'out/all charts' | wc -l"));
    for link in links {
        assert!(lab.path("out").join(link.replace("%20", " ")).is_file(), "{link}");
    }
    let ran = lab.iodyno(&format!("run {SHORT} --markdown -")).exits(0);
    assert!(ran.out.starts_with("# ") && ran.err.contains("Recorded in"), "{}", ran.out);
    lab.refused(&format!("run {SHORT} --junit - --json"), "takes stdout");
    lab.refused("report s --html - --markdown -", "takes stdout");
}

#[test]
fn no_form_replaces_what_iodyno_did_not_write() {
    let lab = Lab::new();
    lab.run(&format!("{SHORT} --record s --charts charts --markdown mine.md"));
    lab.shell(
        "echo mine > notes; echo more >> mine.md; echo mine > charts/over-time-iops.svg; cp -r charts before",
    );
    for flag in ["--html", "--markdown", "--junit", "--charts"] {
        lab.refused(&format!("report s {flag} notes"), "exists already");
        lab.refused(&format!("run {SHORT} {flag} notes"), "exists already");
        lab.refused(&format!("run {SHORT} --record same {flag} same"), "something else");
    }
    lab.refused("report s --markdown mine.md", "exists already");
    lab.refused("report s --html both --junit both", "something else");
    lab.refused("report s --charts charts", "exists already");
    let ran = lab.iodyno(&format!("run {SHORT} --charts charts --junit junit.xml")).exits(1);
    assert!(ran.err.contains("over-time-iops.svg") && lab.path("junit.xml").exists(), "{}", ran.err);
    assert_eq!(lab.shell("diff -r charts before; cat notes"), "mine");
}

/// Each case's outcome, by the name of its class in junitparser.
fn outcomes(lab: &Lab, arguments: &str) -> String {
    lab.iodyno(&format!("{arguments} --junit junit.xml"));
    let script = "import junitparser\nfor suite in junitparser.JUnitXml.fromfile('junit.xml'):\n \
                  for case in suite: print(type(case.result[0]).__name__ if case.result else 'Pass', end=' ')";
    lab.write("read.py", script);
    lab.shell("/usr/bin/python3 read.py")
}

#[test]
#[ignore = "needs junitparser"]
fn junit_has_a_case_for_each_verdict() {
    let lab = Lab::new();
    let step = |keys: &str| format!("[[step]]\nduration = 1\n{keys}\n");
    let steps = ["require = 'iops>=1'", "read = 0\nrequire = 'iops>=1'", "read = 0\nrequire = 'iops>=1G'"];
    lab.write("plan.toml", steps.map(step).concat());
    assert_eq!(outcomes(&lab, "run sim:ssd --size 64M --plan plan.toml"), "Error Pass Failure");
    assert_eq!(outcomes(&lab, &format!("run {SHORT} --seed 1 --record old")), "Skipped");
    lab.run(&format!("{SHORT} --seed 1 --record new"));
    lab.run(&format!("{SHORT} --qd 2 --record other"));
    assert_eq!(outcomes(&lab, "report old --vs new --fail-if-worse 10%"), "Pass Pass Pass");
    assert_eq!(outcomes(&lab, "report old --vs other --fail-if-worse iops=1%"), "Error");
}

#[test]
#[ignore = "needs xmllint and cmark-gfm"]
fn users_text_stays_text_in_every_form() {
    let lab = Lab::new();
    lab.write("title", format!("{MARKUP}\x1b\u{ffff}"));
    for file in ["one", "two"] {
        lab.run(&format!("{SHORT} --title \"$(cat title)\" --tag \"k=$(cat title){file}\" --record {file}"));
    }
    for arguments in ["one", "one two --trend", "one --vs two --fail-if-worse iops=99%,mean=500%,p99=500%"] {
        lab.shell(&format!(
            "rm -rf out; iodyno report {arguments} {ALL}; xmllint --noout out/junit.xml out/*/*.svg"
        ));
        lab.shell(
            "cmark-gfm --unsafe -e table -e autolink -e strikethrough out/report.md > out/markdown.html",
        );
        for file in ["page.html", "markdown.html"] {
            let query = |path: &str| {
                lab.shell(&format!("xmllint --html --xpath '{path}' out/{file} 2>/dev/null || true"))
            };
            let markup = "count(//em | //del | //ol | //b[. = \"a\"] | //code[. = \"d\"] | //a[contains(@href, \".org\")] | //img[@src = \"h\"])";
            assert_eq!(query(markup), "0", "{arguments}: {file}");
            assert!(query("string(//body)").contains(MARKUP), "{arguments}: {file}");
        }
        assert_eq!(lab.try_shell("grep -r $'\\x1b' out").status, 1);
    }
    lab.shell("iodyno report one --junit junit.xml --charts charts");
    for file in ["junit.xml", "charts/over-time-iops.svg"] {
        assert!(
            lab.shell(&format!("xmllint --xpath 'string(/)' {file}")).contains("<b>a</b> & *b*"),
            "{file}"
        );
    }
}
