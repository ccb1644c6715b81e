//! Signs requests to S3. object_store can sign too, but not for an odd key, and it sends the `CreateSession` of S3
//! Express to AWS even if the user has named another endpoint.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use http::HeaderValue;
use object_store::ClientOptions;
use object_store::aws::{AwsAuthorizer, AwsCredential, AwsCredentialProvider};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpRequestBody, HttpResponse, HttpService,
};

use super::errors::element;
use super::odd_keys;
use super::refreshing::{Refreshing, Validity, malformed, token};
use super::transport::Transport;
use crate::storage::remote::fault::{Cause, Fault};
use crate::storage::remote::store::Attempt;

/// The life of a session of S3 Express, if the answer does not give it.
const SESSION_LIFE: Duration = Duration::from_secs(300);

#[derive(Clone, Debug)]
pub struct Signer {
    pub transport: Transport,
    pub credentials: AwsCredentialProvider,
    pub region: Arc<str>,
    pub requester_pays: bool,
    /// The session of a directory bucket (S3 Express).
    pub session: Option<Arc<Refreshing<Session>>>,
}

pub struct Session {
    keys: AwsCredential,
    token: HeaderValue,
}

impl Signer {
    /// Returns a signer that uses sessions with the directory bucket at `bucket_url`.
    pub fn with_sessions(self, bucket_url: String) -> Self {
        let signer = self.clone();
        let session = Refreshing::new(move || signer.clone().create_session(bucket_url.clone()));
        Self { session: Some(Arc::new(session)), ..self }
    }

    async fn create_session(self, bucket_url: String) -> Attempt<(Session, Validity)> {
        let request = http::Request::get(format!("{bucket_url}/?session")).body(HttpRequestBody::empty());
        let mut request = request.map_err(|_| malformed("the bucket's URL is malformed"))?;
        let keys = self.credentials.get_credential().await?;
        self.sign(&mut request, &keys, "s3express")?;
        let response = self.transport.call(request).await.map_err(|error| {
            let fault = Fault::from(error);
            let cause = if fault.cause == Cause::Missing { Cause::Permanent } else { fault.cause };
            Fault { cause, message: format!("CreateSession of S3 Express failed: {fault}"), ..fault }
        })?;
        let xml = response.into_body().bytes().await?;
        let xml = String::from_utf8_lossy(&xml);
        let field = |name| token(name, element(&xml, name));
        let keys = AwsCredential { key_id: field("AccessKeyId")?, secret_key: field("SecretAccessKey")?, token: None };
        let token = field("SessionToken")?.try_into().expect("it is printable ASCII");
        let validity = element(&xml, "Expiration").and_then(|time| Validity::until(time).ok());
        Ok((Session { keys, token }, validity.unwrap_or(Validity::Until(SystemTime::now() + SESSION_LIFE))))
    }

    fn sign(&self, request: &mut HttpRequest, keys: &AwsCredential, service: &str) -> Attempt<()> {
        // Hashing every upload would measure the client.
        let authorizer = AwsAuthorizer::new(keys, service, &self.region).with_sign_payload(false);
        Ok(authorizer.with_request_payer(self.requester_pays).try_authorize(request, None)?)
    }
}

impl HttpConnector for Signer {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait]
impl HttpService for Signer {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        odd_keys::restore(&mut request)?;
        if let Some(session) = &self.session {
            let session = session.get().await?;
            request.headers_mut().insert("x-amz-s3session-token", session.token.clone());
            // For any service but `s3`, the library encodes the path a second time, which S3 Express does not do. So a
            // path with an escape is signed for `s3`, as the library's own support for S3 Express signs every path.
            let service = if request.uri().path().contains('%') { "s3" } else { "s3express" };
            self.sign(&mut request, &session.keys, service)?;
        } else {
            let keys = self.credentials.get_credential().await.map_err(Fault::from)?;
            self.sign(&mut request, &keys, "s3")?;
        }
        self.transport.call(request).await
    }
}
