//! The manual against the product.

use crate::support::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn page(name: &str) -> String {
    std::fs::read_to_string(format!("{ROOT}/{name}")).unwrap()
}

/// Each fenced block, with its language.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'))
}

#[test]
#[ignore = "needs sqlite3"]
fn the_examples_run() {
    let mut ran = 0;
    for name in Lab::new().shell(&format!("cd {ROOT}; ls README.md docs/*.md")).lines() {
        let lab = Lab::new();
        for (language, text) in blocks(&page(name)) {
            match language {
                // The others need a real drive, or are what runs this test.
                "sh" => {
                    for line in
                        text.lines().filter(|line| line.starts_with("iodyno ") || line.starts_with("for "))
                    {
                        lab.shell(line);
                        ran += 1;
                    }
                }
                "ini" => lab.write("job.fio", text),
                "toml" => {
                    lab.write("example.toml", text);
                    // Shortened, its rounds could not be steady.
                    let shorten = if text.contains("until-steady") { 1 } else { 20 };
                    let summary = lab.run(&format!("sim:ssd --plan example.toml --shorten {shorten}"));
                    assert!(!list(&summary["targets"][0]["findings"]).is_empty());
                }
                "sql" => {
                    lab.write("queries.sql", text);
                    assert!(
                        lab.shell("sqlite3 -bail a.iodyno < queries.sql").contains("rand write 4k QD 8|")
                    );
                }
                _ => {}
            }
        }
    }
    assert!(ran >= 15, "only {ran} commands were found");
}

fn anchor_of(heading: &str) -> String {
    let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
    words.chars().filter(|letter| letter.is_alphanumeric() || *letter == '-').collect()
}

#[test]
fn every_link_leads_to_a_page_and_a_heading() {
    for name in Lab::new().shell(&format!("cd {ROOT}; ls *.md docs/*.md")).lines() {
        let folder = if name.starts_with("docs/") { "docs/" } else { "" };
        for rest in page(name).split("](").skip(1) {
            let link = rest.split(')').next().unwrap();
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            if link.starts_with("https:") || link.ends_with(".png") {
                continue;
            }
            let linked = if file.is_empty() { page(name) } else { page(&format!("{folder}{file}")) };
            let mut headings = linked.lines().filter(|line| line.starts_with('#'));
            assert!(anchor.is_empty() || headings.any(|line| anchor_of(line) == anchor), "{name}: {link}");
        }
    }
}

#[test]
fn the_table_of_presets_is_the_programs_own() {
    let table = page("docs/presets.md").replace(['`', '|', ' '], "");
    for line in Lab::new().shell("iodyno presets").lines().skip(1).take(ANSWERS.len()) {
        assert!(table.contains(&line.replace(' ', "")), "{line}");
    }
}

#[test]
fn imports_go_one_way_as_the_architecture_says() {
    let architecture = page("docs/architecture.md");
    let (_, layers) = blocks(&architecture).find(|(_, text)| text.starts_with("units")).unwrap();
    let layer = |module: &str| {
        layers.lines().position(|line| line.split("  ").next().unwrap().split(' ').any(|name| name == module))
    };
    let uses = Lab::new().shell(&format!(
        "cd {ROOT}/src; grep -roE 'crate::[a-z]+' --include='*.rs' --exclude='test*.rs' --exclude-dir=tests | sort -u"
    ));
    for (file, used) in uses.lines().filter_map(|line| line.split_once(":crate::")) {
        let own = file.split(['/', '.']).next().unwrap();
        assert!(
            used == own || used == "testing" || layer(used).unwrap() < layer(own).unwrap(),
            "{file} uses {used}"
        );
    }
}

#[test]
fn man_pages_and_completions_come_from_the_command_line() {
    let lab = Lab::new();
    lab.shell("iodyno generate out; bash -n out/completions/iodyno.bash");
    assert_eq!(lab.shell("grep -l 'until.\\?-steady' out/man/iodyno-run.1 out/completions/* | wc -l"), "4");
}
