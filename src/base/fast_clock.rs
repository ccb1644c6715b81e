//! A cheaper way for one thread to read the clock: the CPU's time stamp counter (TSC).
//!
//! The counter bridges only about 0.1 ms after each reading of the real clock. The time can therefore never drift away
//! from the real clock, and a request that takes longer is ended by a reading of the real clock.

use std::sync::LazyLock;

use super::clock::Clock;
use super::units::Nanos;

/// The real clock is read again after this many ticks.
const MAX_BRIDGED_TICKS: u64 = 1 << 18;
/// If reading the real clock took more ticks than this, the thread was interrupted, and the reading is no anchor.
const MAX_TICKS_FOR_READING: u64 = 400;
/// The counter's rate is measured again and again, each time over at least this long.
const CALIBRATION_TIME: Nanos = Nanos(2_000_000);

/// Linux uses the counter as its own clock only if the counter has a constant rate, and is the same on all cores.
static IS_COUNTER_RELIABLE: LazyLock<bool> = LazyLock::new(|| {
    let source = std::fs::read("/sys/devices/system/clocksource/clocksource0/current_clocksource");
    cfg!(target_arch = "x86_64") && source.is_ok_and(|name| name == b"tsc\n")
});

/// A time on the real clock, and the counter's value just after it.
#[derive(Clone, Copy, Default)]
struct Anchor {
    time: Nanos,
    ticks: u64,
}

/// The default value always reads the clock that it is given, as a simulation needs.
#[derive(Default)]
pub struct FastClock {
    uses_counter: bool,
    anchor: Anchor,
    /// For how many ticks after the anchor the counter may be used. It is 0 while the anchor or the rate is unknown.
    bridged_ticks: u64,
    /// The nanoseconds of 2^32 ticks.
    rate: u64,
    calibration_start: Option<Anchor>,
    latest: Nanos,
}

impl FastClock {
    /// Uses the counter where that is safe. The clock that the other methods are given must then be the real clock.
    pub fn with_counter() -> Self {
        Self { uses_counter: *IS_COUNTER_RELIABLE, ..Self::default() }
    }

    /// Returns the time, which may lag the real clock by the time that one reading takes.
    #[inline(always)]
    pub fn now(&mut self, clock: &dyn Clock) -> Nanos {
        if self.bridged_ticks > 0 {
            // A counter that has gone backwards gives a huge difference.
            let elapsed = ticks().wrapping_sub(self.anchor.ticks);
            if elapsed < self.bridged_ticks {
                return self.not_before_latest(self.anchor.time + Nanos((elapsed * self.rate) >> 32));
            }
        }
        if self.uses_counter { self.set_anchor(clock) } else { clock.now() }
    }

    /// Returns a time that is not before any time that another thread has already read.
    #[inline]
    pub fn exactly_now(&mut self, clock: &dyn Clock) -> Nanos {
        if self.uses_counter { self.not_before_latest(clock.now()) } else { clock.now() }
    }

    #[inline(always)]
    fn not_before_latest(&mut self, time: Nanos) -> Nanos {
        self.latest = self.latest.max(time);
        self.latest
    }

    #[inline(never)]
    fn set_anchor(&mut self, clock: &dyn Clock) -> Nanos {
        let before = ticks();
        let time = clock.now();
        let anchor = Anchor { time, ticks: ticks() };
        self.bridged_ticks = 0;
        if anchor.ticks.wrapping_sub(before) <= MAX_TICKS_FOR_READING {
            self.calibrate(anchor);
            self.anchor = anchor;
            self.bridged_ticks = if self.rate > 0 { MAX_BRIDGED_TICKS } else { 0 };
        }
        self.not_before_latest(time)
    }

    fn calibrate(&mut self, anchor: Anchor) {
        let start = *self.calibration_start.get_or_insert(anchor);
        let time = anchor.time - start.time;
        if time >= CALIBRATION_TIME {
            let ticks = anchor.ticks.wrapping_sub(start.ticks).max(1);
            let rate = (u128::from(time.get()) << 32) / u128::from(ticks);
            // No counter runs below 250 MHz or above 16 GHz, so such a rate means that the counter has jumped.
            self.rate = if (1 << 28..1 << 34).contains(&rate) { rate as u64 } else { 0 };
            self.calibration_start = Some(anchor);
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
#[inline(always)]
fn ticks() -> u64 {
    // SAFETY: every x86-64 CPU has this instruction, and it touches no memory.
    unsafe { std::arch::x86_64::_rdtsc() }
}

#[cfg(not(target_arch = "x86_64"))]
fn ticks() -> u64 {
    0
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::clock::RealClock;

    #[test]
    fn the_time_stays_with_the_real_clock_and_never_goes_back() {
        let (real, mut fast) = (RealClock::start(), FastClock::with_counter());
        let end = real.now() + CALIBRATION_TIME * 10;
        let margin = Nanos(500);
        let mut previous = Nanos::ZERO;
        while previous < end {
            let (before, time, after) = (real.now(), fast.now(&real), real.now());
            assert!(before <= time + margin && time <= after + margin, "{time:?} is not in {before:?}..{after:?}");
            assert!(previous <= time);
            previous = time;
        }
    }

    #[test]
    fn a_counter_that_has_jumped_is_not_used() {
        let mut fast = FastClock::default();
        let mut rate_after = |millis, ticks| {
            fast.calibrate(Anchor { time: Nanos::MILLISECOND * millis, ticks });
            fast.rate
        };
        assert_eq!(rate_after(0, 1_000_000), 0);
        assert_eq!(rate_after(10, 21_000_000), 1 << 31);
        assert_eq!(rate_after(20, 5), 0);
        assert_eq!(rate_after(30, 40_000_005), 1 << 30);
    }
}
