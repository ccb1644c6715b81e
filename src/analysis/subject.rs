//! A measured phase, together with what the workload and the plan say of it.

use crate::base::human::counted;
use crate::lang::spec::{BoundPhase, BoundWorkload, Cache, Io, Node, Target};
use crate::plan::PhasePlan;
use crate::result::{PhaseResult, RunResult};

pub struct Subject<'a> {
    pub run: &'a RunResult,
    /// The job that has the phase, or the whole workload if it has no jobs.
    pub part: &'a BoundWorkload,
    /// For a `mix` or an `each`, this is its main member. The plan and the result are the whole group's.
    pub phase: &'a BoundPhase,
    pub plan: &'a PhasePlan,
    pub result: &'a PhaseResult,
}

impl<'a> Subject<'a> {
    /// Returns `None` for a `mix` or an `each` without steps.
    pub fn new(run: &'a RunResult, spec: &'a BoundWorkload, result: &'a PhaseResult) -> Option<Self> {
        let (part, plan) = spec.parts().iter().zip(run.plan.parts()).find(|(part, _)| part.job() == result.job)?;
        let phase = part.phase(&result.name).or_else(|| main_member(run, part, result))?;
        Some(Self { run, part, phase, plan: plan.phase(&result.name)?, result })
    }

    /// Whether this is a `mix` or an `each` itself.
    pub fn is_group(&self) -> bool {
        self.phase.name != self.result.name
    }

    /// Whether this is a member whose samples went into the steps of its group.
    pub fn has_fed_group(&self) -> bool {
        let has_run = |name: &String| result_of(self.run, self.part, name).is_some_and(|group| group.epochs_run > 0);
        self.phase.has_group_steps() && !self.is_group() && has_run(self.phase.outer_name())
    }

    /// The members of a group. Any other phase is its only member.
    pub fn members(&self) -> Vec<Subject<'a>> {
        if !self.is_group() {
            return vec![Self { ..*self }];
        }
        let Self { run, part, .. } = *self;
        let member = |phase: &'a BoundPhase| {
            let plan = run.plan.phases.iter().find(|plan| plan.name == phase.name && plan.job == self.result.job)?;
            Some(Self { run, part, phase, plan, result: result_of(run, part, &phase.name)? })
        };
        part.tree_of(self.phase).members.iter().filter_map(member).collect()
    }

    /// The most units that a rank has in an epoch. A group's units are its turns.
    pub fn units_per_rank(&self) -> Option<u64> {
        let turns = self.plan.turns_per_epoch.map(|turns| turns.div_ceil(self.part.ranks.into()) as u64);
        turns.or(self.plan.stages.last().map(|stage| stage.most_units))
    }

    /// Prefixes a name or a path with the job's name, if the phase is in a job.
    pub fn qualified(&self, path: &str) -> String {
        self.part.job().map_or(path.into(), |job| format!("{job}.{path}"))
    }

    /// The path of one of the phase's fields, for `--set`.
    pub fn path_of(&self, field: &str) -> String {
        self.qualified(&self.part.path_of_field(self.phase, field))
    }

    pub fn dataset_node(&self) -> Option<&'a Node> {
        Some(self.part.target_node(Target::Dataset(self.phase.dataset()?)))
    }

    pub fn group_name(&self) -> Option<&'a String> {
        self.phase.group.as_ref().map(|(group, _)| &group.name)
    }

    /// The text of the phase's warning with this code, without the phase's name. A warning about the phase's group,
    /// about a group's members or about all jobs also counts.
    pub fn warning(&self, code: &str) -> Option<&'a str> {
        let members = self.members();
        let found = self.run.warnings.iter().find(|warning| {
            let is_named = members.iter().any(|member| warning.phase == member.result.name)
                || Some(&warning.phase) == self.group_name();
            warning.code == code && (warning.phase.is_empty() || (warning.job == self.result.job && is_named))
        });
        found.map(|warning| warning.message.split_once(": ").map_or(&*warning.message, |(_, text)| text))
    }

    /// The warning that says which of the phase's data is missing.
    pub fn missing_data(&self) -> Option<&'a str> {
        self.warning("missing_data").or(self.warning("sparse_files"))
    }

    /// Whether the phase can take `io = direct` and still be the same loader, which a phase that maps files cannot.
    pub fn suits_direct_io(&self) -> bool {
        self.phase.io == Io::Buffered && self.phase.remote.is_none()
    }

    /// The bytes and the requests that page faults fetched, if the phase maps its files. The plan's model gives what was
    /// not counted.
    pub fn fetched(&self) -> Option<(f64, f64)> {
        let of_member = |member: &Self| {
            let fetches = member.plan.fetches.as_ref()?;
            let epochs = member.result.bytes as f64 / member.plan.bytes_per_epoch.max(1) as f64;
            Some((fetches.bytes_per_epoch as f64 * epochs, fetches.requests_per_epoch as f64 * epochs))
        };
        let (bytes, requests) = self.members().iter().filter_map(of_member).reduce(|a, b| (a.0 + b.0, a.1 + b.1))?;
        Some((self.result.device_bytes.map_or(bytes, |counted| counted as f64), requests.max(1.0)))
    }

    /// The steps that an epoch would have without the field `steps`. Unequal lists can make it fewer.
    pub fn steps_in_data(&self) -> u64 {
        let listed_samples = (self.plan.samples_per_epoch + self.plan.dropped_per_epoch) / u128::from(self.part.ranks);
        self.phase.steps.as_ref().map_or(0, |steps| listed_samples as u64 / steps.batch)
    }

    /// The number of steps in the longest epoch.
    pub fn longest_epoch(&self) -> Option<u64> {
        self.result.epochs.iter().filter_map(|epoch| epoch.steps).max()
    }

    /// The steps of the longest epoch that needed no reads, because they emptied the shuffle buffers.
    pub fn draining_steps(&self) -> u64 {
        let listed_samples = (self.plan.samples_per_epoch + self.plan.dropped_per_epoch) / u128::from(self.part.ranks);
        self.phase.draining_steps(self.longest_epoch().unwrap_or(0), listed_samples as u64)
    }

    /// How many steps of the longest epoch can have been fed by reading ahead.
    pub fn steps_read_ahead(&self) -> u64 {
        self.phase.steps.as_ref().map_or(0, |steps| steps.prefetch.saturating_add(self.draining_steps()))
    }

    /// The number of steps in the longest epoch, if the prefetch window and the shuffle buffers can hold them all.
    pub fn steps_within_prefetch(&self) -> Option<u64> {
        self.longest_epoch().filter(|longest| *longest <= self.steps_read_ahead().saturating_add(1))
    }

    /// Words that follow a mention of `prefetch`, if shuffle buffers also fed steps.
    pub fn and_buffers(&self) -> String {
        match self.draining_steps() {
            0 => String::new(),
            steps => format!(", with another {} in shuffle buffers", counted(steps, "step")),
        }
    }
}

fn result_of<'a>(run: &'a RunResult, part: &BoundWorkload, name: &str) -> Option<&'a PhaseResult> {
    let job = part.job();
    run.phases.iter().find(|result| result.name == name && result.job == job)
}

/// The member whose settings stand for a group with steps: the member that kept the workers busiest. A member with
/// `cache = keep` comes last, so that it cannot excuse the cached reads of the other members.
fn main_member<'a>(run: &RunResult, part: &'a BoundWorkload, group: &PhaseResult) -> Option<&'a BoundPhase> {
    let busy_seconds = |member: &BoundPhase| {
        let Some(result) = result_of(run, part, &member.name) else { return 0.0 };
        result.ranks.iter().map(|rank| rank.io_seconds).sum::<f64>() + result.decode_seconds
    };
    let is_evicted = |member: &BoundPhase| member.cache != Cache::Keep;
    let members = part.phases().filter(|phase| phase.has_group_steps() && *phase.outer_name() == group.name);
    members.max_by(|a, b| is_evicted(a).cmp(&is_evicted(b)).then(busy_seconds(a).total_cmp(&busy_seconds(b))))
}
