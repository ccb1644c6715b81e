//! The HTTP transport for object_store. Every error response becomes a [`Fault`] here, since the library's own errors
//! quote URLs and responses, which can hold tokens.

use std::error::Error;

use async_trait::async_trait;
use futures_util::StreamExt;
use http::StatusCode;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use object_store::{ClientOptions, RetryConfig};

use super::fault::{Cause, Fault};

/// The most bytes of an error response that are searched for its error code.
const MAX_REFUSAL: usize = 16 << 10;

#[derive(Clone, Debug)]
pub struct Transport(reqwest::Client);

/// The client counts its own retries, so the library must make none.
pub fn no_retries() -> RetryConfig {
    RetryConfig { max_retries: 0, ..RetryConfig::default() }
}

impl Transport {
    /// `roots` are certificates in PEM form, to trust in place of the system's.
    pub fn new(needs_tls: bool, roots: Option<&[u8]>) -> Result<Self, String> {
        let describe = |error: reqwest::Error| innermost(&error).to_string();
        // HTTP/1 has one request at a time on each connection, as in the stores' own clients.
        let builder = reqwest::Client::builder()
            .http1_only()
            .redirect(reqwest::redirect::Policy::none())
            .user_agent(concat!("wlrun/", env!("CARGO_PKG_VERSION")));
        let builder = match roots {
            Some(pem) => builder.tls_certs_only(reqwest::Certificate::from_pem_bundle(pem).map_err(describe)?),
            None if needs_tls => builder,
            None => builder.tls_certs_only([]),
        };
        builder.build().map(Self).map_err(describe)
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let response = self.0.call(request).await?;
        if response.status().is_success() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let (mut body, mut text) = (body.bytes_stream(), Vec::new());
        while text.len() < MAX_REFUSAL
            && let Some(Ok(piece)) = body.next().await
        {
            text.extend_from_slice(&piece);
        }
        let (text, header) = (String::from_utf8_lossy(&text), |name| head.headers.get(name)?.to_str().ok());
        let code = element(&text, "Code").or(header("x-ms-error-code"));
        let region = header("x-amz-bucket-region").or(element(&text, "Region"));
        Err(HttpError::new(HttpErrorKind::Unknown, refusal(head.status, code.and_then(word), region.and_then(word))))
    }
}

fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    xml.split_once(&format!("<{name}>"))?.1.split('<').next()
}

fn word(text: &str) -> Option<&str> {
    Some(text).filter(|text| {
        (1..64).contains(&text.len()) && text.chars().all(|char| char.is_ascii_alphanumeric() || "-.".contains(char))
    })
}

fn refusal(status: StatusCode, code: Option<&str>, region: Option<&str>) -> Fault {
    let (cause, advice) = match (status.as_u16(), code.unwrap_or_default()) {
        (_, "NoSuchBucket" | "ContainerNotFound") => (Cause::Permanent, "; wlrun makes no buckets".into()),
        (301 | 307, _) | (_, "AuthorizationHeaderMalformed") if let Some(region) = region => {
            (Cause::Permanent, format!("; the bucket's region is {region}"))
        }
        (404, _) => (Cause::Missing, String::new()),
        (416, _) => (Cause::PastEnd, String::new()),
        (507, _) | (_, "QuotaExceeded" | "XMinioAdminBucketQuotaExceeded") => (Cause::Full, String::new()),
        (401 | 403, _) => (Cause::Denied, String::new()),
        (429 | 503, _) => (Cause::Throttled, String::new()),
        (408 | 500 | 502 | 504, _) | (_, "RequestTimeout") => (Cause::Transient, String::new()),
        _ => (Cause::Permanent, String::new()),
    };
    Fault::new(cause, format!("{status}{}{advice}", code.map_or(String::new(), |code| format!(" ({code})"))))
}

fn chain<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |error| (*error).source())
}

fn innermost<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    chain(error).last().unwrap_or(error)
}

impl From<object_store::Error> for Fault {
    fn from(error: object_store::Error) -> Self {
        if let Some(fault) = chain(&error).find_map(|error| error.downcast_ref::<Self>()) {
            return fault.clone();
        }
        let text = innermost(&error).to_string();
        match element(&text, "Code").and_then(word) {
            // S3 may fail to complete an upload after it has answered 200.
            Some("SlowDown") => Self::new(Cause::Throttled, "SlowDown"),
            Some(code) => Self::new(Cause::Transient, code),
            None if text.contains("certificate") => Self::new(Cause::Permanent, text),
            None if chain(&error).any(|error| error.is::<HttpError>()) => Self::new(Cause::Transient, text),
            None if matches!(error, object_store::Error::NotFound { .. }) => Self::new(Cause::Missing, "not found"),
            None => Self::new(Cause::Permanent, text),
        }
    }
}
