//! Messages to a thread that may be waiting for something else as well.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};
use std::task::Waker;

use crate::base::sync::locked;

pub struct Mailbox<T> {
    messages: Mutex<Vec<T>>,
    /// Lets the owner skip the lock while the mailbox is empty.
    has_mail: AtomicBool,
    waker: OnceLock<Waker>,
}

impl<T> Mailbox<T> {
    pub fn new() -> Self {
        Self { messages: Mutex::new(Vec::new()), has_mail: AtomicBool::new(false), waker: OnceLock::new() }
    }

    /// The owner calls this before anyone can post.
    pub fn set_waker(&self, waker: Waker) {
        _ = self.waker.set(waker);
    }

    /// Wakes the owner, which has set its waker.
    pub fn waker(&self) -> Waker {
        self.waker.get().expect("the owner has set it").clone()
    }

    pub fn post(&self, message: T) {
        locked(&self.messages).push(message);
        if !self.has_mail.swap(true, Ordering::AcqRel) {
            self.wake();
        }
    }

    pub fn wake(&self) {
        self.waker.get().inspect(|waker| waker.wake_by_ref());
    }

    pub fn take(&self, out: &mut Vec<T>) {
        if self.has_mail.load(Ordering::Acquire) {
            self.has_mail.swap(false, Ordering::AcqRel);
            out.append(&mut locked(&self.messages));
        }
    }
}
