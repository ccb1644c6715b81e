//! `stat` and `delete`: one request for each name, with no file open.

use super::file::Action;
use super::{Context, Step, Worker};
use crate::dataset;
use crate::lang::spec::Verb;
use crate::storage::Request;

impl Worker {
    pub(super) fn stat_or_delete(&mut self, object: Option<u64>, completes: u64, cx: &mut Context) -> Step {
        self.await_rate(0, cx)?;
        let file = self.cursor.piece().file;
        self.file.index = Some(file);
        self.file.object = object.unwrap_or(0);
        self.advance_cursor(cx)?;
        let mut name = std::mem::take(&mut cx.resources.name);
        name.clear();
        dataset::push_target(&cx.state.schedule.files, file, object, &mut name);
        let request = match cx.phase.verb {
            Verb::Delete => Request::Delete { name: &name, is_folder: object.is_none() },
            _ => Request::Stat { name: &name },
        };
        let outcome = self.control(Action::Metadata { completes }, request, cx);
        cx.resources.name = name;
        outcome
    }
}
