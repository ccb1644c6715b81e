//! The steps that connecting to S3, Azure and GCS have in common.

use super::fault::Fault;
use super::profile::unset;
use super::runtime::wait_for;
use super::transport::Transport;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::lang::spec::Connection;

/// `roots` names a file of certificates.
pub(super) fn transport(
    endpoints: &[String],
    asks_for_token: bool,
    roots: Option<String>,
) -> Result<Transport, Diagnostic> {
    let help = "`SSL_CERT_FILE` or `AWS_CA_BUNDLE` may name a file of certificates in PEM form";
    let read = |path: String| std::fs::read(&path).map_err(|error| unset(format!("cannot read {path}: {error}"), help));
    let needs_tls = asks_for_token || endpoints.iter().any(|endpoint| endpoint.starts_with("https"));
    Transport::new(needs_tls, roots.map(read).transpose()?.as_deref())
        .map_err(|error| unset(format!("cannot set up TLS: {error}"), help))
}

/// Fetches the first token now, so that a failure to get it is not mistaken for an error from the store.
pub(super) fn authorise<S>(
    built: object_store::Result<S>,
    connection: &Connection,
    fetch: impl AsyncFnOnce(&S) -> object_store::Result<()>,
) -> Result<S, Diagnostic> {
    // The library's reason may quote the key.
    let store = built.map_err(|_| {
        unset(
            "the credentials are incomplete, unreadable or malformed",
            "check the variables, and any file that they name",
        )
    })?;
    let fetched = wait_for(async { Ok(tokio::time::timeout(connection.timeout, fetch(&store)).await) });
    let reason = match fetched {
        Ok(Ok(Ok(()))) => return Ok(store),
        Ok(Ok(Err(error))) => Fault::from(error).message,
        Ok(Err(_)) => "no answer".into(),
        Err(_) => return Err(crate::base::supervise::interrupted()),
    };
    Err(Diagnostic::new(Code::PermissionDenied, format!("cannot get a token for the store: {reason}")))
}
