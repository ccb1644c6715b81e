//! Decides whether a failed request is retried, and after how long.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use super::fault::{Cause, Fault};
use crate::base::human;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const MAX_PAUSE: Duration = Duration::from_secs(10);
/// The longest pause after throttling, unless many requests wait. A longer pause would leave the store idle after it
/// has recovered, and the result would blame the store for that time.
const MAX_THROTTLED_PAUSE: Duration = Duration::from_secs(1);
/// The longest pause grows by this much for each throttled request, so that all together retry about 300 times a
/// second.
const PAUSE_PER_THROTTLED_REQUEST: Duration = Duration::from_millis(4);
/// For each of the storage's `retries`, the store may throttle every request for this long.
const PATIENCE_PER_RETRY: Duration = Duration::from_secs(5);
/// A request fails after this much throttling, even if the store accepts other requests.
const MAX_THROTTLED_TIME: Duration = Duration::from_secs(600);
/// A `Retry-After` of up to this length is waited for, however few `retries` the storage has.
const ACCEPTED_RETRY_AFTER: Duration = Duration::from_secs(60);

/// What the other requests to the same store are doing.
#[derive(Clone, Copy, Default)]
pub struct OtherRequests {
    /// A number that changes whenever a request succeeds or moves bytes.
    pub progress: u64,
    /// The number of requests that have been throttled, and have not ended yet.
    pub throttled: u32,
}

/// The failures of one request so far.
pub struct Backoff {
    retries: u32,
    attempts: u32,
    /// The failures other than throttling since the request last made progress.
    failures: u32,
    throttling: Option<Throttling>,
}

struct Throttling {
    start: Instant,
    refusals: u32,
    /// The last value of [`OtherRequests::progress`], and when it was first seen.
    progress: (u64, Instant),
}

impl Backoff {
    pub fn new(retries: u32) -> Self {
        Self { retries, attempts: 0, failures: 0, throttling: None }
    }

    /// Forgets the earlier failures, because the request has moved bytes since.
    pub fn reset(&mut self) {
        self.failures = 0;
        self.throttling = None;
    }

    /// Returns the pause before the next attempt. The error is the end of the message with which the request fails.
    pub fn after(&mut self, fault: &Fault, others: OtherRequests, now: Instant) -> Result<Duration, String> {
        self.attempts += 1;
        let attempts = if self.attempts > 1 { format!(", after {} attempts", self.attempts) } else { String::new() };
        if !fault.is_retryable() {
            return Err(attempts);
        }
        let retries = self.retries;
        let give_up = |reason: &str| format!("{attempts}{reason}; to wait longer, raise `retries` (now {retries})");
        let patience = PATIENCE_PER_RETRY * retries;
        let asked = fault.retry_after.unwrap_or_default();
        if asked > patience.max(ACCEPTED_RETRY_AFTER) {
            return Err(give_up(&format!("; the store asks for a pause of {}", human::seconds(asked.as_secs_f64()))));
        }
        if fault.cause != Cause::Throttled || retries == 0 {
            if self.failures >= retries {
                return Err(give_up(""));
            }
            self.failures += 1;
            return Ok(asked + pause(self.failures, MAX_PAUSE));
        }
        let first = Throttling { start: now, refusals: 0, progress: (others.progress, now) };
        let throttling = self.throttling.get_or_insert(first);
        throttling.refusals += 1;
        if throttling.progress.0 != others.progress {
            throttling.progress = (others.progress, now);
        }
        if now - throttling.progress.1 >= patience {
            let time = human::seconds(patience.as_secs_f64());
            return Err(give_up(&format!("; the store has throttled every request for {time}")));
        }
        if now - throttling.start >= MAX_THROTTLED_TIME {
            let time = human::seconds(MAX_THROTTLED_TIME.as_secs_f64());
            return Err(format!("{attempts}; the store has throttled this request for {time}"));
        }
        let longest = (PAUSE_PER_THROTTLED_REQUEST * others.throttled).clamp(MAX_THROTTLED_PAUSE, MAX_PAUSE);
        let own_pause = pause(throttling.refusals, longest);
        // After a `Retry-After`, only a little jitter is added.
        Ok(own_pause.max(asked + own_pause / 10))
    }
}

/// An exponential backoff. Jitter picks from half to all of it, so that workers do not retry together.
fn pause(failures: u32, longest: Duration) -> Duration {
    let chance = RandomState::new().hash_one(failures) as f64 / u64::MAX as f64;
    (FIRST_PAUSE * (1 << (failures - 1).min(16))).min(longest).mul_f64(0.5 + chance / 2.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds for which a request is retried under throttling, and the end of its error.
    fn throttled_for(fault: &Fault, progress_per_attempt: u64) -> (u64, String) {
        let start = Instant::now();
        let mut now = start;
        let mut backoff = Backoff::new(6);
        let mut others = OtherRequests::default();
        loop {
            others.progress += progress_per_attempt;
            match backoff.after(fault, others, now) {
                Ok(pause) => now += pause,
                Err(reason) => return ((now - start).as_secs(), reason),
            }
        }
    }

    #[test]
    fn throttling_ends_a_request_only_after_a_long_time() {
        let fault = Fault::new(Cause::Throttled, "");
        let (seconds, reason) = throttled_for(&fault, 0);
        assert_eq!(seconds, 30);
        assert!(reason.ends_with("every request for 30 s; to wait longer, raise `retries` (now 6)"), "{reason}");
        assert_eq!(throttled_for(&fault, 1).0, 600);
    }

    #[test]
    fn a_retry_after_is_waited_for_unless_it_is_very_long() {
        let asking =
            |seconds| Fault { retry_after: Some(Duration::from_secs(seconds)), ..Fault::new(Cause::Throttled, "") };
        assert_eq!(throttled_for(&asking(45), 0).0, 45);
        assert_eq!(throttled_for(&asking(3600), 0).0, 0);
    }

    #[test]
    fn progress_resets_the_count_of_retries() {
        let mut backoff = Backoff::new(1);
        let fail = |backoff: &mut Backoff| {
            backoff.after(&Fault::new(Cause::Reset, ""), OtherRequests::default(), Instant::now())
        };
        assert!(fail(&mut backoff).is_ok());
        backoff.reset();
        assert!(fail(&mut backoff).is_ok());
        assert_eq!(fail(&mut backoff).unwrap_err(), ", after 3 attempts; to wait longer, raise `retries` (now 1)");
    }
}
