//! Hydra's overrides, as words of a command line or in a run's `overrides.yaml`.

use std::sync::Arc;

use super::{keys, override_value};
use crate::base::diagnostic::{Code, Diagnostic, Source, Span};
use crate::interop::yaml::{self, Form, Node};

/// What a run's `overrides.yaml`, or a command line, says besides values.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    /// The name of the chosen config, as in `workload=unet3d_h100`.
    pub config_name: Option<String>,
    pub keys: Vec<String>,
}

/// Whether a word of the command line is for Hydra rather than for wlrun.
pub fn is_override(word: &str) -> bool {
    let key = word.split('=').next().unwrap_or_default().trim();
    let is_dlios =
        key.contains('.') && !key.starts_with("train.") && keys::reason_for_no_effect(&keys::newest(key)).is_some();
    is_dlios || word.starts_with(['+', '~']) || key == "workload" || key.starts_with("workload.")
}

pub fn key_of(word: &str) -> &str {
    let key = word.split('=').next().unwrap_or_default().trim_start_matches(['+', '~']).trim();
    key.strip_prefix("workload.").unwrap_or(key)
}

impl Overrides {
    pub fn add(&mut self, word: &str) {
        let source = Source::argument("an override", word);
        let value = word.find('=').map(|equals| override_value::parse(&Span::new(&source, equals + 1, word.len())));
        if let Some(Ok(dictionary @ Node { form: Form::Map(_), .. })) = value
            && !word.starts_with('~')
        {
            return self.add_keys(key_of(word), &dictionary);
        }
        match (key_of(word), word.split_once('=')) {
            ("workload", Some((_, name))) => self.config_name = Some(name.into()),
            (key, _) if key.starts_with("hydra.") => {}
            (key, _) => self.keys.push(key.into()),
        }
    }

    /// Adds the keys that `value` sets when it is merged into `key`.
    fn add_keys(&mut self, key: &str, value: &Node) {
        match &value.form {
            Form::Map(entries) if !entries.is_empty() => {
                for (name, inner) in entries {
                    self.add_keys(key_of(&format!("{key}.{}", name.text().unwrap_or_default())), inner);
                }
            }
            _ if key.starts_with("hydra.") => {}
            _ => self.keys.push(key.into()),
        }
    }

    pub fn read(source: &Arc<Source>) -> Result<Self, Diagnostic> {
        let root = yaml::parse(&Span::new(source, 0, source.text.len()))?;
        let mut overrides = Self::default();
        let items = match &root.form {
            Form::List(items) => &items[..],
            Form::Null => &[],
            _ => std::slice::from_ref(&root),
        };
        for item in items {
            let word = item.text().filter(|word| word.contains('=') || word.starts_with('~'));
            let error =
                || Diagnostic::new(Code::Syntax, "overrides are a list of `KEY=VALUE`").at(&item.span, "this is none");
            overrides.add(word.ok_or_else(error)?);
        }
        Ok(overrides)
    }
}
