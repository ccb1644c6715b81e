//! Holds the source to the table of modules in `docs/architecture.md`.

use std::collections::{BTreeMap, BTreeSet};

use crate::sandbox::Sandbox;

/// The source files, each with its path from `src`, and without its tests.
fn sources() -> Vec<(String, String)> {
    let files = Sandbox::new().tree(concat!(env!("CARGO_MANIFEST_DIR"), "/src")).into_iter();
    let is_test = |path: &str| path.contains("tests") || path.starts_with("fuzz/") || path == "schemas.rs";
    let text = |bytes| String::from_utf8(bytes).unwrap().split("#[cfg(test)]\nmod tests {").next().unwrap().into();
    files.filter(|(path, _)| path.ends_with(".rs") && !is_test(path)).map(|(path, bytes)| (path, text(bytes))).collect()
}

/// The module that a path starts with, whether its parts are joined by `/` or by `::`.
fn module_of(path: &str) -> String {
    let mut parts = path.split(|char: char| !char.is_alphanumeric()).filter(|part| !part.is_empty());
    match parts.next().unwrap() {
        "lang" => format!("lang::{}", parts.next().unwrap()),
        module => module.into(),
    }
}

/// Each module in the manual's order, with the modules that it may import.
fn allowed_imports() -> Vec<(&'static str, Vec<&'static str>)> {
    let manual = include_str!("../../docs/architecture.md");
    let table = manual.split("| `src/` |").nth(1).unwrap().split("\n\n").next().unwrap();
    let names = |cell: &'static str| cell.split('`').skip(1).step_by(2).collect::<Vec<_>>();
    let row = |line: &'static str| {
        let cells: Vec<&str> = line.split('|').collect();
        (names(cells[1])[0], names(cells[3]))
    };
    table.lines().skip(2).map(row).collect()
}

#[test]
fn a_module_imports_just_what_the_manual_allows() {
    let mut imports: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    // The preloaded library is a crate of its own.
    let is_in_module =
        |path: &str| path.contains('/') && path != "lang/mod.rs" && !path.starts_with("capture/preload/");
    for (path, text) in sources().iter().filter(|(path, _)| is_in_module(path)) {
        let module = module_of(path);
        let used = text.split("crate::").skip(1).map(module_of).filter(|used| *used != module && used != "base");
        imports.entry(module.clone()).or_default().extend(used);
    }
    let allowed = allowed_imports();
    for (index, (module, allowed_here)) in allowed.iter().enumerate() {
        let allowed_here = BTreeSet::from_iter(allowed_here.iter().map(ToString::to_string));
        assert_eq!(imports.remove(*module).as_ref(), Some(&allowed_here), "the imports of `{module}`");
        let is_above = |import: &String| allowed[..index].iter().any(|(earlier, _)| earlier == import);
        assert!(allowed_here.iter().all(is_above), "`{module}` imports a module that comes after it");
    }
    assert!(imports.is_empty(), "the manual lacks {imports:?}");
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
        ["base/os/linux.rs", "base/os/mod.rs", "storage/mod.rs", "storage/uring.rs"]
    );
}

/// A new verb or command that removed files by itself would go round the proof that they are wlrun's.
#[test]
fn only_the_guarded_modules_remove_stored_files() {
    let removing = sources().into_iter().filter(|(_, text)| text.contains("directory.remove("));
    let mut paths = Vec::from_iter(removing.map(|(path, _)| path));
    paths.sort();
    assert_eq!(paths, ["dataset/clean.rs", "dataset/copy/ownership.rs", "dataset/ownership.rs", "dataset/replace.rs"]);
}

/// Each format's type and module, from the list of formats.
fn formats() -> Vec<(&'static str, &'static str)> {
    let list = include_str!("../../src/lang/spec/formats.rs").split("$callback! {").nth(1).unwrap();
    let lines = list.split('}').next().unwrap().split(',');
    lines.filter_map(|line| line.trim().split_once(" in ")).collect()
}

/// Code that compared with one format would treat each new format as "not that one", and nothing would say so.
#[test]
fn only_its_module_and_the_importers_name_a_format() {
    let formats = formats();
    assert!(formats.contains(&("Parquet", "parquet")), "the list of formats was not found");
    let mut offences = Vec::new();
    for (path, text) in sources() {
        if path.starts_with("interop/") || path == "lang/spec/formats.rs" {
            continue;
        }
        let module_here = path.strip_prefix("format/").and_then(|rest| rest.split(['/', '.']).next());
        let is_shared_code = module_here.is_some_and(|here| formats.iter().all(|(_, module)| *module != here));
        let mut forbidden = vec!["Format::{".to_string(), "Format::*".to_string()];
        for (name, module) in formats.iter().filter(|(_, module)| module_here != Some(module)) {
            forbidden.extend([format!("Format::{name}"), format!("format_types::{name}")]);
            if path == "lang/spec/descriptor.rs" {
                forbidden.push(format!("Self::{name}"));
            }
            // The modules are private to `format`, and one format may build on another, as NPZ does on NPY.
            if is_shared_code {
                forbidden.push(format!("{module}::"));
            }
        }
        let found = forbidden.into_iter().filter(|name| text.contains(name));
        offences.extend(found.map(|name| format!("{path} has `{name}`")));
    }
    assert!(offences.is_empty(), "ask the format's descriptor instead: {offences:#?}");
}
