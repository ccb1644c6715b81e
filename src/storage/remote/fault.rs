//! Why one attempt failed, in words that hold no secret.

use std::io::{self, ErrorKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Missing,
    /// The range starts after the object's end.
    PastEnd,
    Denied,
    Full,
    /// The store asks for fewer requests.
    Throttled,
    /// A reset, a short body, silence or a server's error: another attempt may succeed.
    Transient,
    Permanent,
}

#[derive(Clone, Debug)]
pub struct Fault {
    pub cause: Cause,
    pub message: String,
}

impl Fault {
    pub fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self { cause, message: message.into() }
    }

    pub fn is_retryable(&self) -> bool {
        matches!(self.cause, Cause::Throttled | Cause::Transient)
    }
}

impl std::fmt::Display for Fault {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&self.message)
    }
}

impl std::error::Error for Fault {}

impl From<Fault> for io::Error {
    fn from(fault: Fault) -> Self {
        let kind = match fault.cause {
            Cause::Missing => ErrorKind::NotFound,
            Cause::Denied => ErrorKind::PermissionDenied,
            Cause::Full => ErrorKind::StorageFull,
            _ => ErrorKind::Other,
        };
        Self::new(kind, fault)
    }
}
