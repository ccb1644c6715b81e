//! `wlrun import` and `wlrun export`.

use std::path::Path;

use crate::base::diagnostic::{Diagnostic, mask_secrets};
use crate::compiler::{Compiler, Error, Workload, read_source};
use crate::interop::{dlio, fio, hugging_face};
use crate::result::{Conversion, Finding, Status};

const IMPORT_SCHEMA: &str = "wlrun.import/1";
pub(super) const EXPORT_SCHEMA: &str = "wlrun.export/1";

impl Compiler {
    /// Converts a DLIO config, a fio job file, a script of IOR's, or a command line of IOR or mdtest to a `.wl`
    /// source, and a Hugging Face `config.json` to a `model` block. The command line may be given in place of a path. Anything that cannot be carried over is an error,
    /// unless [`Compiler::approximate`] allows it.
    pub fn import(&self, source: impl AsRef<Path>) -> Result<Conversion, Error> {
        if hugging_face::is_config(source.as_ref()) {
            let text = read_source(source.as_ref())?.text.to_string();
            return Ok(Conversion { schema: IMPORT_SCHEMA, status: Status::Complete, text, findings: Vec::new() });
        }
        let (workload, text) = self.import_file(source.as_ref())?;
        Ok(workload.conversion(IMPORT_SCHEMA, &text, Vec::new()))
    }
}

impl Workload {
    /// The workload as a DLIO config.
    pub fn to_dlio(&self) -> Result<Conversion, Error> {
        let yaml = dlio::export(&self.spec).map_err(Error::all)?.to_yaml(&self.spec);
        Ok(self.conversion(EXPORT_SCHEMA, &yaml, Vec::new()))
    }

    /// The workload as a fio job file that works on the files in `data`.
    pub fn to_fio(&self, data: &Path) -> Result<Conversion, Error> {
        self.partial_plan()?;
        let (text, left_out) =
            fio::export(&self.spec, &crate::plan::generated_files(&self.spec), data).map_err(Error::all)?;
        Ok(self.conversion(EXPORT_SCHEMA, &text, left_out))
    }

    pub(super) fn conversion(&self, schema: &'static str, text: &str, warnings: Vec<Diagnostic>) -> Conversion {
        // A comment may repeat the command or the config that was imported.
        let mask = |line: &str| if line.trim_start().starts_with('#') { mask_secrets(line) } else { line.into() };
        Conversion {
            schema,
            status: Status::Complete,
            text: text.split_inclusive('\n').map(mask).collect(),
            findings: self.notes.iter().cloned().chain(warnings).map(Finding::new).collect(),
        }
    }
}
