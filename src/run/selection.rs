//! Works out which phases run when `--phase` names some.

use crate::base::diagnostic::{Code, Diagnostic};
use crate::lang::spec::{self, Phase};

/// The phases of each part that run when `names` are chosen.
pub fn phases_of_parts(spec: &spec::Workload, names: &[String]) -> Result<Vec<Vec<Phase>>, Diagnostic> {
    let chosen = chosen_phases(spec, names)?;
    spec.parts().iter().zip(chosen).map(|(part, chosen)| phases_to_run(part, &chosen)).collect()
}

/// A chosen phase runs with its nested phases. A nested phase or a member that is chosen without the rest runs once, by
/// itself.
fn phases_to_run(spec: &spec::Workload, chosen: &[&Phase]) -> Result<Vec<Phase>, Diagnostic> {
    if spec.phases.is_empty() {
        return Err(Diagnostic::new(Code::MissingField, format!("workload `{}` has no phase to run", spec.name))
            .at(&spec.settings.span, "only datasets")
            .help("generate them with `wlrun gen`, or add one: `phase scan { read = data }`"));
    }
    let is_chosen = |phase: &Phase| chosen.iter().any(|other| other.name == phase.name);
    let to_run = |phase: &Phase| match &phase.nesting {
        Some(nesting) if is_chosen(&spec.phases[nesting.parent]) => Some(phase.clone()),
        None if spec.members_with(phase).iter().all(is_chosen) => Some(phase.clone()),
        _ => is_chosen(phase).then(|| phase.alone()),
    };
    Ok(spec.phases.iter().filter_map(to_run).collect())
}

/// The phases of each job that `names` chooses. An empty list chooses all. The name of a `mix` or an `each` stands for
/// its members.
pub fn chosen_phases<'a>(spec: &'a spec::Workload, names: &[String]) -> Result<Vec<Vec<&'a spec::Phase>>, Diagnostic> {
    let names_of =
        |phase: &'a spec::Phase| phase.group.iter().map(|(group, _)| group.name.as_str()).chain([phase.name.as_str()]);
    let mut known: Vec<&str> = Vec::new();
    for name in spec.parts().iter().flat_map(|part| &part.phases).flat_map(names_of) {
        if !known.contains(&name) {
            known.push(name);
        }
    }
    if let Some(name) = names.iter().find(|name| !known.contains(&name.as_str())) {
        return Err(Diagnostic::new(Code::Usage, format!("workload `{}` has no phase `{name}`", spec.name))
            .choices(name, known));
    }
    let is_chosen = |phase: &&'a spec::Phase| {
        names.is_empty() || names_of(phase).any(|candidate| names.iter().any(|name| name == candidate))
    };
    Ok(spec.parts().iter().map(|part| part.phases.iter().filter(is_chosen).collect()).collect())
}
