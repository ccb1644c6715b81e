//! Turns mdtest's options into a workload that creates, looks up and removes directories and files.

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

/// mdtest's test of directories, or its test of files.
struct Test {
    dataset_name: &'static str,
    /// The names of the phases that create and remove the dataset's trees.
    tree_phases: [&'static str; 2],
    /// The dataset's fields that say what it holds.
    contents: Fields,
    passes: Vec<Pass>,
}

/// The phases that the command asks for.
#[derive(Clone, Copy)]
struct Chosen {
    creates: bool,
    stats: bool,
    reads: bool,
    renames: bool,
    removes: bool,
}

impl Chosen {
    fn of(settings: &Settings) -> Result<Self, Diagnostic> {
        let [creates, stats, reads, renames, removes] = ["-C", "-T", "-E", "-U", "-r"].map(|key| settings.is_on(key));
        let flags = [creates?, stats?, reads?, renames?, removes?];
        let [creates, stats, reads, renames, removes] = if flags.contains(&true) { flags } else { [true; 5] };
        Ok(Self { creates, stats, reads, renames, removes })
    }
}

pub fn workload(
    settings: &Settings,
    launch: &Launch,
    origin: &Span,
    remarks: &mut Remarks,
) -> Result<Block, Diagnostic> {
    check_api(settings, remarks);
    let ranks = ranks(settings, launch, remarks)?;
    let files = files_per_rank(settings, origin, remarks)?;
    let chosen = Chosen::of(settings)?;
    let mut tests = tests(settings, chosen, files, origin, remarks)?;
    if let Some(Setting { name, span, .. }) = settings.on("-W")?
        && (ranks > 1 || launch.is_overridden())
        && chosen.creates
    {
        remarks
            .differences
            .add(span, format!("`{name}` makes the slower ranks catch up after the deadline, and wlrun does not"));
    }
    shift(&mut tests, settings, launch, remarks)?;
    for test in &mut tests {
        test.passes[0].fields.extend(settings.positive("-p")?.map(|seconds| ("pause", format!("{seconds} s"))));
    }
    add_trees(&mut tests, settings, chosen, remarks)?;
    settings.account_for_location("-d", remarks);
    settings.account_for_the_rest(remarks);

    let mut workload = Block::new("workload", "mdtest", origin);
    workload.field("ranks", ranks, None);
    let mut phases = Phases::default();
    // Each iteration has files of its own. They can keep their names only if each iteration creates and removes them.
    let is_reused = chosen.creates && chosen.removes;
    for iteration in 0..settings.positive("-i")?.unwrap_or(1) {
        for test in &tests {
            let name = numbered(test.dataset_name, if is_reused { 0 } else { iteration as usize });
            if iteration == 0 || !is_reused {
                let mut dataset = Block::new("dataset", &name, origin);
                dataset.fields(test.contents.clone());
                if settings.is_on("-u")? {
                    dataset.field("folders", "ranks", None);
                }
                workload.push(dataset);
            }
            for pass in &test.passes {
                let stream = (pass.verb, format!("{name} | {}", pass.stages));
                phases.add(pass.name, origin, &[&[stream], &pass.fields[..]].concat())?;
            }
        }
    }
    phases.blocks.into_iter().for_each(|phase| workload.push(phase));
    Ok(workload)
}

fn check_api(settings: &Settings, remarks: &mut Remarks) {
    if let Some(setting) = settings.get("-a").filter(|_| settings.api() != "POSIX") {
        remarks
            .differences
            .add(&setting.span, format!("wlrun lacks the API `{}`, and uses POSIX calls", settings.api()));
    }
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

/// The tests of one iteration. There is at least one, and each has a phase. Each rank has `count` items in each test.
fn tests(
    settings: &Settings,
    chosen: Chosen,
    count: u64,
    origin: &Span,
    remarks: &mut Remarks,
) -> Result<Vec<Test>, Diagnostic> {
    let has_directories = settings.is_on("-D")?;
    let has_files = settings.is_on("-F")?;
    let is_random = settings.is_on("-R")? || settings.is_on("--random-seed")?;
    let order = if is_random { " | shuffle" } else { "" };
    let mut tests = Vec::new();
    if (has_directories || !has_files) && !settings.is_on("-S")? {
        tests.push(directory_test(settings, chosen, count, order, remarks)?);
    }
    if has_files || !has_directories {
        tests.push(file_test(settings, chosen, count, order, origin, remarks)?);
    }
    tests.retain(|test| !test.passes.is_empty());
    if tests.is_empty() {
        let error = Diagnostic::new(Code::Unsupported, "this mdtest command has no phase that does anything");
        return Err(error.at(origin, "here").help("mdtest reads only files, and renames only directories"));
    }
    Ok(tests)
}

/// `order` is the stage that puts the lookups in their order.
fn directory_test(
    settings: &Settings,
    chosen: Chosen,
    count: u64,
    order: &str,
    remarks: &mut Remarks,
) -> Result<Test, Diagnostic> {
    if let Some(Setting { name, span, .. }) = settings.on("-W")?.filter(|_| chosen.creates) {
        let message = format!("`{name}` also stops mdtest's creation of directories, and wlrun creates them all");
        remarks.differences.add(span, message);
    }
    let passes = [
        (chosen.creates, "create_dirs", "mkdir", ""),
        (chosen.stats, "look_up_dirs", "stat", order),
        // mdtest renames nothing if each rank has only one directory.
        (chosen.renames && count > 1, "rename_dirs", "rename", ""),
        (chosen.removes, "remove_dirs", "delete", ""),
    ];
    let passes = passes.into_iter().filter(|(is_chosen, ..)| *is_chosen);
    Ok(Test {
        dataset_name: "dirs",
        tree_phases: ["create_dirs_tree", "remove_dirs_tree"],
        contents: vec![("directories", format!("ranks * {count}"))],
        passes: passes
            .map(|(_, name, verb, stages)| Pass { name, verb, stages: format!("shard{stages}"), fields: Vec::new() })
            .collect(),
    })
}

/// `order` is the stage that puts the lookups and the reads in their order.
fn file_test(
    settings: &Settings,
    Chosen { creates, stats, reads, removes, .. }: Chosen,
    count: u64,
    order: &str,
    origin: &Span,
    remarks: &mut Remarks,
) -> Result<Test, Diagnostic> {
    let written = settings.positive("-w")?;
    let read = settings.positive("-e")?;
    if creates && reads && read > written {
        return Err(Diagnostic::new(Code::OutOfRange, "mdtest's `-e` must not exceed its `-w`").at(origin, "here"));
    }
    let file_size = if creates { written } else { written.max(read) }.unwrap_or(0);
    let is_direct = settings.is_on("--posix.odirect")?;
    let transfer = |len: u64| {
        let mut fields = Fields::new();
        if file_size > 0 {
            fields.extend([("request", size(len)), ("cache", "keep".into())]);
        }
        if is_direct {
            fields.push(("io", "direct".into()));
        }
        fields
    };

    let mut passes = Vec::new();
    if creates {
        let syncs = written.is_some() && settings.is_on("-y")?;
        let mut fields = transfer(file_size);
        fields.push(("fsync", syncs.to_string()));
        fields.extend(settings.positive("-W")?.map(|seconds| ("duration", format!("{seconds} s"))));
        passes.push(Pass { name: "create", verb: "write", stages: "shard".into(), fields });
    }
    if stats {
        passes.push(Pass { name: "look_up", verb: "stat", stages: format!("shard{order}"), fields: Vec::new() });
    }
    if reads {
        if read.is_none() && file_size > 0 {
            remarks
                .differences
                .add(origin, "without `-e`, mdtest opens each file and reads nothing, and wlrun reads one byte");
        }
        let len = read.unwrap_or(1);
        let mut stages = format!("shard{order}");
        if len < file_size {
            stages += &format!(" | blocks({}) | stride({})", size(len), file_size.div_ceil(len));
        }
        let mut fields = transfer(len);
        if settings.is_on("-X")? {
            fields.push(("decode", "verify".into()));
        }
        passes.push(Pass { name: "read", verb: "read", stages, fields });
    }
    if removes {
        passes.push(Pass { name: "remove", verb: "delete", stages: "shard".into(), fields: Vec::new() });
    }
    let contents =
        vec![("format", "raw".into()), ("files", format!("ranks * {count}")), ("file_size", size(file_size))];
    Ok(Test { dataset_name: "entries", tree_phases: ["create_tree", "remove_tree"], contents, passes })
}

/// Carries `-z`, `-b` and `-L` over. Under `-u` each rank creates and removes its tree, and otherwise rank 0 does.
fn add_trees(tests: &mut [Test], settings: &Settings, chosen: Chosen, remarks: &mut Remarks) -> Result<(), Diagnostic> {
    let (Some(depth), Some(setting)) = (settings.positive("-z")?, settings.get("-z")) else { return Ok(()) };
    let branches = settings.positive("-b")?.unwrap_or(1);
    let leaves_only = settings.is_on("-L")?;
    if tests.len() > 1 {
        remarks
            .note(&setting.span, "mdtest's directories and files share their tree, and wlrun gives each test a tree");
    }
    if depth > 1 && branches > 1 && !leaves_only && (chosen.stats || chosen.reads || chosen.renames) {
        remarks.note(&setting.span, "mdtest looks up, reads and renames level by level, and wlrun goes depth first");
    }
    for test in tests {
        test.contents.extend([("tree_depth", depth.to_string()), ("tree_branches", branches.to_string())]);
        if leaves_only {
            test.contents.push(("leaves_only", "true".into()));
        }
        let pass = |name, verb| Pass { name, verb, stages: "tree | shard".into(), fields: Vec::new() };
        if chosen.creates {
            test.passes.insert(0, pass(test.tree_phases[0], "mkdir"));
        }
        if chosen.removes {
            test.passes.push(pass(test.tree_phases[1], "delete"));
        }
    }
    Ok(())
}

/// Carries `-N` over. mdtest looks up and renames one stride from the creator, reads two away, and removes three away.
/// A stride counts machines, or ranks if there is only one machine.
fn shift(tests: &mut [Test], settings: &Settings, launch: &Launch, remarks: &mut Remarks) -> Result<(), Diagnostic> {
    let (Some(stride), Some(setting)) = (settings.positive("-N")?, settings.get("-N")) else { return Ok(()) };
    if launch.nodes.is_none() {
        remarks.note(&setting.span, "`-N` shifts by hosts, so on a single host each rank keeps its own files");
    }
    for pass in tests.iter_mut().flat_map(|test| &mut test.passes) {
        let strides = match pass.verb {
            "stat" | "rename" => 1,
            "read" => 2,
            "delete" => 3,
            _ => continue,
        };
        let distance = stride.saturating_mul(strides);
        pass.fields.push(("shift", if launch.nodes == Some(1) { distance.to_string() } else { hosts(distance) }));
    }
    Ok(())
}
