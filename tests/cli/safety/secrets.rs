//! No secret and no control character of a user's input reaches the output.

use crate::support::sandbox::Sandbox;

const CONFIG: &str = "framework: pytorch
workflow: {generate_data: True, train: True}
dataset: {data_folder: data, format: npy, num_files_train: 4, num_samples_per_file: 1, record_length_bytes: 4096}
reader: {data_loader: pytorch, batch_size: 1}
train: {epochs: 1, computation_time: 0.01}
storage:
  storage_options:
";
const WORKLOAD: &str = "dataset data { format = raw; file_size = 1 kB }; phase p { read = data }";

#[track_caller]
fn assert_keeps_secret(sandbox: &Sandbox, command: &str) {
    for format in ["", "--format json"] {
        let ran = sandbox.run(&format!("{command} {format}"));
        let saved = sandbox.tree(".").into_iter().filter(|(name, _)| name.starts_with("wl-results"));
        let saved: String = saved.map(|(_, bytes)| String::from_utf8_lossy(&bytes).into_owned()).collect();
        let all = [ran.stdout, ran.stderr, saved].concat();
        assert!(!all.to_lowercase().contains("hunter2") && !all.contains("panicked"), "{command}: {all}");
    }
}

#[test]
fn a_configs_secrets_are_never_quoted() {
    for rest in [
        "    # secret_access_key: hunter2\nstorge: 1\n",
        "    # the old one was hunter2\nstorge: 1 # hunter2\n",
        "    secret_access_key: >-\n      hunter2\nstorge: 1\n",
        "    some_vendors_name: hunter2\n",
        "    secret_access_key: \"hunter2\n",
        "    secret_access_key: [hunter2\n",
        "    secret_access_key: hunter2\n    secret_access_key: hunter2\n",
        "    endpoint_url: http://me:hunter2@127.0.0.1:1\n",
        "    region: eu\n  unheard_of: hunter2\n",
        "    region: eu\nmetric: {unheard_of: hunter2, au: 5 x}\n",
        "    region: eu\n  storage_root: s3://me:hunter2@bucket\n",
    ] {
        for (name, line_end) in [("a.yaml", "\n"), ("a.yaml", "\r\n"), ("a.yaml.bak", "\n"), ("a.wl", "\n")] {
            let sandbox = Sandbox::new();
            sandbox.write(name, [CONFIG, rest].concat().replace('\n', line_end));
            for command in ["exec", "import"] {
                assert_keeps_secret(&sandbox, &format!("{command} {name}"));
            }
        }
    }
}

#[test]
fn secrets_in_sources_and_arguments_are_never_quoted() {
    let sandbox = Sandbox::with(WORKLOAD);
    sandbox.write("a.yaml", CONFIG);
    sandbox.write("a.fio", "[job]\nrw=read\nsize=1m\nhttp_s3_key=hunter2\n");
    sandbox.write("ior.sh", "ior -a S3 --S3.secret-key=hunter2\n");
    sandbox.write("url.wl", format!("workload w {{ {WORKLOAD}; data.storage.url = \"s3://me:hunter2@b/x\" }}"));
    sandbox.write("field.wl", "storage s { login = \"hunter2\" }\nworkload w { dataset d { storage = s } }");
    sandbox.write("doc.wl", format!("# AWS_SECRET_ACCESS_KEY=hunter2\nworkload w {{ {WORKLOAD} }}"));
    for command in [
        "import a.fio",
        "import ior.sh",
        "plan url.wl",
        "plan url.wl --set data.storage.url=here",
        "plan field.wl",
        "exec doc.wl",
        "export w.wl --to fio --data s3://me:hunter2@b/x",
        "sweep w.wl --vary data.storage.url=s3://b/y,s3://me:hunter2@b/x",
        "compare az://b/x?sig=hunter2 a",
        "plan w.wl --set data.storage.password=hunter2",
        "plan w.wl --password=hunter2",
        "plan w.wl s3://me:hunter2@b/x",
        "plan w.wl ++workload.storage.storage_options.anything=hunter2",
        "exec a.yaml ++workload.storage.storage_options.secret_access_key=hunter2",
    ] {
        assert_keeps_secret(&sandbox, command);
    }
}

#[test]
fn control_characters_are_shown_escaped() {
    let sandbox = Sandbox::with("dataset data { existing = \"d/*\" }; phase p { read = data }");
    sandbox.write("wl-data/d/a\x1b]0;title\x07\x1b[2J\r\u{9b}\nb.npy", "junk");
    sandbox.write("bad.wl", "workload w { \x1b[2J\u{202e} = 1 }");
    for command in ["inspect wl-data", "exec w.wl", "plan w.wl", "plan bad.wl", "gen w.wl --data \x1b[2J"] {
        let ran = sandbox.run(command);
        let all = ran.stdout + &ran.stderr;
        assert!(!all.contains(|char: char| char != '\n' && char.is_control()), "{command}: {all:?}");
        assert!(!all.contains("panicked") && !all.contains('\u{202e}'), "{command}: {all}");
    }
    assert!(sandbox.run("exec w.wl").stderr.contains(r"a\u{1b}]0;title\u{7}\u{1b}[2J\r\u{9b}\nb.npy"));
}

#[test]
fn a_thousands_separator_in_a_list_is_an_error() {
    let sandbox = Sandbox::new();
    for (shape, status) in [("1,024", 2), ("2,500, 2,500", 2), ("3,224,224", 0), ("1, 24", 0), ("3,32, 32", 0)] {
        sandbox
            .write("w.wl", format!("workload w {{ dataset d {{ format = npy; shape = [{shape}]; type = uint8 }} }}"));
        sandbox.run("plan w.wl").exits(status);
    }
}

#[test]
fn a_file_given_by_mistake_or_a_secret_param_is_never_quoted() {
    let sandbox = Sandbox::with(&format!("param token = \"hunter2\"\n{WORKLOAD}"));
    for text in ["machine h login me password hunter2", "export ANY=hunter2", "hunter2"] {
        sandbox.write("mistake", text);
        assert_keeps_secret(&sandbox, "plan mistake");
    }
    for line in ["http_host=me:hunter2@host", "http_s3_key hunter2"] {
        sandbox.write("a.fio", format!("[job]\nsize=1m\n{line}\n"));
        assert_keeps_secret(&sandbox, "import a.fio");
    }
    assert_keeps_secret(&sandbox, "plan w.wl --set ranks=token");
    assert_keeps_secret(&sandbox, "sweep w.wl --vary token=hunter2,hunter22");
}
