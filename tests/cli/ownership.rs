//! No command changes or removes a file that wlrun did not make.

use crate::sandbox::Sandbox;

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
    sandbox.run("gen w.wl --set data.files=2").exits(0);
    sandbox.shell("ln -f mine wl-data/w/data/00000000.bin").exits(0);
    assert!(sandbox.run("gen w.wl").exits(3).stderr.contains("hard link"));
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
