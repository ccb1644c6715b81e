//! Checks the fields that say how a phase opens its files.

use super::Fields;
use crate::base::diagnostic::Code;
use crate::lang::expr::Value;
use crate::lang::spec::{Dataset, Format, Io, Open, Verb};

pub fn check(fields: &mut Fields, verb: Verb, is_coalesced: bool) {
    let Some(open) = fields.word::<Open>("open") else { return };
    if open.keeps_files() && fields.word("io") == Some(Io::Mpiio) {
        fields.forbid(&["open"], "to `io = mpiio`, where the library opens the files");
    }
    if open == Open::AtStart && verb == Verb::Write {
        let message = "`open = at_start` does not apply to `write`".into();
        fields.reject(Code::Inapplicable, "open", message, "use `open = keep`");
    }
    if open == Open::PerSample && is_coalesced {
        let message = "`open = per_sample` does not apply beside `coalesce`, which reads samples together".into();
        fields.reject(Code::Inapplicable, "open", message, "use `open = per_unit`");
    }
    if verb == Verb::Read && !open.keeps_files() && fields.flag("persistent_workers") == Some(true) {
        fields.forbid(&["persistent_workers"], &format!("beside `open = {open}`, which keeps no files"));
    }
    if verb == Verb::Read && open == Open::AtStart {
        fields
            .forbid(&["first_request", "footer_request"], "beside `open = at_start`, where no request follows an open");
    }
    if verb == Verb::Read && fields.word("io") == Some(Io::Mpiio) {
        fields.forbid(&["first_request", "footer_request"], "to `io = mpiio`, where the library opens the files");
    }
}

/// Every other format knows its own footer.
pub fn check_footer(fields: &mut Fields, dataset: &Dataset) {
    let format = match dataset {
        Dataset::Generated(generated) => Some(generated.content.format),
        Dataset::Existing(existing) => existing.format,
    };
    if format != Some(Format::PLAIN) {
        fields.forbid(&["footer_request"], &format!("unless the dataset has `format = {}`", Format::PLAIN));
    }
}

/// The number in `open = keep(N)`.
pub fn max_kept_files(fields: &Fields) -> Option<u64> {
    if let Value::Keep(files) = fields.value("open")? { Some(*files) } else { None }
}
