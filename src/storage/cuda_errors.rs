//! Turns the error codes of the CUDA driver and of cuFile into messages.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int};
use std::io;

use libloading::Library;

use crate::base::dynamic_library::call_symbol;

/// With this code, `cuda_error` has the real cause.
const CU_FILE_CUDA_DRIVER_ERROR: c_int = 5011;

/// cuFile has no function that names its codes. These are the codes that a user can do something about.
const CUFILE_ERRORS: [(c_int, &str); 8] = [
    (5001, "the nvidia-fs driver is not initialised"),
    (5004, "the nvidia-fs driver has another version than cuFile"),
    (5007, "this platform does not support GPUDirect Storage"),
    (5008, "this file does not support GPUDirect Storage"),
    (5009, "this GPU does not support GPUDirect Storage"),
    (5019, "the file was opened with flags that cuFile refuses"),
    (5030, "cuFile has an internal error, which `cufile.log` may explain"),
    (5036, "the GPU's memory could not be pinned"),
];

#[repr(C)]
pub struct CuFileStatus {
    error: c_int,
    cuda_error: c_int,
}

pub fn check_driver(driver: &'static Library, function: &str, code: c_int) -> io::Result<()> {
    if code == 0 {
        return Ok(());
    }
    let mut name: *const c_char = std::ptr::null();
    // SAFETY: the signature matches `cuda.h`. The driver sets `name` to a static text, or leaves it null.
    let name = unsafe {
        _ = call_symbol!(driver, cuGetErrorName(code => c_int, &mut name => *mut *const c_char) -> c_int);
        (!name.is_null()).then(|| CStr::from_ptr(name).to_string_lossy())
    };
    let cause = name.map_or(format!("code {code}"), |name| format!("{name} (code {code})"));
    Err(io::Error::other(format!("{function} failed with {cause}")))
}

pub fn check_cufile(driver: &'static Library, function: &str, status: CuFileStatus) -> io::Result<()> {
    match status.error {
        0 => Ok(()),
        CU_FILE_CUDA_DRIVER_ERROR if status.cuda_error != 0 => check_driver(driver, function, status.cuda_error),
        code => Err(cufile_error(function, code)),
    }
}

pub fn cufile_error(function: &str, code: c_int) -> io::Error {
    let known = CUFILE_ERRORS.iter().find(|(known, _)| *known == code);
    let cause = known.map_or(String::new(), |(_, cause)| format!(": {cause}"));
    io::Error::other(format!("{function} failed with code {code}{cause}"))
}
