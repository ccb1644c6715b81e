//! No command changes or removes a file that wlrun did not make.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
use std::path::Path;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::support::datasets::{datasets, generated};
use crate::support::sandbox::{Sandbox, wait_until};

const SMALL: &str = "dataset data { format = raw; file_size = 1 kB }; phase p { read = data }";

#[test]
fn a_users_file_beside_a_result_keeps_its_name() {
    for name in ["report.html", "trace.json", "summary.json"] {
        let sandbox = Sandbox::with(SMALL);
        (0..2).for_each(|_| _ = sandbox.run("exec w.wl --out r --trace --dlio-summary").exits(0));
        sandbox.write(&format!("r/{name}"), "mine");
        let before = sandbox.tree("r");
        assert!(sandbox.run("exec w.wl --out r").exits(2).stderr.contains("wlrun did not write it"));
        assert_eq!(sandbox.tree("r"), before);
    }
}

#[test]
fn links_are_neither_followed_nor_replaced() {
    let sandbox = Sandbox::with(SMALL);
    sandbox.write("mine", "mine");
    sandbox.run("exec w.wl --out r").exits(0);
    sandbox
        .shell("ln -s ../../../mine wl-data/w/data/.wlrun-dataset.new; ln -s nowhere page.html; mkfifo pipe")
        .exits(0);
    assert!(sandbox.run("gen w.wl --set data.files=2").exits(2).stderr.contains("symbolic"));
    sandbox.shell("rm wl-data/w/data/.wlrun-dataset.new; ln wl-data/w/data/00000000.bin snapshot").exits(0);
    assert!(sandbox.run("exec w.wl --set p.read=none --set p.write=data").exits(2).stderr.contains("hard link"));
    sandbox.shell("ln -f mine wl-data/w/data/00000000.bin").exits(0);
    let refused = sandbox.run("gen w.wl").exits(2);
    assert!(refused.stderr.contains("foreign_folder") && refused.stderr.contains("00000000.bin"), "{}", refused.stderr);
    sandbox.run("report r --out page.html").exits(2);
    sandbox.run("report r --out pipe").exits(2);
    assert!(sandbox.read("mine") == b"mine" && sandbox.path("page.html").is_symlink());
}

#[test]
fn a_dataset_in_a_folder_named_0_is_not_that_of_the_folder_above() {
    let sandbox = Sandbox::with(SMALL);
    sandbox.run("gen w.wl --set data.path=d/0").exits(0);
    sandbox.write("wl-data/d/00000000.bin", "mine");
    let before = sandbox.tree("wl-data");
    sandbox.run("clean w.wl --set data.path=d");
    assert_eq!(sandbox.tree("wl-data"), before);
}

#[test]
fn another_programs_file_of_the_same_format_and_shape_is_told_apart() {
    for dataset in datasets() {
        let sandbox = generated(&dataset, "read = data");
        sandbox.run("gen w.wl --set data.path=other").exits(0);
        sandbox.shell("rm -r wl-data/w/data/00000001.*; cp -r wl-data/other/00000001.* wl-data/w/data").exits(0);
        let theirs = |sandbox: &Sandbox| {
            sandbox
                .tree("wl-data/w/data")
                .into_iter()
                .filter(|(name, _)| name.starts_with("00000001"))
                .collect::<Vec<_>>()
        };
        let before = theirs(&sandbox);
        for verb in ["write", "delete"] {
            let refused = sandbox.run(&format!("exec w.wl --set p.read=none --set p.{verb}=data")).exits(2);
            assert!(refused.stderr.contains("00000001."), "{dataset}: {}", refused.stderr);
        }
        sandbox.run("gen w.wl").exits(2);
        let cleaned = sandbox.json("clean w.wl")["datasets"][0].take();
        assert!(
            cleaned["files"] == 1 && cleaned["foreign_files"][0].as_str().unwrap().contains("00000001."),
            "{dataset}"
        );
        assert!(theirs(&sandbox) == before && sandbox.tree("wl-data/w/data").len() == before.len(), "{dataset}");
    }
}

#[test]
fn a_copied_dataset_is_recognised_and_its_folder_stays() {
    let sandbox = Sandbox::with(SMALL);
    sandbox.run("gen w.wl").exits(0);
    sandbox.shell("mkdir -p mnt/w/data; chmod 2770 mnt/w/data; cp -r wl-data/w/data/. mnt/w/data").exits(0);
    sandbox.run("exec w.wl --data mnt --set p.read=none --set p.write=data").exits(0);
    sandbox.run("clean w.wl --data mnt").exits(0);
    assert!(sandbox.tree("mnt").is_empty());
    assert_eq!(sandbox.path("mnt/w/data").metadata().unwrap().permissions().mode() & 0o7777, 0o2770);
}

#[test]
fn gen_goes_on_only_from_bytes_that_it_has_checked() {
    let sandbox = Sandbox::with("dataset data { format = raw; file_size = 4 MiB }; phase p { read = data }");
    sandbox.run("gen w.wl").exits(0);
    let name = "wl-data/w/data/00000000.bin";
    let whole = sandbox.read(name);
    let mut cut = whole[..3 << 20].to_vec();
    cut[(1 << 20) + 7] ^= 1;
    sandbox.write(name, cut);
    assert_eq!(sandbox.json("gen w.wl")["datasets"][0]["bytes"], 3 << 20);
    assert!(sandbox.read(name) == whole);
}

#[test]
fn runs_that_share_a_folder_each_keep_their_result() {
    let sandbox = Sandbox::with(SMALL);
    let runs: Vec<_> = (0..12).map(|_| sandbox.start("simulate w.wl --set data.storage.iops=9 --out r")).collect();
    runs.into_iter().for_each(|run| _ = crate::support::sandbox::Ran::from(run).exits(0));
    assert_eq!(sandbox.tree("r").len(), 12 * 3);
}

#[test]
fn a_killed_series_or_probe_blocks_nothing_and_leaves_nothing() {
    let sandbox = Sandbox::with(SMALL);
    let kill_once = |command: &str, has_begun: &dyn Fn() -> bool| {
        let mut child = sandbox.start(command);
        wait_until(has_begun);
        child.kill().and_then(|()| child.wait()).unwrap();
        child.id()
    };
    kill_once("exec w.wl --runs 9999 --out r --format json", &|| sandbox.path("r/run2").exists());
    sandbox.run("exec w.wl --runs 2 --out r").exits(0);
    assert!(sandbox.path("r/.unfinished/run1/result.json").exists());
    assert_eq!(sandbox.json("compare r r")["a"]["runs"], 2);

    let has_data = || sandbox.shell("ls mnt/*/*.bin").status == Some(0);
    let killed = sandbox.path(&format!("mnt/wlrun-probe-{}", kill_once("probe mnt", &has_data)));
    kill_once("probe mnt", &|| !killed.exists());
}

/// What was planted at a path.
#[derive(Debug, PartialEq)]
enum Planted {
    File(Vec<u8>),
    Link,
    Fifo,
    Folder,
}

fn look_at(path: &Path) -> Option<Planted> {
    let kind = path.symlink_metadata().ok()?.file_type();
    Some(match kind {
        _ if kind.is_symlink() => Planted::Link,
        _ if kind.is_fifo() => Planted::Fifo,
        _ if kind.is_dir() => Planted::Folder,
        _ => Planted::File(fs::read(path).unwrap()),
    })
}

#[test]
fn whatever_is_planted_among_the_data_survives_every_command() {
    let sandbox = Sandbox::with(
        "dataset a { format = raw; files = 4; folders = 2; file_size = 9 kB }
         dataset b { format = parquet; files = 2; samples_per_file = 4; sample_size = 2 kB }
         dataset c { format = zarr; files = 2; samples_per_file = 4; samples_per_chunk = 2; sample_size = 2 kB }
         dataset staged extends a { path = \"staged\" }
         model m { size = 9 kB; keep = 1 }
         phase ra { read = a }; phase rb { read = b }; phase rc { read = c }
         phase wa { write = a }; phase wb { write = b }; phase wc { write = c }
         phase some { write = a | take(1); io = mmap }; phase stage { copy = a; to = staged }
         phase da { delete = a }; phase db { delete = b }; phase dc { delete = c }
         phase save { save = m; epochs = 2 }; phase load { load = m }",
    );
    sandbox.run("exec w.wl --set da=none --set db=none --set dc=none --set m.keep=2").exits(0);
    let files = sandbox.tree("wl-data").into_iter().map(|(name, bytes)| (name, bytes.len()));
    let files: Vec<(String, usize)> = files.filter(|(name, _)| !name.contains(".wlrun")).collect();
    let phases = ["ra", "rb", "rc", "wa", "wb", "wc", "some", "stage", "da", "db", "dc", "save", "save", "load"];
    let mut commands = Vec::from(phases.map(|phase| format!("exec w.wl --phase {phase} --out r")));
    commands.extend(["gen w.wl", "gen w.wl", "gen w.wl", "clean w.wl"].map(String::from));

    let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let mut below = |bound: usize| random.next_u32() as usize % bound;
    let mut statuses: BTreeMap<i32, usize> = BTreeMap::new();
    for _ in 0..25 {
        sandbox.shell("rm -rf wl-data mine r; mkdir mine").exits(0);
        sandbox.run(["gen w.wl", "exec w.wl --out r"][below(2)]).exits(0);
        let mut planted = Vec::new();
        for step in 0..8 {
            let (name, len) = &files[below(files.len())];
            let (mut path, mine) = (sandbox.path(&format!("wl-data/{name}")), sandbox.path(&format!("mine/{step}")));
            let is_free = |path: &Path| {
                !planted
                    .iter()
                    .any(|(other, _): &(std::path::PathBuf, _)| path.starts_with(other) || other.starts_with(path))
            };
            let bytes: Vec<u8> = (0..[*len, 12, len + 1][below(3)]).map(|_| below(256) as u8).collect();
            let kind = below(6);
            let file_name = path.file_name().unwrap().to_owned();
            // A link in place of the dataset's own folder is the user's to choose, so only subfolders are replaced.
            if kind == 5 && name.matches('/').count() > 2 - usize::from(name.starts_with("staged")) {
                path.pop();
            }
            if step % 2 == 0 && is_free(&path) {
                _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                let mut paths = vec![path.clone()];
                match kind {
                    0 | 1 => fs::write(&path, &bytes).unwrap(),
                    2 => fs::write(&mine, &bytes).and_then(|()| fs::hard_link(&mine, &path)).unwrap(),
                    3 => _ = sandbox.shell(&format!("mkfifo '{}'", path.display())).exits(0),
                    4 => fs::create_dir(&path).unwrap(),
                    _ if path.ends_with(&file_name) => {
                        fs::write(&mine, &bytes).and_then(|()| symlink(&mine, &path)).unwrap();
                        paths.push(mine);
                    }
                    _ => {
                        fs::create_dir(&mine).and_then(|()| symlink(&mine, &path)).unwrap();
                        fs::write(mine.join(&file_name), &bytes).unwrap();
                        paths.push(mine.join(&file_name));
                    }
                }
                planted.extend(paths.into_iter().map(|path| (path.clone(), look_at(&path))));
            }
            let command = &commands[below(commands.len())];
            let ran = sandbox.shell(&format!("timeout 60 \"$WLRUN\" {command}"));
            assert!(matches!(ran.status, Some(0 | 2 | 3)), "{command}: {:?} {}", ran.status, ran.stderr);
            *statuses.entry(ran.status.unwrap()).or_default() += 1;
            for (path, before) in &planted {
                assert!(look_at(path) == *before, "`{command}` changed {}", path.display());
            }
            let strays = sandbox.tree("mine").into_keys().filter(|name| name.contains('/'));
            assert!(strays.into_iter().all(|name| planted.iter().any(|(path, _)| path.ends_with(&name))), "{command}");
        }
    }
    assert!(statuses[&0] > 40 && statuses[&2] > 40, "{statuses:?}");
}

#[test]
fn a_file_that_is_put_there_between_epochs_is_left_alone() {
    let sandbox = Sandbox::with(
        "dataset data { format = raw; file_size = 1 kB }; phase p { write = data; epochs = 9; pause = 1 s }",
    );
    let (name, run) = ("wl-data/w/data/00000000.bin", sandbox.start("exec w.wl"));
    wait_until(|| sandbox.path(name).metadata().is_ok_and(|status| status.len() == 1000));
    sandbox.shell(&format!("echo mine > new; mv new {name}")).exits(0);
    assert!(crate::support::sandbox::Ran::from(run).stderr.contains("does not hold what wlrun writes"));
    assert_eq!(sandbox.read(name), b"mine\n");
}

#[test]
fn a_file_in_the_place_of_a_caches_is_left_alone() {
    let sandbox = Sandbox::with(
        "storage far { url = \"far\" }; storage near { url = \"near\"; capacity = 1 MiB; backing = far }
         dataset data { format = raw; file_size = 1 kB; storage = near }; phase p { read = data }",
    );
    let name = "near/wlrun-cache/.wlrun-cache.bin";
    sandbox.run("exec w.wl").exits(0);
    sandbox.shell(&format!("echo mine > new; mv new {name}")).exits(0);
    sandbox.run("exec w.wl").exits(2);
    sandbox.run("clean w.wl").exits(0);
    assert_eq!(sandbox.read(name), b"mine\n");
}
