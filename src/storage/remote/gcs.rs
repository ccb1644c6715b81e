//! Reaching Google Cloud Storage, never by way of the metadata address unless that is asked for.

use std::sync::Arc;

use object_store::StaticCredentialProvider;
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder};

use super::cloud::Cloud;
use super::cloud_setup::{authorise, transport};
use super::profile::{endpoints, in_home, secret, unset, variable};
use super::transport::no_retries;
use crate::base::diagnostic::Diagnostic;
use crate::lang::spec::{Connection, Credentials};

const USUAL_FILE: &str = ".config/gcloud/application_default_credentials.json";

pub fn connect(bucket: &str, connection: &Connection) -> Result<Cloud, Diagnostic> {
    let with_scheme = |host: String| if host.contains("://") { host } else { format!("http://{host}") };
    let mut endpoints = endpoints(connection, variable(&["STORAGE_EMULATOR_HOST"]).map(with_scheme))?;
    if endpoints.is_empty() {
        endpoints.push("https://storage.googleapis.com".into());
    }
    let builder = GoogleCloudStorageBuilder::new().with_bucket_name(bucket).with_retry(no_retries());
    let bearing = |bearer| Arc::new(StaticCredentialProvider::new(GcpCredential { bearer }));
    let usual = in_home(USUAL_FILE).filter(|path| path.is_file()).and_then(|path| path.to_str().map(String::from));
    let (builder, asks_for_token) = match connection.credentials {
        // Skipping the signature alone would still fetch a token for writes.
        Credentials::Anonymous => (builder.with_credentials(bearing(String::new())).with_skip_signature(true), false),
        Credentials::Instance => (builder, true),
        _ if let Some(token) = variable(&["CLOUDSDK_AUTH_ACCESS_TOKEN", "GOOGLE_OAUTH_ACCESS_TOKEN"]) => {
            (builder.with_credentials(bearing(secret("the access token", &token)?)), false)
        }
        _ if let Some(path) = variable(&["GOOGLE_APPLICATION_CREDENTIALS"]).or(usual) => {
            (builder.with_application_credentials(path), true)
        }
        _ => {
            return Err(unset(
                format!("no credentials for gs://{bucket}"),
                "set `GOOGLE_APPLICATION_CREDENTIALS`, or run `gcloud auth application-default login`; or give the \
                 storage `credentials = anonymous` or `credentials = instance`",
            ));
        }
    };
    let builder = builder.with_http_connector(transport(&endpoints, asks_for_token, None)?);
    Cloud::new(endpoints, |endpoint| {
        let store = builder.clone().with_base_url(endpoint).build();
        authorise(store, connection, async |store| store.credentials().get_credential().await.map(drop))
    })
}
