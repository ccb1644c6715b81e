//! Adjusts a phase whose files are behind a URL. The URL may be known only once `--data` is given.

use std::path::Path;

use super::words::{Io, Scheme, Word};
use super::{Content, IoMode, Phase, Target, Workload};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::lang::expr::Value;

const AUTO_REQUEST_OF_OBJECTS: u64 = 8 << 20;

impl Content {
    /// The header of a chunked array is written last, which HDFS allows only if the header is a separate object.
    pub fn check_can_go_to(&self, scheme: Option<Scheme>) -> Result<(), Diagnostic> {
        if scheme != Some(Scheme::Hdfs) || !self.chunked || self.format.is_folder_of_chunks() {
            return Ok(());
        }
        let name = self.format.word().to_uppercase();
        Err(Diagnostic::new(
            Code::Inapplicable,
            format!("chunked {name} cannot be generated on HDFS, which only appends"),
        )
        .help("generate it in a folder, and `copy` it there"))
    }
}

impl Workload {
    /// Adjusts the phases to their storage. A second call changes nothing more.
    pub fn place_in(&mut self, data: &Path) -> Result<(), Diagnostic> {
        self.jobs.iter_mut().try_for_each(|job| job.place_in(data))?;
        self.phases = self.phases.iter().map(|phase| self.placed(phase.clone(), data)).collect::<Result<_, _>>()?;
        Ok(())
    }

    fn placed(&self, mut phase: Phase, data: &Path) -> Result<Phase, Diagnostic> {
        let node = self.phase_node(&phase.name);
        if phase.tier.as_ref().is_some_and(|tier| Scheme::of(&tier.folder(data)).is_some()) {
            return Err(Diagnostic::new(Code::Inapplicable, "a cache must be on a file system")
                .at(&phase.stream_span, "this reads through one")
                .help("give the cache a folder as its `url`, and the store as that of its `backing`"));
        }
        let source_scheme = phase.source.and_then(|index| Scheme::of(&self.datasets[index].folder(data)));
        phase.remote = Scheme::of(&match phase.target {
            Target::Dataset(index) => self.datasets[index].folder(data),
            Target::Model(index) => self.models[index].folder(data),
        });
        if [phase.remote, source_scheme].into_iter().flatten().any(Scheme::is_object_store)
            && node.setting("request").value == Some(Value::Word("auto"))
        {
            phase.request = AUTO_REQUEST_OF_OBJECTS;
        }
        let Some(scheme) = phase.remote else { return Ok(phase) };
        let refuse = |field: &str, value: String, help: &str| {
            let message = format!("`{field} = {value}` does not apply to `{scheme}://` storage");
            Err(Diagnostic::new(Code::Inapplicable, message)
                .at(node.place_of(field), "this needs a file system")
                .help(help))
        };
        if !IoMode::of_io(phase.io).combines_with(IoMode::Store) {
            return refuse("io", phase.io.to_string(), "use `io = buffered`");
        }
        if IoMode::of_delivery(phase.deliver).is_some_and(|gpu| !gpu.combines_with(IoMode::Store)) {
            return refuse("deliver", phase.deliver.to_string(), "use `deliver = cuda`");
        }
        // A store has no page cache in front of it, so every request is already direct, and every upload is durable.
        if phase.tier.is_none() && (phase.source.is_none() || source_scheme.is_some()) {
            phase.io = Io::Buffered;
        }
        phase.fsync = false;
        Ok(phase)
    }
}
