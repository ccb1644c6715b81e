//! Imports the command lines of IOR and mdtest, with or without a launcher in front, and IOR's scripts.

mod launcher;
mod mdtest;
mod options;
mod refusals;
mod script;
mod shell;
mod transfer_options;
mod transfers;

use std::path::Path;
use std::sync::Arc;

use super::draft::Block;
use super::{Differences, Draft, Imported};
use crate::base::diagnostic::{self, Code, Diagnostic, Source, Span};
use launcher::Launch;
use options::Settings;
use shell::Word;

/// Commands of a job script that do no I/O of the test, and leave the storage as it is.
const HARMLESS_COMMANDS: &str = ". cd date echo export hostname ml module printf pwd set source spack tee ulimit unset";
/// The launchers' options whose value may well be `ior`, as in `srun --job-name ior`.
const NAMING_OPTIONS: &str =
    "-J --job-name -A --account -p --partition -D --chdir -wdir --wdir -wd -o --output -e --error";
const MAX_PHASES: usize = 4000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Tool {
    Ior,
    Mdtest,
}

/// What an import needs to know beyond its source.
pub struct Surroundings<'a> {
    /// Whether `--set` gives the number of ranks.
    pub has_ranks: bool,
    /// Reads the script that `-f` names.
    pub read: &'a dyn Fn(&Path) -> Result<Arc<Source>, Diagnostic>,
}

/// What an import has to say besides the workload.
#[derive(Default)]
struct Remarks {
    notes: Vec<Diagnostic>,
    differences: Differences,
}

impl Remarks {
    fn note(&mut self, span: &Span, message: impl Into<String>) {
        self.notes.push(Diagnostic::new(Code::NoEffect, message).at(span, "left out").note());
    }
}

/// Finds the tool that a command runs, and the index of its word.
fn find_tool(command: &[Word]) -> Option<(Tool, usize)> {
    if is_harmless(command) {
        return None;
    }
    command.iter().enumerate().find_map(|(index, word)| {
        let tool = match word.program().to_ascii_lowercase().as_str() {
            "ior" => Tool::Ior,
            "mdtest" => Tool::Mdtest,
            _ => return None,
        };
        let is_value = index > 0 && shell::is_among(&command[index - 1].text, NAMING_OPTIONS);
        let is_option = word.text.starts_with('-') || word.is_assignment();
        (!is_value && !is_option).then_some((tool, index))
    })
}

fn is_harmless(command: &[Word]) -> bool {
    command.iter().find(|word| !word.is_assignment()).is_none_or(|word| shell::is_among(&word.text, HARMLESS_COMMANDS))
}

/// Whether the text is a script of IOR's, or holds a command that runs IOR or mdtest.
pub fn is_command(source: &Arc<Source>) -> bool {
    script::is_script(source) || shell::commands(source).iter().any(|command| find_tool(command).is_some())
}

pub fn import(source: &Arc<Source>, surroundings: &Surroundings) -> Result<Imported, Diagnostic> {
    let mut remarks = Remarks::default();
    let workload = if script::is_script(source) {
        let tests = script::tests(source, Settings::new(transfer_options::ALL))?;
        let origin = tests[0].1.clone();
        transfers::workload(tests, &Launch::absent(&origin, surroundings.has_ranks), &origin, &mut remarks)?
    } else {
        import_command(source, surroundings, &mut remarks)?
    };
    let Remarks { mut notes, differences } = remarks;
    diagnostic::tidy(&mut notes);
    Ok(Imported { draft: Draft { imports: Vec::new(), others: Vec::new(), workload }, notes, differences })
}

fn import_command(
    source: &Arc<Source>,
    surroundings: &Surroundings,
    remarks: &mut Remarks,
) -> Result<Block, Diagnostic> {
    let mut first = None;
    for command in shell::commands(source) {
        match find_tool(&command) {
            Some(found) if first.is_none() => first = Some((command, found)),
            Some((_, index)) => {
                remarks
                    .differences
                    .add(&command[index].span, "only the first command that runs a test is carried over");
            }
            // An `echo` into a file may well change the machine, as one into `drop_caches` does.
            None if is_harmless(&command) && !command.iter().any(Word::names_kernel_setting) => {}
            None => {
                let span = &command[0].span;
                remarks.differences.add(span, "wlrun does not run the other commands of a shell script");
            }
        }
    }
    let (command, (tool, index)) = first.expect("it is a command");
    let origin = &command[index].span;
    let launch = Launch::read(&command[..index], &shell::batch_options(source), origin, surroundings.has_ranks);
    let mut settings = Settings::new(if tool == Tool::Ior { transfer_options::ALL } else { mdtest::OPTIONS });
    settings.read_arguments(&command[index + 1..])?;
    if tool == Tool::Mdtest {
        return mdtest::workload(&settings, &launch, origin, remarks);
    }
    let tests = match settings.get("-f") {
        Some(name) => {
            let script =
                (surroundings.read)(Path::new(&name.value)).map_err(|error| error.at(&name.span, "named here"))?;
            if !script::is_script(&script) {
                let message = format!("{} is no script of IOR's, since it has no line `IOR START`", script.name);
                return Err(Diagnostic::new(Code::Syntax, message).at(&name.span, "named here"));
            }
            script::tests(&script, settings)?
        }
        None => vec![(settings, origin.clone())],
    };
    transfers::workload(tests, &launch, origin, remarks)
}

/// The phases of a workload. A name that occurs again gets a number, as in `write_2`.
#[derive(Default)]
struct Phases {
    names: Vec<&'static str>,
    blocks: Vec<Block>,
}

impl Phases {
    fn add(&mut self, name: &'static str, origin: &Span, fields: &[(&str, String)]) -> Result<(), Diagnostic> {
        if self.blocks.len() >= MAX_PHASES {
            let message = format!("the repetitions come to more than {MAX_PHASES} phases");
            return Err(Diagnostic::new(Code::Limit, message).at(origin, "in this test").help("repeat it less often"));
        }
        let earlier = self.names.iter().filter(|known| **known == name).count();
        let mut block = Block::new("phase", &numbered(name, earlier), origin);
        fields.iter().for_each(|(field, value)| block.field(field, value, None));
        self.names.push(name);
        self.blocks.push(block);
        Ok(())
    }
}

/// The name of a block after `earlier` blocks of the same name.
fn numbered(name: &str, earlier: usize) -> String {
    if earlier == 0 { name.into() } else { format!("{name}_{}", earlier + 1) }
}

/// A number of hosts as `.wl` spells it.
fn hosts(count: u64) -> String {
    format!("{count} host{}", if count == 1 { "" } else { "s" })
}
