//! Holds the source to the table of modules in `docs/architecture.md`.

use std::collections::BTreeSet;

use crate::sandbox::Sandbox;

/// Imports that the order alone would allow.
const FORBIDDEN: [(&str, &str); 9] = [
    ("spec", "syntax"),
    ("format", "check"),
    ("plan", "check"),
    ("comm", "spec"),
    ("storage", "format"),
    ("storage", "plan"),
    ("engine", "check"),
    ("result", "storage"),
    ("report", "engine"),
];

/// Each with its path from `src`, and without its tests.
fn sources() -> Vec<(String, String)> {
    let files = Sandbox::new().tree(concat!(env!("CARGO_MANIFEST_DIR"), "/src")).into_iter();
    let is_test = |path: &str| path.contains("tests") || path.starts_with("fuzz/") || path == "schemas.rs";
    let text = |bytes| String::from_utf8(bytes).unwrap().split("#[cfg(test)]\nmod tests {").next().unwrap().into();
    files.filter(|(path, _)| path.ends_with(".rs") && !is_test(path)).map(|(path, bytes)| (path, text(bytes))).collect()
}

fn module_of(path: &str) -> &str {
    path.split(['/', '.']).next().unwrap()
}

#[test]
fn a_module_imports_only_those_above_it_in_the_manual() {
    let table =
        include_str!("../../docs/architecture.md").split("| `src/` |").nth(1).unwrap().split("\n\n").next().unwrap();
    let order: Vec<&str> =
        table.lines().skip(2).flat_map(|row| row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2)).collect();
    let (sources, place) = (sources(), |module: &str| order.iter().position(|own| *own == module));
    let inner: Vec<_> = sources.iter().filter(|(path, _)| !matches!(&**path, "lib.rs" | "main.rs")).collect();
    assert_eq!(BTreeSet::from_iter(inner.iter().map(|(path, _)| module_of(path))), order.iter().copied().collect());
    for (path, text) in inner {
        let own = module_of(path);
        for rest in text.split("crate::").skip(1) {
            let names =
                rest.strip_prefix('{').map_or(vec![rest], |list| list.split(';').next().unwrap().split(", ").collect());
            for used in names.iter().map(|name| name.split(|char: char| !char.is_alphanumeric()).next().unwrap()) {
                let is_allowed =
                    place(used).is_some() && place(used) <= place(own) && !FORBIDDEN.contains(&(own, used));
                assert!(is_allowed, "src/{path} imports `{used}`");
            }
        }
    }
}

#[test]
fn only_the_seam_knows_linux() {
    let calls = [
        "target_os",
        "io_uring::",
        "OFlags::DIRECT)",
        "OFlags::DIRECT ",
        "fs::fadvise",
        "fs::fallocate",
        "fs::syncfs",
        "fs::statx",
        "sysinfo",
    ];
    let knowing = sources().into_iter().filter(|(_, text)| calls.iter().any(|call| text.contains(call)));
    assert_eq!(
        Vec::from_iter(knowing.map(|(path, _)| path)),
        ["os/linux.rs", "os/mod.rs", "storage/mod.rs", "storage/uring.rs"]
    );
}

/// A new verb or command that removed files by itself would go round the proof that they are wlrun's.
#[test]
fn only_the_guarded_modules_remove_stored_files() {
    let removing = sources().into_iter().filter(|(_, text)| text.contains("directory.remove("));
    let mut paths = Vec::from_iter(removing.map(|(path, _)| path));
    paths.sort();
    assert_eq!(paths, ["catalog/clean.rs", "catalog/marker.rs", "catalog/ownership.rs"]);
}
