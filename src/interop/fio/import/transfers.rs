//! What a job that reads or writes asks for, taken from its options.

use super::files::{JobFiles, Service};
use super::issuing::Issuing;
use super::job::Job;
use super::{Fields, sizes};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::interop::draft::size;
use crate::lang::expr::BlockSizes;

/// Shares count in hundredths of a percent.
pub const WHOLE: u64 = 10_000;
const MAX_ZIPF_EXPONENT: f64 = 10.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Sequential,
    /// The job takes each block once in a pass, in a random order. This is fio's random map.
    Shuffled,
    /// The job draws each block anew, evenly or with a Zipf exponent.
    Drawn(Option<f64>),
}

/// A job's reads, or its writes.
pub struct Direction {
    pub is_write: bool,
    pub share: u64,
    pub sizes: BlockSizes,
}

pub struct Transfers {
    pub directions: Vec<Direction>,
    pub access: Access,
    pub issuing: Issuing,
    /// The requests of each clone in one epoch. It is `None` for exactly one pass over the clone's ranges.
    pub requests: Option<u64>,
    /// It is `None` for a job that runs until its time is up.
    pub epochs: Option<u64>,
    pub runtime: Option<String>,
    pub ramp_time: Option<String>,
    /// The `rate` of all clones together.
    pub rate: Option<String>,
    pub invalidates: bool,
    pub overwrites: bool,
    /// Whether each pass through the random map has the same order. Draws never repeat.
    pub repeats_order: bool,
    /// The `decode` of the reads that verify, if the job has such reads.
    pub verify: Option<&'static str>,
}

impl Transfers {
    pub fn take(job: &mut Job, engine: &str, earlier: &[&JobFiles]) -> Result<(Self, JobFiles), Diagnostic> {
        let (is_random, read_share) = pattern(job)?;
        let [read_sizes, write_sizes] = sizes::take(job)?;
        let mut directions = vec![
            Direction { is_write: false, share: read_share, sizes: read_sizes },
            Direction { is_write: true, share: WHOLE - read_share, sizes: write_sizes },
        ];
        directions.retain(|direction| direction.share > 0);
        // fio leaves out what is less than a block at the end of a file.
        let block = directions.iter().map(|direction| direction.sizes.smallest()).max().unwrap_or(1);
        let mut files = JobFiles::take(job, block, earlier)?;
        let divides = |direction: &Direction| direction.sizes.fixed().is_some_and(|size| block.is_multiple_of(size));
        files.align(job, directions.iter().all(divides).then_some(block));
        let runtime = job.time("runtime", "s")?;
        let is_endless = job.flag("time_based")? == Some(true) && runtime.is_some();
        let mut transfers = Self {
            access: access(job, is_random, &directions)?,
            issuing: Issuing::take(job, engine, directions.len() > 1, read_share < WHOLE)?,
            directions,
            requests: None,
            epochs: Some(job.number("loops")?.unwrap_or(1)).filter(|_| !is_endless),
            runtime,
            ramp_time: job.time("ramp_time", "s")?,
            rate: None,
            invalidates: job.flag("invalidate")? != Some(false),
            overwrites: job.flag("overwrite")? == Some(true),
            repeats_order: job.flag("randrepeat")? != Some(false),
            verify: None,
        };
        if transfers.ramp_time.is_some() && !is_endless {
            job.differs("ramp_time", "without `time_based`, wlrun starts the job anew after the ramp");
        }
        transfers.take_rate(job, files.clones)?;
        transfers.take_amount(job, &files)?;
        transfers.take_verify(job, &files)?;
        transfers.check_file_order(job, &files)?;
        Ok((transfers, files))
    }

    pub fn is_mix(&self) -> bool {
        self.directions.len() > 1
    }

    pub fn reads(&self) -> bool {
        !self.directions[0].is_write
    }

    pub fn writes(&self) -> bool {
        self.directions.iter().any(|direction| direction.is_write)
    }

    /// Whether the job's reads and writes divide the blocks of a pass between them, as fio's random map makes them.
    pub fn shares_random_map(&self) -> bool {
        self.access == Access::Shuffled
            && matches!(&self.directions[..], [reads, writes] if reads.sizes == writes.sizes)
    }

    pub fn mean_block(&self) -> f64 {
        self.directions.iter().map(|direction| direction.share as f64 * direction.sizes.mean()).sum::<f64>()
            / WHOLE as f64
    }

    fn has_mixed_sizes(&self) -> bool {
        self.directions.iter().any(|direction| direction.sizes.fixed().is_none())
    }

    /// fio limits reads and writes separately, and turns to the other direction while one waits. So the limits of a mix
    /// decide its shares, whatever `rwmixread` says.
    fn take_rate(&mut self, job: &mut Job, clones: u64) -> Result<(), Diagnostic> {
        let of_bytes = job.pair("rate")?;
        let of_requests = job.pair("rate_iops")?;
        let counts_bytes = of_requests == [None; 2];
        let (key, limits) = if counts_bytes { ("rate", of_bytes) } else { ("rate_iops", of_requests) };
        if !counts_bytes && of_bytes != [None; 2] {
            return Err(job.refuse("has both `rate` and `rate_iops`, which fio does not allow"));
        }
        let limit = |direction: &Direction| limits[usize::from(direction.is_write)];
        if !counts_bytes && self.has_mixed_sizes() {
            job.differs(key, "with mixed sizes, fio may count a large request as several, and wlrun counts it as one");
        }
        let requests = |direction: &Direction| {
            limit(direction).map(|limit| limit as f64 / if counts_bytes { direction.sizes.mean() } else { 1.0 })
        };
        let total = match &self.directions[..] {
            [only] => {
                let all = limit(only).map(|limit| limit.saturating_mul(clones));
                self.rate = all.map(|all| format!("{}/s", if counts_bytes { size(all) } else { all.to_string() }));
                return Ok(());
            }
            [reads, writes] if let (Some(read_rate), Some(write_rate)) = (requests(reads), requests(writes)) => {
                let total = read_rate + write_rate;
                let read_share = ((read_rate / total * WHOLE as f64).round() as u64).clamp(1, WHOLE - 1);
                self.directions[0].share = read_share;
                self.directions[1].share = WHOLE - read_share;
                total
            }
            both => {
                let of_mix = |direction: &Direction| Some(requests(direction)? * WHOLE as f64 / direction.share as f64);
                let Some(total) = both.iter().find_map(of_mix) else { return Ok(()) };
                job.differs(key, "fio lets the other direction run free, and wlrun keeps the shares of the mix");
                total
            }
        };
        let rounded = ((total * clones as f64 * 1e6).round() / 1e6).max(1e-6);
        self.rate = Some(format!("{rounded}/s"));
        Ok(())
    }

    fn take_amount(&mut self, job: &mut Job, files: &JobFiles) -> Result<(), Diagnostic> {
        let one_pass = files.len * files.count;
        let io_size = job.number("io_size")?;
        let mut max_requests = job.number("number_ios")?.filter(|_| self.epochs.is_some());
        let mut bytes = match self.epochs {
            Some(_) => io_size.or(files.size.map(|size| size.min(one_pass))).unwrap_or(one_pass),
            None => one_pass,
        };
        if io_size.is_some() && io_size == files.size {
            bytes = bytes.min(one_pass);
        }
        // With `norandommap`, a job that writes draws all of its `io_size` in one loop.
        let is_one_loop = self.writes() && matches!(self.access, Access::Drawn(_)) && bytes > one_pass;
        // fio multiplies these limits by `loops`, and starts a new loop only after a whole pass.
        if let Some(loops) = self.epochs.filter(|_| io_size.is_some() || max_requests.is_some()) {
            if bytes > one_pass && !is_one_loop {
                // Each loop is then one pass, and further passes follow until `io_size` is reached.
                bytes = bytes.max(one_pass.saturating_mul(loops));
                if loops > 1 && self.writes() && self.access == Access::Sequential {
                    job.differs("loops", "beside a larger `io_size`, fio's versions count loops differently");
                }
            } else {
                bytes = bytes.saturating_mul(loops);
            }
            max_requests = max_requests.map(|most| most.saturating_mul(loops));
            self.epochs = Some(1);
        }
        max_requests = max_requests.filter(|most| (*most as f64) < bytes as f64 / self.mean_block());
        if max_requests.is_none() && !is_one_loop && bytes.is_multiple_of(one_pass) {
            self.epochs = self.epochs.map(|loops| loops.saturating_mul(bytes / one_pass));
            bytes = one_pass;
        }
        if self.access == Access::Shuffled {
            let by_requests = max_requests.map_or(f64::MAX, |most| most as f64 * self.mean_block());
            self.follow_random_map(job, files.len, (bytes as f64).min(by_requests) / one_pass as f64);
        }
        let requests = (bytes as f64 / self.mean_block()).ceil() as u64;
        self.requests = max_requests.or((bytes != one_pass).then_some(requests));
        let wraps = self.requests.is_some_and(|requests| requests as f64 * self.mean_block() > one_pass as f64);
        if wraps && self.rereads_from_cache() {
            let key = if max_requests.is_some() { "number_ios" } else { "io_size" };
            job.differs(key, "fio evicts the files after each pass, and wlrun only before the first");
        }
        Ok(())
    }

    /// Whether passes that are joined into one epoch would find data in the page cache that fio evicts.
    pub fn rereads_from_cache(&self) -> bool {
        self.reads() && self.invalidates && !self.issuing.is_direct && !matches!(self.access, Access::Drawn(_))
    }

    /// Replaces the declared sizes with the sizes that the random map leaves of them.
    fn follow_random_map(&mut self, job: &mut Job, len: u64, coverage: f64) {
        let is_alike = !self.is_mix() || self.shares_random_map();
        if is_alike && !self.has_mixed_sizes() {
            return;
        }
        let key = ["bssplit", "bsrange", "bs"].into_iter().find(|key| job.has(key)).unwrap_or("bs");
        let declared = &self.directions[0].sizes;
        let is_known = is_alike && self.runtime.is_none();
        match is_known.then(|| sizes::shortened(declared, len, coverage)).flatten() {
            None => job.differs(
                key,
                "without `norandommap`, fio shortens more and more requests to avoid the blocks that it has used",
            ),
            Some(issued) if issued == *declared => {}
            Some(issued) => {
                let message = "fio's random map shortens many requests, and the workload has the shortened sizes";
                let note = Diagnostic::new(Code::NoEffect, message).at(&job.place_of(key), "the declared sizes");
                job.notes.push(note.help("with `norandommap`, both tools keep the declared sizes").note());
                self.directions.iter_mut().for_each(|direction| direction.sizes = issued.clone());
            }
        }
    }

    fn take_verify(&mut self, job: &mut Job, files: &JobFiles) -> Result<(), Diagnostic> {
        let method = job.take("verify").map(|setting| setting.value).filter(|method| method != "0" && method != "none");
        let is_wanted = job.flag("do_verify")? != Some(false);
        let Some(method) = method.filter(|_| is_wanted || !self.writes()) else { return Ok(()) };
        self.verify = Some(if method == "null" { "none" } else { "verify" });
        let writes_twice = matches!(self.access, Access::Drawn(_))
            || self.requests.is_some_and(|count| count as f64 * self.mean_block() > (files.len * files.count) as f64);
        if self.writes() && (self.epochs != Some(1) || self.runtime.is_some()) {
            job.differs("verify", "fio verifies after each pass and within `runtime`, and wlrun once at the end");
        } else if self.writes() && writes_twice {
            job.differs("verify", "fio reads a block that it wrote twice only once, and wlrun reads it twice");
        }
        Ok(())
    }

    fn check_file_order(&self, job: &mut Job, files: &JobFiles) -> Result<(), Diagnostic> {
        let alternates = self.alternates_files(files);
        if job.number("openfiles")?.is_some_and(|open| open < files.count) && alternates {
            job.differs("openfiles", "wlrun turns to all of the job's files");
        }
        let reason = match (self.access, files.service) {
            _ if files.count == 1 => return Ok(()),
            (Access::Drawn(Some(_)), _) => "fio has popular blocks in each file, and wlrun among all files",
            (Access::Drawn(_), Service::Sequential) => "fio draws from one file at a time, and wlrun from all files",
            (Access::Sequential, Service::Random) => "fio picks each file at random, and wlrun takes them in turn",
            _ if alternates && self.issuing.burst.is_some() && self.issuing.depth > 1 => {
                "between think times or syncs, wlrun has requests in flight in only one file"
            }
            _ => return Ok(()),
        };
        job.differs(if job.has("nrfiles") { "nrfiles" } else { "filename" }, reason);
        Ok(())
    }

    /// Whether the job comes back to a file after it has turned to another.
    pub fn alternates_files(&self, files: &JobFiles) -> bool {
        let has_parts = self.directions.iter().any(|direction| direction.sizes.count_in(files.len) > 1);
        let is_drawn = matches!(self.access, Access::Drawn(_));
        files.count > 1 && (is_drawn || (has_parts && files.service != Service::Sequential))
    }

    /// The fields that say how long the job runs.
    pub fn length(epochs: Option<u64>, duration: Option<&String>) -> Fields {
        let mut fields = Fields::new();
        if epochs != Some(1) {
            fields.push(("epochs", epochs.map_or("unlimited".into(), |epochs| epochs.to_string())));
        }
        fields.extend(duration.map(|time| ("duration", time.clone())));
        fields
    }
}

/// Returns whether the job's access is random, and the share of its requests that are reads.
fn pattern(job: &mut Job) -> Result<(bool, u64), Diagnostic> {
    let mut read_percent = 50;
    while let Some(setting) = job.first_of(&["rwmixread", "rwmixwrite"]).and_then(|key| job.take(key)) {
        let percent = setting.value.parse::<u64>().ok().filter(|percent| *percent <= 100);
        let percent = percent.ok_or_else(|| setting.refuse("0 to 100"))?;
        read_percent = if setting.key == "rwmixread" { percent } else { 100 - percent };
    }
    let Some(setting) = job.take("rw") else { return Ok((false, WHOLE)) };
    let (word, modifier) = setting.value.split_once(':').unwrap_or((&setting.value, ""));
    let share = match word {
        "read" | "randread" => WHOLE,
        "write" | "randwrite" => 0,
        "rw" | "readwrite" | "randrw" => read_percent * WHOLE / 100,
        _ => return Err(setting.refuse("reads, writes or both, in order or at random")),
    };
    if !modifier.is_empty() {
        job.differs("rw", "wlrun leaves out the offset after the colon");
    }
    Ok((word.starts_with("rand"), share))
}

fn access(job: &mut Job, is_random: bool, directions: &[Direction]) -> Result<Access, Diagnostic> {
    let has_no_map = job.flag("norandommap")? == Some(true);
    let distribution = job.take("random_distribution").map(|setting| setting.value).filter(|name| name != "random");
    let is_lfsr = job.take("random_generator").is_some_and(|setting| setting.value == "lfsr");
    let alignments = job.pair("ba")?;
    if !is_random {
        return Ok(Access::Sequential);
    }
    let is_realigned = |direction: &Direction| {
        alignments[usize::from(direction.is_write)].is_some_and(|bytes| bytes != direction.sizes.smallest())
    };
    let has_alignment = directions.iter().any(is_realigned);
    if has_alignment {
        job.differs("ba", "wlrun starts each block where another ends");
    }
    if let Some(name) = distribution {
        let exponent = name.strip_prefix("zipf:").and_then(|exponent| exponent.parse::<f64>().ok());
        let exponent = exponent.filter(|exponent| (0.0..=MAX_ZIPF_EXPONENT).contains(exponent));
        if exponent.is_none() {
            job.differs("random_distribution", "wlrun draws all blocks equally often");
        } else if directions
            .iter()
            .any(|direction| direction.sizes != BlockSizes::Fixed(directions[0].sizes.smallest()))
        {
            job.differs(
                "random_distribution",
                "fio draws a size anew each time, and wlrun's popular blocks keep theirs",
            );
        }
        return Ok(Access::Drawn(exponent));
    }
    // The LFSR repeats no offset, with or without the random map.
    if is_lfsr && directions.iter().any(|direction| direction.sizes.fixed().is_none()) {
        job.differs("random_generator", "with mixed sizes, wlrun draws each block anew");
        return Ok(Access::Drawn(None));
    }
    Ok(if (has_no_map && !is_lfsr) || has_alignment { Access::Drawn(None) } else { Access::Shuffled })
}
