//! Exports a workload as a fio job file. fio makes its own files of the same sizes. Each worker is one of `numjobs`.

use std::fmt::Write;
use std::path::Path;

use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::random::Popularity;
use crate::base::units::Nanos;
use crate::format::Files;
use crate::interop::not_carried;
use crate::lang::expr::{Amount, BlockSizes, Shuffle, Split, Stage};
use crate::lang::spec::{self, BoundPhase, BoundWorkload, Cache, InFio, Io, Node, Open, Rate, Scheme, Verb};
use crate::plan::Schedule;

/// Returns the job file, and notes on what it leaves out. `files` lists the files of each dataset of each part.
pub fn export(
    workload: &BoundWorkload,
    files: &[Option<Files>],
    data: &Path,
) -> Result<(String, Vec<Diagnostic>), Vec<Diagnostic>> {
    let mut text =
        format!("; The requests of `{}`, on files that fio makes itself.\n[global]\ngroup_reporting\n", workload.name);
    let mut notes = Vec::new();
    let mut errors = Vec::new();
    for (part, files) in workload.with_parts(files) {
        for (index, phase) in part.phases().enumerate() {
            let node = part.phase_node(&phase.name);
            let options = match part.is_job && index > 0 {
                true => Err("a job of more than one phase".into()),
                false => options(part, phase, node, files, data, &mut notes),
            };
            match options {
                Ok(options) => {
                    _ = writeln!(text, "\n[{}]", part.job().unwrap_or(phase.name.clone()));
                    if index > 0 {
                        text.push_str("stonewall\n");
                    }
                    options.iter().for_each(|(key, value)| _ = writeln!(text, "{key}={value}"));
                }
                Err(what) => {
                    let error = Diagnostic::new(Code::NotExportable, format!("fio cannot express {what}"));
                    errors.push(
                        error
                            .at(&phase.stream_span, "this phase")
                            .help(format!("leave it out with `--set {}=none`", node.path)),
                    );
                }
            }
            // fio keeps its files open.
            let keeps_all_files = phase.open == Open::Keep && phase.max_kept_files.is_none();
            let left_out = set_fields(node, InFio::LeftOut).filter(|name| *name != "open" || !keeps_all_files);
            notes.extend(left_out.map(|name| not_carried(&format!("`{}`", node.path_of(name)), node.place_of(name))));
        }
    }
    if errors.is_empty() { Ok((text, notes)) } else { Err(errors) }
}

/// The fields that a phase sets, among the fields that the export treats in one way.
fn set_fields(node: &Node, treatment: InFio) -> impl Iterator<Item = &'static str> {
    let names = spec::phase_fields(|usage| usage.in_fio == treatment);
    names.into_iter().filter(move |name| !node.setting(name).is_default)
}

fn options(
    part: &BoundWorkload,
    phase: &BoundPhase,
    node: &Node,
    files: &[Option<Files>],
    data: &Path,
    notes: &mut Vec<Diagnostic>,
) -> Result<Vec<(&'static str, String)>, String> {
    let dataset = match phase.dataset().map(|index| &part.datasets[index]) {
        _ if phase.nesting.is_some() || phase.group.is_some() => Err("a phase within another".to_string()),
        _ if let Some(name) = set_fields(node, InFio::Refused).next() => Err(format!("`{name}`")),
        _ if phase.tier.is_some() || phase.io == Io::Mpiio => Err("a cache tier, or MPI-IO".into()),
        dataset => dataset
            .and_then(|dataset| dataset.generated())
            .ok_or("existing data; export its look-alike from `wlrun inspect --synthetic`".into()),
    }?;
    let root = dataset.root.as_deref().unwrap_or(data);
    let schedule = Schedule::first(part, phase, files).ok_or("this dataset")?;
    let folder = spec::absolute(root).display().to_string();
    if Scheme::of(root).is_some() || folder.contains([':', '#', ';', '$', '\n']) {
        return Err(format!("the location {folder}"));
    }
    if dataset.content.format.has_steps() {
        return Err(format!("the blocks and metadata of `{}` files", dataset.content.format));
    }
    let stored = schedule.files.stored_bytes().0.round() as u64;
    let samples = dataset.content.samples_per_file;
    if !schedule.files.are_alike() || !dataset.content.is_plain() {
        notes.push(
            not_carried("the spread of the files' sizes", &dataset.span).help("fio's files all have the mean size"),
        );
    }
    if phase.moves_no_bytes {
        return Err("empty files".into());
    }
    let mut unit = stored;
    let mut is_random = false;
    let mut drawn = None;
    let mut is_sharded = false;
    let mut is_split = false;
    let mut is_file_shared = false;
    let mut is_repeated = false;
    let mut is_interleaved = false;
    let mut mixed_sizes = None;
    for (stage, _) in &phase.stages {
        match stage {
            Stage::Split(_) if mixed_sizes.is_some() => return Err("blocks that are cut from mixed sizes".into()),
            Stage::Split(Split::Blocks(sizes)) => {
                (unit, is_split) = (unit.min(sizes.smallest()), true);
                mixed_sizes = Some(sizes).filter(|sizes| sizes.fixed().is_none());
            }
            Stage::Split(Split::Samples) if dataset.content.is_plain() => {
                unit = stored / samples;
                is_split = samples > 1;
            }
            Stage::Shard(_) => (is_sharded, is_file_shared) = (true, is_split || is_repeated),
            Stage::Repeat(_) => is_repeated = true,
            Stage::Interleave(parts) if is_split && is_sharded && parts.saturating_mul(part.ranks) == dataset.files => {
                is_interleaved = true
            }
            Stage::Shuffle(Shuffle::All) => is_random = true,
            Stage::Draw { by: by @ (None | Some(Popularity::Zipf { .. })), .. } => {
                is_random = true;
                drawn = Some(*by);
            }
            Stage::Group(_) | Stage::Take(Amount::Count(_) | Amount::Share(_)) => {}
            other => return Err(format!("the stage `{other}`")),
        }
    }
    if mixed_sizes.is_some_and(|sizes| sizes.largest() > phase.request.get()) {
        return Err("blocks of mixed sizes that are larger than `request`".into());
    }
    let epoch = schedule.epoch(0).map_err(|error| error.message)?;
    let block = unit.min(phase.request.get()).max(1);
    if !unit.is_multiple_of(block) || !stored.is_multiple_of(block) {
        notes.push(
            not_carried("each unit's last, shorter request", &phase.stream_span).help("fio issues whole blocks only"),
        );
    }
    if is_file_shared && part.ranks > 1 {
        notes.push(
            not_carried("that ranks share files", &phase.stream_span).help("each of fio's jobs has files of its own"),
        );
    }
    // Workers that take whole files become separate jobs. Workers that take parts of files become one job's depth.
    let (jobs, depth) = match is_split {
        true => (part.ranks, phase.workers * phase.depth.min(unit / block)),
        false => ((part.ranks * phase.workers).min(epoch.pieces as u64).max(1), phase.depth),
    };
    let requests = epoch.pieces as u64 * (unit / block);
    let of_job = dataset.files * if is_sharded { 1 } else { part.ranks };
    let (count, len) = if of_job >= jobs { (of_job / jobs, stored) } else { (1, stored * of_job / jobs) };
    let bytes = match mixed_sizes {
        Some(sizes) => ((requests / jobs) as f64 * sizes.mean()) as u64,
        None => (requests / jobs).saturating_mul(block),
    };
    if mixed_sizes.is_some() && is_random && drawn.is_none() {
        let help = "fio shortens a block that would overlap an earlier one; use `draw`";
        notes.push(not_carried("the share of each size in a `shuffle`", &phase.stream_span).help(help));
    }
    if !requests.is_multiple_of(jobs) {
        notes.push(
            not_carried("the remainder of an uneven split", &phase.stream_span)
                .help("fio's jobs all do the same amount"),
        );
    }
    let verb = if phase.verb == Verb::Write { "write" } else { "read" };
    let mut options = vec![
        ("directory", folder),
        ("filename_format", format!("fio-{}-{jobs}.$jobnum.$filenum", dataset.name)),
        ("rw", if is_random && is_split { format!("rand{verb}") } else { verb.into() }),
        mixed_sizes.map_or(Ok(("bs", block.to_string())), size_option)?,
        ("numjobs", jobs.to_string()),
        ("nrfiles", count.to_string()),
        ("filesize", (len / block * block).max(block).to_string()),
        ("io_size", bytes.max(block).to_string()),
        (
            "ioengine",
            if phase.io == Io::Mmap {
                "mmap"
            } else if depth > 1 {
                "io_uring"
            } else {
                "psync"
            }
            .into(),
        ),
        ("iodepth", depth.to_string()),
        ("direct", u8::from(phase.io == Io::Direct).to_string()),
        ("invalidate", u8::from(phase.cache != Cache::Keep).to_string()),
    ];
    if count > 1 {
        let service = match is_random && is_split {
            _ if is_interleaved => "roundrobin",
            true => "random",
            false => "sequential",
        };
        options.push(("file_service_type", service.into()));
        if service == "sequential" && !phase.open.keeps_files() {
            options.push(("openfiles", "1".into()));
        }
    }
    if is_split && let Some(by) = drawn {
        options.push(match by {
            Some(Popularity::Zipf { exponent }) => ("random_distribution", format!("zipf:{exponent}")),
            _ => ("norandommap", "1".into()),
        });
    }
    if phase.fsync {
        options.push(("end_fsync", "1".into()));
    }
    let syncs = phase.syncs;
    if let Some(writes) = syncs.every {
        options.push((if syncs.is_data_only { "fdatasync" } else { "fsync" }, writes.to_string()));
    }
    if syncs.on_each_write {
        options.push(("sync", if syncs.is_data_only { "dsync" } else { "sync" }.into()));
    }
    if is_random && is_split && phase.reshuffles && phase.epochs > Some(1) {
        options.push(("randrepeat", "0".into()));
    }
    if phase.stream_seed > 0 {
        options.push(("randseed", phase.stream_seed.to_string()));
    }
    if dataset.is_prefilled && phase.verb == Verb::Write {
        options.push(("overwrite", "1".into()));
    }
    options.push(phase.epochs.map_or(("time_based", "1".into()), |epochs| ("loops", epochs.to_string())));
    options.extend(phase.duration.map(|time| ("runtime", format!("{}ms", time.div_ceil(Nanos::MILLISECOND)))));
    options.extend(phase.rate.map(|rate| match rate {
        Rate::Bytes(rate) => ("rate", ((rate / jobs as f64).ceil() as u64).to_string()),
        Rate::Requests(rate) => ("rate_iops", ((rate / jobs as f64).ceil() as u64).to_string()),
    }));
    Ok(options)
}

/// The option for blocks of mixed sizes.
fn size_option(sizes: &BlockSizes) -> Result<(&'static str, String), String> {
    const MAX_SPLIT_SIZES: usize = 64;
    let smallest = sizes.smallest();
    if matches!(sizes, BlockSizes::Mixed(mix) if mix.is_range()) {
        return Ok(("bsrange", format!("{smallest}-{}", sizes.largest())));
    }
    let weights = sizes.weights();
    let total: u64 = weights.iter().map(|(_, weight)| weight).sum();
    let fits = |(size, weight): &(u64, u64)| size.is_multiple_of(smallest) && (weight * 100).is_multiple_of(total);
    if weights.len() > MAX_SPLIT_SIZES || !weights.iter().all(fits) {
        return Err("these block sizes: it takes 64 multiples of the smallest, each with a whole percentage".into());
    }
    let entries: Vec<String> =
        weights.iter().map(|(size, weight)| format!("{size}/{}", weight * 100 / total)).collect();
    Ok(("bssplit", entries.join(":")))
}
