//! The HTTP transport for object_store. It sends each request to the address that the client has picked.

use std::collections::{HashMap, VecDeque};
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::StreamExt;
use http::Uri;
use http_body_util::BodyExt;
use hyper_util::client::legacy::connect::{Connection as Socket, HttpInfo};
use hyper_util::client::proxy::matcher::Matcher;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use object_store::{ClientOptions, RetryConfig};
use rustls::ClientConfig;
use tower::util::MapResponseLayer;

use super::odd_keys::{self, IsListing};
use super::{errors, tls};
use crate::base::diagnostic::Diagnostic;
use crate::lang::spec::Connection;
use crate::storage::remote::attempts::CURRENT;
use crate::storage::remote::fault::{Cause, Fault};
use crate::storage::remote::profile::unset;
use crate::storage::remote::progress::{Ports, UploadProgress};
use crate::storage::remote::store::Attempt;

pub const USER_AGENT: &str = concat!("wlrun/", env!("CARGO_PKG_VERSION"));
/// An upload of more bytes than this has its progress watched.
const MAX_UNWATCHED_UPLOAD: usize = 64 << 10;
/// A watched upload is handed to the HTTP client in pieces of this size.
const UPLOAD_PIECE: usize = 1 << 20;

/// An endpoint's index, and the address that its connections go to.
type ServerKey = (usize, Option<IpAddr>);

#[derive(Clone, Debug)]
pub struct Transport(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    endpoints: Vec<(String, Uri)>,
    /// The TLS settings for the endpoints.
    tls: ClientConfig,
    /// The client for servers that give tokens. It always verifies certificates.
    for_tokens: reqwest::Client,
    /// The connections to each address of each endpoint.
    pools: RwLock<HashMap<ServerKey, Arc<Pool>>>,
}

#[derive(Debug)]
struct Pool {
    client: reqwest::Client,
    idle_uploaders: Mutex<VecDeque<Uploader>>,
}

/// A client that sends one upload at a time. reqwest does not tell which connection a request uses, so only such a
/// client knows the socket of an upload.
#[derive(Debug)]
struct Uploader {
    client: reqwest::Client,
    ports: Arc<Ports>,
}

/// The client counts its own retries, so the library must make none.
pub fn no_retries() -> RetryConfig {
    RetryConfig { max_retries: 0, ..RetryConfig::default() }
}

fn client_builder(tls: &ClientConfig) -> reqwest::ClientBuilder {
    // HTTP/1 has one request at a time on each connection, as in the stores' own clients.
    let builder = reqwest::Client::builder()
        .http1_only()
        .redirect(reqwest::redirect::Policy::none())
        .user_agent(USER_AGENT)
        .tls_backend_preconfigured(tls.clone());
    // The kernel would otherwise end a slow upload after 30 s, whatever the storage's `timeout` is.
    crate::base::os::without_tcp_user_timeout(builder)
}

fn http_error(error: reqwest::Error) -> HttpError {
    let kind = if error.is_connect() { HttpErrorKind::Connect } else { HttpErrorKind::Unknown };
    HttpError::new(kind, error.without_url())
}

/// Returns a function that records the ports of each new connection.
fn record_in<S: Socket>(ports: Arc<Ports>) -> impl Fn(S) -> S + Clone {
    move |socket| {
        let mut extras = http::Extensions::new();
        socket.connected().get_extras(&mut extras);
        if let Some(info) = extras.get::<HttpInfo>() {
            ports.add(info.local_addr().port(), info.remote_addr().port());
        }
        socket
    }
}

fn port_of(uri: &Uri) -> u16 {
    uri.port_u16().unwrap_or(if uri.scheme_str() == Some("https") { 443 } else { 80 })
}

fn is_same_server(a: &Uri, b: &Uri) -> bool {
    port_of(a) == port_of(b) && a.host().zip(b.host()).is_some_and(|(a, b)| a.eq_ignore_ascii_case(b))
}

/// Whether the host of a URL is an IP address.
pub fn is_address(host: &str) -> bool {
    host.starts_with('[') || host.parse::<IpAddr>().is_ok()
}

pub fn has_proxy(uri: &Uri) -> bool {
    Matcher::from_env().intercept(uri).is_some()
}

/// The host name and the port of an endpoint. There is none if the URL holds an address, or if a proxy applies to it.
pub fn host_to_look_up(endpoint: &str) -> Option<(String, u16)> {
    let uri: Uri = endpoint.parse().ok()?;
    let host = uri.host()?;
    let is_direct = !is_address(host) && !has_proxy(&uri);
    is_direct.then(|| (host.to_ascii_lowercase(), port_of(&uri)))
}

impl Transport {
    /// `bundle` names a file of certificates to trust in place of the system's.
    pub fn new(endpoints: &[String], connection: &Connection, bundle: Option<String>) -> Result<Self, Diagnostic> {
        let uses_https = endpoints.iter().any(|endpoint| endpoint.starts_with("https:"));
        let verified = tls::verified(bundle, uses_https && connection.verify_tls)?;
        let for_tokens = client_builder(&verified).build().map_err(|error| {
            unset(format!("cannot set up HTTP: {}", Fault::from(http_error(error))), "check the proxy variables")
        })?;
        let parse = |endpoint: &String| match endpoint.parse() {
            Ok(uri) => Ok((endpoint.clone(), uri)),
            Err(_) => Err(unset(format!("{endpoint} is not a URL"), "check the endpoint and the bucket's name")),
        };
        Ok(Self(Arc::new(Shared {
            endpoints: endpoints.iter().map(parse).collect::<Result<_, _>>()?,
            tls: if connection.verify_tls { verified } else { tls::unverified() },
            for_tokens,
            pools: RwLock::default(),
        })))
    }

    pub fn tls(&self) -> &ClientConfig {
        &self.0.tls
    }

    /// Starts a client that connects to one address. It still checks the certificate against the endpoint's name.
    fn builder_for(&self, (endpoint_index, address): ServerKey) -> reqwest::ClientBuilder {
        let builder = client_builder(&self.0.tls);
        match address.zip(self.0.endpoints[endpoint_index].1.host()) {
            Some((address, host)) => builder.resolve(&host.to_ascii_lowercase(), SocketAddr::new(address, 0)),
            None => builder,
        }
    }

    fn pool(&self, server: ServerKey) -> Result<Arc<Pool>, HttpError> {
        if let Some(pool) = self.0.pools.read().unwrap_or_else(PoisonError::into_inner).get(&server) {
            return Ok(pool.clone());
        }
        let pool =
            Pool { client: self.builder_for(server).build().map_err(http_error)?, idle_uploaders: Mutex::default() };
        let mut pools = self.0.pools.write().unwrap_or_else(PoisonError::into_inner);
        Ok(pools.entry(server).or_insert(Arc::new(pool)).clone())
    }

    async fn send_to_store(&self, endpoint_index: usize, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let attempt = CURRENT.try_with(Clone::clone).ok();
        let address = attempt.as_ref().and_then(|attempt| {
            let picked = self.0.endpoints.iter().find(|(url, _)| *url == attempt.server.url)?;
            attempt.server.address.filter(|_| is_same_server(&picked.1, request.uri()))
        });
        let server = (endpoint_index, address);
        let pool = self.pool(server)?;
        let is_large = request.body().content_length() > MAX_UNWATCHED_UPLOAD && request.method() == http::Method::PUT;
        let Some(progress) = attempt.and_then(|attempt| attempt.upload).filter(|_| is_large) else {
            return pool.client.call(request).await;
        };
        let idle = || pool.idle_uploaders.lock().unwrap_or_else(PoisonError::into_inner);
        let reused = idle().pop_front();
        let uploader = match reused {
            Some(uploader) => uploader,
            None => Uploader::new(self.builder_for(server))?,
        };
        let response = uploader.send(request, progress).await?;
        idle().push_back(uploader);
        Ok(response)
    }

    /// Sends a request to a server that gives tokens, and returns the body of its answer.
    pub async fn fetch(&self, request: http::request::Builder, body: String) -> Attempt<Bytes> {
        let request: Option<HttpRequest> = request.body(body.into()).ok();
        // The library panics on a URL that it cannot parse.
        let request = request.filter(|request| url::Url::parse(&request.uri().to_string()).is_ok());
        let request = request.ok_or_else(|| Fault::new(Cause::Permanent, "the URL or a header is malformed"))?;
        Ok(self.call(request).await?.into_body().bytes().await?)
    }
}

impl Uploader {
    fn new(builder: reqwest::ClientBuilder) -> Result<Self, HttpError> {
        let ports = Arc::<Ports>::default();
        let builder =
            builder.pool_max_idle_per_host(1).connector_layer(MapResponseLayer::new(record_in(ports.clone())));
        Ok(Self { client: builder.build().map_err(http_error)?, ports })
    }

    async fn send(&self, request: HttpRequest, progress: Arc<UploadProgress>) -> Result<HttpResponse, HttpError> {
        progress.watch(self.ports.clone());
        let (mut head, body) = request.into_parts();
        head.headers.insert(http::header::CONTENT_LENGTH, body.content_length().into());
        // A body of one block is not copied here.
        let bytes = body.collect().await?.to_bytes();
        let pieces = futures_util::stream::iter((0..bytes.len()).step_by(UPLOAD_PIECE)).map(move |start| {
            let piece = bytes.slice(start..bytes.len().min(start + UPLOAD_PIECE));
            progress.add(piece.len());
            Ok::<_, std::io::Error>(piece)
        });
        let request = self.client.request(head.method, head.uri.to_string()).headers(head.headers);
        let response = request.body(reqwest::Body::wrap_stream(pieces)).send().await.map_err(http_error)?;
        let (head, body) = http::Response::<reqwest::Body>::from(response).into_parts();
        let body = body.collect().await.map_err(http_error)?.to_bytes();
        Ok(HttpResponse::from_parts(head, body.into()))
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        odd_keys::restore(&mut request)?;
        let method = request.method().clone();
        let is_listing = request.extensions().get::<IsListing>().is_some();
        let endpoint_index = self.0.endpoints.iter().position(|(_, uri)| is_same_server(uri, request.uri()));
        let response = match endpoint_index {
            Some(index) => self.send_to_store(index, request).await?,
            None => self.0.for_tokens.call(request).await?,
        };
        if !response.status().is_success() {
            let mut fault = errors::refusal(&method, response).await;
            // A token server's 404 must not be taken for a missing object.
            if endpoint_index.is_none() && !fault.is_retryable() {
                fault = Fault::new(Cause::Permanent, format!("the server for tokens answered {fault}"));
            }
            return Err(fault.into());
        }
        if !is_listing {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let xml = body.bytes().await?;
        let escaped = str::from_utf8(&xml).ok().and_then(odd_keys::escape_listing);
        Ok(HttpResponse::from_parts(head, escaped.map_or(xml, Bytes::from).into()))
    }
}
