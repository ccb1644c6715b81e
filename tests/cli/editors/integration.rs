//! Real editors and shells with wlrun. The grammars' own tests are in `editors/`.

use crate::support::sandbox::Sandbox;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn the_compiler_and_tree_sitter_are_held_to_the_same_samples() {
    for (folder, status) in [("valid", 0), ("invalid", 2)] {
        let samples: Vec<_> =
            std::fs::read_dir(format!("{ROOT}/editors/samples/{folder}")).unwrap().flatten().collect();
        assert!(!samples.is_empty());
        for sample in samples {
            let ran = Sandbox::new().shell(&format!("$WLRUN fmt < '{}'", sample.path().display()));
            assert_eq!(ran.status, Some(status), "{sample:?}: {}", ran.stderr);
        }
    }
}

#[test]
#[ignore = "needs Neovim"]
fn neovim_drives_the_server() {
    let sandbox = Sandbox::with(
        "  let note = \"😀\"; rnks = 2\n  dataset data { format = npy; files = 4; sample_size = 1 PB }\n  phase p { read = data | shard }",
    );
    let script = format!(
        "PATH=$(dirname $WLRUN):$PATH HOME=$PWD nvim --clean --headless -l {ROOT}/tests/cli/editors/neovim.lua {ROOT}/editors"
    );
    let seen = sandbox.shell(&script).exits(0).json();
    assert_eq!(seen["diagnostics"], serde_json::json!([["unknown_field", "rnks"]]));
    assert_eq!(seen["fixed_line"], "  let note = \"😀\"; ranks = 2");
    assert!(seen["completions"].as_array().unwrap().contains(&"shuffle".into()));
    assert!(seen["hover"].as_str().unwrap().contains("How many accelerators are emulated"));
    assert!(seen["hints"].as_array().unwrap().contains(&"2 files per rank".into()));
}

fn commands(sandbox: &Sandbox) -> Vec<String> {
    let help = sandbox.run("--help").exits(0).stdout;
    let listed = help.split("Commands:\n").nth(1).unwrap().split("\n\n").next().unwrap().lines();
    let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    names.filter(|name| !name.is_empty() && *name != "help").map(Into::into).collect()
}

#[test]
fn every_command_has_an_example_and_a_place_in_the_man_page() {
    let sandbox = Sandbox::new();
    let (commands, page) = (commands(&sandbox), sandbox.run("man").exits(0).stdout);
    assert!(commands.len() > 10);
    for command in commands {
        assert!(
            sandbox.run(&format!("{command} --help")).exits(0).stdout.contains(&format!("Example: wlrun {command}")),
            "{command}"
        );
        assert!(page.contains(&format!(".SH \"WLRUN {}\"", command.to_uppercase())), "{command}");
    }
}

#[test]
fn bash_completes_commands_and_flags() {
    let sandbox = Sandbox::new();
    let script = r#"eval "$($WLRUN completions bash)"; COMP_WORDS=(wlrun exec --eng); COMP_CWORD=2; _wlrun wlrun --eng exec; echo $COMPREPLY"#;
    sandbox.write("try.sh", script);
    assert_eq!(sandbox.shell("bash try.sh").exits(0).stdout, "--engine\n");
    for shell in ["zsh", "fish"] {
        assert!(sandbox.run(&format!("completions {shell}")).exits(0).stdout.contains("host-timeout"));
    }
}
