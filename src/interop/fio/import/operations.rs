//! Jobs whose engine creates, looks up or removes files, and moves no data.

use super::files::JobFiles;
use super::job::Job;
use super::transfers::Transfers;
use super::{Fields, Surroundings, sizes, stream};
use crate::base::diagnostic::Diagnostic;
use crate::interop::draft::Block;

pub struct Operations {
    pub verb: &'static str,
    fields: Fields,
}

impl Operations {
    /// The verb for a file-operation engine. It is `None` for any other engine.
    pub fn verb_of(engine: &str) -> Option<&'static str> {
        match engine {
            "filecreate" | "dircreate" => Some("write"),
            "filestat" | "dirstat" => Some("stat"),
            "filedelete" | "dirdelete" => Some("delete"),
            _ => None,
        }
    }

    pub fn take(
        job: &mut Job,
        engine: &str,
        verb: &'static str,
        earlier: &[&JobFiles],
    ) -> Result<(Self, JobFiles), Diagnostic> {
        // These engines act when fio opens a file, and only pretend to transfer its blocks.
        sizes::take(job)?;
        for key in ["rw", "iodepth", "direct", "buffered", "invalidate", "openfiles", "randrepeat"] {
            job.take(key);
        }
        let mut files = JobFiles::take(job, 1, earlier)?;
        if files.size.is_some_and(|size| size < files.len * files.count) {
            job.differs("size", "fio stops at that size, and wlrun goes through all files");
        }
        if engine.starts_with("dir") {
            job.differs("ioengine", "wlrun works on files in place of directories");
        } else if verb == "write" {
            job.differs("ioengine", "wlrun writes one byte to each file that it creates");
        }
        if job.take("stat_type").is_some_and(|setting| !matches!(&*setting.value, "stat" | "lstat" | "statx")) {
            job.differs("stat_type", "wlrun makes an ordinary `stat`");
        }
        let runtime = job.time("runtime", "s")?;
        let is_endless = job.flag("time_based")? == Some(true) && runtime.is_some();
        let mut epochs = Some(job.number("loops")?.unwrap_or(1)).filter(|_| !is_endless);
        if verb == "delete" && epochs != Some(1) {
            job.differs(if is_endless { "time_based" } else { "loops" }, "wlrun removes each file once");
            epochs = Some(1);
        }
        if verb == "delete" && files.clones > 1 && !files.is_per_clone {
            return Err(job.refuse("removes each file in several jobs"));
        }
        let mut fields = Transfers::length(epochs, runtime.as_ref());
        if verb == "write" {
            (files.offset, files.increment, files.len) = (0, 0, 1);
            fields.push(("fsync", "false".into()));
        }
        files.align(job, None);
        Ok((Self { verb, fields }, files))
    }

    pub fn phase(&self, files: &JobFiles, around: &Surroundings, job: &Job) -> Block {
        let mut phase = Block::new("phase", around.name, &job.span);
        phase.field(self.verb, stream(around.dataset_name, around.dataset.file_stages(files, around.ranks)), None);
        phase.fields(self.fields.clone());
        phase
    }
}
