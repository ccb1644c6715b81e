//! What `io = mpiio` can do.

use super::Fields;
use super::phase::Context;
use crate::base::diagnostic::Code;
use crate::lang::expr::{Hints, Value};
use crate::lang::spec::{OnDisk, Target};

pub fn hints(fields: &mut Fields, target: Target, context: &Context) -> Hints {
    let Some(Value::Hints(hints)) = fields.value("io") else { return Hints::default() };
    if hints.is_collective {
        fields.forbid(&["batch"], "to collective calls, which no rank can leave to wait for a step");
        let dataset = if let Target::Dataset(index) = target { context.datasets[index].as_ref() } else { None };
        let is_one_file = dataset
            .and_then(|dataset| dataset.generated())
            .is_some_and(|dataset| dataset.files == 1 && matches!(dataset.content.format.on_disk(), OnDisk::File));
        if !is_one_file && (dataset.is_some() || matches!(target, Target::Model(_))) {
            let message = "collective calls need a generated dataset that is one file".into();
            fields.reject(
                Code::Inapplicable,
                "io",
                message,
                "plain `io = mpiio` makes independent calls, on any files",
            );
        }
    }
    **hints
}
