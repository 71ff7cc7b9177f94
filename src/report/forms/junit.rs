//! JUnit XML. A case that is not judged is an error, since a skipped one would let a build pass.

use crate::record::Verdict;
use crate::report::document::{Document, VerdictCase};
use askama::Template;
use std::collections::HashMap;

#[derive(Template)]
#[template(path = "junit.xml")]
struct Suite<'a> {
    name: &'a str,
    /// Each with a name that no other case of its owner has.
    cases: Vec<(String, &'a VerdictCase)>,
    failures: usize,
    errors: usize,
    skipped: usize,
    notes: Vec<&'a str>,
}

pub fn text(document: &Document) -> askama::Result<String> {
    let mut uses = HashMap::<_, usize>::new();
    let mut cases = Vec::new();
    for case in &document.verdicts {
        let count = uses.entry((&case.owner, &case.name)).or_default();
        *count += 1;
        cases.push((if *count > 1 { format!("{} #{count}", case.name) } else { case.name.clone() }, case));
    }
    let mut notes = vec![document.about.as_str(), &document.subheading, &document.lead.method];
    notes.extend(document.caveats.iter().map(|caveat| caveat.message.as_str()));
    let count =
        |verdict: Option<Verdict>| document.verdicts.iter().filter(|case| case.verdict == verdict).count();
    let suite = Suite {
        name: if document.is_simulated { "iodyno, simulated" } else { "iodyno" },
        cases,
        failures: count(Some(Verdict::Fail)),
        errors: count(Some(Verdict::NotJudged)),
        skipped: count(None),
        notes,
    };
    suite.render()
}
