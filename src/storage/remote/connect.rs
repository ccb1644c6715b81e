//! Creates the client for a URL's store. The user's settings are checked before any connection is made.

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use super::client::Client;
use super::runtime::{self, wait_for};
use super::store::Store;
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
    let client = Client::new(store(url, &connection)?, &root, url.scheme, &connection);
    wait_for(client.check_endpoints()).map_err(|error| failed(&error))?;
    clients.push((root, connection, client.clone()));
    Ok(client)
}

#[cfg_attr(not(feature = "s3"), allow(unused_variables))]
fn store(url: Url, connection: &Connection) -> Result<Box<dyn Store>, Diagnostic> {
    let scheme = url.scheme;
    let missing_feature = match scheme {
        #[cfg(feature = "s3")]
        Scheme::S3 => return Ok(Box::new(super::cloud::aws::connect(url.authority, connection)?)),
        #[cfg(feature = "gcs")]
        Scheme::Gs => return Ok(Box::new(super::cloud::gcs::connect(url.authority, connection)?)),
        #[cfg(feature = "azure")]
        Scheme::Az => return Ok(Box::new(super::cloud::azure::connect(url.authority, connection)?)),
        #[cfg(feature = "hdfs")]
        Scheme::Hdfs => return Ok(Box::new(super::hdfs::Hdfs::connect(url.authority)?)),
        #[allow(unreachable_patterns)]
        _ => feature_for(scheme),
    };
    let message = format!("this build of wlrun cannot reach `{scheme}://` storage");
    let help = format!("install one that can: cargo install --locked --path . --features {missing_feature}");
    Err(Diagnostic::new(Code::Unsupported, message).help(help))
}

fn feature_for(scheme: Scheme) -> &'static str {
    match scheme {
        Scheme::S3 => "s3",
        Scheme::Gs => "gcs",
        Scheme::Az => "azure",
        Scheme::Hdfs => "hdfs",
    }
}
