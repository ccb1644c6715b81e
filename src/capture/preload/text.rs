//! Paths that are put together on the stack.

use core::ffi::{CStr, c_char, c_int};
use core::mem::MaybeUninit;

use crate::system::{self, AT_FDCWD};

pub const MAX_TEXT_BYTES: usize = 4096;

/// Text that does not fit is cut off.
pub struct Text {
    bytes: [MaybeUninit<u8>; MAX_TEXT_BYTES],
    length: usize,
}

impl Text {
    #[inline(always)]
    pub const fn new() -> Self {
        Self { bytes: [const { MaybeUninit::uninit() }; MAX_TEXT_BYTES], length: 0 }
    }

    pub fn get(&self) -> &[u8] {
        // SAFETY: the first `length` bytes have been written.
        unsafe { core::slice::from_raw_parts(self.bytes.as_ptr().cast(), self.length) }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        for (slot, byte) in self.bytes.iter_mut().skip(self.length).zip(bytes) {
            slot.write(*byte);
            self.length += 1;
        }
    }

    /// The address and the size of the unused part.
    fn room(&mut self) -> [usize; 2] {
        [self.bytes.as_mut_ptr() as usize + self.length, MAX_TEXT_BYTES - self.length]
    }

    /// Adds what a symbolic link points to. `link` ends with a zero byte.
    pub fn push_target(&mut self, link: &[u8]) {
        let [start, size] = self.room();
        // SAFETY: the kernel writes at most `size` bytes, and says how many.
        let length =
            unsafe { system::call(system::READLINKAT, [AT_FDCWD as usize, link.as_ptr() as usize, start, size]) };
        self.length += length.unwrap_or(0);
    }

    pub fn push_path_of(&mut self, descriptor: c_int) {
        let mut link = *b"/proc/self/fd/\0\0\0\0\0\0\0\0\0\0\0";
        let digits = descriptor.checked_ilog10().unwrap_or(0) + 1;
        for (slot, place) in link.iter_mut().skip(b"/proc/self/fd/".len()).zip((0..digits).rev()) {
            *slot = b'0' + (descriptor.unsigned_abs() / 10_u32.pow(place) % 10) as u8;
        }
        self.push_target(&link);
    }

    /// Adds the absolute form of a path that the kernel has just accepted, so that it is null or a valid C string.
    pub fn push_absolute(&mut self, directory: c_int, path: *const c_char) {
        // SAFETY: the kernel has read the same string.
        let path = if path.is_null() { &[] } else { unsafe { CStr::from_ptr(path) }.to_bytes() };
        if !path.starts_with(b"/") {
            if directory == AT_FDCWD {
                // SAFETY: the kernel writes at most the room's size, and says how many bytes, with the zero at the end.
                self.length += unsafe { system::call(system::GETCWD, self.room()) }.unwrap_or(1) - 1;
            } else {
                self.push_path_of(directory);
            }
            self.push(b"/");
        }
        self.push(path);
    }

    /// Whether the path is one of the kernel's own, which no storage serves.
    pub fn is_virtual(&self) -> bool {
        // Jobs keep data in folders of `/dev/shm`, while shared memory lies directly in it.
        let is_staged = self.get().strip_prefix(b"/dev/shm/").is_some_and(|name| name.contains(&b'/'));
        [&b"/proc/"[..], b"/sys/", b"/dev/", b"/memfd:"].iter().any(|start| self.get().starts_with(start)) && !is_staged
    }
}
