//! What long tasks share: the storage, the other hosts, and a way to show progress and to stop.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::base::diagnostic::Diagnostic;
use crate::base::human;
use crate::base::supervise::Cancel;
use crate::cluster::Comm;
use crate::dataset::Tally;
use crate::result::Progress;

pub struct Session<'a> {
    pub data: &'a Path,
    pub comm: &'a Comm,
    pub cancel: &'a Cancel,
    pub progress: &'a mut dyn FnMut(&Progress),
}

impl Session<'_> {
    /// Runs `work` in the background, and shows how far it has come.
    pub(crate) fn tallied<T: Send + 'static>(
        &mut self,
        activity: &str,
        work: impl FnOnce(&Tally, &Cancel) -> Result<T, Diagnostic> + Send + 'static,
    ) -> Result<(T, Arc<Tally>), Diagnostic> {
        let tally = Arc::new(Tally::default());
        let task_tally = tally.clone();
        let cancel = self.cancel.clone();
        let show = || {
            let done = tally.done.load(Relaxed);
            let total = tally.total.load(Relaxed);
            let fraction = (total > 0).then(|| (done as f64 / total as f64).min(1.0));
            let detail = human::counted(tally.files.load(Relaxed), "file");
            (self.progress)(&Progress {
                activity: activity.into(),
                fraction,
                bytes: tally.bytes.load(Relaxed),
                detail,
                live: Vec::new(),
            });
        };
        Ok((self.cancel.supervise(move || work(&task_tally, &cancel), show)?, tally))
    }
}
