//! `wlrun completions` and `wlrun man`, both made from the command line's grammar.

use std::io::{self, Write};

use clap::CommandFactory;
use clap_mangen::Man;

use super::args::{Cli, CompletionsArgs};
use super::output::{self, Outcome};

const EXIT_STATUS: &str = "\
.SH \"EXIT STATUS\"
.TP\n0\nAll is well.
.TP\n1\nA verdict failed: the rules, an AU floor or a check.
.TP\n2\nThe input is bad.
.TP\n3\nThe run failed.
.TP\n130\nIt was interrupted.
.SH NOTES
Results are comparable with MLPerf Storage's, and never official.
";

pub fn completions(args: &CompletionsArgs) -> Outcome {
    // The generator panics if it cannot write, as to a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "wlrun", &mut script);
    output::write(|out| out.write_all(&script))?;
    Ok(0)
}

pub fn man() -> Outcome {
    output::write(page)?;
    Ok(0)
}

/// One page, with a section for each command.
fn page(out: &mut dyn Write) -> io::Result<()> {
    let mut root = Cli::command().disable_help_subcommand(true);
    root.build();
    let man = Man::new(root.clone());
    man.render_title(out)?;
    man.render_name_section(out)?;
    man.render_synopsis_section(out)?;
    for command in root.get_subcommands() {
        let (man, mut text) = (Man::new(command.clone()), Vec::new());
        man.render_synopsis_section(&mut text)?;
        man.render_description_section(&mut text)?;
        man.render_options_section(&mut text)?;
        man.render_extra_section(&mut text)?;
        writeln!(out, ".SH \"WLRUN {}\"", command.get_name().to_uppercase())?;
        for line in String::from_utf8_lossy(&text).lines() {
            writeln!(out, "{}", if line.starts_with(".SH") { ".PP" } else { line })?;
        }
    }
    out.write_all(EXIT_STATUS.as_bytes())
}
