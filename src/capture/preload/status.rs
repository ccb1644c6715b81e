//! Asks the kernel what a descriptor is.

use core::ffi::c_int;

use crate::system;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    File,
    Pipe,
    Socket,
    Other,
}

#[derive(Clone, Copy)]
pub struct Status {
    pub kind: Kind,
    /// A hash of the device and the inode.
    pub key: u64,
    pub size: u64,
}

/// It takes what the kernel has cached, and never asks a server.
pub fn of(descriptor: c_int) -> Status {
    const EMPTY_PATH_AND_DONT_SYNC: usize = 0x1000 | 0x4000;
    const TYPE_AND_INODE: usize = 0x1 | 0x100;
    let mut words = [0_u64; 32];
    let arguments = [
        descriptor as usize,
        c"".as_ptr() as usize,
        EMPTY_PATH_AND_DONT_SYNC,
        TYPE_AND_INODE,
        words.as_mut_ptr() as usize,
    ];
    // SAFETY: `words` has the 256 bytes of `struct statx`.
    let [mode, inode, size, device] = if unsafe { system::call(system::STATX, arguments) }.is_some() {
        [words[3] >> 32, words[4], words[5], words[17]]
    } else {
        // Kernels before 4.11 lack `statx`, and some containers forbid it.
        // SAFETY: `struct stat` is smaller than `words`.
        unsafe { system::call(system::FSTAT, [descriptor as usize, words.as_mut_ptr() as usize]) };
        [words[if cfg!(target_arch = "x86_64") { 3 } else { 2 }], words[1], words[6], words[0]]
    };
    let kind = match mode & 0o170_000 {
        0o100_000 => Kind::File,
        0o010_000 => Kind::Pipe,
        0o140_000 => Kind::Socket,
        _ => Kind::Other,
    };
    Status { kind, key: inode ^ device.wrapping_mul(0x9e37_79b9_7f4a_7c15), size }
}

pub fn position(descriptor: c_int) -> u64 {
    const SEEK_CUR: usize = 1;
    // SAFETY: the call takes only numbers.
    unsafe { system::call(system::LSEEK, [descriptor as usize, 0, SEEK_CUR]) }.unwrap_or(0) as u64
}

pub fn is_local_socket(descriptor: c_int) -> bool {
    const SOL_SOCKET: usize = 1;
    const SO_DOMAIN: usize = 39;
    const AF_UNIX: u32 = 1;
    let mut domain = 0_u32;
    let mut length = 4_u32;
    let arguments = [descriptor as usize, SOL_SOCKET, SO_DOMAIN, &raw mut domain as usize, &raw mut length as usize];
    // SAFETY: the kernel writes 4 bytes to each of the two numbers.
    unsafe { system::call(system::GETSOCKOPT, arguments) };
    domain == AF_UNIX
}
