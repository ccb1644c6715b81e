//! Reads ranges of one object. A response that breaks off is resumed where it ended.

use std::io;
use std::time::{Duration, Instant};

use futures_util::TryStreamExt;

use super::attempts::{Attempts, silence};
use super::client::Client;
use super::fault::{Cause, Fault};
use super::metrics::SizeClass;
use super::store::Object;
use crate::base::human;

/// A body that brings fewer bytes than this within the timeout has timed out.
const MIN_PROGRESS: u64 = 4096;
/// An attempt at a short range has made progress if it brought the range's length divided by this number.
const MAX_RESUMES_OF_SHORT_RANGE: u64 = 64;
/// How long a read may still take once a phase's `duration` has passed.
const GRACE_AFTER_DEADLINE: Duration = Duration::from_secs(2);

/// The payload of an `io::Error` for a read that was abandoned because its phase's `duration` had passed.
#[derive(Debug)]
pub struct Abandoned;

impl std::fmt::Display for Abandoned {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("the store was still answering long after the phase's `duration`")
    }
}

impl std::error::Error for Abandoned {}

pub struct Reader {
    pub(super) client: Client,
    pub(super) key: String,
    pub(super) object: Box<dyn Object>,
}

impl Reader {
    pub async fn len(&self) -> io::Result<u64> {
        match self.object.known_len() {
            Some(len) => Ok(len),
            None => self.client.len(&self.key).await,
        }
    }

    /// Gives `take` each piece with its distance from `offset`. Fewer than `len` bytes come only at the object's end.
    pub async fn read(&self, offset: u64, len: u64, take: impl FnMut(usize, &[u8])) -> io::Result<u64> {
        let read = self.read_to_end(offset, len, take);
        let Some(deadline) = self.client.metrics.deadline() else { return read.await };
        let limit = deadline.saturating_duration_since(Instant::now()) + GRACE_AFTER_DEADLINE;
        tokio::time::timeout(limit, read).await.unwrap_or_else(|_| Err(io::Error::other(Abandoned)))
    }

    async fn read_to_end(&self, offset: u64, len: u64, mut take: impl FnMut(usize, &[u8])) -> io::Result<u64> {
        if len == 0 {
            // HTTP has no empty range.
            return self.len().await.map(|_| 0);
        }
        let client = &self.client;
        let timeout = client.connection().timeout;
        let mut at = offset;
        let mut range_len = len;
        let mut attempts = Attempts::new(client, None);
        loop {
            attempts.await_leases().await?;
            let from = at;
            let attempt = async {
                let (end, mut body) =
                    attempts.run(0, self.object.get(attempts.endpoint_index, at..offset + len)).await?;
                range_len = end.saturating_sub(offset);
                // The time and the offset at which the body last showed real progress.
                let mut mark = (Instant::now(), at);
                while at < end {
                    if at - mark.1 >= MIN_PROGRESS {
                        mark = (Instant::now(), at);
                        client.note_progress();
                    } else if mark.0.elapsed() > timeout {
                        let time = human::seconds(timeout.as_secs_f64());
                        return Err(Fault::new(Cause::Timeout, format!("less than 4 KiB came in {time}")));
                    }
                    let piece = match tokio::time::timeout(timeout, body.try_next()).await {
                        Ok(Ok(Some(piece))) => piece,
                        Ok(Err(fault)) if fault.cause != Cause::Reset => return Err(fault),
                        Ok(_) => return Err(Fault::new(Cause::Truncated, "the answer ended too soon")),
                        Err(_) => return Err(silence(timeout)),
                    };
                    if piece.len() as u64 > end - at {
                        return Err(Fault::new(Cause::Permanent, "the answer is longer than its range"));
                    }
                    if at == from {
                        client.metrics.first_byte(attempts.elapsed());
                    }
                    take((at - offset) as usize, &piece);
                    at += piece.len() as u64;
                }
                // A connection is used again only once its answer has been read out.
                _ = tokio::time::timeout(timeout, body.try_next()).await;
                Ok(())
            };
            let outcome =
                attempt.await.or_else(|fault| if fault.cause == Cause::PastEnd { Ok(()) } else { Err(fault) });
            if at - from >= (range_len / MAX_RESUMES_OF_SHORT_RANGE).clamp(1, MIN_PROGRESS) {
                attempts.reset_retries();
            }
            if attempts.judge(outcome, SizeClass::of_download(at - from)).await?.is_some() {
                return Ok(at - offset);
            }
        }
    }

    pub async fn read_into(&self, offset: u64, out: &mut [u8]) -> io::Result<usize> {
        let len = out.len() as u64;
        self.read(offset, len, |at, piece| out[at..][..piece.len()].copy_from_slice(piece))
            .await
            .map(|len| len as usize)
    }
}
