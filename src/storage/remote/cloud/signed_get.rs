//! Builds a ranged `GET` for S3, with AWS's Signature Version 4.
//!
//! object_store's signer derives its key again for each request, which takes four of a signature's six hashes.

use std::fmt::Write;
use std::ops::Range;
use std::sync::Arc;

use aws_lc_rs::{digest, hmac};
use http::header::{ACCEPT, AUTHORIZATION, HOST, RANGE, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue};
use object_store::aws::AwsCredential;

use super::refreshing::malformed;
use crate::storage::remote::store::Attempt;

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const UNSIGNED_PAYLOAD: &str = "UNSIGNED-PAYLOAD";

/// The parts of a signature that stay the same for one second.
pub struct Signing {
    credentials: Arc<AwsCredential>,
    second: i64,
    key: hmac::Key,
    /// The signed headers that follow `host` and `range` in the alphabet.
    headers: Vec<(HeaderName, HeaderValue)>,
    /// The end of the canonical request, the start of the string to sign, and the start of `Authorization`.
    request_end: String,
    string_start: String,
    authorization_start: String,
}

fn header_value(text: String) -> Attempt<HeaderValue> {
    HeaderValue::try_from(text).map_err(|_| malformed("the credentials have characters that no key has"))
}

fn push_hex(bytes: &[u8], out: &mut String) {
    let digit = |value: u8| char::from(b"0123456789abcdef"[usize::from(value)]);
    out.extend(bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]));
}

impl Signing {
    /// `second` counts from 1970.
    pub fn new(credentials: Arc<AwsCredential>, region: &str, requester_pays: bool, second: i64) -> Attempt<Self> {
        let time = jiff::Timestamp::from_second(second).unwrap_or_default().strftime("%Y%m%dT%H%M%SZ").to_string();
        let scope = [&time[..8], region, "s3", "aws4_request"];
        let mut key = hmac::Key::new(hmac::HMAC_SHA256, format!("AWS4{}", credentials.secret_key).as_bytes());
        for part in scope {
            key = hmac::Key::new(hmac::HMAC_SHA256, hmac::sign(&key, part.as_bytes()).as_ref());
        }
        let optional_headers = [
            ("x-amz-content-sha256", Some(UNSIGNED_PAYLOAD)),
            ("x-amz-date", Some(time.as_str())),
            ("x-amz-request-payer", requester_pays.then_some("requester")),
            ("x-amz-security-token", credentials.token.as_deref()),
        ];
        let mut headers = Vec::new();
        let mut lines = String::new();
        let mut names = String::from("host;range");
        for (name, value) in optional_headers {
            let Some(value) = value else { continue };
            headers.push((HeaderName::from_static(name), header_value(value.into())?));
            _ = writeln!(lines, "{name}:{}", value.trim());
            _ = write!(names, ";{name}");
        }
        let scope = scope.join("/");
        Ok(Self {
            request_end: format!("{lines}\n{names}\n{UNSIGNED_PAYLOAD}"),
            string_start: format!("{ALGORITHM}\n{time}\n{scope}\n"),
            authorization_start: format!(
                "{ALGORITHM} Credential={}/{scope}, SignedHeaders={names}, Signature=",
                credentials.key_id
            ),
            credentials,
            second,
            key,
            headers,
        })
    }

    pub fn is_for(&self, credentials: &Arc<AwsCredential>, second: i64) -> bool {
        self.second == second && Arc::ptr_eq(&self.credentials, credentials)
    }

    fn authorization(&self, host: &str, path: &str, range: &str) -> Attempt<HeaderValue> {
        let request = ["GET\n", path, "\n\nhost:", host, "\nrange:", range, "\n", &self.request_end].concat();
        let mut text = String::with_capacity(self.authorization_start.len() + 64);
        text.push_str(&self.string_start);
        push_hex(digest::digest(&digest::SHA256, request.as_bytes()).as_ref(), &mut text);
        let signature = hmac::sign(&self.key, text.as_bytes());
        text.clear();
        text.push_str(&self.authorization_start);
        push_hex(signature.as_ref(), &mut text);
        header_value(text)
    }
}

/// The headers of a request for a range that is not empty. `path` is percent-encoded.
pub fn headers(host: &HeaderValue, path: &str, range: &Range<u64>, signing: Option<&Signing>) -> Attempt<HeaderMap> {
    let range = format!("bytes={}-{}", range.start, range.end - 1);
    let mut headers = HeaderMap::with_capacity(9);
    headers.insert(HOST, host.clone());
    if let Some(signing) = signing {
        headers.insert(AUTHORIZATION, signing.authorization(host.to_str().unwrap_or_default(), path, &range)?);
        for (name, value) in &signing.headers {
            headers.insert(name, value.clone());
        }
    }
    headers.insert(RANGE, header_value(range)?);
    headers.insert(ACCEPT, HeaderValue::from_static("*/*"));
    headers.insert(USER_AGENT, HeaderValue::from_static(super::transport::USER_AGENT));
    Ok(headers)
}

#[cfg(test)]
mod tests {
    use object_store::aws::AwsAuthorizer;
    use object_store::client::HttpRequestBody;

    use super::*;

    #[test]
    fn the_signed_headers_are_the_same_as_object_stores() {
        for (token, requester_pays) in [(None, false), (Some("a/token+="), false), (Some("token"), true)] {
            let keys =
                AwsCredential { key_id: "id".into(), secret_key: "se/cret".into(), token: token.map(Into::into) };
            let path = "/bucket/a%20b/caf%C3%A9.bin";
            let request = http::Request::get(format!("http://store:9000{path}")).header(RANGE, "bytes=5-99");
            let mut request = request.body(HttpRequestBody::empty()).unwrap();
            let authorizer = AwsAuthorizer::new(&keys, "s3", "eu-west-1").with_sign_payload(false);
            authorizer.with_request_payer(requester_pays).try_authorize(&mut request, None).unwrap();

            let date = request.headers()["x-amz-date"].to_str().unwrap();
            let second = date.parse::<jiff::Timestamp>().unwrap().as_second();
            let signing = Signing::new(Arc::new(keys), "eu-west-1", requester_pays, second).unwrap();
            let mut ours = headers(&HeaderValue::from_static("store:9000"), path, &(5..100), Some(&signing)).unwrap();
            // The library leaves these three to its HTTP client.
            for name in [ACCEPT, HOST, USER_AGENT] {
                ours.remove(name).unwrap();
            }
            assert_eq!(&ours, request.headers());
        }
    }
}
