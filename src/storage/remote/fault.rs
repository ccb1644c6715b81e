//! Why one attempt failed, in words that hold no secret.

use std::io::{self, ErrorKind};
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Missing,
    /// The range starts after the object's end.
    PastEnd,
    Denied,
    Full,
    /// The store asks for fewer requests.
    Throttled,
    ServerError,
    /// The connection broke before an answer came.
    Reset,
    /// The answer broke off.
    Truncated,
    Timeout,
    /// Nothing listens on the server's port.
    Refused,
    /// The server's name has no address, or the network has no route to the address.
    Unreachable,
    ExpiredCredentials,
    /// The server's certificate is not accepted, or the server does not speak TLS.
    Tls,
    /// Another process may be using the data, so this process must stop.
    LeaseLost,
    Permanent,
}

impl Cause {
    /// The word under which a result counts this cause. A lost lease has none, because no run may go on after it.
    pub fn kind(self) -> Option<&'static str> {
        Some(match self {
            Self::Missing => "not_found",
            Self::Denied => "denied",
            Self::Full => "full",
            Self::Throttled => "throttled",
            Self::ServerError => "server_error",
            Self::Reset => "reset",
            Self::Truncated => "truncated",
            Self::Timeout => "timeout",
            Self::Refused => "refused",
            Self::Unreachable => "unreachable",
            Self::ExpiredCredentials => "expired_credentials",
            Self::Tls => "tls",
            Self::PastEnd | Self::Permanent => "other",
            Self::LeaseLost => return None,
        })
    }

    /// The cause of an error on a socket.
    pub fn of_socket(error: &io::Error) -> Option<Self> {
        use ErrorKind::*;
        match error.kind() {
            ConnectionRefused => Some(Self::Refused),
            TimedOut => Some(Self::Timeout),
            HostUnreachable | NetworkUnreachable | NetworkDown | AddrNotAvailable => Some(Self::Unreachable),
            ConnectionReset | ConnectionAborted | BrokenPipe | UnexpectedEof => Some(Self::Reset),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Fault {
    pub cause: Cause,
    pub message: String,
    /// The wait that the store asked for in a `Retry-After` header.
    pub retry_after: Option<Duration>,
    /// Whether the store's answer is one that outdated credentials can cause.
    pub suspects_credentials: bool,
}

impl Fault {
    pub fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self { cause, message: message.into(), retry_after: None, suspects_credentials: false }
    }

    /// Whether another attempt may succeed.
    pub fn is_retryable(&self) -> bool {
        use Cause::*;
        matches!(
            self.cause,
            Throttled | ServerError | Reset | Truncated | Timeout | Refused | Unreachable | ExpiredCredentials
        )
    }

    /// The fault inside an error that a client returned.
    pub(super) fn inside(error: &io::Error) -> Option<&Self> {
        error.get_ref()?.downcast_ref()
    }
}

/// Whether a request failed because another process may now be using the data.
pub fn has_lost_lease(error: &io::Error) -> bool {
    Fault::inside(error).is_some_and(|fault| fault.cause == Cause::LeaseLost)
}

/// The kind of an error that a request to a store ended with, such as `throttled` or `not_found`. Any other error, such
/// as a lost lease, has no kind.
pub fn error_kind(error: &io::Error) -> Option<&'static str> {
    Fault::inside(error)?.cause.kind()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_failed_request_has_a_kind() {
        let kind = |cause| error_kind(&Fault::new(cause, "").into());
        assert_eq!(kind(Cause::Missing), Some("not_found"));
        assert_eq!(kind(Cause::Refused), Some("refused"));
        assert_eq!(kind(Cause::LeaseLost), None);
        assert_eq!(error_kind(&ErrorKind::NotFound.into()), None);
    }
}
