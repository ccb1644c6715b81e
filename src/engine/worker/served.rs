//! A worker as one thread of a service worker. It takes splits from the outbox, and leaves its samples there.

use super::requests::Processing;
use super::{Context, Step, Stop, Worker};
use crate::base::random::Distribution;
use crate::base::units::Nanos;
use crate::engine::service::{NextSplit, ServiceState};

/// What a thread of a service remembers.
#[derive(Default)]
pub struct Served {
    /// When the thread began its split, moved later by the time for which a full buffer held it up.
    split_start: Option<Nanos>,
    held_since: Option<Nanos>,
    /// The time that the thread's previous split took.
    previous_time: Nanos,
    /// The samples that the thread has finished since it last looked for room in the buffer.
    finished_samples: u64,
    /// In a simulation, the samples that the thread has reserved a core for and has not begun.
    reserved_samples: u64,
    /// The decoded bytes that the outbox has been told of.
    reported_bytes: u64,
}

impl Worker {
    /// Returns the next split, or `None` if no split is left.
    #[cold]
    pub(super) fn claim_split(&mut self, service: &ServiceState, cx: &mut Context) -> Step<Option<u64>> {
        if self.is_held_by_window {
            return Err(Stop::Blocked);
        }
        let now = cx.tick();
        let served = &mut self.extras().served;
        let finished = served.split_start.take();
        if let Some(start) = finished {
            served.previous_time = now.saturating_sub(start);
        }
        match service.update(self.rank, now, |outbox| outbox.next_split(self.address, finished.is_some())) {
            NextSplit::Take(split) => {
                self.extras().served.split_start = Some(now + self.lag(cx));
                Ok(Some(split))
            }
            NextSplit::NoneLeft => Ok(None),
            NextSplit::Wait => {
                self.is_held_by_window = true;
                Err(Stop::Blocked)
            }
        }
    }

    /// How long a straggler sleeps on its new split, so that each split takes `slowdown` times as long.
    fn lag(&mut self, cx: &Context) -> Nanos {
        let stragglers = cx.state.context.hooks.service.as_ref().map_or(0, |service| service.stragglers);
        match &cx.phase.service {
            Some(service) if self.global_rank(cx) < stragglers => {
                Nanos::round(self.extras().served.previous_time.as_f64() * (service.slowdown - 1.0))
            }
            _ => Nanos::ZERO,
        }
    }

    /// The time at which the thread may begin the split that it has just taken.
    pub(super) fn split_start(&mut self) -> Nanos {
        self.extras().served.split_start.unwrap_or_default()
    }

    /// Whether the thread must wait for room in the buffer. If so, the thread is woken when there is room.
    #[cold]
    pub(super) fn waits_for_buffer(&mut self, service: &ServiceState, cx: &Context) -> bool {
        let now = cx.resources.now;
        let served = &mut self.extras().served;
        if let Some(since) = served.held_since.take() {
            served.split_start = served.split_start.map(|start| start + now.saturating_sub(since));
            return false;
        }
        let samples = std::mem::take(&mut served.finished_samples);
        let is_held = service.update(self.rank, now, |outbox| outbox.hold_if_full(self.address, samples));
        self.extras().served.held_since = is_held.then_some(now);
        is_held
    }

    #[cold]
    pub(super) fn leave_in_outbox(&mut self, samples: u64, service: &ServiceState, cx: &Context) {
        let extras = self.extras();
        extras.served.finished_samples += samples;
        let decoded = extras.decoded.bytes - std::mem::replace(&mut extras.served.reported_bytes, extras.decoded.bytes);
        service.update(self.rank, cx.resources.now, |outbox| outbox.add_samples(samples, decoded));
    }

    /// Simulates the CPU time of the next part of `samples`. One event for each sample would make a simulation slow.
    pub(super) fn simulate_part(
        &mut self,
        samples: u64,
        position: u64,
        from: Nanos,
        cx: &Context,
    ) -> Option<Processing> {
        let hooks = &cx.state.context.hooks;
        let (context, service) = hooks.service.as_ref().zip(cx.state.service.as_ref())?;
        hooks.sampled_ranks.as_ref()?;
        let key = cx.state.preprocess_key.child(self.cursor.unit());
        let preprocess = cx.phase.preprocess?;
        let time_of = |count: u64| {
            let drawn = match preprocess {
                Distribution::Fixed(time) => Nanos(time).saturating_mul(count),
                time => (position..position + count).map(|sample| time.draw_time(key, sample)).sum(),
            };
            drawn.saturating_add(context.sample_time.saturating_mul(count))
        };
        let on_core = |time: Nanos| Nanos::round(time.as_f64() * context.cpu_factor);
        let mut start = from;
        if self.extras().served.reserved_samples == 0 {
            self.extras().served.reserved_samples = samples;
            start = service.outbox(self.rank, from).reserve_core(from, on_core(time_of(samples)));
        }
        let part = samples.min(service.simulated_part);
        let time = time_of(part);
        let extras = self.extras();
        extras.served.reserved_samples -= part;
        if !cx.phase.preprocess_sleeps {
            extras.preprocess_time += time;
        }
        Some(Processing::Preprocessing { samples, position, until: start.saturating_add(on_core(time)) })
    }
}

impl Context<'_> {
    /// How many of `samples` are ready when a sleep for `preprocess` ends.
    pub(super) fn ready_after_sleep(&self, samples: u64) -> u64 {
        match &self.state.service {
            Some(service) if self.state.context.hooks.sampled_ranks.is_some() => samples.min(service.simulated_part),
            _ => 1,
        }
    }
}
