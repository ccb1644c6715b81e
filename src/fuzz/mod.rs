//! Gives wlrun's parsers damaged copies of sound input. None may panic, hang or exhaust memory.
//!
//! A copy that brings a new kind of outcome is damaged further. With `WLRUN_FUZZ_SECONDS`, each test runs so long, on a
//! new seed. The input of the moment is always a file, and its folder stays if the test fails.

mod mutate;
mod targets;

use std::collections::HashSet;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use crate::random::Key;

const USUAL_TRIES: u64 = 500;
const PATIENCE: Duration = Duration::from_secs(240);

/// A file's name in the folder, and its content.
type Input = (String, Vec<u8>);

/// `prepare` gives the sound inputs. `read` gets the path of one, and tells in words what came of it.
fn fuzz(prepare: fn(&Path) -> Vec<Input>, read: fn(&Path) -> String) {
    let seconds = std::env::var("WLRUN_FUZZ_SECONDS").ok().map(|text| Duration::from_secs(text.parse().unwrap()));
    let seed = seconds.map_or(0, |_| jiff::Timestamp::now().as_second() as u64);
    let (folder, (beat, beats)) =
        (tempfile::Builder::new().prefix("wlrun-fuzz").tempdir().unwrap().keep(), mpsc::channel());
    let own = folder.clone();
    let worker = std::thread::Builder::new().stack_size(8 << 20).spawn(move || {
        let (mut inputs, mut seen, start) = (prepare(&own), HashSet::new(), Instant::now());
        let sound = inputs.clone();
        for nth in (0..).take_while(|nth| seconds.map_or(*nth < USUAL_TRIES, |time| start.elapsed() < time)) {
            let key = Key::new(seed, "fuzz").child(nth);
            let pick = |nth| {
                key.below(nth, if key.below(nth + 1, 2) == 0 { sound.len() } else { inputs.len() } as u64) as usize
            };
            let (name, bytes) = &inputs[pick(0)];
            let (path, bytes) = (own.join(name), mutate::damage(bytes, &inputs[pick(2)].1, key.named("damage")));
            beat.send((nth, seen.len(), name.clone())).unwrap();
            std::fs::write(&path, &bytes).unwrap();
            let outcome = read(&path).replace(own.to_str().unwrap(), "");
            assert!(!outcome.contains("internal error"), "{outcome}");
            std::fs::write(&path, &sound.iter().find(|own| own.0 == *name).unwrap().1).unwrap();
            // Names and numbers make no new kind.
            let kind: String =
                outcome.split('`').step_by(2).flat_map(str::chars).filter(char::is_ascii_lowercase).take(80).collect();
            if seen.insert((path.extension().map(ToOwned::to_owned), kind)) && inputs.len() < 20_000 {
                inputs.push((name.clone(), bytes));
            }
        }
    });
    let mut last = (0, 0, String::new());
    let ended = loop {
        match beats.recv_timeout(PATIENCE) {
            Ok(beat) => last = beat,
            Err(ended) => break ended,
        }
    };
    let (tries, kinds, input) = (last.0 + 1, last.1, folder.join(last.2));
    assert!(ended == RecvTimeoutError::Disconnected, "it hangs on {}", input.display());
    assert!(worker.unwrap().join().is_ok(), "it panics on {}", input.display());
    assert!(kinds > 10, "the inputs hardly reach the parser");
    println!("{tries} inputs had {kinds} kinds of outcome");
    std::fs::remove_dir_all(folder).unwrap();
}
