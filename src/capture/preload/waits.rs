//! Logs when a thread waits for another, and when it wakes another. The inference finds the job's steps in those events.

use core::ffi::c_int;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::layout::kind;
use crate::{descriptor, log, rings, system};

/// How many threads wait on the semaphores and condition variables whose addresses have this hash. Python signals its
/// interpreter lock around every call, and a signal that nobody waits for is not worth a record.
static WAITERS: [AtomicU32; 1024] = [const { AtomicU32::new(0) }; 1024];

fn waiters(address: usize) -> &'static AtomicU32 {
    &WAITERS[address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - WAITERS.len().ilog2())]
}

fn wait<R>(kind: u16, call: impl FnOnce() -> R) -> R {
    let start = system::now();
    let result = call();
    let end = system::now();
    // The recording may have stopped during the wait.
    if log::is_on() {
        log::with(|writer| writer.burst(kind, start, end));
    }
    result
}

fn wait_on(kind: u16, address: usize, call: impl FnOnce() -> c_int) -> c_int {
    waiters(address).fetch_add(1, Relaxed);
    let result = wait(kind, call);
    waiters(address).fetch_sub(1, Relaxed);
    result
}

fn log_wake(time: u64) {
    log::with(|writer| writer.burst(kind::WAKE, time, time));
}

// Without descriptors, `poll` and `select` only sleep.
wrap!("poll" "__poll_chk" "ppoll" fn(descriptors: usize, count: usize, a: usize, b: usize) -> c_int, |call| {
    if count == 0 { call() } else { wait(kind::WAIT_ON_DESCRIPTORS, call) }
});

wrap!("select" "pselect" fn(count: c_int, a: usize, b: usize, c: usize, d: usize, e: usize) -> c_int, |call| {
    if count == 0 { call() } else { wait(kind::WAIT_ON_DESCRIPTORS, call) }
});

wrap!("epoll_wait" "epoll_pwait" "epoll_pwait2" fn(set: c_int, a: usize, b: usize, c: usize, d: usize) -> c_int, |call| {
    wait(kind::WAIT_ON_DESCRIPTORS, call)
});

wrap!("sem_wait" "sem_timedwait" "sem_clockwait" fn(semaphore: usize, a: usize, b: usize) -> c_int, |call| {
    wait_on(kind::WAIT_ON_SEMAPHORE, semaphore, call)
});

wrap!("pthread_cond_wait" "pthread_cond_timedwait" "pthread_cond_clockwait" fn(condition: usize, a: usize, b: usize, c: usize) -> c_int,
    |call| wait_on(kind::WAIT_ON_CONDITION, condition, call)
);

wrap!("sem_post" "pthread_cond_signal" "pthread_cond_broadcast" fn(address: usize) -> c_int, |call| {
    if waiters(address).load(Relaxed) > 0 {
        log_wake(system::now());
    }
    call()
});

wrap!("syscall" fn(number: usize, a: usize, operation: usize, c: usize, d: usize, e: usize, f: usize) -> isize, |call| {
    const WAIT: usize = 0;
    const WAKE: usize = 1;
    const WAIT_BITSET: usize = 9;
    const WAKE_BITSET: usize = 10;
    match (number, operation & 0x7f) {
        (system::FUTEX, WAIT | WAIT_BITSET) => wait(kind::WAIT_ON_CONDITION, call),
        (system::FUTEX, WAKE | WAKE_BITSET) => {
            let start = system::now();
            let woken = call();
            if woken > 0 {
                log_wake(start);
            }
            woken
        }
        (system::IO_SETUP, _) => {
            rings::report();
            call()
        }
        (system::IO_URING_SETUP, _) => {
            let ring = call();
            if ring >= 0 {
                rings::on_setup(ring as usize, operation);
            }
            ring
        }
        // The second argument counts the entries to submit.
        (system::IO_URING_ENTER, _) if operation as u32 > 0 => {
            rings::before_submit(a as u32 as usize);
            call()
        }
        (system::CLOSE | system::CLOSE_RANGE | system::DUP3, _) => {
            descriptor::forget_all();
            call()
        }
        _ => call(),
    }
});
