//! Imports a fio job file as a workload that issues the same requests. Each of `numjobs` becomes a rank.

use std::sync::Arc;

use super::job::{self, Job};
use crate::base::diagnostic::{self, Code, Diagnostic, Source, Span};
use crate::interop::draft::{Block, identifier, size};
use crate::interop::{Differences, Draft, Imported, not_carried};

/// The options that affect only fio's reports or its internals, and not its requests.
const WITHOUT_EFFECT: &str = "description group_reporting new_group thread gtod_reduce clat_percentiles lat_percentiles \
    percentile_list disk_util write_bw_log write_lat_log write_iops_log log_avg_msec per_job_logs unified_rw_reporting \
    refill_buffers randrepeat allrandrepeat random_generator overwrite create_on_open create_serialize filename_format \
    unique_filename iomem mem exitall_on_error";
const BLOCKING: [&str; 6] = ["sync", "psync", "vsync", "pvsync", "pvsync2", "mmap"];
const QUEUEING: [&str; 3] = ["libaio", "io_uring", "posixaio"];

type Fields = Vec<(&'static str, String)>;

/// One job, translated.
struct Translated {
    name: String,
    span: Span,
    waits: bool,
    ranks: u64,
    seed: Option<u64>,
    /// The name of the job's files, how many there are, and their size.
    data: (String, u64, u64),
    /// The job's streams, each as its verb, its stages, its percentage of a mix, and its fields.
    streams: Vec<(&'static str, String, Option<u64>, Fields)>,
    fields: Fields,
}

pub fn import(source: &Arc<Source>, name: &str) -> Result<Imported, Diagnostic> {
    let mut jobs = Vec::<Translated>::new();
    let mut notes = Vec::new();
    let mut differences = Differences::default();
    let whole = Span::new(source, 0, 0);
    for mut job in job::parse(source)? {
        let mut translated = translate(&mut job)?;
        while jobs.iter().any(|other| other.name == translated.name) || translated.name == identifier(name) {
            translated.name.push('_');
        }
        jobs.push(translated);
        for setting in &job.left {
            notes.push(match setting.key.as_str() {
                "directory" => {
                    Diagnostic::new(Code::NoEffect, format!("give the folder as `--data {}`", setting.value))
                        .at(&setting.span, "not part of a workload")
                        .note()
                }
                key if WITHOUT_EFFECT.split_whitespace().any(|known| known == key) => {
                    Diagnostic::new(Code::NoEffect, format!("`{key}` changes no request"))
                        .at(&setting.span, "left out")
                        .note()
                }
                key => {
                    differences.leave_out(&setting.span, &format!("`{key}`"));
                    continue;
                }
            });
        }
    }
    if jobs.is_empty() {
        return Err(Diagnostic::new(Code::MissingField, format!("{} has no job", source.name))
            .help("a job starts with a line such as `[read]`"));
    }
    diagnostic::tidy(&mut notes);
    let groups: Vec<_> = jobs.chunk_by(|_, next| !next.waits).collect();
    let name = identifier(name);
    let is_in_turn = groups.len() == jobs.len() && jobs.iter().all(|job| job.ranks == jobs[0].ranks);
    if is_in_turn {
        let draft = Draft { imports: Vec::new(), others: Vec::new(), workload: workload(&name, &name, &jobs) };
        return Ok(Imported { draft, notes, differences });
    }
    let mut others: Vec<Block> = jobs.iter().map(|job| workload(&job.name, &name, std::slice::from_ref(job))).collect();
    let mut names = Vec::new();
    for (index, group) in groups.iter().enumerate() {
        names.push(match group {
            [only] => only.name.clone(),
            _ => {
                let group_name = if groups.len() == 1 { name.clone() } else { format!("{name}_group{}", index + 1) };
                let mut block = Block::new("workload", &group_name, &whole);
                block.field(
                    "jobs",
                    format!("[{}]", group.iter().map(|job| &*job.name).collect::<Vec<_>>().join(", ")),
                    None,
                );
                others.push(block);
                group_name
            }
        });
    }
    if let Some(second) = groups.get(1) {
        let help = format!("run {} in turn, each with `--workload`", crate::base::human::quoted(names, "and"));
        differences.push(
            not_carried("`stonewall` between jobs that run together, or that differ in `numjobs`,", &second[0].span)
                .help(help),
        );
    }
    let workload = others.pop().expect("there is a job");
    Ok(Imported { draft: Draft { imports: Vec::new(), others, workload }, notes, differences })
}

/// Builds a workload that runs `jobs` one after another. Jobs that name the same files share a dataset.
fn workload(name: &str, folder: &str, jobs: &[Translated]) -> Block {
    let mut block = Block::new("workload", name, &jobs[0].span);
    block.field("ranks", jobs[0].ranks, None);
    jobs[0].seed.into_iter().for_each(|seed| block.field("seed", seed, None));
    let mut datasets: Vec<(&(String, u64, u64), String)> = Vec::new();
    for job in jobs {
        if datasets.iter().any(|(known, _)| **known == job.data) {
            continue;
        }
        let dataset_name = if jobs.len() == 1 { "data".into() } else { format!("{}_data", job.name) };
        let (_, files, len) = &job.data;
        let mut dataset = Block::new("dataset", &dataset_name, &job.span);
        let path = format!("\"{folder}/{}_{files}x{len}\"", identifier(&job.data.0));
        for (field, value) in
            [("format", "raw".into()), ("files", files.to_string()), ("file_size", size(*len)), ("path", path)]
        {
            dataset.field(field, value, None);
        }
        block.push(dataset);
        datasets.push((&job.data, dataset_name));
    }
    for job in jobs {
        let dataset = datasets.iter().find(|(known, _)| **known == job.data).map_or("", |(_, name)| name);
        let mut phase = Block::new("phase", if job.name == dataset { "job" } else { &job.name }, &job.span);
        if job.streams.len() > 1 {
            phase.field("mix", format!("[{0}_reads, {0}_writes]", job.name), None);
        }
        for (verb, stages, share, fields) in &job.streams {
            let mut inner = Block::new("phase", &format!("{}_{verb}s", job.name), &job.span);
            let target = if share.is_some() { &mut inner } else { &mut phase };
            target.field(verb, format!("{dataset}{stages}"), None);
            share.iter().for_each(|share| target.field("share", format!("{share}%"), None));
            fields.iter().for_each(|(field, value)| target.field(field, value, None));
            if share.is_some() {
                phase.push(inner);
            }
        }
        job.fields.iter().for_each(|(field, value)| phase.field(field, value, None));
        block.push(phase);
    }
    block
}

fn translate(job: &mut Job) -> Result<Translated, Diagnostic> {
    let (is_random, read_share) = direction(job)?;
    let ranks = job.number("numjobs")?.unwrap_or(1);
    let blocks = job.pair("bs")?.map(|block| block.unwrap_or(4096));
    let name = job.take("filename");
    if let Some(setting) =
        name.as_ref().filter(|setting| setting.value.contains(':') || setting.value.starts_with("/dev/"))
    {
        return Err(setting
            .refuse("one file: wlrun makes its own, and never writes to a device")
            .help("use `nrfiles` and `size`"));
    }
    let files = match job.number("nrfiles")? {
        Some(files) if name.is_none() => files,
        _ => 1,
    };
    let total = job.number("size")?;
    let missing = |job: &Job| {
        Diagnostic::new(Code::MissingField, format!("job `{}` has no `size` of a block or more", job.name))
            .at(&job.span, "this job")
    };
    let each = job.number("filesize")?.or(total.map(|total| total / files)).ok_or_else(|| missing(job))?;
    let verbs: Vec<_> = [("read", read_share, blocks[0]), ("write", 100 - read_share, blocks[1])]
        .into_iter()
        .filter(|(_, share, _)| *share > 0)
        .collect();
    // fio leaves out what is less than a block at the end of a file.
    let largest = verbs.iter().map(|(_, _, block)| *block).max().unwrap_or(1);
    let len = Some(each / largest * largest)
        .filter(|len| *len > 0 && len.checked_mul(files).and_then(|bytes| bytes.checked_mul(ranks)).is_some())
        .ok_or_else(|| missing(job))?;
    let has = |job: &Job, key: &str, wanted: &dyn Fn(&str) -> bool| {
        job.left.iter().any(|setting| setting.key == key && wanted(&setting.value))
    };
    let is_striped = name.is_some() && ranks > 1 && has(job, "offset_increment", &|value| !value.contains('%'));
    let increment =
        if is_striped { job.number("offset_increment")?.filter(|increment| *increment >= len) } else { None };
    let offset = if files == 1 { job.number("offset")?.unwrap_or(0) } else { 0 };
    if verbs.iter().any(|&(_, _, block)| !offset.is_multiple_of(block) || !increment.unwrap_or(0).is_multiple_of(block))
        || (is_striped && increment.is_none())
    {
        let message = "an `offset` within a block, or jobs that overlap in part, cannot be carried over";
        return Err(Diagnostic::new(Code::Unsupported, message).at(&job.span, "in this job"));
    }

    let runtime = job.time("runtime", "s")?;
    let is_timed = job.flag("time_based")?.unwrap_or(false);
    let loops = job.number("loops")?.unwrap_or(1);
    let bytes = job.number("io_size")?.or(total);
    let requests = job.number("number_ios")?;
    let is_drawn = job.flag("norandommap")?.unwrap_or(false);
    let popularity = job
        .left
        .iter()
        .find(|setting| setting.key == "random_distribution")
        .and_then(|setting| setting.value.strip_prefix("zipf:")?.parse::<f64>().ok());
    if popularity.is_some() || has(job, "random_distribution", &|value| value == "random") {
        job.take("random_distribution");
    }
    let syncs = [job.flag("end_fsync")?, job.flag("fsync_on_close")?].contains(&Some(true));
    let mean_block = verbs.iter().map(|&(_, share, block)| share * block).sum::<u64>() / 100;
    let one_pass = len * files;
    let is_endless = is_timed && runtime.is_some();
    let wanted = match bytes {
        Some(bytes) if !is_endless && (Some(bytes) != total || bytes < one_pass) => bytes,
        _ => one_pass,
    };
    let wanted = requests.map_or(wanted, |requests| wanted.min(requests.saturating_mul(mean_block)));
    let passes = if wanted.is_multiple_of(one_pass) { wanted / one_pass } else { 1 };
    if wanted / passes > one_pass && !is_random {
        let message = "an `io_size` beyond the files, and no multiple of them, cannot be carried over";
        return Err(Diagnostic::new(Code::Unsupported, message).at(&job.span, "in this job"));
    }

    let mut streams = Vec::new();
    for (verb, share, block) in verbs {
        let blocks_per_file = len / block;
        let count = ((wanted / passes).div_ceil(mean_block) as f64 * share as f64 / 100.0).round().max(1.0) as u64;
        let mut stages =
            String::from(if name.is_none() { " | shard" } else { "" }) + &format!(" | blocks({})", size(block));
        if offset > 0 {
            stages += &format!(" | skip({})", offset / block);
        }
        stages.extend(increment.map(|_| " | shard(contiguous)".to_string()));
        stages.extend(increment.filter(|increment| *increment > len).map(|_| format!(" | take({blocks_per_file})")));
        stages += &match popularity {
            Some(exponent) if is_random => format!(" | draw({count}, by: zipf({exponent}))"),
            _ if is_random && (is_drawn || count > blocks_per_file * files) => format!(" | draw({count})"),
            _ if is_random => " | shuffle".into(),
            _ => String::new(),
        };
        if count < blocks_per_file * files && !stages.contains("draw") {
            stages += &format!(" | take({count})");
        }
        let mut fields = vec![("request", size(block))];
        if verb == "write" {
            fields.push(("fsync", syncs.to_string()));
        }
        streams.push((verb, stages, (share < 100).then_some(share), fields));
    }
    let mut fields = pace(job, ranks, streams.len() > 1, usize::from(read_share == 0))?;
    let epochs = loops.saturating_mul(passes);
    if is_endless {
        fields.push(("epochs", "unlimited".into()));
    } else if epochs > 1 {
        fields.push(("epochs", epochs.to_string()));
    }
    fields.extend(runtime.map(|time| ("duration", time)));
    let stored = offset.saturating_add(increment.map_or(len, |increment| increment.saturating_mul(ranks)));
    Ok(Translated {
        name: identifier(&job.name),
        span: job.span.clone(),
        waits: job.flag("stonewall")?.unwrap_or(false),
        seed: job.number("randseed")?,
        data: name.map_or((job.name.clone(), files * ranks, stored), |setting| (setting.value, 1, stored)),
        ranks,
        streams,
        fields,
    })
}

/// Returns whether the job's access is random, and the percentage of its requests that are reads.
fn direction(job: &mut Job) -> Result<(bool, u64), Diagnostic> {
    let mut share = 50;
    for setting in job.left.extract_if(.., |setting| matches!(&*setting.key, "rwmixread" | "rwmixwrite")) {
        let percent = setting
            .value
            .parse::<u64>()
            .ok()
            .filter(|percent| *percent <= 100)
            .ok_or_else(|| setting.refuse("0 to 100"))?;
        share = if setting.key == "rwmixread" { percent } else { 100 - percent };
    }
    let Some(setting) = job.take("rw") else { return Ok((false, 100)) };
    let share = match setting.value.strip_prefix("rand").unwrap_or(&setting.value) {
        "read" => 100,
        "write" => 0,
        "rw" | "readwrite" => share,
        _ => return Err(setting.refuse("reads, writes or both, in order or at random")),
    };
    Ok((setting.value.starts_with("rand"), share))
}

/// Returns the fields that say how requests are issued. `way` is 0 for reads and 1 for writes.
fn pace(job: &mut Job, ranks: u64, is_mix: bool, way: usize) -> Result<Fields, Diagnostic> {
    let engine = job
        .left
        .iter()
        .find(|setting| setting.key == "ioengine")
        .map_or("psync".into(), |setting| setting.value.clone());
    if BLOCKING.iter().chain(&QUEUEING).any(|known| *known == engine) {
        job.take("ioengine");
    }
    let depth = job.number("iodepth")?.filter(|depth| *depth > 1 && !BLOCKING.contains(&&*engine));
    let is_direct = job.flag("direct")? == Some(true) || job.flag("buffered")? == Some(false);
    let mut fields = Vec::from_iter(depth.map(|depth| ("workers", depth.to_string())));
    if engine == "mmap" {
        fields.push(("io", "mmap".into()));
    } else if is_direct {
        fields.push(("io", "direct".into()));
    }
    if job.flag("invalidate")? == Some(false) {
        fields.push(("cache", "keep".into()));
    }
    fields.extend(job.time("thinktime", "us")?.map(|time| ("think", time)));
    // fio limits the rates of a mix's reads and writes separately.
    if !is_mix {
        let of_requests = job.pair("rate_iops")?[way].map(|rate| format!("{}/s", rate.saturating_mul(ranks)));
        let of_bytes = if of_requests.is_none() { job.pair("rate")?[way] } else { None };
        fields.extend(
            of_requests
                .or(of_bytes.map(|rate| format!("{}/s", size(rate.saturating_mul(ranks)))))
                .map(|rate| ("rate", rate)),
        );
    }
    Ok(fields)
}
