//! Turns the tests of IOR into one workload. Each repetition has phases of its own, in IOR's order.

use std::collections::BTreeMap;

use super::launcher::Launch;
use super::options::{Setting, Settings};
use super::{Phases, Remarks, hosts, numbered, refusals};
use crate::base::diagnostic::{Code, Diagnostic, Span};
use crate::interop::draft::{Block, size};

const DEFAULT_BLOCK: u64 = 1 << 20;
const DEFAULT_TRANSFER: u64 = 256 << 10;

type Fields = Vec<(&'static str, String)>;

/// One test, translated.
struct Test {
    origin: Span,
    /// The name of IOR's file, and whether each rank has its own.
    file: (String, bool),
    dataset: Fields,
    /// The stages that follow the dataset's name.
    stages: String,
    /// The phases of one repetition, each as its name, its verb and its other fields.
    passes: Vec<(&'static str, &'static str, Fields)>,
    writes: bool,
    repetitions: u64,
    has_file_per_repetition: bool,
    keeps_files: bool,
    overwrites: bool,
    /// The place of `-D`.
    deadline: Option<Span>,
}

/// The workload so far, with the files that IOR would have at that point.
#[derive(Default)]
struct Builder {
    /// The fields and the place of each dataset.
    datasets: Vec<(Fields, Span)>,
    phases: Phases,
    /// The dataset that stands for each of IOR's files. With `-m`, a file that is kept has its repetition's number.
    present: BTreeMap<((String, bool), Option<u64>), usize>,
    /// The datasets whose write a deadline may have cut short, each with the place of that deadline.
    unfinished: BTreeMap<usize, Span>,
}

pub fn workload(
    tests: Vec<(Settings, Span)>,
    launch: &Launch,
    origin: &Span,
    remarks: &mut Remarks,
) -> Result<Block, Diagnostic> {
    let mut builder = Builder::default();
    let mut first_ranks = None;
    for (settings, place) in tests {
        let is_unset = settings.get("-N").is_some_and(|tasks| tasks.value == "-1");
        let ranks = launch.ranks(if is_unset { None } else { settings.positive("-N")? })?;
        let first = *first_ranks.get_or_insert(ranks);
        if ranks != first {
            let message = format!("this test has {ranks} ranks, but all phases of the workload have {first}");
            remarks.differences.add(&place, message);
        }
        let is_alone = first == 1 && !launch.is_overridden();
        builder.add(&Test::read(&settings, place, is_alone, remarks)?, remarks)?;
        settings.account_for_location("-o", remarks);
        settings.account_for_the_rest(remarks);
    }
    let mut workload = Block::new("workload", "ior", origin);
    workload.field("ranks", first_ranks.unwrap_or(1), None);
    for (index, (fields, place)) in builder.datasets.iter().enumerate() {
        let mut dataset = Block::new("dataset", &numbered("data", index), place);
        fields.iter().for_each(|(field, value)| dataset.field(field, value, None));
        workload.push(dataset);
    }
    builder.phases.blocks.into_iter().for_each(|phase| workload.push(phase));
    Ok(workload)
}

impl Builder {
    fn add(&mut self, test: &Test, remarks: &mut Remarks) -> Result<(), Diagnostic> {
        for repetition in 0..test.repetitions {
            let is_numbered = test.has_file_per_repetition && (test.keeps_files || !test.writes);
            let file = (test.file.clone(), is_numbered.then_some(repetition));
            let mut earlier = self.present.remove(&file);
            if test.writes && !test.overwrites {
                earlier.take().map(|index| self.remove(index, test)).transpose()?;
            }
            let same = earlier.filter(|index| self.datasets[*index].0 == test.dataset);
            if earlier.is_some() && same.is_none() {
                let message =
                    "this test uses the file of an earlier test with another size, and wlrun makes a new file";
                remarks.differences.add(&test.origin, message);
            }
            let is_unfinished = same.is_some_and(|index| self.unfinished.contains_key(&index));
            if test.writes && (is_unfinished || (same.is_some() && test.deadline.is_some())) {
                let message =
                    "this test overwrites a file, and wlrun stops where the deadline stopped the write before";
                remarks.differences.add(&test.origin, message);
            }
            let index = same.unwrap_or_else(|| self.unused_dataset(test));
            let stream = format!("{}{}", numbered("data", index), test.stages);
            for (name, verb, fields) in &test.passes {
                if let ("write", Some(deadline)) = (*verb, &test.deadline) {
                    self.unfinished.insert(index, deadline.clone());
                }
                if let ("read", Some(deadline)) = (*verb, self.unfinished.get(&index)) {
                    let message = "if the deadline ends the write, IOR's ranks read their own blocks, written or not, \
                        and wlrun divides what was written among the ranks again";
                    remarks.differences.add(deadline, message);
                }
                self.phases.add(name, &test.origin, &[&[(*verb, stream.clone())], &fields[..]].concat())?;
            }
            // A test that only reads leaves its file, so that the next run need not generate it again.
            if test.keeps_files || !test.writes {
                self.present.insert(file, index);
            } else {
                self.remove(index, test)?;
            }
        }
        Ok(())
    }

    /// Finds a dataset whose files were removed, if the test can write them again, or else adds a dataset.
    fn unused_dataset(&mut self, test: &Test) -> usize {
        let is_free =
            |index: &usize| self.datasets[*index].0 == test.dataset && !self.present.values().any(|used| used == index);
        if let Some(index) = (0..self.datasets.len()).rev().take(1).find(is_free)
            && test.writes
        {
            return index;
        }
        self.datasets.push((test.dataset.clone(), test.origin.clone()));
        self.datasets.len() - 1
    }

    fn remove(&mut self, index: usize, test: &Test) -> Result<(), Diagnostic> {
        self.unfinished.remove(&index);
        self.phases.add("remove", &test.origin, &[("delete", format!("{} | shard", numbered("data", index)))])
    }
}

impl Test {
    /// `is_alone` says that the workload has only one rank.
    fn read(settings: &Settings, origin: Span, is_alone: bool, remarks: &mut Remarks) -> Result<Self, Diagnostic> {
        let block = settings.number("-b")?.unwrap_or(DEFAULT_BLOCK);
        let transfer = settings.number("-t")?.unwrap_or(DEFAULT_TRANSFER);
        let segments = settings.number("-s")?.unwrap_or(1);
        let wrong = |message: &str| Diagnostic::new(Code::OutOfRange, message).at(&origin, "in this test");
        if [block, transfer, segments].contains(&0) {
            return Err(wrong("IOR's `-b`, `-t` and `-s` must be above 0"));
        }
        if !block.is_multiple_of(transfer) {
            return Err(wrong("IOR's `-b` must be a multiple of its `-t`"));
        }
        refusals::check(settings, [block, transfer], &origin, remarks)?;
        let has_own_files = settings.is_on("-F")?;
        let each = if segments > 1 { format!("{segments} * {}", size(block)) } else { size(block) };
        let mut dataset = vec![("format", "raw".to_string())];
        if has_own_files {
            dataset.extend([("files", "ranks".into()), ("file_size", each)]);
        } else {
            dataset.extend([("files", "1".into()), ("file_size", format!("ranks * {each}"))]);
        }
        if has_own_files && settings.is_on("-u")? {
            dataset.push(("folders", "ranks".into()));
        }
        let passes = passes(settings, transfer, remarks)?;
        let writes = passes.iter().any(|(_, verb, _)| *verb == "write");
        if !writes && !settings.is_on("-k")? {
            remarks.note(&origin, "IOR removes the files that it has read, and wlrun keeps them until `wlrun clean`");
        }
        if !is_alone
            && !has_own_files
            && let Some(Setting { name, span, .. }) = settings.on("-z")?
            && settings.number("-z")? <= Some(1)
        {
            let message = format!(
                "on a shared file, `{name}` gives each transfer to a random rank, and wlrun gives the ranks equal numbers"
            );
            remarks.differences.add(span, message);
        }
        Ok(Self {
            file: (settings.get("-o").map_or("testFile".into(), |file| file.value.clone()), has_own_files),
            dataset,
            stages: stages(settings, [block, transfer, segments], remarks)?,
            writes,
            passes,
            repetitions: settings.positive("-i")?.unwrap_or(1),
            has_file_per_repetition: settings.is_on("-m")?,
            keeps_files: settings.is_on("-k")?,
            overwrites: settings.is_on("-E")?,
            deadline: settings.on("-D")?.map(|deadline| deadline.span.clone()),
            origin,
        })
    }
}

fn stages(
    settings: &Settings,
    [block, transfer, segments]: [u64; 3],
    remarks: &mut Remarks,
) -> Result<String, Diagnostic> {
    let has_own_files = settings.is_on("-F")?;
    let transfers = format!(" | blocks({})", size(transfer));
    let Some(Setting { name, span, .. }) = settings.on("-z")? else {
        let blocks = if has_own_files { " | shard".into() } else { format!(" | blocks({}) | shard", size(block)) };
        // A worker sleeps after each unit, so each transfer must be a unit.
        return Ok(if settings.is_on("interIODelay")? { blocks + &transfers } else { blocks });
    };
    if settings.number("-z")? > Some(1) {
        let message = format!("a second `{name}` draws blocks with replacement, and wlrun takes each transfer once");
        remarks.differences.add(span, message);
    }
    // IOR finishes a segment before it starts the next.
    let window = format!("{}{}", if has_own_files { "" } else { "ranks * " }, block / transfer);
    let shuffle = if segments > 1 { format!(" | shuffle(window: {window})") } else { " | shuffle".into() };
    if has_own_files {
        return Ok(format!(" | shard{transfers}{shuffle}"));
    }
    Ok(format!("{transfers}{shuffle} | shard"))
}

/// The value of `io`, if it is not the default.
fn io(settings: &Settings, remarks: &mut Remarks) -> Result<Option<&'static str>, Diagnostic> {
    let direct = settings.on("-B")?;
    let io = match (settings.api().as_str(), settings.get("-a")) {
        // With a file for each rank, a collective call involves one rank.
        ("MPIIO", _) if settings.is_on("-c")? && !settings.is_on("-F")? => "mpiio(collective: true)",
        ("MPIIO", _) => "mpiio",
        ("MMAP", _) => "mmap",
        ("POSIX", _) | (_, None) => return Ok(direct.map(|_| "direct")),
        (api, Some(setting)) => {
            remarks.differences.add(&setting.span, format!("wlrun lacks the API `{api}`, and uses POSIX calls"));
            return Ok(direct.map(|_| "direct"));
        }
    };
    if let Some(Setting { name, span, .. }) = direct {
        remarks.note(span, format!("`{name}` is for another API"));
    }
    Ok(Some(io))
}

/// The phases of one repetition: the write, the check of what was written, and the read.
fn passes(
    settings: &Settings,
    transfer: u64,
    remarks: &mut Remarks,
) -> Result<Vec<(&'static str, &'static str, Fields)>, Diagnostic> {
    let checks_write = settings.is_on("-W")?;
    let checks_read = settings.is_on("-R")?;
    let is_default = !(checks_write || checks_read || settings.is_on("-w")? || settings.is_on("-r")?);
    let io = io(settings, remarks)?;
    let mut common = vec![("request", size(transfer))];
    common.extend(io.map(|io| ("io", io.into())));
    // IOR leaves the page cache as it is.
    common.push(("cache", "keep".into()));
    common.extend(settings.positive("-D")?.map(|seconds| ("duration", format!("{seconds} s"))));
    let pause = settings.positive("-d")?.map(|seconds| ("pause", format!("{seconds} s")));
    let think = settings.positive("interIODelay")?.map(|microseconds| ("think", format!("{microseconds} us")));
    let verify = ("decode", "verify".to_string());
    let distance = if settings.is_on("-C")? { Some(settings.number("-Q")?.unwrap_or(1)) } else { None };

    let mut passes = Vec::new();
    if is_default || settings.is_on("-w")? {
        let mut fields = common.clone();
        fields.push(("fsync", settings.is_on("-e")?.to_string()));
        match settings.on("-Y")? {
            Some(_) if settings.api() == "POSIX" => fields.push(("sync_every", "1".into())),
            Some(Setting { name, span, .. }) => {
                remarks.differences.add(span, format!("`{name}` syncs after each write, and wlrun does not"));
            }
            None => {}
        }
        fields.extend(pause.clone().into_iter().chain(think.clone()));
        passes.push(("write", "write", fields));
    }
    if checks_write {
        let mut fields = common.clone();
        fields.push(verify.clone());
        // The check goes one host further than the read, so that it leaves nothing in the reader's cache.
        fields.extend(distance.map(|distance| ("shift", hosts(distance.saturating_add(1)))));
        passes.push(("check", "read", fields));
    }
    if is_default || checks_read || settings.is_on("-r")? {
        let mut fields = common;
        fields.extend(if checks_read { Some(verify) } else { think });
        fields.extend(pause);
        if let Some(Setting { name, span, .. }) = settings.on("-Z")? {
            let message =
                format!("`{name}` makes each rank read the data of a random rank, and wlrun shifts by one host");
            remarks.differences.add(span, message);
            fields.push(("shift", hosts(1)));
        } else {
            fields.extend(distance.map(|distance| ("shift", hosts(distance))));
        }
        passes.push(("read", "read", fields));
    }
    Ok(passes)
}
