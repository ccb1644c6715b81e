//! Gets tokens for GCS from the sources that the library lacks: workload identity federation (`external_account`), the
//! impersonation of a service account, and the metadata service alone.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::Request;
use object_store::gcp::{GcpCredential, GcpCredentialProvider, GoogleCloudStorageBuilder};
use serde_json::{Value, json};

use super::refreshing::{Refreshing, Validity, malformed, token};
use super::transport::{Transport, no_retries};
use crate::base::diagnostic::Diagnostic;
use crate::storage::remote::profile::{unset, variable};
use crate::storage::remote::store::Attempt;

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const USUAL_TOKEN_URL: &str = "https://oauth2.googleapis.com/token";
/// The life of a token whose answer gives none.
const USUAL_LIFE_SECONDS: u64 = 3600;

type Token = (GcpCredential, Validity);

/// Reads a file of credentials. Returns `None` if the library handles its type.
pub fn read_file(path: &str) -> Result<Option<Value>, Diagnostic> {
    let help = "check `GOOGLE_APPLICATION_CREDENTIALS`, or run `gcloud auth application-default login`";
    let text = std::fs::read(path).map_err(|error| unset(format!("cannot read {path}: {error}"), help))?;
    let file: Value = serde_json::from_slice(&text).map_err(|_| unset(format!("{path} is not JSON"), help))?;
    let source = &file["credential_source"];
    let has_file_or_url =
        source["environment_id"].is_null() && (source["file"].is_string() || source["url"].is_string());
    match file["type"].as_str() {
        Some("service_account" | "authorized_user") => Ok(None),
        Some("external_account") if !has_file_or_url => Err(unset(
            format!("the `credential_source` in {path} is neither a `file` nor a plain `url`, so wlrun cannot use it"),
            "have the identity token written to a file, or set `CLOUDSDK_AUTH_ACCESS_TOKEN`",
        )),
        Some("external_account" | "impersonated_service_account") => Ok(Some(file)),
        _ => Err(unset(
            format!("{path} holds a `type` of credentials that wlrun does not know"),
            "use `service_account`, `authorized_user`, `external_account` or `impersonated_service_account`",
        )),
    }
}

pub fn of_file(file: &Value, transport: &Transport) -> GcpCredentialProvider {
    let file = file.clone();
    let transport = transport.clone();
    Arc::new(Refreshing::new(move || from_file(transport.clone(), file.clone())))
}

/// The library would prefer gcloud's file to the metadata service.
pub fn of_instance(transport: &Transport) -> GcpCredentialProvider {
    let transport = transport.clone();
    Arc::new(Refreshing::new(move || from_metadata(transport.clone())))
}

async fn from_metadata(transport: Transport) -> Attempt<Token> {
    let host = variable(&["GCE_METADATA_HOST", "GCE_METADATA_ROOT"]).unwrap_or("metadata.google.internal".into());
    let request = Request::get(format!("http://{host}/computeMetadata/v1/instance/service-accounts/default/token"));
    oauth_token(&transport.fetch(request.header("metadata-flavor", "Google"), String::new()).await?)
}

fn text<'a>(json: &'a Value, key: &str) -> Attempt<&'a str> {
    json[key].as_str().ok_or_else(|| malformed(format!("the credentials have no `{key}`")))
}

fn parse(answer: &[u8]) -> Attempt<Value> {
    serde_json::from_slice(answer).map_err(|_| malformed("the token is not in JSON form"))
}

fn oauth_token(answer: &[u8]) -> Attempt<Token> {
    let answer = parse(answer)?;
    let life = Duration::from_secs(answer["expires_in"].as_u64().unwrap_or(USUAL_LIFE_SECONDS).min(u32::MAX.into()));
    let bearer = token("access_token", answer["access_token"].as_str())?;
    Ok((GcpCredential { bearer }, Validity::Until(SystemTime::now() + life)))
}

async fn post_form(transport: &Transport, url: &str, fields: &[(&str, &str)]) -> Attempt<Token> {
    let body = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    let request = Request::post(url).header("content-type", "application/x-www-form-urlencoded");
    oauth_token(&transport.fetch(request, body).await?)
}

async fn from_file(transport: Transport, file: Value) -> Attempt<Token> {
    let is_external = file["type"] == "external_account";
    let own = if is_external {
        exchange(&transport, &file).await?
    } else {
        of_source(&transport, &file["source_credentials"]).await?
    };
    if is_external && file["service_account_impersonation_url"].is_null() {
        return Ok(own);
    }
    let request = Request::post(text(&file, "service_account_impersonation_url")?)
        .header("authorization", format!("Bearer {}", own.0.bearer))
        .header("content-type", "application/json");
    let mut body = json!({ "scope": [SCOPE] });
    if file["delegates"].is_array() {
        body["delegates"] = file["delegates"].clone();
    }
    let answer = parse(&transport.fetch(request, body.to_string()).await?)?;
    let bearer = token("accessToken", answer["accessToken"].as_str())?;
    Ok((GcpCredential { bearer }, Validity::until(text(&answer, "expireTime")?)?))
}

/// Gets a token of the account that impersonates a service account.
async fn of_source(transport: &Transport, source: &Value) -> Attempt<Token> {
    if source["type"] == "external_account" {
        return exchange(transport, source).await;
    }
    if source["type"] == "service_account" {
        let builder = GoogleCloudStorageBuilder::new().with_bucket_name("unused").with_retry(no_retries());
        let built = builder.with_service_account_key(source.to_string()).with_http_connector(transport.clone()).build();
        // The library's reason may quote the key.
        let store = built.map_err(|_| malformed("the key in `source_credentials` is malformed"))?;
        let bearer = store.credentials().get_credential().await?.bearer.clone();
        return Ok((GcpCredential { bearer }, Validity::Unknown));
    }
    let mut fields = vec![("grant_type", "refresh_token")];
    for key in ["client_id", "client_secret", "refresh_token"] {
        fields.push((key, text(source, key)?));
    }
    post_form(transport, source["token_uri"].as_str().unwrap_or(USUAL_TOKEN_URL), &fields).await
}

/// Exchanges another provider's identity token for a token of Google's (RFC 8693).
async fn exchange(transport: &Transport, file: &Value) -> Attempt<Token> {
    let subject_token = subject_token(transport, &file["credential_source"]).await?;
    let options =
        file["workforce_pool_user_project"].as_str().map(|project| json!({ "userProject": project }).to_string());
    let mut fields = vec![
        ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
        ("requested_token_type", "urn:ietf:params:oauth:token-type:access_token"),
        ("scope", SCOPE),
        ("audience", text(file, "audience")?),
        ("subject_token_type", text(file, "subject_token_type")?),
        ("subject_token", &subject_token),
    ];
    fields.extend(options.as_deref().map(|options| ("options", options)));
    post_form(transport, text(file, "token_url")?, &fields).await
}

/// Reads the identity token anew each time, since its provider replaces it.
async fn subject_token(transport: &Transport, source: &Value) -> Attempt<String> {
    let content = match source["file"].as_str() {
        Some(path) => std::fs::read(path).map_err(|error| malformed(format!("cannot read {path}: {error}")))?,
        None => {
            let mut request = Request::get(text(source, "url")?);
            for (name, value) in source["headers"].as_object().into_iter().flatten() {
                request = request.header(name, value.as_str().unwrap_or_default());
            }
            transport.fetch(request, String::new()).await?.into()
        }
    };
    if source["format"]["type"] == "json" {
        return Ok(text(&parse(&content)?, text(&source["format"], "subject_token_field_name")?)?.into());
    }
    Ok(String::from_utf8_lossy(&content).trim().into())
}
