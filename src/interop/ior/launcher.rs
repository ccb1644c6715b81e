//! Finds how many processes `srun`, `mpirun` or another launcher starts.

use std::collections::BTreeSet;

use super::shell::{Word, is_among};
use crate::base::diagnostic::{Code, Diagnostic, Span};

/// Programs that start one process. Their options, such as that of `nice -n 5`, count nothing.
const WRAPPERS: &str = "chrt command env exec ionice nice nohup numactl perf stdbuf strace sudo taskset time timeout";
/// Slurm's options that set the number of tasks by hardware that the command does not describe.
const BY_HARDWARE: &str = "--ntasks-per-socket --ntasks-per-core --ntasks-per-gpu -c --cpus-per-task";

pub struct Launch {
    processes: Processes,
    /// The number of machines, if it is known.
    pub nodes: Option<u64>,
    /// Whether `--set` gives the number of ranks.
    has_ranks: bool,
    span: Span,
}

enum Processes {
    NoLauncher,
    Known(u64),
    Unknown,
}

/// A launcher's arguments.
struct Arguments<'a>(&'a [Word]);

/// A count that the arguments lack (`None`), or that they give in a way that cannot be read (`Some(None)`).
type Count = Option<Option<u64>>;

impl Arguments<'_> {
    /// The value of each use of an option, as in `-n 4`, `-n4` and `--ntasks=4`.
    fn values(&self, spellings: &str) -> Vec<&str> {
        let mut values = Vec::new();
        for (index, word) in self.0.iter().enumerate() {
            match word.text.split_once('=') {
                Some((name, value)) if is_among(name, spellings) => values.push(value),
                _ if is_among(&word.text, spellings) => {
                    values.push(self.0.get(index + 1).map_or("", |next| &next.text))
                }
                _ => values.extend(word.text.split_at_checked(2).and_then(|(name, value)| {
                    let is_number = value.starts_with(|char: char| char.is_ascii_digit() || char == '$');
                    (is_number && is_among(name, spellings)).then_some(value)
                })),
            }
        }
        values
    }

    fn has(&self, spellings: &str) -> bool {
        !self.values(spellings).is_empty()
    }

    fn count(&self, spellings: &str) -> Count {
        let values = self.values(spellings);
        let first = values.first()?;
        Some(positive(first).filter(|_| values.iter().all(|value| value == first)))
    }
}

fn positive(text: &str) -> Option<u64> {
    text.parse().ok().filter(|count| *count > 0)
}

fn product(first: Option<u64>, second: Option<u64>) -> Option<u64> {
    first?.checked_mul(second?)
}

/// The processes and the nodes of `srun` or `sbatch`. Slurm starts one task on each node by default.
fn slurm(arguments: &Arguments) -> (Count, Option<u64>) {
    let per_node = arguments.count("--ntasks-per-node --tasks-per-node");
    let nodes = arguments.count("-N --nodes");
    let total = arguments.count("-n --ntasks").or(match (nodes, per_node) {
        (None, None) => None,
        (_, Some(per_node)) => Some(product(nodes.flatten(), per_node)),
        _ if arguments.has(BY_HARDWARE) => Some(None),
        _ => nodes,
    });
    (total, nodes.flatten())
}

/// The processes and the nodes of the `mpirun` or `mpiexec` of Open MPI, MPICH or Intel MPI.
fn mpi(arguments: &Arguments) -> (Count, Option<u64>) {
    const OPEN_MPI_HOSTS: &str = "-H -host --host";
    let lists = arguments.values(&format!("{OPEN_MPI_HOSTS} -hosts --hosts"));
    let entries: Vec<&str> = lists.iter().flat_map(|list| list.split(',')).collect();
    let names: BTreeSet<_> = entries.iter().map(|entry| entry.split(':').next()).collect();
    let is_spelled_out = !entries.is_empty() && entries.iter().all(|entry| !entry.contains(['$', '`', '[', '{', '+']));
    let nodes = is_spelled_out.then_some(names.len() as u64);

    let mapping = arguments.values("--map-by -map-by --ppr -ppr").last().map(|policy| policy.to_ascii_lowercase());
    let by_policy =
        mapping.and_then(|policy| match policy.trim_start_matches("ppr:").split(':').collect::<Vec<_>>()[..] {
            [count, resource, ..] if count.parse::<u64>().is_ok() => {
                Some(positive(count).filter(|_| resource == "node"))
            }
            // With several cores for each process, the slots no longer count the processes.
            _ => (policy.starts_with("ppr") || policy.contains("pe=")).then_some(None),
        });
    let per_node = arguments
        .count("-N -npernode --npernode -ppn --ppn -perhost")
        .or(by_policy)
        .or(arguments.has("-pernode --pernode").then_some(Some(1)))
        .or(arguments.has("-npersocket --npersocket").then_some(None));
    let slots = |entry: &&str| match entry.split_once(':') {
        Some((_, slots)) => positive(slots),
        // Open MPI gives a bare name one slot. The other launchers may take all of the machine's cores.
        None => arguments.has(OPEN_MPI_HOSTS).then_some(1),
    };
    let total = arguments.count("-n -np --n --np -c").or(match per_node {
        Some(per_node) => Some(product(nodes, per_node)),
        None if entries.is_empty() => {
            arguments.has("-hostfile --hostfile -machinefile --machinefile -f").then_some(None)
        }
        None => Some(nodes.and(entries.iter().map(slots).try_fold(0u64, |sum, slots| sum.checked_add(slots?)))),
    });
    (total, nodes)
}

/// The processes of LSF's `jsrun`, which counts resource sets and the tasks in each.
fn jsrun(arguments: &Arguments) -> Count {
    let per_set = arguments.count("-a --tasks_per_rs").unwrap_or(Some(1));
    arguments.count("-p --np").or(Some(product(arguments.count("-n --nrs").flatten(), per_set)))
}

fn is_launcher(program: &str) -> bool {
    is_among(program, "srun jsrun aprun ibrun flux") || is_mpi(program)
}

fn is_mpi(program: &str) -> bool {
    ["mpirun", "mpiexec", "orterun", "prterun"].iter().any(|name| program.starts_with(name))
}

impl Launch {
    pub fn absent(span: &Span, has_ranks: bool) -> Self {
        Self { processes: Processes::NoLauncher, nodes: None, has_ranks, span: span.clone() }
    }

    /// Reads the words before the tool's name. `batch` holds the options of a job script's `#SBATCH` lines.
    pub fn read(words: &[Word], batch: &[Word], tool: &Span, has_ranks: bool) -> Self {
        let is_wrapper = |word: &Word| is_among(word.program(), WRAPPERS);
        let start = words.iter().rposition(|word| is_launcher(word.program())).or_else(|| {
            let is_argument = |word: &Word| word.text.starts_with(|char: char| char == '-' || char.is_ascii_digit());
            // A `$` may be a prompt that was copied with the command.
            words
                .iter()
                .position(|word| !(word.is_assignment() || is_wrapper(word) || is_argument(word) || word.text == "$"))
        });
        let Some(start) = start else { return Self::absent(tool, has_ranks) };
        let rest = &words[start + 1..];
        let arguments = Arguments(&rest[..rest.iter().position(is_wrapper).unwrap_or(rest.len())]);
        let (allocated, allocated_nodes) = slurm(&Arguments(batch));
        let (total, nodes) = match words[start].program() {
            // The parts of `mpirun -n 1 a : -n 4 ior` share one communicator.
            _ if rest.iter().any(|word| word.text == ":") => (Some(None), None),
            // The options of the allocation and of the step combine in ways that differ between versions of Slurm.
            "srun" if allocated.is_some() && arguments.has("-N --nodes") && !arguments.has("-n --ntasks") => {
                let (total, nodes) = slurm(&arguments);
                (if arguments.has("--ntasks-per-node --tasks-per-node") { total } else { Some(None) }, nodes)
            }
            "srun" => slurm(&arguments),
            "jsrun" => (jsrun(&arguments), None),
            "salloc" | "sbatch" => (Some(None), None),
            program if is_mpi(program) => mpi(&arguments),
            _ => (Some(arguments.count("-n -np --np --ntasks").flatten()), None),
        };
        Self {
            processes: total.or(allocated).flatten().map_or(Processes::Unknown, Processes::Known),
            nodes: nodes.or(allocated_nodes),
            has_ranks,
            span: words[start].span.to(&words[words.len() - 1].span),
        }
    }

    /// The number of ranks that take part, if the tool itself asks for `wanted`.
    pub fn ranks(&self, wanted: Option<u64>) -> Result<u64, Diagnostic> {
        match (&self.processes, wanted) {
            (Processes::Known(count), _) => Ok(wanted.map_or(*count, |wanted| wanted.min(*count))),
            (_, Some(wanted)) => Ok(wanted),
            (Processes::Unknown, None) if !self.has_ranks => {
                Err(Diagnostic::new(Code::MissingField, "the command does not say how many ranks its launcher starts")
                    .at(&self.span, "the count depends on the allocation, a file, a variable or the hardware")
                    .help("give the launcher a number, as in `-n 64`, or add `--set ranks=64`"))
            }
            // `--set` replaces the count if a launcher leaves it open.
            (_, None) => Ok(1),
        }
    }

    /// Whether `--set` will replace the number of ranks, so that nothing else may depend on the number.
    pub fn is_overridden(&self) -> bool {
        self.has_ranks
    }
}
