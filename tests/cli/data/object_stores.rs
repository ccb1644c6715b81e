//! What is said of object stores and HDFS without reaching one. `tests/python/stores` has the servers.

use insta::assert_snapshot;

use crate::support::sandbox::Sandbox;

const READ: &str = "dataset data { format = raw; files = 2; file_size = 20 MiB }\nphase p { read = data }";

#[test]
fn requests_are_larger_on_an_object_store() {
    let sandbox = Sandbox::with(READ);
    let lengths = |flags: &str| {
        let ops = sandbox.run(&format!("plan w.wl --ops --limit 3 {flags}")).exits(0).lines();
        ops.iter().map(|op| op["length"].as_u64().unwrap() >> 20).collect::<Vec<_>>()
    };
    for flags in ["--data s3://bucket/a", "--data gs://bucket", "--set data.storage.url=az://container/"] {
        assert_eq!(lengths(flags), [8, 8, 4], "{flags}");
    }
    for flags in ["", "--data hdfs://node:8020/a", "--data s3://bucket --set p.request=1MiB"] {
        assert_eq!(lengths(flags), [1, 1, 1], "{flags}");
    }
}

#[test]
fn mistakes_are_named_and_secrets_are_not() {
    let sandbox = Sandbox::with(READ);
    sandbox.write("config", "[profile sso]\nsso_session = work\n");
    sandbox.write("broken", "[default]\nhunter2\n");
    let at_home = "AWS_ENDPOINT_URL=http://127.0.0.1:1";
    let shown = [
        ("", "exec w.wl --data s3://bucket"),
        (at_home, "gen w.wl --data s3://bucket"),
        (&format!("{at_home} AWS_ACCESS_KEY_ID=id"), "clean w.wl --data s3://bucket"),
        ("AWS_ENDPOINT_URL=127.0.0.1:1", "inspect s3://bucket"),
        ("AWS_PROFILE=lab", "exec w.wl --data s3://bucket"),
        (&format!("{at_home} AWS_PROFILE=sso AWS_CONFIG_FILE=config"), "exec w.wl --data s3://bucket"),
        ("AWS_CONFIG_FILE=broken", "exec w.wl --data s3://bucket"),
        ("", "plan w.wl --data s3://id:hunter2/x@bucket"),
        ("", "plan w.wl --set data.storage.url=az://container?sig=hunter2"),
        ("", "plan w.wl --set 'data.storage.endpoints=[\"http://id:hunter2@host\"]'"),
        ("", "plan w.wl --set 'data.storage.endpoints=[\"host:9000\"]'"),
        ("", "plan w.wl --data s3://host:9000/bucket"),
        ("", "plan w.wl --data s3://bucket/../other"),
        ("", "plan w.wl --data s3://bucket --set p.io=mmap"),
        ("", "plan w.wl --data s3://bucket --set p.read=none --set 'p.write=data | blocks(1 MiB)'"),
        ("", "exec w.wl --set data.storage.retries=2"),
        ("", "plan w.wl --set data.storage.url=hdfs://node --set data.storage.region=here"),
    ]
    .map(|(environment, arguments)| {
        let said = sandbox.shell(&format!("{environment} \"$WLRUN\" {arguments}")).exits(2).stderr;
        assert!(!said.contains("hunter2"), "{said}");
        format!("$ {}\n{said}", format!("{environment} wlrun {arguments}").trim())
    });
    assert_snapshot!(shown.concat());
}
