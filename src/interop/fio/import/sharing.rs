//! What follows from the jobs taken together: which files must exist beforehand, and how jobs affect one another.

use super::datasets::Dataset;
use super::transfers::{Access, Transfers};
use super::{Translated, Work};
use crate::base::diagnostic::Diagnostic;

/// `is_in_turn` says that all jobs are phases of one workload.
pub fn settle(jobs: &mut [Translated], datasets: &mut [Dataset], is_in_turn: bool) -> Result<(), Diagnostic> {
    for (index, dataset) in datasets.iter_mut().enumerate() {
        let mut users: Vec<&mut Translated> = jobs.iter_mut().filter(|job| job.dataset == index).collect();
        dataset.is_prefilled = needs_prefill(dataset, &users, is_in_turn);
        let mut writers = users.iter_mut().filter(|job| job.writes());
        dataset.reducibility = writers.next().map_or([0; 2], |first| first.reducibility);
        for writer in writers.filter(|writer| writer.reducibility != dataset.reducibility) {
            let job = &mut writer.job;
            let message =
                format!("job `{}` writes data that compresses or deduplicates like an earlier job's", job.name);
            job.differences.add(&job.span, message);
        }
        check_popularity(&mut users);
        check_creation(dataset, &mut users)?;
    }
    for group in jobs.chunk_by_mut(|_, next| !next.waits) {
        for index in 0..group.len() {
            let is_rival =
                |other: &Translated| other.dataset == group[index].dataset && other.index != group[index].index;
            let is_shared = group.iter().any(is_rival);
            let is_overwritten = group.iter().any(|other| is_rival(other) && other.writes());
            let has_company = group.len() > 1 || group[index].files.clones > 1;
            group[index].check_beside_others(is_shared, is_overwritten, has_company)?;
        }
    }
    Ok(())
}

/// fio lays out the files of all jobs before the first job starts. wlrun leaves a dataset to the write that uses it first,
/// and then allows only the ranges that were written.
fn needs_prefill(dataset: &Dataset, users: &[&mut Translated], is_in_turn: bool) -> bool {
    if users.len() > 1 && !is_in_turn {
        return users.iter().any(|job| job.writes());
    }
    let Some(first) = users[0].transfers() else {
        return users[0].writes() && users.len() > 1 && !dataset.is_covered_by(&users[0].files);
    };
    if first.reads() {
        return false;
    }
    let writes_all = first.runtime.is_none()
        && first.requests.is_none()
        && !matches!(first.access, Access::Drawn(_))
        && dataset.is_covered_by(&users[0].files);
    let is_cut_before_verify = first.verify.is_some() && first.runtime.is_some();
    first.overwrites || first.ramp_time.is_some() || is_cut_before_verify || (users.len() > 1 && !writes_all)
}

/// Checks that the jobs agree on what their names are, and that a job which creates files finds none there.
fn check_creation(dataset: &Dataset, users: &mut [&mut Translated]) -> Result<(), Diagnostic> {
    for user in users {
        if user.files.are_directories != dataset.are_directories {
            return Err(user.job.refuse("shares its names with another job, as both files and directories"));
        }
        if user.transfers().is_some() || !user.writes() {
            continue;
        }
        if dataset.file_len > 0 {
            let reason = "fio lays these files out for another job and then only opens them, and wlrun writes them";
            user.job.differs("ioengine", reason);
        } else if dataset.is_prefilled {
            user.job.differs("ioengine", "another job uses these files too, so wlrun creates them before the run");
        }
    }
    Ok(())
}

/// In fio, each job has its own popular blocks. In wlrun, the dataset decides which blocks are popular.
fn check_popularity(users: &mut [&mut Translated]) {
    let has_zipf = |job: &Translated| job.transfers().is_some_and(|work| matches!(work.access, Access::Drawn(Some(_))));
    let zipf_jobs = users.iter().filter(|job| has_zipf(job)).count();
    for user in users.iter_mut().filter(|job| has_zipf(job)) {
        let clones_share = user.files.clones > 1 && !user.files.is_per_clone && user.files.increment == 0;
        if clones_share || zipf_jobs > 1 {
            let reason = "in wlrun the same blocks of a file are popular for all jobs, and in fio each job has its own";
            user.job.differs("random_distribution", reason);
        }
    }
}

impl Translated {
    fn transfers(&self) -> Option<&Transfers> {
        if let Work::Transfers(transfers) = &self.work { Some(transfers) } else { None }
    }

    fn writes(&self) -> bool {
        match &self.work {
            Work::Transfers(transfers) => transfers.writes(),
            Work::Operations(operations) => operations.verb == "write",
        }
    }

    /// The flags say what runs at the same time: a job on the same files, one that writes them, and any job or clone.
    fn check_beside_others(
        &mut self,
        is_shared: bool,
        is_overwritten: bool,
        has_company: bool,
    ) -> Result<(), Diagnostic> {
        let job = &mut self.job;
        let ends_others = job.flag("exitall")? == Some(true);
        job.take("exit_what");
        if ends_others && has_company {
            job.differs("exitall", "in wlrun each job runs to its own end");
        }
        match &mut self.work {
            Work::Operations(operations) if operations.verb == "delete" && is_shared => {
                return Err(job.refuse("removes files while another job uses them"));
            }
            Work::Operations(operations) if operations.verb == "mkdir" && is_shared => {
                return Err(job.refuse("creates directories while another job uses them"));
            }
            Work::Transfers(transfers)
                if transfers.verify == Some("verify") && (is_overwritten || (is_shared && transfers.writes())) =>
            {
                job.differs("verify", "wlrun checks no bytes of files that jobs share while one of them writes");
                transfers.verify = Some("none");
            }
            _ => {}
        }
        Ok(())
    }
}
