//! Turns error responses and the libraries' errors into a [`Fault`]. The libraries' own messages quote URLs and
//! responses, which can hold tokens.

use std::error::Error;
use std::io;
use std::time::{Duration, SystemTime};

use futures_util::StreamExt;
use http::{Method, StatusCode};
use object_store::client::{HttpError, HttpErrorKind, HttpResponse};

use super::tls;
use crate::storage::remote::fault::{Cause, Fault};

/// The most bytes of an error response that are searched for its error code.
const MAX_REFUSAL: usize = 16 << 10;

/// The text of the first XML element of this name.
pub fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    xml.split_once(&format!("<{name}>"))?.1.split('<').next()
}

fn word(text: &str) -> Option<&str> {
    Some(text).filter(|text| {
        (1..64).contains(&text.len()) && text.chars().all(|char| char.is_ascii_alphanumeric() || "-._".contains(char))
    })
}

/// Reads an error response.
pub async fn refusal(method: &Method, response: HttpResponse) -> Fault {
    let (head, body) = response.into_parts();
    let mut body = body.bytes_stream();
    let mut text = Vec::new();
    while text.len() < MAX_REFUSAL
        && let Some(Ok(piece)) = body.next().await
    {
        text.extend_from_slice(&piece);
    }
    // OAuth servers give their error code in JSON.
    let json: serde_json::Value = serde_json::from_slice(&text).unwrap_or_default();
    let text = String::from_utf8_lossy(&text);
    let header = |name| head.headers.get(name)?.to_str().ok();
    let code = element(&text, "Code").or(header("x-ms-error-code")).or(json["error"].as_str()).and_then(word);
    let region = header("x-amz-bucket-region").or(element(&text, "Region")).and_then(word);
    let (cause, mut advice) = classify(head.status, code.unwrap_or_default(), region);
    // Go's servers and nginx both name the protocol in this answer.
    if head.status == StatusCode::BAD_REQUEST && code.is_none() && text.contains("HTTPS") {
        advice += "; the server expects TLS, so start the endpoint with `https://`";
    }
    let code = code.map_or(String::new(), |code| format!(" ({code})"));
    Fault {
        cause,
        message: format!("{}{code}{advice}", head.status),
        retry_after: header("retry-after").and_then(|value| retry_after(value, header("date"))),
        // The answer to a `HEAD` has no body that could say `ExpiredToken`.
        suspects_credentials: cause == Cause::Denied
            || (method == Method::HEAD && head.status == StatusCode::BAD_REQUEST),
    }
}

/// `Retry-After` holds seconds or a date. A date is by the server's clock, which the `Date` header shows.
fn retry_after(value: &str, date: Option<&str>) -> Option<Duration> {
    if let Ok(seconds) = value.trim().parse::<f64>() {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    let parse = |text| jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok().map(SystemTime::from);
    parse(value)?.duration_since(date.and_then(parse).unwrap_or_else(SystemTime::now)).ok()
}

fn is_throttling(code: &str) -> bool {
    code.starts_with("SlowDown")
        || code.starts_with("Throttling")
        || code.starts_with("TooManyRequests")
        || matches!(code, "RequestLimitExceeded" | "RequestThrottled" | "ServerBusy")
}

fn classify(status: StatusCode, code: &str, region: Option<&str>) -> (Cause, String) {
    let (cause, advice) = match (status.as_u16(), code) {
        (_, "NoSuchBucket" | "ContainerNotFound") => (Cause::Permanent, "; wlrun makes no buckets"),
        (301 | 307, _) | (_, "AuthorizationHeaderMalformed") if let Some(region) = region => {
            return (Cause::Permanent, format!("; the bucket's region is {region}"));
        }
        (_, "PathStyleRequestNotAllowed" | "SecondLevelDomainForbidden" | "PathStyleDomainForbidden") => {
            (Cause::Permanent, "; give the storage `virtual_hosted = true`")
        }
        (_, "ExpiredToken" | "ExpiredTokenException" | "TokenRefreshRequired") => (
            Cause::ExpiredCredentials,
            "; wlrun renews credentials from a profile's `credential_process` or a rewritten credentials file, but not \
             from environment variables",
        ),
        (429 | 503 | 509, _) => (Cause::Throttled, ""),
        _ if is_throttling(code) => (Cause::Throttled, ""),
        (404, _) => (Cause::Missing, ""),
        (416, _) => (Cause::PastEnd, ""),
        (507, _) | (_, "QuotaExceeded" | "XMinioAdminBucketQuotaExceeded") => (Cause::Full, ""),
        (401 | 403, _) | (_, "InvalidToken" | "InvalidTokenId") => (Cause::Denied, ""),
        (408, _) | (_, "RequestTimeout") => (Cause::Timeout, ""),
        (501 | 505, _) => (Cause::Permanent, ""),
        (500..600, _) => (Cause::ServerError, ""),
        _ => (Cause::Permanent, ""),
    };
    (cause, advice.into())
}

/// An error and its sources. The `source` of an `io::Error` would skip the error inside it.
fn chain<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |error| match error.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
        Some(inner) => Some(inner),
        None => (*error).source(),
    })
}

fn find<'a, T: Error + 'static>(error: &'a (dyn Error + 'static)) -> Option<&'a T> {
    chain(error).find_map(|error| error.downcast_ref())
}

fn fault_of(error: &(dyn Error + 'static)) -> Fault {
    if let Some(fault) = find::<Fault>(error) {
        return fault.clone();
    }
    if let Some(message) = find(error).and_then(tls::explain) {
        return Fault::new(Cause::Tls, message);
    }
    let text = chain(error).last().unwrap_or(error).to_string();
    if let Some(http) = find::<HttpError>(error) {
        let of_socket = chain(error).find_map(|error| Cause::of_socket(error.downcast_ref()?));
        let usual = if http.kind() == HttpErrorKind::Connect { Cause::Unreachable } else { Cause::Reset };
        return Fault::new(of_socket.unwrap_or(usual), text);
    }
    match element(&text, "Code").and_then(word) {
        // S3 may fail to complete an upload after it has answered 200.
        Some(code) => Fault::new(if is_throttling(code) { Cause::Throttled } else { Cause::ServerError }, code),
        None if matches!(find(error), Some(object_store::Error::NotFound { .. })) => {
            Fault::new(Cause::Missing, "not found")
        }
        None => Fault::new(Cause::Permanent, text),
    }
}

impl From<object_store::Error> for Fault {
    fn from(error: object_store::Error) -> Self {
        fault_of(&error)
    }
}

impl From<HttpError> for Fault {
    fn from(error: HttpError) -> Self {
        fault_of(&error)
    }
}

impl From<Fault> for HttpError {
    fn from(fault: Fault) -> Self {
        Self::new(HttpErrorKind::Unknown, fault)
    }
}

impl From<Fault> for object_store::Error {
    fn from(fault: Fault) -> Self {
        Self::Generic { store: "wlrun", source: Box::new(fault) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_takes_seconds_or_a_date() {
        assert_eq!(retry_after("7", None), Some(Duration::from_secs(7)));
        let sent = Some("Sun, 06 Nov 1994 08:49:37 GMT");
        assert_eq!(retry_after("Sun, 06 Nov 1994 08:50:07 GMT", sent), Some(Duration::from_secs(30)));
        assert_eq!([retry_after("-1", None), retry_after("soon", None)], [None, None]);
    }
}
