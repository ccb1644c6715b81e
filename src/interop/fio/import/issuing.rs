//! How a job issues its requests: the engine, the queue depth, think time and syncs.

use super::Fields;
use super::job::Job;
use crate::base::diagnostic::{Code, Diagnostic};

const BLOCKING: [&str; 6] = ["sync", "psync", "vsync", "pvsync", "pvsync2", "mmap"];
const MAX_DEPTH: u64 = 4096;

/// Whether the engine reads and writes ordinary files.
pub fn is_known(engine: &str) -> bool {
    BLOCKING.contains(&engine) || matches!(engine, "libaio" | "aio" | "io_uring" | "posixaio")
}

pub struct Issuing {
    pub is_direct: bool,
    is_mapped: bool,
    /// The requests that the job really has in flight.
    pub depth: u64,
    /// The number of requests after which the job waits for all that are in flight, if it does so at a depth above 1.
    pub burst: Option<u64>,
    think: Option<String>,
    /// The fields that sync writes while the job runs.
    pub syncs: Fields,
    pub syncs_at_end: bool,
}

impl Issuing {
    pub fn take(job: &mut Job, engine: &str, is_mix: bool, writes: bool) -> Result<Self, Diagnostic> {
        let mut is_direct = false;
        // The later of the two options counts.
        while let Some(key) = job.first_of(&["direct", "buffered"]) {
            is_direct = job.flag(key)? == Some(key == "direct");
        }
        if engine == "mmap" && (is_mix || is_direct) {
            job.differs("ioengine", "wlrun maps a file neither in a mix of reads and writes nor with `direct`");
        }
        let mut issuing = Self {
            is_direct: is_direct && engine != "mmap",
            is_mapped: engine == "mmap" && !is_mix,
            depth: depth(job, engine, is_direct)?,
            burst: None,
            think: None,
            syncs: Fields::new(),
            syncs_at_end: [job.flag("end_fsync")?, job.flag("fsync_on_close")?].contains(&Some(true)) && writes,
        };
        issuing.take_think_time(job, is_mix)?;
        issuing.take_syncs(job, writes, is_mix, matches!(engine, "libaio" | "aio"))?;
        for key in ["iodepth_batch", "iodepth_batch_complete_min"] {
            if job.number(key)?.is_some_and(|batch| batch > 1) && issuing.depth > 1 {
                job.differs(key, "wlrun issues a new request as soon as one ends");
            }
        }
        if job.number("iodepth_low")?.is_some_and(|low| low < issuing.depth) {
            job.differs("iodepth_low", "wlrun keeps the queue full");
        }
        Ok(issuing)
    }

    /// fio's think time stalls the whole job: it waits for every request in flight, and then sleeps.
    fn take_think_time(&mut self, job: &mut Job, is_mix: bool) -> Result<(), Diagnostic> {
        self.think = job.time("thinktime", "us")?;
        let blocks = job.number("thinktime_blocks")?.unwrap_or(1);
        let counts_issues = job.take("thinktime_blocks_type").is_some_and(|setting| setting.value == "issue");
        if self.think.is_none() {
            return Ok(());
        }
        if blocks > 1 && is_mix {
            job.differs("thinktime_blocks", "in a mix, wlrun thinks after each request");
        } else if blocks > 1 {
            if blocks < self.depth && !counts_issues {
                job.differs("thinktime_blocks", "fio fills its queue before it counts, and wlrun does not");
            }
            self.burst = Some(blocks);
        }
        self.depth = self.depth.min(self.burst.unwrap_or(1));
        Ok(())
    }

    /// `sync_blocks` says that a sync keeps the job from issuing requests even at a depth above 1.
    fn take_syncs(&mut self, job: &mut Job, writes: bool, is_mix: bool, sync_blocks: bool) -> Result<(), Diagnostic> {
        // Each option that is set comes with whether it syncs only data.
        let mut periodic = Vec::new();
        for (key, is_data_only) in [("fsync", false), ("fdatasync", true)] {
            periodic.extend(job.number(key)?.map(|every| (key, every, is_data_only)));
        }
        let on_open = match job.take("sync") {
            None => None,
            Some(setting) => match setting.value.as_str() {
                "0" | "none" => None,
                "" | "1" | "sync" => Some(false),
                "dsync" => Some(true),
                _ => return Err(setting.refuse("`none`, `sync` or `dsync`")),
            },
        };
        if !writes {
            return Ok(());
        }
        if periodic.len() > 1 {
            job.differs("fdatasync", "wlrun syncs only as `fsync` says");
        }
        let mut is_data_only = on_open;
        if let Some(&(key, every, of_data)) = periodic.first() {
            if on_open.is_some_and(|other| other != of_data) {
                job.differs("sync", &format!("wlrun syncs each write in the way of `{key}`"));
            }
            if is_mix {
                job.differs(key, "in a mix, fio repeats a sync after each read that follows it, and wlrun does not");
            } else if self.depth > 1 && (!sync_blocks || every < self.depth) {
                job.differs(key, "wlrun lets the writes in flight end before it syncs, and fio does not");
            }
            if self.depth > 1 && self.burst.is_none() && sync_blocks && !is_mix {
                self.depth = self.depth.min(every);
                self.burst = Some(every);
            }
            self.syncs.push(("sync_every", every.to_string()));
            is_data_only = Some(of_data);
        }
        if on_open.is_some() && !self.is_mapped {
            self.syncs.push(("open_sync", "true".into()));
        }
        if is_data_only == Some(true) && !self.syncs.is_empty() {
            self.syncs.push(("datasync", "true".into()));
        }
        Ok(())
    }

    /// The fields of the job's phase. With `is_paced` unset, they leave out think time and bursts.
    pub fn fields(&self, is_paced: bool) -> Fields {
        let mut fields = Fields::new();
        if self.depth > 1 {
            // One worker takes a whole burst, so that it can wait for all the burst's requests.
            fields.push((if is_paced && self.burst.is_some() { "depth" } else { "workers" }, self.depth.to_string()));
        }
        if self.is_mapped {
            fields.push(("io", "mmap".into()));
        } else if self.is_direct {
            fields.push(("io", "direct".into()));
        }
        if is_paced && let Some(think) = &self.think {
            fields.push(("think", think.clone()));
        }
        fields
    }
}

/// Takes `iodepth`, and returns the number of requests that the engine keeps in flight.
fn depth(job: &mut Job, engine: &str, is_direct: bool) -> Result<u64, Diagnostic> {
    let mut declared = job.number("iodepth")?.unwrap_or(1);
    if declared > MAX_DEPTH {
        job.differs("iodepth", "wlrun takes a depth of 4,096");
        declared = MAX_DEPTH;
    }
    let is_offloaded = match job.take("io_submit_mode") {
        Some(setting) if !matches!(&*setting.value, "inline" | "offload") => {
            return Err(setting.refuse("`inline` or `offload`"));
        }
        mode => mode.is_some_and(|setting| setting.value == "offload"),
    };
    let one_at_a_time = match engine {
        "libaio" | "aio" if !is_direct => Some("without `direct=1`, libaio blocks on each request"),
        "libaio" | "aio" | "io_uring" => None,
        "posixaio" => Some("the C library runs a file's posixaio requests one after another"),
        blocking if BLOCKING.contains(&blocking) => Some("the engine blocks on each request"),
        _ => {
            job.differs("ioengine", "wlrun reads and writes ordinary files instead");
            None
        }
    };
    let Some(reason) = one_at_a_time.filter(|_| declared > 1 && !is_offloaded) else { return Ok(declared) };
    if engine == "vsync" {
        job.differs("iodepth", "vsync joins adjacent requests, and wlrun does not");
    } else if engine == "posixaio" && job.has_several_files() {
        job.differs("iodepth", "posixaio has one request in flight for each file, and wlrun has one in all");
    } else {
        let note = Diagnostic::new(Code::NoEffect, format!("one request is in flight, since {reason}"));
        job.notes.push(note.at(&job.place_of("iodepth"), "this has no effect").note());
    }
    Ok(1)
}
