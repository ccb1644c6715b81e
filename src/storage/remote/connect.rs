//! Creates the client for a URL's store. The user's settings are checked before any connection is made.

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use super::client::Client;
use super::fault::Fault;
use super::profile::unset;
use super::runtime::{self, wait_for};
use super::store::Store;
use super::transport::Transport;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::lang::spec::{Connection, Scheme, Url};

/// Clients are kept, and with them their connections.
static CLIENTS: Mutex<Vec<(String, Connection, Client)>> = Mutex::new(Vec::new());

pub fn connect(url: Url, connection: &Connection) -> Result<Client, Diagnostic> {
    let (root, connection) =
        (format!("{}://{}", url.scheme, url.authority), Connection { set: Vec::new(), ..connection.clone() });
    let mut clients = CLIENTS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((.., client)) = clients.iter().find(|known| (&known.0, &known.1) == (&root, &connection)) {
        return Ok(client.clone());
    }
    let failed = |error: &std::io::Error| Diagnostic::io("reach", Path::new(&root), error);
    let _inside = runtime::start().map_err(failed)?.enter();
    let client = Client::new(store(url, &connection)?, url.scheme, &connection);
    wait_for(client.check_endpoints()).map_err(|error| failed(&error))?;
    clients.push((root, connection, client.clone()));
    Ok(client)
}

fn store(url: Url, connection: &Connection) -> Result<Box<dyn Store>, Diagnostic> {
    Ok(match url.scheme {
        Scheme::S3 => Box::new(super::aws::connect(url.authority, connection)?),
        #[cfg(feature = "gcs")]
        Scheme::Gs => Box::new(super::gcs::connect(url.authority, connection)?),
        #[cfg(feature = "azure")]
        Scheme::Az => Box::new(super::azure::connect(url.authority, connection)?),
        #[cfg(feature = "hdfs")]
        Scheme::Hdfs => Box::new(super::hdfs::Hdfs::connect(url.authority)?),
        #[allow(unreachable_patterns)]
        scheme => {
            let feature = [(Scheme::Gs, "gcs"), (Scheme::Az, "azure")].into_iter().find(|(known, _)| *known == scheme);
            let command =
                format!("cargo install --locked --path . --features {}", feature.map_or("hdfs", |(_, name)| name));
            return Err(Diagnostic::new(
                Code::Unsupported,
                format!("this build of wlrun cannot reach `{scheme}://` storage"),
            )
            .help(format!("install one that can: {command}")));
        }
    })
}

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
