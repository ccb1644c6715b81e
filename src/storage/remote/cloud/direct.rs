//! Reads from S3 straight through hyper, on connections that belong to one event loop.
//!
//! For a small object, the layers of object_store and reqwest take more CPU time than the kernel does. The requests that
//! are sent here have the same headers as theirs. All other requests still go through those libraries.

use std::cell::RefCell;
use std::error::Error;
use std::net::{IpAddr, SocketAddr};
use std::ops::Range;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use futures_util::Stream;
use http::header::CONTENT_RANGE;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Empty};
use hyper::body::{Body, Incoming};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use object_store::aws::AwsCredential;
use object_store::client::{HttpError, HttpErrorKind, HttpResponseBody};
use percent_encoding::utf8_percent_encode;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use url::{Host, Position, Url};

use super::signed_get::{self, Signing};
use super::{errors, odd_keys, transport};
use crate::storage::remote::addresses::Server;
use crate::storage::remote::fault::{Cause, Fault};
use crate::storage::remote::store::Attempt;

/// rustls asks its socket for only 4 KiB at a time, so a buffer of this size lies between the two.
const TLS_BUFFER: usize = 64 << 10;

type Connection = SendRequest<Empty<Bytes>>;

thread_local! {
    /// The idle connections to each server. They end with the thread, and so with the phase.
    static IDLE: RefCell<Vec<(Arc<Server>, Vec<Connection>)>> = const { RefCell::new(Vec::new()) };
    static SIGNING: RefCell<Option<Signing>> = const { RefCell::new(None) };
}

fn with_idle<T>(server: &Arc<Server>, work: impl FnOnce(&mut Vec<Connection>) -> T) -> T {
    IDLE.with_borrow_mut(|pools| {
        let index = pools.iter().position(|(known, _)| known == server).unwrap_or_else(|| {
            pools.push((server.clone(), Vec::new()));
            pools.len() - 1
        });
        work(&mut pools[index].1)
    })
}

fn fault(kind: HttpErrorKind, error: impl Error + Send + Sync + 'static) -> Fault {
    HttpError::new(kind, error).into()
}

/// A bucket at one endpoint.
pub struct DirectBucket {
    /// The value of the `Host` header.
    host: String,
    /// The endpoint's address, if its URL holds one in place of a name.
    literal_address: Option<IpAddr>,
    port: u16,
    /// The start of each object's path, which ends in `/`.
    path: String,
    tls: Option<(TlsConnector, ServerName<'static>)>,
    region: String,
    requester_pays: bool,
}

impl DirectBucket {
    /// Returns `None` if a proxy applies to the URL.
    pub fn new(bucket_url: &str, tls: &ClientConfig, region: &str, requester_pays: bool) -> Option<Self> {
        if transport::has_proxy(&bucket_url.parse().ok()?) {
            return None;
        }
        let url = Url::parse(bucket_url).ok()?;
        let (literal_address, name) = match url.host()? {
            Host::Domain(name) => (None, ServerName::try_from(name.to_owned()).ok()?),
            Host::Ipv4(address) => (Some(address.into()), IpAddr::from(address).into()),
            Host::Ipv6(address) => (Some(address.into()), IpAddr::from(address).into()),
        };
        Some(Self {
            host: url[Position::BeforeHost..Position::AfterPort].into(),
            literal_address,
            port: url.port_or_known_default()?,
            path: format!("{}/", url.path().trim_end_matches('/')),
            tls: (url.scheme() == "https").then(|| (Arc::new(tls.clone()).into(), name)),
            region: region.into(),
            requester_pays,
        })
    }

    /// The address to connect to. There is none if the endpoint's name could not be looked up.
    pub fn address_of(&self, server: &Server) -> Option<SocketAddr> {
        Some(SocketAddr::new(server.address.or(self.literal_address)?, self.port))
    }

    fn request(
        &self,
        key: &str,
        range: &Range<u64>,
        credentials: Option<Arc<AwsCredential>>,
    ) -> Attempt<Request<Empty<Bytes>>> {
        let mut path = String::with_capacity(self.path.len() + key.len());
        path.push_str(&self.path);
        path.extend(utf8_percent_encode(key, odd_keys::ENCODED));
        let host = HeaderValue::from_str(&self.host).expect("a URL's host is ASCII");
        let mut request = Request::new(Empty::new());
        *request.headers_mut() = match credentials {
            None => signed_get::headers(&host, &path, range, None)?,
            Some(credentials) => SIGNING.with_borrow_mut(|signing| {
                let second = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() as i64;
                if !signing.as_ref().is_some_and(|signing| signing.is_for(&credentials, second)) {
                    *signing = Some(Signing::new(credentials, &self.region, self.requester_pays, second)?);
                }
                signed_get::headers(&host, &path, range, signing.as_ref())
            })?,
        };
        *request.uri_mut() = path.try_into().map_err(|_| Fault::new(Cause::Permanent, "the key is too long"))?;
        Ok(request)
    }

    async fn connect(&self, address: SocketAddr) -> Attempt<Connection> {
        async fn start(socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) -> Attempt<Connection> {
            let handshake = http1::handshake(TokioIo::new(socket)).await;
            let (connection, driver) = handshake.map_err(|error| fault(HttpErrorKind::Connect, error))?;
            tokio::spawn(driver);
            Ok(connection)
        }
        let failed = |error| fault(HttpErrorKind::Connect, error);
        let socket = TcpStream::connect(address).await.map_err(failed)?;
        socket.set_nodelay(true).map_err(failed)?;
        let Some((connector, name)) = &self.tls else { return start(socket).await };
        let buffered = BufReader::with_capacity(TLS_BUFFER, socket);
        start(connector.connect(name.clone(), buffered).await.map_err(failed)?).await
    }

    /// Sends the request once. An idle connection that turns out to be closed is passed over.
    async fn send(
        &self,
        server: &Arc<Server>,
        address: SocketAddr,
        mut request: Request<Empty<Bytes>>,
    ) -> Attempt<(Response<Incoming>, Connection)> {
        while let Some(mut connection) = with_idle(server, Vec::pop) {
            if connection.ready().await.is_err() {
                continue;
            }
            match connection.try_send_request(request).await {
                Ok(response) => return Ok((response, connection)),
                Err(mut error) => match error.take_message() {
                    Some(unsent) => request = unsent,
                    None => return Err(fault(HttpErrorKind::Unknown, error.into_error())),
                },
            }
        }
        // The rare steps are boxed, so that they do not make every request's future larger.
        let mut connection = Box::pin(self.connect(address)).await?;
        let response = connection.send_request(request).await.map_err(|error| fault(HttpErrorKind::Unknown, error))?;
        Ok((response, connection))
    }

    /// Returns the offset at which the bytes end, and the bytes.
    pub async fn get(
        &self,
        (server, address): (Arc<Server>, SocketAddr),
        credentials: Option<Arc<AwsCredential>>,
        key: &str,
        range: Range<u64>,
    ) -> Attempt<(u64, DirectBody)> {
        let (response, connection) = self.send(&server, address, self.request(key, &range, credentials)?).await?;
        if !response.status().is_success() {
            let to_library_error = |error| HttpError::new(HttpErrorKind::Unknown, error);
            let response = response.map(|body| HttpResponseBody::new(body.map_err(to_library_error)));
            let refusal = Box::pin(errors::refusal(&Method::GET, response)).await;
            with_idle(&server, |idle| idle.push(connection));
            return Err(refusal);
        }
        let end = end_of_answer(&response, &range)?;
        Ok((end, DirectBody { body: response.into_body(), connection: Some(connection), server }))
    }
}

/// Checks that a response holds the range, cut off at the object's end, and returns where its bytes end.
fn end_of_answer<B>(response: &Response<B>, range: &Range<u64>) -> Attempt<u64> {
    if response.status() != StatusCode::PARTIAL_CONTENT {
        return Err(Fault::new(Cause::Permanent, "the store ignored the range of the request"));
    }
    let parse = || -> Option<[u64; 3]> {
        let text = response.headers().get(CONTENT_RANGE)?.to_str().ok()?.trim().strip_prefix("bytes ")?;
        let (ends, size) = text.split_once('/')?;
        let (first, last) = ends.split_once('-')?;
        Some([first.parse().ok()?, last.parse::<u64>().ok()?.checked_add(1)?, size.parse().ok()?])
    };
    let [start, end, size] =
        parse().ok_or_else(|| Fault::new(Cause::Permanent, "the answer has no valid `Content-Range`"))?;
    if start != range.start || end != range.end.min(size) || end <= start {
        let message = format!("the request was for the bytes {range:?}, but the answer has {:?}", start..end);
        return Err(Fault::new(Cause::Permanent, message));
    }
    Ok(end)
}

/// The bytes of a response. Its connection is used again only if the bytes are read to their end.
pub struct DirectBody {
    body: Incoming,
    connection: Option<Connection>,
    server: Arc<Server>,
}

impl Stream for DirectBody {
    type Item = Attempt<Bytes>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Self::Item>> {
        while !self.body.is_end_stream() {
            match ready!(Pin::new(&mut self.body).poll_frame(context)).map(|frame| frame.map(|frame| frame.into_data()))
            {
                Some(Ok(Ok(bytes))) => return Poll::Ready(Some(Ok(bytes))),
                Some(Ok(Err(_trailers))) => {}
                Some(Err(error)) => return Poll::Ready(Some(Err(fault(HttpErrorKind::Unknown, error)))),
                None => break,
            }
        }
        if let Some(connection) = self.connection.take() {
            with_idle(&self.server, |idle| idle.push(connection));
        }
        Poll::Ready(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_range_that_was_asked_for_is_accepted() {
        let end = |status: u16, header: &str| {
            let response = Response::builder().status(status).header(CONTENT_RANGE, header).body(()).unwrap();
            end_of_answer(&response, &(10..20)).ok()
        };
        assert_eq!(end(206, "bytes 10-19/100"), Some(20));
        assert_eq!(end(206, "bytes 10-14/15"), Some(15));
        for wrong in ["bytes 0-19/100", "bytes 10-14/100", "bytes 10-29/100", "bytes 10-4/5", "bytes */100", ""] {
            assert_eq!(end(206, wrong), None, "{wrong}");
        }
        assert_eq!(end(200, "bytes 10-19/100"), None);
    }
}
