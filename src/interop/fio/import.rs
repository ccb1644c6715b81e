//! A job file as a workload that issues the same requests. Each of `numjobs` is a rank.

use std::sync::Arc;

use super::job::{self, Job};
use crate::base::diagnostic::{self, Code, Diagnostic, Source, Span};
use crate::interop::draft::{Block, identifier, size};
use crate::interop::{Draft, not_carried};

/// They shape fio's reports, or how it is built, and not its requests.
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
    /// The name of its files, how many there are, and their size.
    data: (String, u64, u64),
    /// Each as its verb, its stages, its percentage of a mix, and its own fields.
    streams: Vec<(&'static str, String, Option<u64>, Fields)>,
    fields: Fields,
}

pub fn import(source: &Arc<Source>, name: &str) -> Result<(Draft, Vec<Diagnostic>), Diagnostic> {
    let (mut jobs, mut notes, whole) = (Vec::<Translated>::new(), Vec::new(), Span::new(source, 0, 0));
    for mut job in job::parse(source)? {
        let mut own = translate(&mut job)?;
        while jobs.iter().any(|other| other.name == own.name) || own.name == identifier(name) {
            own.name.push('_');
        }
        jobs.push(own);
        notes.extend(job.left.iter().map(|own| {
            match own.key.as_str() {
                "directory" => Diagnostic::new(Code::NoEffect, format!("give the folder as `--data {}`", own.value))
                    .at(&own.span, "not part of a workload")
                    .note(),
                key if WITHOUT_EFFECT.split_whitespace().any(|known| known == key) => {
                    Diagnostic::new(Code::NoEffect, format!("`{key}` changes no request"))
                        .at(&own.span, "left out")
                        .note()
                }
                key => not_carried(&format!("`{key}`"), &own.span),
            }
        }));
    }
    if jobs.is_empty() {
        return Err(Diagnostic::new(Code::MissingField, format!("{} has no job", source.name))
            .help("a job starts with a line such as `[read]`"));
    }
    diagnostic::tidy(&mut notes);
    let (groups, name): (Vec<_>, _) = (jobs.chunk_by(|_, next| !next.waits).collect(), identifier(name));
    let is_in_turn = groups.len() == jobs.len() && jobs.iter().all(|own| own.ranks == jobs[0].ranks);
    if is_in_turn {
        return Ok((Draft { imports: Vec::new(), others: Vec::new(), workload: workload(&name, &name, &jobs) }, notes));
    }
    let mut others: Vec<Block> = jobs.iter().map(|own| workload(&own.name, &name, std::slice::from_ref(own))).collect();
    let mut names = Vec::new();
    for (nth, group) in groups.iter().enumerate() {
        names.push(match group {
            [only] => only.name.clone(),
            _ => {
                let own = if groups.len() == 1 { name.clone() } else { format!("{name}_group{}", nth + 1) };
                let mut block = Block::new("workload", &own, &whole);
                block.field(
                    "jobs",
                    format!("[{}]", group.iter().map(|own| &*own.name).collect::<Vec<_>>().join(", ")),
                    None,
                );
                others.push(block);
                own
            }
        });
    }
    if let Some(second) = groups.get(1) {
        let help = format!("run {} in turn, each with `--workload`", crate::base::human::quoted(names, "and"));
        notes.push(
            not_carried("`stonewall` between jobs that run together, or that differ in `numjobs`,", &second[0].span)
                .help(help),
        );
    }
    let workload = others.pop().expect("there is a job");
    Ok((Draft { imports: Vec::new(), others, workload }, notes))
}

/// Its jobs run in turn, and share the files that they name alike.
fn workload(name: &str, folder: &str, jobs: &[Translated]) -> Block {
    let mut block = Block::new("workload", name, &jobs[0].span);
    block.field("ranks", jobs[0].ranks, None);
    jobs[0].seed.into_iter().for_each(|seed| block.field("seed", seed, None));
    let mut datasets: Vec<(&(String, u64, u64), String)> = Vec::new();
    for job in jobs {
        if datasets.iter().any(|(known, _)| **known == job.data) {
            continue;
        }
        let (own, (_, files, len)) =
            (if jobs.len() == 1 { "data".into() } else { format!("{}_data", job.name) }, &job.data);
        let mut dataset = Block::new("dataset", &own, &job.span);
        let path = format!("\"{folder}/{}_{files}x{len}\"", identifier(&job.data.0));
        for (field, value) in
            [("format", "raw".into()), ("files", files.to_string()), ("file_size", size(*len)), ("path", path)]
        {
            dataset.field(field, value, None);
        }
        block.push(dataset);
        datasets.push((&job.data, own));
    }
    for job in jobs {
        let dataset = datasets.iter().find(|(known, _)| **known == job.data).map_or("", |(_, name)| name);
        let mut phase = Block::new("phase", if job.name == dataset { "job" } else { &job.name }, &job.span);
        if job.streams.len() > 1 {
            phase.field("mix", format!("[{0}_reads, {0}_writes]", job.name), None);
        }
        for (verb, stages, share, fields) in &job.streams {
            let mut inner = Block::new("phase", &format!("{}_{verb}s", job.name), &job.span);
            let own = if share.is_some() { &mut inner } else { &mut phase };
            own.field(verb, format!("{dataset}{stages}"), None);
            share.iter().for_each(|share| own.field("share", format!("{share}%"), None));
            fields.iter().for_each(|(field, value)| own.field(field, value, None));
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
    let (ranks, blocks) = (job.number("numjobs")?.unwrap_or(1), job.pair("bs")?.map(|own| own.unwrap_or(4096)));
    let name = job.take("filename");
    if let Some(own) = name.as_ref().filter(|own| own.value.contains(':') || own.value.starts_with("/dev/")) {
        return Err(own
            .refuse("one file: wlrun makes its own, and never writes to a device")
            .help("use `nrfiles` and `size`"));
    }
    let (files, total) = (job.number("nrfiles")?.filter(|_| name.is_none()).unwrap_or(1), job.number("size")?);
    let missing = |job: &Job| {
        Diagnostic::new(Code::MissingField, format!("job `{}` has no `size` of a block or more", job.name))
            .at(&job.span, "this job")
    };
    let each = job.number("filesize")?.or(total.map(|total| total / files)).ok_or_else(|| missing(job))?;
    let verbs: Vec<_> = [("read", read_share, blocks[0]), ("write", 100 - read_share, blocks[1])]
        .into_iter()
        .filter(|own| own.1 > 0)
        .collect();
    // fio leaves out what is less than a block at the end of a file.
    let largest = verbs.iter().map(|own| own.2).max().unwrap_or(1);
    let len = Some(each / largest * largest)
        .filter(|len| *len > 0 && len.checked_mul(files).and_then(|own| own.checked_mul(ranks)).is_some())
        .ok_or_else(|| missing(job))?;
    let has = |job: &Job, key: &str, wanted: &dyn Fn(&str) -> bool| {
        job.left.iter().any(|own| own.key == key && wanted(&own.value))
    };
    let is_striped = name.is_some() && ranks > 1 && has(job, "offset_increment", &|value| !value.contains('%'));
    let increment = if is_striped { job.number("offset_increment")?.filter(|own| *own >= len) } else { None };
    let offset = if files == 1 { job.number("offset")?.unwrap_or(0) } else { 0 };
    if verbs.iter().any(|own| !offset.is_multiple_of(own.2) || !increment.unwrap_or(0).is_multiple_of(own.2))
        || (is_striped && increment.is_none())
    {
        let message = "an `offset` within a block, or jobs that overlap in part, cannot be carried over";
        return Err(Diagnostic::new(Code::Unsupported, message).at(&job.span, "in this job"));
    }

    let (runtime, is_timed) = (job.time("runtime", "s")?, job.flag("time_based")?.unwrap_or(false));
    let (loops, bytes, requests) =
        (job.number("loops")?.unwrap_or(1), job.number("io_size")?.or(total), job.number("number_ios")?);
    let is_drawn = job.flag("norandommap")?.unwrap_or(false);
    let popularity = job
        .left
        .iter()
        .find(|own| own.key == "random_distribution")
        .and_then(|own| own.value.strip_prefix("zipf:")?.parse::<f64>().ok());
    if popularity.is_some() || has(job, "random_distribution", &|value| value == "random") {
        job.take("random_distribution");
    }
    let syncs = [job.flag("end_fsync")?, job.flag("fsync_on_close")?].contains(&Some(true));
    let mean_block = verbs.iter().map(|own| own.1 * own.2).sum::<u64>() / 100;
    let (one_pass, is_endless) = (len * files, is_timed && runtime.is_some());
    let wanted = bytes.filter(|own| Some(*own) != total || *own < one_pass).filter(|_| !is_endless).unwrap_or(one_pass);
    let wanted = requests.map_or(wanted, |own| wanted.min(own.saturating_mul(mean_block)));
    let passes = if wanted.is_multiple_of(one_pass) { wanted / one_pass } else { 1 };
    if wanted / passes > one_pass && !is_random {
        let message = "an `io_size` beyond the files, and no multiple of them, cannot be carried over";
        return Err(Diagnostic::new(Code::Unsupported, message).at(&job.span, "in this job"));
    }

    let mut streams = Vec::new();
    for (verb, share, block) in verbs {
        let (own, count) = (
            len / block,
            ((wanted / passes).div_ceil(mean_block) as f64 * share as f64 / 100.0).round().max(1.0) as u64,
        );
        let mut stages =
            String::from(if name.is_none() { " | shard" } else { "" }) + &format!(" | blocks({})", size(block));
        stages.extend((offset > 0).then(|| format!(" | skip({})", offset / block)));
        stages.extend(increment.map(|_| " | shard(contiguous)".to_string()));
        stages.extend(increment.filter(|own| *own > len).map(|_| format!(" | take({own})")));
        stages += &match popularity {
            Some(exponent) if is_random => format!(" | draw({count}, by: zipf({exponent}))"),
            _ if is_random && (is_drawn || count > own * files) => format!(" | draw({count})"),
            _ if is_random => " | shuffle".into(),
            _ => String::new(),
        };
        stages.extend((count < own * files && !stages.contains("draw")).then(|| format!(" | take({count})")));
        let mut fields = vec![("request", size(block))];
        fields.extend((verb == "write").then(|| ("fsync", syncs.to_string())));
        streams.push((verb, stages, (share < 100).then_some(share), fields));
    }
    let mut fields = pace(job, ranks, streams.len() > 1, usize::from(read_share == 0))?;
    fields.extend(
        (is_endless || loops.saturating_mul(passes) > 1).then(|| {
            ("epochs", if is_endless { "unlimited".into() } else { loops.saturating_mul(passes).to_string() })
        }),
    );
    fields.extend(runtime.map(|time| ("duration", time)));
    let stored = offset.saturating_add(increment.map_or(len, |own| own.saturating_mul(ranks)));
    Ok(Translated {
        name: identifier(&job.name),
        span: job.span.clone(),
        waits: job.flag("stonewall")?.unwrap_or(false),
        seed: job.number("randseed")?,
        data: name.map_or((job.name.clone(), files * ranks, stored), |own| (own.value, 1, stored)),
        ranks,
        streams,
        fields,
    })
}

/// Whether it is random, and the percentage that is reads.
fn direction(job: &mut Job) -> Result<(bool, u64), Diagnostic> {
    let mut share = 50;
    for own in job.left.extract_if(.., |own| matches!(&*own.key, "rwmixread" | "rwmixwrite")) {
        let percent =
            own.value.parse::<u64>().ok().filter(|percent| *percent <= 100).ok_or_else(|| own.refuse("0 to 100"))?;
        share = if own.key == "rwmixread" { percent } else { 100 - percent };
    }
    let Some(own) = job.take("rw") else { return Ok((false, 100)) };
    let share = match own.value.strip_prefix("rand").unwrap_or(&own.value) {
        "read" => 100,
        "write" => 0,
        "rw" | "readwrite" => share,
        _ => return Err(own.refuse("reads, writes or both, in order or at random")),
    };
    Ok((own.value.starts_with("rand"), share))
}

/// How requests are issued. `way` is 0 for reads and 1 for writes.
fn pace(job: &mut Job, ranks: u64, is_mix: bool, way: usize) -> Result<Fields, Diagnostic> {
    let engine = job.left.iter().find(|own| own.key == "ioengine").map_or("psync".into(), |own| own.value.clone());
    if BLOCKING.iter().chain(&QUEUEING).any(|known| *known == engine) {
        job.take("ioengine");
    }
    let depth = job.number("iodepth")?.filter(|depth| *depth > 1 && !BLOCKING.contains(&&*engine));
    let is_direct = job.flag("direct")? == Some(true) || job.flag("buffered")? == Some(false);
    let mut fields = Vec::from_iter(depth.map(|depth| ("workers", depth.to_string())));
    fields.extend(
        if engine == "mmap" { Some("mmap") } else { is_direct.then_some("direct") }.map(|io| ("io", io.into())),
    );
    fields.extend((job.flag("invalidate")? == Some(false)).then(|| ("cache", "keep".into())));
    fields.extend(job.time("thinktime", "us")?.map(|time| ("think", time)));
    // fio limits a mix's reads and writes apart.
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
