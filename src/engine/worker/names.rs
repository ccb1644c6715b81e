//! `stat` and `delete`: one request for each name, with no file open.

use super::file::Action;
use super::{Context, Stage, Step, Worker};
use crate::dataset;
use crate::lang::spec::Verb;
use crate::storage::Request;

impl Worker {
    pub(super) fn start_names(&mut self, cx: &Context) -> Stage {
        dataset::targets(&cx.run.schedule, self.piece.file, &mut self.targets);
        self.targets.reverse();
        Stage::Names
    }

    pub(super) fn next_name(&mut self, cx: &mut Context) -> Step<Stage> {
        let files = &cx.run.schedule.files;
        let Some(&target) = self.targets.last() else {
            self.deliver(files.samples_in(self.piece.file), self.position, cx.port.now, cx);
            return Ok(self.next_piece(cx));
        };
        self.await_turn(0, cx)?;
        self.targets.pop();
        self.file.object = target.unwrap_or(0);
        let mut name = std::mem::take(&mut cx.port.name);
        name.clear();
        dataset::push_target(files, self.piece.file, target, &mut name);
        let request = match cx.phase.verb {
            Verb::Delete => Request::Delete { name: &name, is_folder: target.is_none() },
            _ => Request::Stat { name: &name },
        };
        let outcome = self.control(Action::Name, request, cx);
        cx.port.name = name;
        outcome.map(|()| Stage::Names)
    }
}
