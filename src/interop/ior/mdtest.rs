//! Turns mdtest's options into a workload that creates, looks up, reads and removes files.

use super::launcher::Launch;
use super::options::Effect::{Carried, Differs, Harmless};
use super::options::{Known, Setting, Settings, flag, value};
use super::{Phases, Remarks, hosts, numbered};
use crate::base::diagnostic::{Code, Diagnostic, Span};
use crate::interop::draft::{Block, size};

pub const OPTIONS: &[Known] = &[
    value("-a", Carried),
    value("-b", Carried),
    flag("-C", Carried),
    value("-d", Carried),
    flag("-D", Carried),
    value("-e", Carried),
    flag("-E", Carried),
    value("-f", Carried),
    flag("-F", Carried),
    value("-i", Carried),
    value("-I", Carried),
    value("-l", Carried),
    flag("-L", Carried),
    value("-n", Carried),
    value("-N", Carried),
    value("-p", Carried),
    flag("-r", Carried),
    flag("-R", Carried),
    value("-s", Carried),
    flag("-T", Carried),
    flag("-u", Carried),
    flag("-U", Carried),
    value("-w", Carried),
    value("-W", Carried),
    flag("-X --verify-read", Carried),
    flag("-y", Carried),
    value("-z", Carried),
    flag("--posix.odirect", Carried),
    value("--random-seed", Carried),
    value("-G", Harmless),
    flag("-P", Harmless),
    flag("-t", Harmless),
    flag("-v", Harmless),
    value("-V", Harmless),
    flag("-Z", Harmless),
    flag("--print-all-procs --showRankStatistics --warningAsErrors", Harmless),
    value("--dataPacketType --saveRankPerformanceDetails --savePerOpDataCSV --GPUid", Harmless),
    value("-B", Differs("starts a rank's next phase without waiting for the other ranks")),
    flag("-c", Differs("makes rank 0 create and remove all files")),
    flag("-g", Differs("sets the directories' striping")),
    flag("-k", Differs("creates the files with `mknod`")),
    flag("-S", Differs("makes all ranks use the same files")),
    value("-x", Differs("takes the number of files from one run to the next")),
    flag("-Y", Differs("syncs the whole machine after each phase")),
    flag("--verify-write", Differs("reads each file back before it closes it")),
    value("--run-cmd-before-phase", Differs("runs a command before each phase")),
    value("--run-cmd-after-phase", Differs("runs a command after each phase")),
];

type Fields = Vec<(&'static str, String)>;

/// A phase of one iteration.
struct Pass {
    name: &'static str,
    verb: &'static str,
    stages: String,
    fields: Fields,
}

pub fn workload(
    settings: &Settings,
    launch: &Launch,
    origin: &Span,
    remarks: &mut Remarks,
) -> Result<Block, Diagnostic> {
    check_kind(settings, origin, remarks)?;
    let ranks = ranks(settings, launch, remarks)?;
    let files = files_per_rank(settings, origin, remarks)?;
    let (mut passes, file_size) = passes(settings, origin, remarks)?;
    if let Some(Setting { name, span, .. }) = settings.on("-W")?
        && (ranks > 1 || launch.is_overridden())
        && passes[0].verb == "write"
    {
        remarks
            .differences
            .add(span, format!("`{name}` makes the slower ranks catch up after the deadline, and wlrun does not"));
    }
    shift(&mut passes, settings, launch, remarks)?;
    passes[0].fields.extend(settings.positive("-p")?.map(|seconds| ("pause", format!("{seconds} s"))));
    settings.account_for_location("-d", remarks);
    settings.account_for_the_rest(remarks);

    let mut workload = Block::new("workload", "mdtest", origin);
    workload.field("ranks", ranks, None);
    let mut phases = Phases::default();
    // Each iteration has files of its own. They can keep their names only if each iteration creates and removes them.
    let is_reused = passes[0].verb == "write" && passes.iter().any(|pass| pass.verb == "delete");
    for iteration in 0..settings.positive("-i")?.unwrap_or(1) {
        let name = numbered("entries", if is_reused { 0 } else { iteration as usize });
        if iteration == 0 || !is_reused {
            let mut dataset = Block::new("dataset", &name, origin);
            dataset.field("format", "raw", None);
            dataset.field("files", format!("ranks * {files}"), None);
            dataset.field("file_size", size(file_size), None);
            if settings.is_on("-u")? {
                dataset.field("folders", "ranks", None);
            }
            workload.push(dataset);
        }
        for pass in &passes {
            let stream = (pass.verb, format!("{name} | shard{}", pass.stages));
            phases.add(pass.name, origin, &[&[stream], &pass.fields[..]].concat())?;
        }
    }
    phases.blocks.into_iter().for_each(|phase| workload.push(phase));
    Ok(workload)
}

/// Checks that the test is of files, through POSIX.
fn check_kind(settings: &Settings, origin: &Span, remarks: &mut Remarks) -> Result<(), Diagnostic> {
    match (settings.on("-D")?, settings.is_on("-F")?) {
        (Some(only), false) => {
            let error = Diagnostic::new(Code::Unsupported, "wlrun has no verbs for directories");
            return Err(error.at(&only.span, "this tests only directories").help("test files, with `-F`"));
        }
        (None, true) => {}
        _ if settings.is_on("-S")? => {}
        (both, _) => {
            let message = "mdtest also tests directories unless it has `-F` alone, and wlrun tests only files";
            remarks.differences.add(both.map_or(origin, |both| &both.span), message);
        }
    }
    if let Some(setting) = settings.get("-a").filter(|_| settings.api() != "POSIX") {
        remarks
            .differences
            .add(&setting.span, format!("wlrun lacks the API `{}`, and uses POSIX calls", settings.api()));
    }
    Ok(())
}

fn ranks(settings: &Settings, launch: &Launch, remarks: &mut Remarks) -> Result<u64, Diagnostic> {
    let last = settings.positive("-l")?;
    let ranks = launch.ranks(last)?;
    if let Some(Setting { span, .. }) = settings.on("-l")?
        && settings.number("-f")?.unwrap_or(1) != ranks
    {
        remarks
            .differences
            .add(span, format!("mdtest repeats the test from `-f` to `-l` ranks, and wlrun runs only {ranks}"));
    }
    Ok(ranks)
}

/// The number of files of each rank. mdtest rounds it down, so that each directory of its tree has as many.
fn files_per_rank(settings: &Settings, origin: &Span, remarks: &mut Remarks) -> Result<u64, Diagnostic> {
    let depth = u32::try_from(settings.number("-z")?.unwrap_or(0)).unwrap_or(u32::MAX);
    let branches = settings.positive("-b")?.unwrap_or(1);
    let directories = match (settings.is_on("-L")?, branches) {
        (true, _) => branches.saturating_pow(depth),
        (false, 1) => u64::from(depth) + 1,
        (false, _) => (branches.saturating_pow(depth.saturating_add(1)) - 1) / (branches - 1),
    };
    if let Some(Setting { name, span, .. }) = settings.on("-z")? {
        remarks
            .differences
            .add(span, format!("`{name}` puts the files in a tree of directories, and wlrun in one level"));
    }
    let files = match (settings.positive("-n")?, settings.positive("-I")?) {
        (Some(files), Some(each)) => {
            if files != each {
                let message = "`-n` with `-I` goes through several directories in turn, and wlrun uses one";
                remarks.differences.add(settings.get("-I").map_or(origin, |each| &each.span), message);
            }
            files.saturating_mul(directories)
        }
        (Some(files), None) => files / directories * directories,
        (None, each) => each.unwrap_or(0).saturating_mul(directories),
    };
    if files == 0 {
        let error = Diagnostic::new(Code::MissingField, "this mdtest command creates no file");
        return Err(error.at(origin, "here").help("give `-n` at least one file for each directory"));
    }
    Ok(files)
}

/// The phases of one iteration, of which there is at least one, and the size of a file.
fn passes(settings: &Settings, origin: &Span, remarks: &mut Remarks) -> Result<(Vec<Pass>, u64), Diagnostic> {
    let [creates, stats, reads, removes, renames] = ["-C", "-T", "-E", "-r", "-U"].map(|key| settings.is_on(key));
    let mut chosen = [creates?, stats?, reads?, removes?];
    if !renames? && !chosen.contains(&true) {
        chosen = [true; 4];
    }
    let [creates, stats, reads, removes] = chosen;
    let written = settings.positive("-w")?;
    let read = settings.positive("-e")?;
    if creates && reads && read > written {
        return Err(Diagnostic::new(Code::OutOfRange, "mdtest's `-e` must not exceed its `-w`").at(origin, "here"));
    }
    let file_size = if creates { written } else { written.max(read) }.unwrap_or(1);
    let is_random = settings.is_on("-R")? || settings.is_on("--random-seed")?;
    let order = if is_random { " | shuffle" } else { "" };
    let mut transfer = vec![("cache", "keep".to_string())];
    if settings.is_on("--posix.odirect")? {
        transfer.push(("io", "direct".into()));
    }

    let mut passes = Vec::new();
    if creates {
        if written.is_none() {
            remarks
                .differences
                .add(origin, "without `-w`, mdtest creates empty files, and wlrun writes one byte to each");
        }
        let syncs = written.is_some() && settings.is_on("-y")?;
        let mut fields = [&[("request", size(file_size)), ("fsync", syncs.to_string())], &transfer[..]].concat();
        fields.extend(settings.positive("-W")?.map(|seconds| ("duration", format!("{seconds} s"))));
        passes.push(Pass { name: "create", verb: "write", stages: String::new(), fields });
    }
    if stats {
        passes.push(Pass { name: "look_up", verb: "stat", stages: order.into(), fields: Vec::new() });
    }
    if reads {
        if read.is_none() {
            remarks
                .differences
                .add(origin, "without `-e`, mdtest opens each file and reads nothing, and wlrun reads one byte");
        }
        let len = read.unwrap_or(1);
        let mut stages = order.to_string();
        if len < file_size {
            stages += &format!(" | blocks({}) | stride({})", size(len), file_size.div_ceil(len));
        }
        let mut fields = [&[("request", size(len))], &transfer[..]].concat();
        if settings.is_on("-X")? {
            fields.push(("decode", "verify".into()));
        }
        passes.push(Pass { name: "read", verb: "read", stages, fields });
    }
    if removes {
        passes.push(Pass { name: "remove", verb: "delete", stages: String::new(), fields: Vec::new() });
    }
    if passes.is_empty() {
        return Err(Diagnostic::new(Code::Unsupported, "wlrun cannot rename directories, which is all that `-U` does")
            .at(origin, "here"));
    }
    Ok((passes, file_size))
}

/// Carries `-N` over. mdtest looks a file up one stride from its creator, reads it two away, and removes it three away.
/// A stride counts machines, or ranks if there is only one machine.
fn shift(passes: &mut [Pass], settings: &Settings, launch: &Launch, remarks: &mut Remarks) -> Result<(), Diagnostic> {
    let (Some(stride), Some(setting)) = (settings.positive("-N")?, settings.get("-N")) else { return Ok(()) };
    if launch.nodes.is_none() {
        remarks.note(&setting.span, "`-N` shifts by hosts, so on a single host each rank keeps its own files");
    }
    for pass in passes {
        if let Some(index) = ["stat", "read", "delete"].iter().position(|verb| *verb == pass.verb) {
            let distance = stride.saturating_mul(index as u64 + 1);
            pass.fields.push(("shift", if launch.nodes == Some(1) { distance.to_string() } else { hosts(distance) }));
        }
    }
    Ok(())
}
