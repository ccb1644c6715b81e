//! Findings as SARIF 2.1.0, which code hosts and editors show in place.

use serde_json::{Value, json};

use crate::base::diagnostic::Severity;
use crate::result::Finding;

/// `properties` holds what SARIF has no place for, such as the verdict. GitHub rejects a result without a location, so
/// a finding that is in no file is placed at the start of `subject`, which names what was judged.
pub fn sarif(findings: &[Finding], subject: &str, properties: Value) -> Value {
    let mut codes: Vec<&str> = findings.iter().map(|finding| finding.code.as_str()).collect();
    codes.sort_unstable();
    codes.dedup();
    let rules: Vec<Value> = codes.iter().map(|code| json!({ "id": code })).collect();
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": { "name": "wlrun", "version": env!("CARGO_PKG_VERSION"), "rules": rules } },
            "columnKind": "unicodeCodePoints",
            "results": findings.iter().map(|finding| result(finding, subject)).collect::<Vec<_>>(),
            "properties": properties,
        }],
    })
}

fn result(finding: &Finding, subject: &str) -> Value {
    let text = finding.help.as_ref().map_or(finding.message.clone(), |help| format!("{}\n{help}", finding.message));
    // In SARIF, `open` means that a rule lacks the information to decide. Only a failure may have a level.
    let (kind, level) =
        if finding.has_severity(Severity::Pending) { ("open", "none") } else { ("fail", &*finding.severity) };
    let (file, line, column) = match (&finding.file, finding.line) {
        (Some(file), Some(line)) => (file.as_str(), line, finding.column.unwrap_or(1)),
        (file, _) => (file.as_deref().unwrap_or(subject), 1, 1),
    };
    let location = json!({ "physicalLocation": {
        "artifactLocation": { "uri": uri(file) },
        "region": { "startLine": line, "startColumn": column },
    }});
    json!({ "ruleId": finding.code, "kind": kind, "level": level, "message": { "text": text }, "locations": [location] })
}

fn uri(path: &str) -> String {
    let escape = |byte: u8| {
        if byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) {
            char::from(byte).to_string()
        } else {
            format!("%{byte:02X}")
        }
    };
    (if path.starts_with('/') { "file://" } else { "" }).to_owned() + &path.bytes().map(escape).collect::<String>()
}
