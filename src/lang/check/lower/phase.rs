//! Converts a phase's settings to a typed phase.

use std::collections::BTreeMap;

use super::{Fields, copies, entries, io_modes, nesting, opens, read_ahead, selection, service, tree, word};
use crate::base::diagnostic::{Code, Diagnostic, Span};
use crate::base::human;
use crate::base::random::Distribution;
use crate::base::units::Bytes;
use crate::lang::expr::{Dimension, Shard, Split, Stage, Value};
use crate::lang::spec::{
    AppliesTo, Arrivals, Cache, Dataset, Decode, Format, Io, IoMode, IoSettings, MAX_REQUEST, Model, Node, OnError,
    Open, Phase, Placement, Rate, Readers, Steps, Target, Verb, Word, WriteSyncs, phase_fields,
};

pub struct Context<'a> {
    pub workload: &'a Node,
    /// The index and the block of each dataset, by name.
    pub dataset_nodes: BTreeMap<&'a str, (usize, &'a Node)>,
    /// The index and the block of each model, by name.
    pub model_nodes: BTreeMap<&'a str, (usize, &'a Node)>,
    pub datasets: &'a [Option<Dataset>],
    pub models: &'a [Option<Model>],
    pub placements: &'a [Placement],
    pub ranks: Option<u64>,
    pub seed: u64,
    pub hosts: u64,
}

/// What a verb works on.
struct Object {
    target: Target,
    stages: Vec<(Stage, Span)>,
    columns: selection::Columns,
}

/// `parent` is the enclosing phase.
pub fn lower(mut fields: Fields, parent: Option<&Node>, context: &Context) -> Option<Phase> {
    let nesting = nesting::lower(&mut fields, parent, context);
    let (verb_word, verb) = verb(&mut fields)?;
    let steps = steps(&mut fields, verb_word, context);
    read_ahead::check_inline(&mut fields, steps.as_ref());
    let unlimited = fields.value("epochs") == Some(&Value::Word("unlimited"));
    if unlimited && !fields.is_set("duration") {
        fields.reject(Code::MissingField, "epochs", "unlimited epochs would never end".into(), "add a `duration`");
    }
    io_modes::check_depth(&mut fields);
    let Object { mut target, stages, columns: (selection, transforms) } = match fields.value(verb_word)? {
        Value::Block(model) => {
            let (index, _) = *context.model_nodes.get(&*model.name)?;
            Object { target: Target::Model(index), stages: Vec::new(), columns: (None, None) }
        }
        _ => stream(&mut fields, verb_word, verb, context)?,
    };
    let mut moves_no_bytes = verb.is_metadata();
    if let Target::Dataset(index) = target
        && let Some(dataset) = &context.datasets[index]
    {
        if !stages.iter().any(|(stage, _)| *stage == Stage::Tree) {
            entries::check(&mut fields, verb_word, verb, dataset, context.placements[index].tier.is_some());
        }
        opens::check_footer(&mut fields, dataset);
        moves_no_bytes |= dataset.generated().is_some_and(|generated| generated.content.has_no_bytes());
    }
    let mut source = None;
    let mut tier = None;
    let mut layer = None;
    if let (Target::Dataset(index), "copy") = (target, verb_word) {
        source = Some(index);
        target = Target::Dataset(copies::destination(&mut fields, index, context)?);
        layer = Some(IoMode::Copy);
    } else if let (Target::Dataset(index), Verb::Read) = (target, verb) {
        tier.clone_from(&context.placements[index].tier);
        layer = tier.as_ref().map(|_| IoMode::Tier);
    }
    io_modes::check_layer(&mut fields, layer);
    let deliver = super::device::deliver(&mut fields, verb, layer)?;
    let hints = super::mpiio::hints(&mut fields, target, context);
    let decode = fields.word("decode")?;
    if decode != Decode::Full {
        fields.forbid(&["transform"], &format!("beside `decode = {decode}`"));
    }
    let coalesce_gap =
        stages.iter().find_map(|(stage, _)| if let Stage::Coalesce { gap } = stage { Some(Bytes(*gap)) } else { None });
    opens::check(&mut fields, verb, coalesce_gap.is_some());
    let syncs = write_syncs(&mut fields)?;
    let replicas = replicas(&mut fields, context);
    let readers = if let (Target::Model(index), Verb::Read) = (target, verb) {
        let is_per_host = context.models[index].as_ref().is_some_and(|model| model.is_per_host);
        fields.word("readers").or(Some(if is_per_host { Readers::Writers } else { Readers::All }))
    } else {
        None
    };
    let arrivals = arrivals(&mut fields)?;
    let served = service::lower(&mut fields, parent.is_some(), (target, &stages), context);
    let (service, threads) = served.filter(|_| steps.is_some()).unzip();
    let node = fields.node;
    Some(Phase {
        name: node.name.clone(),
        workload_name: context.workload.name.clone(),
        verb,
        target,
        source,
        tier,
        nesting: nesting?,
        group: None,
        follows_write: false,
        follows_rename: false,
        trails: None,
        is_trailed: false,
        moves_no_bytes,
        selection,
        transforms,
        coalesce_gap,
        stages,
        stream_span: node.place_of(verb_word).clone(),
        reshuffles: fields.flag("reshuffle")?,
        stream_seed: fields.count("stream_seed")?,
        epochs: if unlimited { None } else { Some(fields.count("epochs")?) },
        duration: fields.time("duration"),
        service,
        workers: threads.or(fields.count("workers"))?.max(1),
        reads_inline: fields.count("workers")? == 0,
        depth: fields.count("depth")?,
        wanted: IoSettings {
            request: match fields.value("request")? {
                Value::Word("auto") => None,
                Value::Word(_) => Some(Bytes(MAX_REQUEST)),
                _ => Some(Bytes(fields.count("request")?)),
            },
            first_request: fields.count("first_request").map(Bytes),
            footer_request: fields.count("footer_request").map(Bytes),
            io: fields.word("io")?,
            fsync: verb == Verb::Write && fields.flag("fsync")? && (syncs.field().is_none() || fields.is_set("fsync")),
        },
        syncs,
        hints,
        deliver,
        io_span: node.place_of("io").clone(),
        open: fields.word("open")?,
        max_kept_files: opens::max_kept_files(&fields),
        persistent_workers: fields.flag("persistent_workers")?,
        decode,
        cache: if moves_no_bytes { Cache::Keep } else { fields.word("cache")? },
        steps,
        preprocess: fields.distribution("preprocess"),
        preprocess_sleeps: fields.flag("preprocess_sleeps")?,
        think: fields.distribution("think"),
        pause: fields.distribution("pause"),
        rate: fields.number("rate").map(|rate| match rate.dimension {
            Dimension::BANDWIDTH => Rate::Bytes(rate.to_f64()),
            _ => Rate::Requests(rate.to_f64()),
        }),
        arrivals,
        max_p99: fields.time("max_p99"),
        on_error: on_error(&mut fields, hints.is_collective)?,
        shift: shift(&fields, context)?,
        shift_in_hosts: fields
            .number("shift")
            .filter(|shift| shift.dimension == Dimension::HOSTS)
            .and(fields.count("shift")),
        replicas,
        readers,
    })
}

pub fn arrivals(fields: &mut Fields) -> Option<Arrivals> {
    if !fields.is_set("rate") {
        fields.forbid(&["arrivals"], "without `rate`");
    }
    fields.word("arrivals")
}

/// A worker can give up a unit only if no other process waits for that unit.
fn on_error(fields: &mut Fields, is_collective: bool) -> Option<OnError> {
    let on_error = fields.word("on_error")?;
    if on_error == OnError::Count && is_collective {
        fields.forbid(&["on_error"], "to collective MPI-IO, in which every rank must make every call");
    } else if on_error == OnError::Count && fields.is_set("served_by") {
        fields.forbid(&["on_error"], "beside `served_by`, whose service must deliver every sample");
    } else if on_error == OnError::Count && fields.word("open") == Some(Open::AtStart) {
        fields.forbid(&["on_error"], "beside `open = at_start`, which needs every file before the first step");
    }
    Some(on_error)
}

fn replicas(fields: &mut Fields, context: &Context) -> Option<u64> {
    let replicas = fields.count("replicas")?;
    let ranks = context.ranks?;
    fields.forbid(&["batch"], "beside `replicas`, which load a model and take no steps");
    if !ranks.is_multiple_of(replicas) {
        let message = format!("{} do not divide evenly among {replicas} replicas", human::counted(ranks, "rank"));
        fields.reject(Code::OutOfRange, "replicas", message, format!("use {} ranks", ranks.next_multiple_of(replicas)));
    }
    Some(replicas)
}

/// Refuses several epochs of a `delete` or a `mkdir` that is no member. A member may remove what another creates in each
/// epoch.
pub fn check_single_epoch(fields: &mut Fields) {
    if fields.is_set("delete") && fields.count("epochs") != Some(1) {
        fields.forbid(&["epochs"], "to `delete`, which can remove a file only once");
    }
    if fields.is_set("mkdir") && fields.count("epochs") != Some(1) {
        fields.forbid(&["epochs"], "to `mkdir`, which can create a directory only once");
    }
}

fn write_syncs(fields: &mut Fields) -> Option<WriteSyncs> {
    let syncs = WriteSyncs {
        every: fields.count("sync_every"),
        on_each_write: fields.flag("open_sync")?,
        is_data_only: fields.flag("datasync")?,
    };
    match (syncs.field(), fields.word("io")?) {
        (None, _) if syncs.is_data_only => fields.forbid(&["datasync"], "without `sync_every` or `open_sync`"),
        (Some(field), Io::Mpiio) => fields.forbid(&[field], "to `io = mpiio`, where the library opens and syncs"),
        (_, Io::Mmap) if syncs.on_each_write => fields.forbid(&["open_sync"], "to `io = mmap`, which makes no writes"),
        _ => {}
    }
    Some(syncs)
}

fn stream(fields: &mut Fields, verb_word: &str, verb: Verb, context: &Context) -> Option<Object> {
    let stream = fields.value(verb_word)?.as_stream()?;
    let (dataset, dataset_node) = *context.dataset_nodes.get(&*stream.dataset.name)?;
    check_stages(&stream.stages, verb_word, verb, word(dataset_node, "format"), fields.errors);
    tree::check_phase(fields, verb, &stream.stages, context.datasets[dataset].as_ref());
    if verb.changes_data() && verb_word != "copy" && !dataset_node.setting("existing").is_default {
        let message = format!("`{verb}` does not apply to `{}`: existing files are only ever read", dataset_node.name);
        fields.reject(Code::Inapplicable, verb.word(), message, "use a generated dataset");
    }
    if !stream.stages.iter().any(|(stage, _)| matches!(stage, Stage::Shard(_))) {
        fields.forbid(&["shift"], "without `shard`, since every rank has the same list");
        if verb.only_once().is_some() && context.ranks.is_some_and(|ranks| ranks > 1) {
            let nouns = if verb == Verb::Mkdir { "directories" } else { "files" };
            let message = format!("every rank would {verb} the same {nouns}");
            fields.reject(Code::Inapplicable, verb_word, message, "add `| shard`");
        }
    }
    let lowered =
        context.datasets[dataset].as_ref().map(|spec| selection::lower(fields, &stream.stages, spec, context.seed));
    let columns =
        lowered.and_then(|lowered| lowered.map_err(|error| fields.errors.push(error)).ok()).unwrap_or_default();
    Some(Object { target: Target::Dataset(dataset), stages: stream.stages.clone(), columns })
}

fn verb(fields: &mut Fields) -> Option<(&'static str, Verb)> {
    let verbs = phase_fields(|usage| usage.applies_to == AppliesTo::IsVerb);
    let set: Vec<&'static str> = verbs.iter().copied().filter(|verb| fields.is_set(verb)).collect();
    let Some((&first, others)) = set.split_first() else {
        fields.missing(&human::quoted(verbs, "or"), "for example: `read = data | shuffle | shard`");
        return None;
    };
    if !others.is_empty() {
        fields.forbid(others, &format!("beside `{first}`: a phase has one verb"));
        return None;
    }
    let verb = match first {
        "save" | "copy" => Verb::Write,
        "load" => Verb::Read,
        word => Verb::from_word(word)?,
    };
    fields.forbid(&phase_fields(|usage| usage.applies_to.excludes_verb(first)), &format!("to `{first}`"));
    if verb == Verb::Write {
        fields.refuse_none("fsync", "write `fsync = false` for no sync, or `fsync = true` for the default");
    }
    if verb == Verb::List && fields.number("rate").is_some_and(|rate| rate.dimension == Dimension::BANDWIDTH) {
        let message = "a `rate` in bytes does not apply to `list`, which moves none".into();
        fields.reject(Code::Inapplicable, "rate", message, "give requests a second");
    }
    Some((first, verb))
}

pub fn steps(fields: &mut Fields, verb: &str, context: &Context) -> Option<Steps> {
    let step_fields = phase_fields(|usage| usage.applies_to.needs_steps());
    if verb != "read" {
        fields.forbid(&step_fields, &format!("to `{verb}`, which feeds no accelerator"));
        return None;
    }
    if !fields.is_set("batch") {
        fields.forbid(&step_fields, "without `batch`");
        return None;
    }
    let compute = if fields.is_set("compute") { fields.distribution("compute")? } else { Distribution::Fixed(0) };
    if compute == Distribution::Fixed(0) {
        fields.forbid_fields_for(AppliesTo::ComputeTime, "without `compute` time");
    }
    fields.refuse_none("prefetch", "write `prefetch = 0` for no prefetch, or `prefetch = 2 * workers` for the default");
    fields.refuse_none("barrier", "write `barrier = false` for no barrier, or `barrier = true` for the default");
    Some(Steps {
        batch: fields.count("batch")?,
        batch_span: fields.node.place_of("batch").clone(),
        cap: fields.count("steps"),
        compute,
        handover: fields.time("handover").unwrap_or_default(),
        all_reduce: super::device::all_reduce(fields, context)?,
        link: super::device::link(fields, context)?,
        min_au: fields.number("min_au").map(|floor| floor.to_f64()),
        warmup: fields.time("warmup").unwrap_or_default(),
        prefetch: fields.count("prefetch")?,
        order: fields.word("order")?,
        barrier: fields.flag("barrier")?,
    })
}

/// The phase's `shift`, in ranks. A shift of one host equals the largest number of ranks on any host.
fn shift(fields: &Fields, context: &Context) -> Option<u64> {
    let ranks = context.ranks?;
    let Some(shift) = fields.number("shift") else { return Some(0) };
    let distance = shift.floor_u64()?;
    Some(match shift.dimension {
        Dimension::HOSTS => distance % context.hosts * ranks.div_ceil(context.hosts) % ranks,
        _ => distance % ranks,
    })
}

/// Why the `pack` at `position` does not apply, and what to do about that.
fn pack_problem(stages: &[(Stage, Span)], position: usize, verb: Verb) -> Option<(String, &'static str)> {
    let changes_units = |stage: &&Stage| matches!(stage, Stage::Split(_) | Stage::Group(_) | Stage::Pack(_));
    let mut before = stages[..position].iter().map(|(stage, _)| stage);
    let after = stages[position + 1..].iter().map(|(stage, _)| stage);
    let reshapes = |stage: &&Stage| matches!(stage, Stage::Slice { .. } | Stage::Select(_) | Stage::Coalesce { .. });
    let conflict = (before.clone().find(|stage| reshapes(stage) || matches!(stage, Stage::Pack(_))))
        .or(after.clone().find(|stage| reshapes(stage) || matches!(stage, Stage::Split(_))));
    if verb != Verb::Read {
        Some(("only reads take windows".into(), "remove this stage"))
    } else if let Some(other) = conflict {
        Some((format!("it does not combine with `{other}`"), "remove one of the two stages"))
    } else if before.rfind(changes_units) != Some(&Stage::Split(Split::Samples)) {
        Some(("its units must be single samples".into(), "put `samples` before it, and any `group` after it"))
    } else {
        None
    }
}

/// Why the `shard(slices)` at `position` does not apply, and what to do about that.
fn slices_problem(stages: &[(Stage, Span)], position: usize, verb_word: &str) -> Option<(String, &'static str)> {
    let reshapes = |stage: &Stage| match stage {
        Stage::Split(split) => *split != Split::Samples,
        _ => matches!(stage, Stage::Group(_) | Stage::Pack(_) | Stage::Slice { .. } | Stage::Coalesce { .. }),
    };
    if verb_word != "read" {
        Some(("only reads take slices".into(), "use `shard`"))
    } else if let Some((other, _)) = stages.iter().find(|(stage, _)| reshapes(stage)) {
        Some((format!("it does not combine with `{other}`"), "remove one of the two stages"))
    } else if !stages[..position].iter().any(|(stage, _)| *stage == Stage::Split(Split::Samples)) {
        Some(("its units must be single tensors".into(), "put `samples` before it"))
    } else {
        None
    }
}

fn check_stages(
    stages: &[(Stage, Span)],
    verb_word: &str,
    verb: Verb,
    format: Option<Format>,
    errors: &mut Vec<Diagnostic>,
) {
    let mut finest: Option<&Split> = None;
    let mut is_sharded = false;
    let mut is_selected = false;
    let mut is_coalesced = false;
    let noun = if verb == Verb::Mkdir { "directory" } else { "file" };
    for (position, (stage, span)) in stages.iter().enumerate() {
        let problem = match (stage, finest) {
            (Stage::Group(_) | Stage::Partitions(_) | Stage::Split(_) | Stage::Slice { .. }, _)
                if verb == Verb::List =>
            {
                Some(("each unit of `list` is one folder".into(), "remove this stage"))
            }
            (Stage::Shard(Shard::Slices), _) if let Some(problem) = slices_problem(stages, position, verb_word) => {
                Some(problem)
            }
            (Stage::Pack(_), _) => pack_problem(stages, position, verb),
            (Stage::Partitions(_), _) if position > 0 => {
                Some(("it chooses among the dataset's files".into(), "make it the first stage"))
            }
            (Stage::Coalesce { .. }, _) if std::mem::replace(&mut is_coalesced, true) => {
                Some(("the ranges are already coalesced".into(), "keep one `coalesce`"))
            }
            (Stage::Coalesce { .. }, _) if verb != Verb::Read => {
                Some(("only reads can take in what lies between".into(), "remove this stage"))
            }
            (Stage::Group(_) | Stage::Split(_), _) if is_coalesced => {
                Some(("it changes the units that were coalesced".into(), "put `coalesce` after it"))
            }
            (Stage::Select(_), _) if std::mem::replace(&mut is_selected, true) => {
                Some(("the columns are already selected".into(), "keep one `select`"))
            }
            (Stage::Select(_), _) if verb != Verb::Read => {
                Some(("only reads choose columns".into(), "remove this stage"))
            }
            (Stage::Shard(_), _) if std::mem::replace(&mut is_sharded, true) => {
                Some(("the stream is already sharded".into(), "keep one `shard`"))
            }
            (Stage::Split(_) | Stage::Slice { .. }, _) if verb.is_metadata() || verb_word == "copy" => {
                Some((format!("`{verb_word}` works on whole files"), "remove this stage"))
            }
            (Stage::Draw { .. }, _) if verb.only_once().is_some() => {
                Some((format!("a {noun} may be drawn twice"), "use `shuffle | take(n)`"))
            }
            (Stage::Repeat(_), _) if let Some(done) = verb.only_once() => {
                Some((format!("a {noun} can be {done} only once"), "remove this stage"))
            }
            (Stage::Slice { .. }, _) if verb == Verb::Write => {
                Some(("only reads take slices".into(), "write whole files"))
            }
            (Stage::Slice { .. }, _)
                if stages.iter().any(|(stage, _)| matches!(stage, Stage::Split(Split::Blocks(_)))) =>
            {
                Some(("blocks have no axes".into(), "split by `samples` or `chunks`"))
            }
            (Stage::Split(Split::Chunks), None) if format.is_some_and(Format::has_steps) => None,
            (Stage::Split(Split::Samples), _) if verb == Verb::Write && format.is_some_and(Format::has_steps) => {
                Some(("a writer stores whole blocks".into(), "write `chunks`, or whole files"))
            }
            (Stage::Split(Split::Samples | Split::Chunks), _)
                if let Some(format) = format.filter(|format| verb == Verb::Write && !format.is_unframed()) =>
            {
                Some((
                    format!("writing only these parts of a `{format}` file would leave out its framing"),
                    "write whole files",
                ))
            }
            (Stage::Split(Split::Samples), Some(Split::Chunks)) | (Stage::Split(Split::Blocks(_)), _) => None,
            (Stage::Split(_), Some(earlier)) => Some((
                format!("the units are already split by `{}`", Stage::Split(earlier.clone())),
                "split from coarse to fine",
            )),
            _ => None,
        };
        if let Some((reason, help)) = problem {
            let error = Diagnostic::new(Code::Inapplicable, format!("`{stage}` does not apply: {reason}"));
            errors.push(error.at(span, "this stage").help(help));
        }
        if let Stage::Split(split) = stage {
            finest = Some(split);
        }
    }
}
