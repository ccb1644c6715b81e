//! The values that occur only in rules: records of named metrics, and values that are not known yet.

use std::sync::Arc;

use super::value::{BlockRef, Value};
use crate::base::diagnostic::{Code, Diagnostic, Span};

#[derive(Debug, PartialEq)]
pub struct Record {
    pub name: Arc<str>,
    /// The block that the record stands for. The two compare as equal.
    pub block: Option<BlockRef>,
    pub members: Vec<(String, Value)>,
}

/// A value that is not known yet. An expression that uses it is unknown too, unless the other operands decide it.
#[derive(Debug, PartialEq)]
pub struct Unknown {
    /// What is missing, as the end of the sentence "it needs ...".
    pub needs: Arc<str>,
    /// The members that the value will have, so that a misspelt member is found before the value is known.
    pub shape: Option<Arc<Record>>,
}

impl Record {
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.members.iter().find(|(known, _)| known == name).map(|(_, value)| value)
    }

    pub(super) fn member(&self, name: &Span) -> Result<Value, Diagnostic> {
        self.get(name.text()).cloned().ok_or_else(|| {
            Diagnostic::new(Code::UnknownField, format!("`{}` has no `{}`", self.name, name.text()))
                .at(name, "unknown field")
                .choices(name.text(), self.members.iter().map(|(known, _)| known.as_str()))
        })
    }
}

impl Unknown {
    pub(super) fn member(&self, name: &Span) -> Result<Value, Diagnostic> {
        let member = self.shape.as_ref().map(|shape| shape.member(name)).transpose()?;
        Ok(member.unwrap_or(Value::None).once_known(&self.needs))
    }
}

impl Value {
    pub fn record(name: &str, members: Vec<(String, Self)>) -> Self {
        Self::Record(Arc::new(Record { name: name.into(), block: None, members }))
    }

    pub fn unknown(needs: &str) -> Self {
        Self::None.once_known(needs)
    }

    /// An unknown value with the members of this one.
    pub fn once_known(self, needs: &str) -> Self {
        let shape = if let Self::Record(record) = self { Some(record) } else { None };
        Self::Unknown(Arc::new(Unknown { needs: needs.into(), shape }))
    }

    /// This value if it is unknown, or else the first unknown item of a list.
    pub fn first_unknown(&self) -> Option<&Arc<Unknown>> {
        match self {
            Self::Unknown(unknown) => Some(unknown),
            Self::List(items) => items.iter().find_map(Self::first_unknown),
            _ => None,
        }
    }

    pub(super) fn as_block(&self) -> Option<&BlockRef> {
        match self {
            Self::Block(block) => Some(block),
            Self::Record(record) => record.block.as_ref(),
            _ => None,
        }
    }
}
