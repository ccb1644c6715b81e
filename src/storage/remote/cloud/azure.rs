//! Reaching Azure Blob Storage. The kind of credential is always named, or the library would try the metadata address.

use async_trait::async_trait;
use object_store::azure::{AzureConfigKey as Key, AzureCredential, MicrosoftAzure, MicrosoftAzureBuilder};

use super::bucket::{Bucket, Cloud};
use super::transport::{Transport, no_retries};
use crate::base::diagnostic::Diagnostic;
use crate::lang::spec::{Connection, Credentials};
use crate::storage::remote::profile::{endpoints, secret, unset, variable};

#[async_trait]
impl Bucket for MicrosoftAzure {
    async fn current_secret(&self) -> object_store::Result<String> {
        Ok(match &*self.credentials().get_credential().await? {
            AzureCredential::BearerToken(token) => token.clone(),
            // Keys and SAS tokens come from the environment, and never change.
            _ => String::new(),
        })
    }
}

pub fn connect(container: &str, connection: &Connection) -> Result<Cloud, Diagnostic> {
    let text = variable(&["AZURE_STORAGE_CONNECTION_STRING"]).unwrap_or_default();
    let setting = |key: &str, names: &[&str]| {
        let mut pairs = text.split(';').filter_map(|pair| pair.trim().split_once('='));
        pairs.find(|(name, _)| name.eq_ignore_ascii_case(key)).map(|(_, value)| value.into()).or(variable(names))
    };
    let account = setting("AccountName", &["AZURE_STORAGE_ACCOUNT", "AZURE_STORAGE_ACCOUNT_NAME"])
        .filter(|name: &String| name.chars().all(|char| char.is_ascii_alphanumeric()))
        .ok_or_else(|| {
            unset(
                format!("no storage account for az://{container}"),
                "set `AZURE_STORAGE_ACCOUNT` to its name, or `AZURE_STORAGE_CONNECTION_STRING`",
            )
        })?;
    let mut endpoints = endpoints(connection, setting("BlobEndpoint", &["AZURE_STORAGE_ENDPOINT"]))?;
    let domain = setting("EndpointSuffix", &[]).unwrap_or("core.windows.net".into());
    if endpoints.is_empty() {
        endpoints.push(format!("https://{account}.blob.{domain}"));
    }
    let identity = [
        (Key::ClientId, "AZURE_CLIENT_ID"),
        (Key::AuthorityId, "AZURE_TENANT_ID"),
        (Key::AuthorityHost, "AZURE_AUTHORITY_HOST"),
        (Key::ClientSecret, "AZURE_CLIENT_SECRET"),
        (Key::FederatedTokenFile, "AZURE_FEDERATED_TOKEN_FILE"),
        (Key::MsiEndpoint, "IDENTITY_ENDPOINT"),
    ];
    let builder = (identity.into_iter().filter_map(|(key, name)| Some((key, variable(&[name])?))))
        .fold(MicrosoftAzureBuilder::new(), |builder, (key, value)| builder.with_config(key, value));
    let (builder, kind) = match connection.credentials {
        Credentials::Anonymous => {
            (builder.with_bearer_token_authorization("").with_skip_signature(true), "bearer_token")
        }
        Credentials::Instance => (builder, "managed_identity"),
        _ if let Some(key) = setting("AccountKey", &["AZURE_STORAGE_KEY", "AZURE_STORAGE_ACCOUNT_KEY"]) => {
            (builder.with_access_key(key.trim()), "access_key")
        }
        _ if let Some(token) = setting("SharedAccessSignature", &["AZURE_STORAGE_SAS_TOKEN"]) => {
            (builder.with_config(Key::SasKey, secret("the SAS token", &token)?), "sas_token")
        }
        _ if variable(&["AZURE_CLIENT_SECRET"]).is_some() => (builder, "client_secret"),
        _ if variable(&["AZURE_FEDERATED_TOKEN_FILE"]).is_some() => (builder, "workload_identity"),
        _ => {
            return Err(unset(
                format!("no credentials for az://{container}"),
                "set `AZURE_STORAGE_KEY`, `AZURE_STORAGE_SAS_TOKEN` or `AZURE_CLIENT_SECRET`; or give the storage \
                 `credentials = anonymous` or `credentials = instance`",
            ));
        }
    };
    let builder = builder
        .with_account(account)
        .with_container_name(container)
        .with_credential_type(kind)
        .with_retry(no_retries())
        .with_http_connector(Transport::new(&endpoints, connection, None)?);
    Cloud::new(endpoints.clone(), connection, move || {
        endpoints.iter().map(|endpoint| builder.clone().with_endpoint(endpoint.clone()).build()).collect()
    })
}
