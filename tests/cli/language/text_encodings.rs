//! Input as people save it gives the clean result, or a message that names the cause.

use crate::support::sandbox::Sandbox;

const WL: &str = "workload w {\n  dataset data { format = raw; files = 8; file_size = 64 GB; path = \"données\" }\n  phase p { read = data }\n}\n";
const YAML: &str = "framework: pytorch\ndataset:\n  data_folder: \"données\"\n  format: npz\n  num_files_train: 8\n  record_length: 64\nreader:\n  batch_size: 2\n";
const FIO: &str = "[données]\n  rw=read\n  size=64m\n";

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn what_is_only_saved_otherwise_means_the_same() {
    for (command, name, text) in [("plan", "w.wl", WL), ("plan", "w.yaml", YAML), ("import", "w.fio", FIO)] {
        let (sandbox, marked) = (Sandbox::new(), format!("\u{feff}{text}"));
        let run = |bytes: &[u8]| {
            sandbox.write(name, bytes);
            sandbox.run(&format!("{command} {name}")).exits(0).stdout
        };
        let (clean, windows) = (run(text.as_bytes()), marked.replace('\n', "\r\n"));
        let mut variants = vec![utf16(&windows, u16::to_le_bytes), utf16(&marked, u16::to_be_bytes)];
        variants.extend([&marked, &windows, text.trim_end()].map(Vec::from));
        variants.extend((name != "w.yaml").then(|| text.replace("  ", "\t").into()));
        variants.iter().for_each(|bytes| assert_eq!(run(bytes), clean, "{name}"));
    }
}

#[test]
fn what_is_ambiguous_is_named() {
    let curly = |text: &str| text.replace("\"données\"", "“données”").into_bytes();
    let cases: [(&str, Vec<u8>, &str); 12] = [
        ("w.wl", WL.replace("64 GB", "64\u{a0}GB").into(), "looks like a space"),
        ("w.wl", WL.replace("  phase", "\u{a0} phase").into(), "looks like a space"),
        ("w.wl", WL.replace("  phase", "\u{feff}phase").into(), "\\u{feff}"),
        ("w.wl", curly(WL), "quotes"),
        ("w.wl", WL.replace("64 GB", "64gb").into(), "`64 GB`"),
        ("w.wl", WL.replace("read = data", "read = data; rate = 100 Gb/s").into(), "12.5 GB/s"),
        ("w.wl", WL.chars().map(|char| char as u8).collect(), "not UTF-8"),
        ("w.wl", utf16(WL, u16::to_le_bytes), "UTF-16"),
        ("w.yaml", YAML.replace("  ", "\u{a0}\u{a0}").into(), "non-breaking"),
        ("w.yaml", YAML.replace("size: ", "size:\u{a0}").into(), "non-breaking"),
        ("w.yaml", curly(YAML), "curly"),
        ("w.yaml", YAML.replace(": 64", ": 64gb").into(), "must be a number"),
    ];
    for (name, bytes, cause) in cases {
        let sandbox = Sandbox::new();
        sandbox.write(name, bytes);
        let errors = sandbox.run(&format!("plan {name} --format json")).exits(2).json()["errors"][0].clone();
        assert!(format!("{} {}", errors["message"], errors["help"]).contains(cause), "{cause}: {errors}");
    }
}

#[test]
fn a_text_on_the_command_line_loses_curly_quotes_and_a_return() {
    let sandbox = Sandbox::with("dataset data { format = raw; file_size = 1 kB }");
    sandbox.shell("\"$WLRUN\" gen w.wl --set 'data.path=“été”\r'").exits(0);
    assert_eq!(sandbox.read("wl-data/été/00000000.bin").len(), 1000);
}
