//! The life of a request: it is issued, completes in any order, and is then retired in the order of issue.

use std::io;

use super::compute::Computation;
use super::count::Done;
use super::{Context, Step, Stop, Worker, errors};
use crate::base::host;
use crate::base::units::Nanos;
use crate::engine::epoch::{Halt, Message};
use crate::engine::report::StopPoint;
use crate::format::{Corruption, DecodeJob, Decoded, Members, Slice, guarded};
use crate::lang::spec::{Verb, Word};
use crate::storage::remote::Abandoned;
use crate::storage::{Buffer, Completion, Request, Tag, Transfer};

/// While one request is stuck, at most this many requests wait to be retired.
const MAX_UNRETIRED: usize = 8192;

pub struct InFlight {
    slice: Slice,
    /// The ranges that were coalesced into this request, if they are to be decoded.
    members: Option<Members>,
    /// The position of the first sample that this request completes.
    position: u64,
    is_index: bool,
    /// What storage is asked for: the slice, padded for direct I/O.
    start: u64,
    len: u64,
    moved: u64,
    due: Nanos,
    submitted: Nanos,
    is_complete: bool,
    /// Kept after completion only if the bytes are needed.
    buffer: Option<Buffer>,
}

/// What a worker is doing with samples that have arrived. The worker issues no request until it is `Idle` again.
pub enum Processing {
    Idle,
    Decoding {
        samples: u64,
        position: u64,
    },
    /// The phase reads inline, and these samples are preprocessed only when a step asks for them.
    Deferred {
        samples: u64,
        position: u64,
    },
    /// The worker spends CPU time on its event loop's thread, or waits for a slice of that time on the pool.
    /// The samples are in the worker's extras.
    Computing,
    ComputingElsewhere,
    /// The worker sleeps, or its computing is simulated. The first of `samples` is ready at `until`.
    Preprocessing {
        samples: u64,
        position: u64,
        until: Nanos,
    },
}

impl Worker {
    /// Issues the cursor's request, once the queue, the window, the file and the rate allow it.
    #[inline(always)]
    pub(super) fn issue(&mut self, cx: &mut Context) -> Step {
        if self.buffers_held >= cx.phase.depth || self.requests.len() >= MAX_UNRETIRED {
            return Err(Stop::Blocked);
        }
        self.admit(self.cursor.slice().works_on, cx)?;
        self.open(self.cursor.piece().file, self.cursor.slice().object, cx)?;
        self.read_known_index(cx)?;
        if self.file.awaits_first_request && self.split_first_request(cx) {
            return Ok(());
        }
        self.await_rate(self.cursor.slice().len, cx)?;
        let position = self.position;
        let completes = self.cursor.slice().completes;
        self.position += completes;
        self.admitted -= completes;
        self.start_request(None, position, cx)?;
        self.advance_cursor(cx)
    }

    /// Applies `first_request`, and returns whether that has changed the cursor's request.
    #[inline(never)]
    fn split_first_request(&mut self, cx: &Context) -> bool {
        self.file.awaits_first_request = false;
        cx.phase.wanted.first_request.is_some_and(|len| self.cursor.split_request(len.get()))
    }

    #[inline(never)]
    pub(super) fn request_index(&mut self, offset: u64, len: u64, cx: &mut Context) -> Step {
        // `footer_request` leaves the first request for data as it is.
        self.file.awaits_first_request &= cx.phase.wanted.footer_request.is_some();
        let mut slice = Slice::of_index(offset, len);
        slice.object = self.file.object;
        self.start_request(Some(&slice), 0, cx)
    }

    /// Starts a read of this slice of an `index`, or else the cursor's request.
    #[inline(always)]
    fn start_request(&mut self, index: Option<&Slice>, position: u64, cx: &mut Context) -> Step {
        let is_index = index.is_some();
        let Slice { object, offset, len: wanted_len, .. } = *index.unwrap_or_else(|| self.cursor.slice());
        let mask = cx.state.context.alignment - 1;
        let start = offset & !mask;
        let len = ((offset + wanted_len + mask) & !mask) - start;
        let held = if cx.state.context.hooks.sampled_ranks.is_some() && !is_index { 0 } else { len as usize };
        let mut buffer =
            cx.resources.take_buffer(held).map_err(|error| self.request_fault("get memory for", &error, cx))?;
        if let Some(encoder) = self.cursor.encoder() {
            encoder.fill(object, start, &mut buffer[..held]);
            self.note_write(cx);
        }
        let tag =
            Tag { worker: self.address.worker, ticket: self.first_ticket.wrapping_add(self.requests.len() as u32) };
        let submitted = cx.tick();
        let due = self.scheduled.take_if(|_| !is_index).map_or(submitted, |due| due.min(submitted));
        let transfer = Transfer { offset: start, buffer, at: 0, len: len as usize, is_data: !is_index };
        let mut completion = cx.resources.backend.submit(tag, Request::Transfer(transfer));
        if completion.is_some() {
            cx.tick();
        }
        let keeps_bytes = is_index || self.file.decoder.is_some();
        let slice = index.unwrap_or_else(|| self.cursor.slice());
        // A request that is already done, with none before it and nothing to decode, need not join the queue.
        if let Some(Completion { result: Ok(moved), buffer, .. }) = &mut completion
            && *moved == len
            && !keeps_bytes
            && self.requests.is_empty()
            && let Some(buffer) = buffer.take()
        {
            let completes = slice.completes;
            let done = Done::of(slice, is_index, len, due, submitted);
            cx.resources.return_buffer(buffer);
            self.count(done, cx);
            self.preprocess(completes, position, cx.resources.now, cx);
            return Ok(());
        }
        let request = InFlight {
            slice: *slice,
            members: if keeps_bytes && !is_index { self.cursor.members().cloned() } else { None },
            position,
            is_index,
            start,
            len,
            moved: 0,
            due,
            submitted,
            is_complete: false,
            buffer: None,
        };
        // Most workers have one request in flight, and a host may have 100,000 workers.
        if self.requests.capacity() == 0 {
            self.requests.reserve_exact(1);
        }
        self.requests.push_back(request);
        self.buffers_held += 1;
        completion.take().map_or(Ok(()), |completion| self.complete(completion, cx))
    }

    #[inline]
    fn submit(&self, ticket: u32, transfer: Transfer, cx: &mut Context) -> Option<Completion> {
        let completion =
            cx.resources.backend.submit(Tag { worker: self.address.worker, ticket }, Request::Transfer(transfer))?;
        cx.tick();
        Some(completion)
    }

    fn request_fault(&self, action: &str, error: &io::Error, cx: &Context) -> Stop {
        self.fail(cx, self.faults(cx).io(action, &self.path(cx), error))
    }

    /// Ends the phase without a read that outlasted its `duration`. The read's time counts, and its bytes do not.
    fn abandon_request(&mut self, index: usize, cx: &mut Context) {
        let request = &mut self.requests[index];
        let submitted = request.submitted;
        request.is_complete = true;
        self.buffers_held -= 1;
        self.counters.io_time += cx.resources.now - submitted;
        self.note_if_slow(submitted, cx);
        self.has_abandoned = true;
        let unit = self.cursor.unit();
        self.extras().stop_point.get_or_insert(StopPoint { unit, pieces: 0, offset: 0 });
        cx.is_capped = true;
        cx.state.halt(Halt::Capped);
    }

    /// Ends a request that has failed. Its time counts, and its bytes do not.
    #[cold]
    fn fail_request(&mut self, index: usize, fault: Stop, kind: Option<String>, cx: &mut Context) -> Stop {
        let request = &mut self.requests[index];
        request.is_complete = true;
        let submitted = request.submitted;
        self.buffers_held -= 1;
        self.counters.io_time += cx.resources.now - submitted;
        self.count_error(fault, kind, submitted, cx)
    }

    pub(super) fn complete_request(&mut self, mut completion: Completion, cx: &mut Context) -> Step {
        let ticket = completion.tag.ticket;
        let index = ticket.wrapping_sub(self.first_ticket) as usize;
        // Storage may move less than was asked for; the rest is then asked for again.
        let buffer = loop {
            let (moved, was_interrupted) = match completion.result {
                Ok(moved) => (moved, false),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => (0, true),
                Err(error) if error.get_ref().is_some_and(|inner| inner.is::<Abandoned>()) => {
                    self.abandon_request(index, cx);
                    return Ok(());
                }
                Err(error) => {
                    let fault = self.request_fault(cx.phase.verb.word(), &error, cx);
                    return Err(self.fail_request(index, fault, errors::kind(&error), cx));
                }
            };
            let (request, buffer) =
                (&mut self.requests[index], completion.buffer.expect("a transfer returns its buffer"));
            request.moved += moved;
            let (reached, needed) = (request.start + request.moved, request.slice.offset + request.slice.len);
            if reached >= needed {
                break buffer;
            }
            // A direct read stops short of a boundary only at the end of the file.
            if (moved == 0 && !was_interrupted) || !reached.is_multiple_of(cx.state.context.alignment) {
                let fault = match cx.phase.verb {
                    Verb::Read => self.fail(cx, self.faults(cx).short(&self.path(cx), needed)),
                    _ => self.request_fault("write", &io::ErrorKind::WriteZero.into(), cx),
                };
                return Err(self.fail_request(index, fault, Some(format!("short_{}", cx.phase.verb)), cx));
            }
            let rest = Transfer {
                is_data: !request.is_index,
                offset: reached,
                buffer,
                at: request.moved as usize,
                len: (request.len - request.moved) as usize,
            };
            self.counters.overhead_requests += 1;
            let Some(next) = self.submit(ticket, rest, cx) else { return Ok(()) };
            completion = next;
        };

        let request = &mut self.requests[index];
        request.is_complete = true;
        let InFlight { slice, is_index, moved, due, submitted, .. } = *request;
        if is_index || self.file.decoder.is_some() {
            request.buffer = Some(buffer);
        } else {
            self.release(buffer, cx);
        }
        self.count(Done::of(&slice, is_index, moved, due, submitted), cx);
        Ok(())
    }

    fn release(&mut self, buffer: Buffer, cx: &mut Context) {
        self.buffers_held -= 1;
        cx.resources.return_buffer(buffer);
    }

    /// Decodes and preprocesses what has arrived, and hands the samples to the rank.
    pub(super) fn retire(&mut self, cx: &mut Context) -> Step {
        loop {
            match self.processing {
                Processing::Idle => {}
                Processing::Deferred { samples, position } => {
                    if self.waits_for_step(cx) {
                        return Err(Stop::Blocked);
                    }
                    self.processing = Processing::Idle;
                    self.preprocess(samples, position, cx.resources.now, cx);
                    continue;
                }
                Processing::Decoding { .. } | Processing::ComputingElsewhere => return Err(Stop::Blocked),
                Processing::Computing => {
                    self.compute(cx)?;
                    continue;
                }
                Processing::Preprocessing { samples, position, until } => {
                    self.sleep(until, cx)?;
                    self.processing = Processing::Idle;
                    if cx.resources.now >= until {
                        let ready = cx.ready_after_sleep(samples);
                        self.deliver(ready, position, until, cx);
                        self.preprocess(samples - ready, position + ready, until, cx);
                    }
                    continue;
                }
            }
            let Some(mut request) = self.requests.pop_front_if(|request| request.is_complete) else { return Ok(()) };
            self.first_ticket = self.first_ticket.wrapping_add(1);
            let InFlight { slice, position, .. } = request;
            if self.has_abandoned {
                request.buffer.into_iter().for_each(|buffer| self.release(buffer, cx));
                continue;
            }
            let job = match request.buffer.take() {
                Some(buffer) => self.decode(&request, buffer, cx)?,
                None => None,
            };
            match job {
                Some(job) => self.decode_elsewhere(job, slice.completes, position, cx),
                None => self.preprocess(slice.completes, position, self.counters.finished_at, cx),
            }
        }
    }

    fn decode(&mut self, request: &InFlight, buffer: Buffer, cx: &mut Context) -> Step<Option<DecodeJob>> {
        let bytes = |slice: &Slice| &buffer[(slice.offset - request.start) as usize..][..slice.len as usize];
        let job = match &mut self.file.decoder {
            Some(decoder) if !request.is_index => {
                let extras = &mut **self.extras.get_or_insert_default();
                let mut accept =
                    |slice: Slice| decoder.accept(&slice, bytes(&slice), &mut extras.array, &mut extras.decoded);
                let job = match &request.members {
                    Some(members) => {
                        let jobs = members
                            .within(request.slice.offset, request.slice.len)
                            .filter_map(|slice| accept(slice).transpose());
                        jobs.collect::<Result<_, _>>().map(in_turn)
                    }
                    None => accept(request.slice),
                };
                job.map_err(|corruption| self.damaged(corruption, cx))?
            }
            _ => self.feed_index(request.slice.offset, bytes(&request.slice), cx).map(|()| None)?,
        };
        self.release(buffer, cx);
        let before = cx.resources.now;
        self.counters.finished_at = cx.tick();
        if !request.is_index {
            self.extras().decode_time += cx.resources.now - before;
        }
        Ok(job)
    }

    pub(super) fn damaged(&self, corruption: Corruption, cx: &Context) -> Stop {
        // Chunks are decoded together, so the object that is open need not be the damaged one.
        let files = &cx.state.schedule.files;
        let path = match self.file.index.filter(|_| files.format.is_folder()) {
            Some(file) => cx.state.context.folder.join(files.stem(file)),
            None => self.path(cx),
        };
        self.fail(cx, self.faults(cx).damaged(&path, corruption))
    }

    fn decode_elsewhere(&mut self, job: DecodeJob, samples: u64, position: u64, cx: &Context) {
        self.processing = Processing::Decoding { samples, position };
        let mailboxes = cx.state.mailboxes.clone();
        let address = self.address;
        rayon::spawn(move || {
            let start = host::thread_time();
            let outcome = guarded(job);
            mailboxes.event_loops[address.event_loop as usize].post(Message::Decoded(
                address.worker,
                outcome,
                host::thread_time() - start,
            ));
        });
    }

    pub fn decoded(&mut self, outcome: Result<Decoded, Corruption>, time: Nanos, cx: &mut Context) -> Step {
        self.extras().pool_time += time;
        self.extras().decode_time += time;
        let decoded = outcome.map_err(|corruption| self.damaged(corruption, cx))?;
        self.extras().decoded.add(decoded);
        if let Processing::Decoding { samples, position } = std::mem::replace(&mut self.processing, Processing::Idle) {
            self.counters.finished_at = cx.resources.now;
            self.preprocess(samples, position, cx.resources.now, cx);
        }
        Ok(())
    }

    /// Starts `preprocess`. Each sleep counts from the end of the last, so that late wake-ups do not add up.
    #[inline(always)]
    fn preprocess(&mut self, samples: u64, position: u64, from: Nanos, cx: &mut Context) {
        match cx.phase.preprocess {
            _ if samples == 0 => {}
            None => self.deliver(samples, position, from, cx),
            Some(_) => self.start_preprocess(samples, position, from, cx),
        }
    }

    #[inline(never)]
    fn start_preprocess(&mut self, samples: u64, position: u64, from: Nanos, cx: &mut Context) {
        match cx.phase.preprocess {
            None => {}
            Some(_) if self.waits_for_step(cx) => self.processing = Processing::Deferred { samples, position },
            Some(_) if let Some(processing) = self.simulate_part(samples, position, from, cx) => {
                self.processing = processing
            }
            Some(time) => {
                let key = cx.state.preprocess_key.child(self.global_rank(cx)).child(self.cursor.unit());
                let context = &cx.state.context;
                self.processing = if context.clock.is_real() && !cx.phase.preprocess_sleeps {
                    self.extras().computation = Some(Computation { samples, position, from, time, key });
                    Processing::Computing
                } else {
                    let time = time.draw_time(key, position);
                    let cores = context.hooks.modelled_cores.as_ref();
                    let until = cores.map_or(from + time, |cores| cores.finish(self.rank, from, time));
                    Processing::Preprocessing { samples, position, until }
                };
            }
        }
    }

    #[inline(always)]
    pub(super) fn deliver(&mut self, samples: u64, position: u64, time: Nanos, cx: &mut Context) {
        self.counters.samples += samples;
        if cx.state.steps > 0 {
            self.counters.read_until = cx.state.epoch_time(time);
        }
        self.hand_over(samples, position, time, cx);
    }

    /// Passes samples on to the rank or to the service, without counting them as read.
    #[inline(always)]
    pub(super) fn hand_over(&mut self, samples: u64, position: u64, time: Nanos, cx: &mut Context) {
        cx.resources.meter.add_samples(samples);
        if let Some(service) = &cx.state.service {
            self.leave_in_outbox(samples, service, cx);
        } else if cx.windows.get(self.rank).is_some_and(|rank| rank.deliver(samples, position, time)) {
            cx.state.mailboxes.stepper.post(self.rank as u32);
        }
    }
}

fn in_turn(jobs: Vec<DecodeJob>) -> Option<DecodeJob> {
    let add = |mut total: Decoded, job: DecodeJob| job().map(|decoded| total.add(decoded)).map(|()| total);
    (!jobs.is_empty()).then(|| Box::new(move || jobs.into_iter().try_fold(Decoded::default(), add)) as DecodeJob)
}
