//! Jobs whose engine creates, looks up or removes files or directories, and moves no data.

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
            "filecreate" => Some("write"),
            "dircreate" => Some("mkdir"),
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
        files.are_directories = engine.starts_with("dir");
        // With `create_on_open`, fio lays nothing out, and finds the files that `filecreate` has left.
        let is_laid_out = job.flag("create_on_open")? != Some(true);
        if files.are_directories || verb == "write" || !is_laid_out {
            (files.offset, files.increment, files.len) = (0, 0, 0);
        }
        let only_once = match verb {
            "delete" => Some("removes each file"),
            "mkdir" => Some("creates each directory"),
            _ => None,
        };
        if job.take("stat_type").is_some_and(|setting| !matches!(&*setting.value, "stat" | "lstat" | "statx")) {
            job.differs("stat_type", "wlrun makes an ordinary `stat`");
        }
        let runtime = job.time("runtime", "s")?;
        let is_endless = job.flag("time_based")? == Some(true) && runtime.is_some();
        let mut epochs = Some(job.number("loops")?.unwrap_or(1)).filter(|_| !is_endless);
        if let Some(action) = only_once {
            if epochs != Some(1) {
                job.differs(if is_endless { "time_based" } else { "loops" }, &format!("wlrun {action} once"));
                epochs = Some(1);
            }
            if files.clones > 1 && !files.is_per_clone {
                return Err(job.refuse(&format!("{action} in several jobs")));
            }
        }
        let mut fields = Transfers::length(epochs, runtime.as_ref());
        if verb == "write" {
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
