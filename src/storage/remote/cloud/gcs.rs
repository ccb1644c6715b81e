//! Reaching Google Cloud Storage, never by way of the metadata address unless that is asked for.

use std::sync::Arc;

use async_trait::async_trait;
use object_store::StaticCredentialProvider;
use object_store::gcp::{GcpCredential, GoogleCloudStorage, GoogleCloudStorageBuilder};

use super::bucket::{Bucket, Cloud};
use super::gcs_credentials;
use super::transport::{Transport, no_retries};
use crate::base::diagnostic::Diagnostic;
use crate::lang::spec::{Connection, Credentials};
use crate::storage::remote::profile::{endpoints, in_home, secret, unset, variable};

const USUAL_FILE: &str = ".config/gcloud/application_default_credentials.json";

enum Source {
    Token(String),
    /// The path of a file whose type of credentials the library knows.
    Library(String),
    /// The content of a file with another type of credentials.
    File(serde_json::Value),
    Instance,
}

#[async_trait]
impl Bucket for GoogleCloudStorage {
    async fn current_secret(&self) -> object_store::Result<String> {
        Ok(self.credentials().get_credential().await?.bearer.clone())
    }
}

pub fn connect(bucket: &str, connection: &Connection) -> Result<Cloud, Diagnostic> {
    let with_scheme = |host: String| if host.contains("://") { host } else { format!("http://{host}") };
    let mut endpoints = endpoints(connection, variable(&["STORAGE_EMULATOR_HOST"]).map(with_scheme))?;
    if endpoints.is_empty() {
        endpoints.push("https://storage.googleapis.com".into());
    }
    let usual = in_home(USUAL_FILE).filter(|path| path.is_file()).and_then(|path| path.to_str().map(String::from));
    let source = match connection.credentials {
        // Skipping the signature alone would still fetch a token for writes.
        Credentials::Anonymous => Source::Token(String::new()),
        Credentials::Instance => Source::Instance,
        _ if let Some(token) = variable(&["CLOUDSDK_AUTH_ACCESS_TOKEN", "GOOGLE_OAUTH_ACCESS_TOKEN"]) => {
            Source::Token(secret("the access token", &token)?)
        }
        _ if let Some(path) = variable(&["GOOGLE_APPLICATION_CREDENTIALS"]).or(usual) => {
            gcs_credentials::read_file(&path)?.map_or(Source::Library(path), Source::File)
        }
        _ => {
            return Err(unset(
                format!("no credentials for gs://{bucket}"),
                "set `GOOGLE_APPLICATION_CREDENTIALS`, or run `gcloud auth application-default login`; or give the \
                 storage `credentials = anonymous` or `credentials = instance`",
            ));
        }
    };
    let transport = Transport::new(&endpoints, connection, None)?;
    let builder = GoogleCloudStorageBuilder::new()
        .with_bucket_name(bucket)
        .with_retry(no_retries())
        .with_skip_signature(connection.credentials == Credentials::Anonymous)
        .with_http_connector(transport.clone());
    Cloud::new(endpoints.clone(), connection, move || {
        let builder = builder.clone();
        let builder = match &source {
            Source::Token(bearer) => builder
                .with_credentials(Arc::new(StaticCredentialProvider::new(GcpCredential { bearer: bearer.clone() }))),
            Source::Library(path) => builder.with_application_credentials(path),
            Source::File(file) => builder.with_credentials(gcs_credentials::of_file(file, &transport)),
            Source::Instance => builder.with_credentials(gcs_credentials::of_instance(&transport)),
        };
        endpoints.iter().map(|endpoint| builder.clone().with_base_url(endpoint).build()).collect()
    })
}
