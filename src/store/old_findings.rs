//! Gives a finding of an older session its type, which was not stored. A plan could rename its `kind`, so the
//! figures that it holds are the better sign.

use serde_json::{Map, Value};

/// A name that only one type has, or that only one has of those after it.
const SIGNS: [(&str, &str); 12] = [
    ("rows", "limits"),
    ("grid", "grid"),
    ("scanned_bytes", "surface"),
    ("real_size_bytes", "false_size"),
    ("verified_bytes", "integrity"),
    ("new_media_errors", "health"),
    ("peak_iops", "knee"),
    ("ranking", "fastest"),
    ("rate_iops", "highest_rate"),
    ("ratio", "ratio"),
    ("from_iops", "cliff"),
    ("points", "table"),
];

pub fn upgrade(finding: &mut Map<String, Value>) {
    if finding.contains_key("type") {
        return;
    }
    let text = |name: &str| finding.get(name).and_then(Value::as_str).unwrap_or_default().to_owned();
    let kind = text("kind");
    let type_name = match SIGNS.iter().find(|(sign, _)| finding.contains_key(*sign)) {
        Some((_, type_name)) => type_name,
        // Only a plan's own findings say whether they are valid.
        None if finding.contains_key("valid") => "answer",
        None => kind.as_str(),
    };
    if type_name == "grid" || (type_name == "table" && text("message").ends_with(" points")) {
        finding.insert("is_heading".into(), true.into());
    }
    // Format 1 has `passed` alone.
    if !finding.contains_key("verdict")
        && let Some(passed) = finding.get("passed").and_then(Value::as_bool)
    {
        let otherwise = if type_name == "no_verdict" { "not_judged" } else { "fail" };
        finding.insert("verdict".into(), if passed { "pass" } else { otherwise }.into());
    }
    finding.insert("type".into(), type_name.into());
}
