//! Replays what the fuzzer has found, and gives each target some seeded mutations.

mod mutate;

use std::collections::HashSet;
use std::path::Path;

use super::Harness;
use crate::base::random::Key;

const MUTATIONS: u64 = 500;

fn check(target: &str) {
    let folder = tempfile::tempdir().unwrap();
    let harness = Harness::new(target, folder.path());
    let findings = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fuzz").join(target);
    for path in findings.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path()) {
        println!("replaying {}", path.display());
        assert!(harness.run(&std::fs::read(&path).unwrap()).is_some(), "the input names no file");
    }

    let seeds = harness.seeds();
    let mut kinds = HashSet::new();
    for index in 0..MUTATIONS {
        let key = Key::new(0, "fuzz").child(index);
        let [seed, other] = [0, 1].map(|draw| &seeds[key.below(draw, seeds.len() as u64) as usize]);
        let (name, content) = seed.split_at(seed.iter().position(|byte| *byte == b'\n').unwrap() + 1);
        let outcome = harness.run(&[name, &mutate::damage(content, other, key.named("damage"))].concat()).unwrap();
        // Outcomes that differ only in names and numbers count as one kind.
        let words = outcome.split('`').step_by(2).flat_map(str::chars).filter(char::is_ascii_lowercase);
        kinds.insert(words.collect::<String>());
    }
    assert!(kinds.len() > 10, "the inputs hardly reach the parser");
}

#[test]
fn sources() {
    check("sources");
}

#[test]
fn importers() {
    check("importers");
}

#[test]
fn results() {
    check("results");
}

#[test]
fn formats() {
    check("formats");
}
