//! Where a field of a phase applies, and what becomes of the field in a `mix`, an `each` or an export.
//!
//! Each field of a phase declares a `Usage` in the field table. The checker and the exporter keep no lists of fields.

use super::fields;
use super::words::Kind;

#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub applies_to: AppliesTo,
    pub in_group: InGroup,
    pub in_fio: InFio,
}

/// The phases that may set a field. The checker refuses the field in any other phase.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AppliesTo {
    AnyPhase,
    /// The field is a verb, and each phase sets exactly one verb.
    IsVerb,
    /// Phases with one of these verbs.
    Verbs(&'static [&'static str]),
    /// Phases whose data can go on to an accelerator: `read` and `load`.
    Delivery,
    /// A `read` with a `batch`.
    Steps,
    /// A `read` with a `batch` and a `compute` time.
    ComputeTime,
    /// Phases that are not inside another phase.
    TopLevel,
    /// Phases that run at intervals inside another phase.
    Nested,
    /// The members of a `mix`.
    MixMembers,
    /// The members of an `each` that have this verb. Such a field makes the `each` an object cache.
    CacheMembers(&'static str),
}

impl AppliesTo {
    /// Whether the field is for certain verbs, and `verb` is not among them.
    pub fn excludes_verb(self, verb: &str) -> bool {
        match self {
            Self::Verbs(verbs) => !verbs.contains(&verb),
            Self::CacheMembers(only) => only != verb,
            _ => false,
        }
    }

    pub fn needs_steps(self) -> bool {
        matches!(self, Self::Steps | Self::ComputeTime)
    }
}

/// Which phases of a group may set a field. A group is an outer phase with `mix` or `each`, and its members.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InGroup {
    /// Only the outer phase may set the field, and every member takes the value.
    ForAll,
    /// The outer phase's value is the default of each member whose verb has the field.
    Inherited,
    /// Like `Inherited` under `mix`. Under `each`, where the members read parts of the same samples, only the last
    /// member takes the value.
    OncePerSample,
    /// Only the outer phase may set the field, which then applies to turns.
    PerTurn,
    /// On the outer phase the field applies to turns, and on a member it applies to the member's units.
    PerTurnOrUnit,
    MemberOnly,
    /// No member may set the field. The outer phase may set it only if it is that phase's `mix` or `each`.
    Forbidden,
}

impl InGroup {
    pub fn is_allowed_on_outer_phase(self) -> bool {
        !matches!(self, Self::MemberOnly | Self::Forbidden)
    }
}

/// What `export --to fio` does with a field that is set. The DLIO exporter needs no such entry, because it refuses
/// every field that it has not translated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InFio {
    /// The exporter turns the field into fio's options.
    Translated,
    /// The exporter warns that the field is not carried over.
    LeftOut,
    /// The export fails.
    Refused,
}

/// The names of a phase's fields whose usage passes a test, in the order of the table.
pub fn phase_fields(is_wanted: impl Fn(Usage) -> bool) -> Vec<&'static str> {
    fields::of(Kind::Phase).filter(|field| field.usage.is_some_and(&is_wanted)).map(|field| field.name).collect()
}
