//! Matches the arguments of a call to what a function or stage takes.

use super::value::{Mismatch, Value};
use crate::base::diagnostic::{Code, Diagnostic, Span};
use crate::lang::syntax::tree::Call;

/// How a function or stage is called.
pub struct Signature {
    pub name: &'static str,
    pub doc: &'static str,
    pub labels: &'static [&'static str],
    pub usage: &'static str,
}

pub struct Argument {
    label: Option<Span>,
    pub value: Value,
    pub span: Span,
    subject: String,
}

impl Argument {
    /// Applies one of `Value`'s checks, and reports a mismatch at this argument.
    pub fn check<T>(&self, check: impl FnOnce(&Value) -> Result<T, Mismatch>) -> Result<T, Diagnostic> {
        check(&self.value).map_err(|mismatch| self.reject(mismatch))
    }

    pub fn reject(&self, mismatch: Mismatch) -> Diagnostic {
        mismatch.report(&self.subject, &self.value, &self.span)
    }
}

/// The evaluated arguments, taken one by one. Whatever is left at the end is an error.
pub struct Arguments<'a> {
    pub call: &'a Call,
    signature: &'static Signature,
    left: Vec<Argument>,
}

impl<'a> Arguments<'a> {
    pub fn new(call: &'a Call, signature: &'static Signature, values: Vec<Value>) -> Result<Self, Diagnostic> {
        let name = signature.name;
        let mut arguments = Self { call, signature, left: Vec::new() };
        for (written, value) in call.arguments.iter().zip(values) {
            let mut subject = format!("this argument of `{name}`");
            if let Some(label) = &written.label {
                let text = label.text();
                if !signature.labels.contains(&text) {
                    let error = arguments.misuse(format!("`{name}` has no argument `{text}`"), label, "unknown label");
                    return Err(error.suggest(text, signature.labels.iter().copied()));
                }
                if arguments.position(Some(text)).is_some() {
                    return Err(arguments.misuse(format!("`{text}` is given twice"), label, "given again"));
                }
                subject = format!("`{text}` of `{name}`");
            }
            arguments.left.push(Argument {
                label: written.label.clone(),
                value,
                span: written.value.span.clone(),
                subject,
            });
        }
        Ok(arguments)
    }

    fn position(&self, label: Option<&str>) -> Option<usize> {
        self.left.iter().position(|argument| argument.label.as_ref().map(Span::text) == label)
    }

    pub fn misuse(&self, message: String, span: &Span, label: &str) -> Diagnostic {
        Diagnostic::new(Code::BadArguments, message).at(span, label).help(format!("write {}", self.signature.usage))
    }

    pub fn positional(&mut self) -> Option<Argument> {
        self.position(None).map(|index| self.left.remove(index))
    }

    pub fn labelled(&mut self, label: &str) -> Option<Argument> {
        self.position(Some(label)).map(|index| self.left.remove(index))
    }

    /// The argument with this label, or else the next positional one.
    pub fn required(&mut self, label: &str) -> Result<Argument, Diagnostic> {
        self.labelled(label).or_else(|| self.positional()).ok_or_else(|| {
            self.misuse(
                format!("`{}` needs its {label}", self.signature.name),
                &self.call.span,
                "an argument is missing",
            )
        })
    }

    pub fn finish(self) -> Result<(), Diagnostic> {
        let Some(extra) = self.left.first() else { return Ok(()) };
        Err(self.misuse(format!("`{}` cannot take this argument", self.signature.name), &extra.span, "unexpected"))
    }
}
