//! Feeds libFuzzer's inputs to the target of `src/fuzz` that `WLRUN_FUZZ_TARGET` names. `tests/fuzz/run` starts it.
#![no_main]

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs, panic};

use libfuzzer_sys::{Corpus, fuzz_target};
use wlrun::fuzz::Harness;

static HARNESS: LazyLock<Harness> = LazyLock::new(|| {
    let folder = env::temp_dir().join(format!("wlrun-fuzz-{}", std::process::id()));
    Harness::new(&env::var("WLRUN_FUZZ_TARGET").unwrap(), &folder)
});

fn start() {
    let corpus = PathBuf::from(env::var("WLRUN_FUZZ_CORPUS").unwrap());
    for (index, seed) in HARNESS.seeds().iter().enumerate() {
        fs::write(corpus.join(format!("seed-{index}")), seed).unwrap();
    }
    // Some libraries panic on a damaged file, and wlrun reports that as damage. A panic in wlrun's code is a finding.
    let abort = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        let file = info.location().map_or("", |location| location.file());
        if !file.contains("/registry/") && !file.contains("/library/") {
            abort(info);
        }
    }));
}

fuzz_target!(init: start(), |input: &[u8]| -> Corpus {
    if HARNESS.run(input).is_some() { Corpus::Keep } else { Corpus::Reject }
});
