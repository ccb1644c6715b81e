//! With many tiny files, a run measures opens rather than bandwidth.

use super::{Context, Subject};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::human;
use crate::lang::spec::Verb;

const MANY: u64 = 10_000;
/// On flash, reading this much takes about as long as opening a file.
const TINY: u128 = 64 << 10;

pub(super) fn check(_: &Context, Subject { spec, dataset, .. }: &Subject) -> Option<Diagnostic> {
    let (node, planned) = dataset.filter(|(_, planned)| spec.verb == Verb::Read && planned.files >= MANY)?;
    let each = planned.bytes / u128::from(planned.files);
    let files = human::count(planned.files);
    (each < TINY && !spec.moves_no_bytes).then(|| {
        Diagnostic::new(
            Code::TinyFiles,
            format!("dataset `{}` has {files} files of {}", node.name, human::size(each as u64)),
        )
        .at(node.place_of("files"), "many tiny files")
        .help("opens will limit it; unless that is the point, pack them with `samples_per_file`")
    })
}
