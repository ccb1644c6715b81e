//! The few MPI calls that wlrun makes, on a library that is loaded at run time. One thread makes all calls except the
//! MPI-IO calls.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

use super::files::{Calls, Files};
use crate::base::{dynamic_library, random};

const THREAD_MULTIPLE: c_int = 3;
/// MPICH's `MPI_MAX_LIBRARY_VERSION_STRING`, the longest text of any library.
const MAX_TEXT: usize = 8192;
/// The tags that keep heartbeats, a port's notes and a port's data apart.
const HEARTBEAT_TAG: c_int = 0;
const NOTE_TAG: c_int = 1;
const DATA_TAG: c_int = 2;
/// A note is so small that every library sends it at once, without waiting for the receiver.
pub const NOTE_BYTES: usize = 64;
pub const MAX_DATA_BYTES: usize = 4 << 20;

pub type Note = [u8; NOTE_BYTES];

/// The nonblocking operations. A channel is a communicator, and channel 0 is `MPI_COMM_WORLD`.
pub enum Call {
    /// Creates the next channel.
    Duplicate,
    /// Creates the next channel, among the processes that give the same value. This call blocks until all have made it.
    Split(bool),
    /// Takes the maximum of each 64-bit integer over all processes.
    AllReduceMax {
        channel: usize,
        bytes: Vec<u8>,
    },
    /// Gathers the bytes of all processes. Each process must give the same number of bytes.
    GatherAll {
        channel: usize,
        bytes: Vec<u8>,
    },
    /// Sends or receives a heartbeat.
    Send {
        to: usize,
        bytes: Vec<u8>,
    },
    Receive {
        from: usize,
        len: usize,
    },
    /// Sends a note. Like `SendData`, the call ends only once the other process has begun to receive.
    SendNote {
        channel: usize,
        to: usize,
        note: Note,
    },
    /// Sends or receives random bytes, at most `MAX_DATA_BYTES` of them. The receiver drops them.
    SendData {
        channel: usize,
        to: usize,
        len: usize,
    },
    ReceiveData {
        channel: usize,
        from: usize,
        len: usize,
    },
}

pub trait Mpi {
    /// This process's MPI rank, and the number of processes.
    fn place(&self) -> (usize, usize);
    fn version(&self) -> &str;
    /// The MPI-IO calls, or `None` if the library lets only one thread call it.
    fn files(&self) -> Option<Arc<dyn Files>>;
    /// Starts a call, and returns a ticket for `poll`.
    fn start(&mut self, call: Call) -> Result<u64, String>;
    /// Returns the received bytes once the call has completed.
    fn poll(&mut self, ticket: u64) -> Result<Option<Vec<u8>>, String>;
    /// Receives a note from any process, if a note has arrived.
    fn take_note(&mut self, channel: usize) -> Result<Option<Note>, String>;
    fn finalize(&mut self);
    fn abort(&mut self, status: u8);
}

/// MPI's predefined handles. A handle is an `int` in MPICH and its derivatives, and an address in Open MPI.
#[derive(Clone, Copy)]
pub(super) struct Constants<H> {
    world: H,
    pub comm_self: H,
    pub byte: H,
    pub int64: H,
    pub max: H,
    errors_return: H,
    any_source: c_int,
}

struct Loaded<H> {
    library: &'static Library,
    constants: Constants<H>,
    version: String,
    place: (usize, usize),
    is_thread_safe: bool,
    channels: Arc<Mutex<Vec<H>>>,
    pending: HashMap<u64, Box<Pending<H>>>,
    tickets: u64,
    /// The buffers of ended calls of `ReceiveData`. A new buffer would add page faults to the cost of receiving.
    spare_buffers: Vec<Vec<u8>>,
}

/// The library reads and writes all of this until the request ends, so it stays boxed until then.
struct Pending<H> {
    request: H,
    duplicate: Option<H>,
    input: Vec<u8>,
    output: Vec<u8>,
    is_data: bool,
}

/// What `SendData` sends. Random bytes keep a link that compresses from looking faster than it is.
static FILLER: LazyLock<Vec<u8>> =
    LazyLock::new(|| (1..=MAX_DATA_BYTES as u64 / 8).flat_map(|index| random::mix(index).to_le_bytes()).collect());

/// Calls a function of the library, and turns its error code into a text.
macro_rules! call {
    ($library:expr, $name:ident($($argument:expr => $type:ty),* $(,)?)) => {{
        let library: &Library = $library;
        match $crate::base::dynamic_library::call_symbol!(library, $name($($argument => $type),*) -> c_int) {
            Ok(0) => Ok(()),
            Ok(code) => Err(format!("{} failed: {}", stringify!($name), $crate::cluster::mpi::describe(library, code))),
            Err(error) => Err(error),
        }
    }};
}

pub(super) use call;

pub(super) fn describe(library: &Library, code: c_int) -> String {
    let mut text = [0_u8; MAX_TEXT + 1];
    let mut len = 0;
    // SAFETY: the signature is the standard's, and the buffer is as long as any library needs.
    _ = unsafe {
        let function =
            library.get::<unsafe extern "C" fn(c_int, *mut c_char, *mut c_int) -> c_int>(b"MPI_Error_string");
        function.map(|function| function(code, text.as_mut_ptr().cast(), &mut len))
    };
    let text = CStr::from_bytes_until_nul(&text).map(CStr::to_string_lossy).unwrap_or_default();
    format!("{} (code {code})", text.split_whitespace().collect::<Vec<_>>().join(" "))
}

/// Loads the first of `names` that exists, and initialises it, which waits for all other processes.
pub fn load(names: &[String]) -> Result<Box<dyn Mpi>, String> {
    // SAFETY: the library is the site's MPI, under its standard name or a name that the user gave. Its plug-ins need
    // its symbols.
    let open = |name: &String| unsafe { Library::open(Some(name), RTLD_NOW | RTLD_GLOBAL) };
    let library = dynamic_library::open_first(names, open)?;
    // The library is never unloaded, since it starts threads and registers exit handlers.
    let library: &'static Library = Box::leak(Box::new(library));
    let mut text = [0_u8; MAX_TEXT + 1];
    let mut len = 0;
    // SAFETY: the standard allows this call before initialising, and the buffer is as long as any library needs.
    unsafe {
        call!(library, MPI_Get_library_version(text.as_mut_ptr().cast() => *mut c_char, &mut len => *mut c_int))
    }?;
    let text = CStr::from_bytes_until_nul(&text).map(CStr::to_string_lossy).unwrap_or_default();
    let version = text.split([',', '\n']).next().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ");
    let address = |name: &str| {
        // SAFETY: only the address of the symbol is taken.
        unsafe { library.get::<*mut c_void>(name.as_bytes()) }.ok().map(|symbol| symbol.into_raw() as usize)
    };
    let open_mpi_handles = ["comm_world", "comm_self", "byte", "int64_t", "op_max", "errors_return"]
        .map(|name| address(&format!("ompi_mpi_{name}")));
    if let [Some(world), Some(comm_self), Some(byte), Some(int64), Some(max), Some(errors_return)] = open_mpi_handles {
        let constants = Constants { world, comm_self, byte, int64, max, errors_return, any_source: -1 };
        return Loaded::start(library, constants, version);
    }
    // A library with the ABI of MPI 5 may carry MPICH's name, but has other handles.
    let mut abi_major = -1;
    let mut abi_minor = -1;
    // SAFETY: the signature is the standard's, which allows this call before initialising. Older libraries lack it.
    _ = unsafe { call!(library, MPI_Abi_get_version(&mut abi_major => *mut c_int, &mut abi_minor => *mut c_int)) };
    let is_standard_abi = abi_major > 0;
    if is_standard_abi || !["MPICH", "Intel(R) MPI", "MVAPICH"].iter().any(|family| text.contains(family)) {
        return Err(format!("{version} has neither Open MPI's interface nor MPICH's"));
    }
    let world: c_int = 0x4400_0000;
    let comm_self = 0x4400_0001;
    let byte = 0x4c00_010d;
    let int64 = 0x4c00_083a;
    let max = 0x5800_0001;
    let errors_return = 0x5400_0001;
    Loaded::start(library, Constants { world, comm_self, byte, int64, max, errors_return, any_source: -2 }, version)
}

impl<H: Copy + Default + Send + Sync + 'static> Loaded<H> {
    fn start(library: &'static Library, constants: Constants<H>, version: String) -> Result<Box<dyn Mpi>, String> {
        let world = constants.world;
        let mut provided = 0;
        let mut index = 0;
        let mut count = 0;
        // SAFETY: the signatures are the standard's with this library's handles, and each pointer is null or to a local.
        unsafe {
            call!(library, MPI_Init_thread(ptr::null_mut() => *mut c_int, ptr::null_mut() => *mut c_void, THREAD_MULTIPLE => c_int, &mut provided => *mut c_int))?;
            call!(library, MPI_Comm_set_errhandler(world => H, constants.errors_return => H))?;
            call!(library, MPI_Comm_rank(world => H, &mut index => *mut c_int))?;
            call!(library, MPI_Comm_size(world => H, &mut count => *mut c_int))?;
        }
        let place = (index as usize, count as usize);
        Ok(Box::new(Self {
            library,
            constants,
            version,
            place,
            is_thread_safe: provided == THREAD_MULTIPLE,
            channels: Arc::new(Mutex::new(vec![world])),
            pending: HashMap::new(),
            tickets: 0,
            spare_buffers: Vec::new(),
        }))
    }
}

impl<H: Copy + Default + Send + Sync + 'static> Mpi for Loaded<H> {
    fn place(&self) -> (usize, usize) {
        self.place
    }

    fn version(&self) -> &str {
        &self.version
    }

    fn files(&self) -> Option<Arc<dyn Files>> {
        let calls = Calls {
            library: self.library,
            constants: self.constants,
            channels: self.channels.clone(),
            opening: Mutex::default(),
        };
        self.is_thread_safe.then(|| Arc::new(calls) as Arc<dyn Files>)
    }

    fn start(&mut self, mut call: Call) -> Result<u64, String> {
        let (input, received) = match &mut call {
            Call::Duplicate | Call::Split(_) | Call::SendData { .. } => (Vec::new(), 0),
            Call::SendNote { note, .. } => (note.to_vec(), 0),
            Call::AllReduceMax { bytes, .. } => (bytes.clone(), bytes.len()),
            Call::GatherAll { bytes, .. } => (bytes.clone(), bytes.len() * self.place.1),
            Call::Send { bytes, .. } => (std::mem::take(bytes), 0),
            Call::Receive { len, .. } | Call::ReceiveData { len, .. } => (Vec::new(), *len),
        };
        let len = c_int::try_from(input.len().max(received)).map_err(|_| "a message is over 2 GiB".to_owned())?;
        let each = input.len() as c_int;
        let is_data = matches!(call, Call::ReceiveData { .. });
        let mut output = if is_data { self.spare_buffers.pop().unwrap_or_default() } else { Vec::new() };
        output.resize(received.max(output.len()), 0);
        self.tickets += 1;
        let started = Box::new(Pending { request: H::default(), duplicate: None, input, output, is_data });
        let Pending { request, duplicate, input, output, .. } =
            &mut **self.pending.entry(self.tickets).or_insert(started);
        let input = input.as_ptr().cast::<c_void>();
        let output = output.as_mut_ptr().cast::<c_void>();
        let request = ptr::from_mut(request);
        let library = self.library;
        let Constants { world, byte, int64, max, .. } = &self.constants;
        let communicator = |channel: usize| self.channels.lock().unwrap_or_else(PoisonError::into_inner)[channel];
        // SAFETY: the signatures are the standard's. The buffers have the lengths given, and `pending` keeps them
        // in place until the request has ended, or for good.
        unsafe {
            match call {
                Call::Duplicate => {
                    call!(library, MPI_Comm_idup(*world => H, duplicate.insert(H::default()) => *mut H, request => *mut H))
                }
                Call::Split(side) => call!(library, MPI_Comm_split(
                    *world => H, side.into() => c_int, self.place.0 as c_int => c_int, duplicate.insert(H::default()) => *mut H,
                ))
                // The barrier only gives `poll` a request to test.
                .and_then(|()| call!(library, MPI_Ibarrier(*world => H, request => *mut H))),
                Call::SendNote { channel, to, .. } => call!(library, MPI_Issend(
                    input => *const c_void, len => c_int, *byte => H, to as c_int => c_int, NOTE_TAG => c_int,
                    communicator(channel) => H, request => *mut H,
                )),
                Call::SendData { channel, to, len } => call!(library, MPI_Issend(
                    FILLER[..len].as_ptr().cast() => *const c_void, len as c_int => c_int, *byte => H, to as c_int => c_int,
                    DATA_TAG => c_int, communicator(channel) => H, request => *mut H,
                )),
                Call::ReceiveData { channel, from, .. } => call!(library, MPI_Irecv(
                    output => *mut c_void, len => c_int, *byte => H, from as c_int => c_int, DATA_TAG => c_int,
                    communicator(channel) => H, request => *mut H,
                )),
                Call::AllReduceMax { channel, .. } => call!(library, MPI_Iallreduce(
                    input => *const c_void, output => *mut c_void, len / 8 => c_int, *int64 => H, *max => H,
                    communicator(channel) => H, request => *mut H,
                )),
                Call::GatherAll { channel, .. } => call!(library, MPI_Iallgather(
                    input => *const c_void, each => c_int, *byte => H, output => *mut c_void, each => c_int, *byte => H,
                    communicator(channel) => H, request => *mut H,
                )),
                Call::Send { to, .. } => call!(library, MPI_Isend(
                    input => *const c_void, len => c_int, *byte => H, to as c_int => c_int, HEARTBEAT_TAG => c_int, *world => H, request => *mut H,
                )),
                Call::Receive { from, .. } => call!(library, MPI_Irecv(
                    output => *mut c_void, len => c_int, *byte => H, from as c_int => c_int, HEARTBEAT_TAG => c_int, *world => H, request => *mut H,
                )),
            }
        }?;
        Ok(self.tickets)
    }

    fn poll(&mut self, ticket: u64) -> Result<Option<Vec<u8>>, String> {
        let pending = self.pending.get_mut(&ticket).expect("it was started");
        let mut has_ended = 0;
        let mut status = [0_u64; 8];
        // SAFETY: the request is live, and `status` is larger than any library's `MPI_Status`.
        unsafe {
            call!(self.library, MPI_Test(&mut pending.request => *mut H, &mut has_ended => *mut c_int, &mut status => *mut [u64; 8]))
        }?;
        let ended = if has_ended != 0 { self.pending.remove(&ticket) } else { None };
        self.channels
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .extend(ended.as_ref().and_then(|pending| pending.duplicate));
        Ok(ended.map(|pending| {
            if pending.is_data {
                self.spare_buffers.push(pending.output);
                return Vec::new();
            }
            pending.output
        }))
    }

    fn take_note(&mut self, channel: usize) -> Result<Option<Note>, String> {
        let communicator = self.channels.lock().unwrap_or_else(PoisonError::into_inner)[channel];
        let Constants { byte, any_source, .. } = self.constants;
        let mut has_arrived = 0;
        let mut status = [0_u64; 8];
        let mut note = [0; NOTE_BYTES];
        let mut message = H::default();
        // SAFETY: the signatures are the standard's, `status` is larger than any library's `MPI_Status`, and `note` has
        // the length given. The probe sets `message` if a note has arrived.
        unsafe {
            call!(self.library, MPI_Improbe(
                any_source => c_int, NOTE_TAG => c_int, communicator => H, &mut has_arrived => *mut c_int,
                &mut message => *mut H, &mut status => *mut [u64; 8],
            ))?;
            if has_arrived == 0 {
                return Ok(None);
            }
            // Between machines, a plain receive from any source can hang in MPICH 5.0, even after a probe.
            call!(self.library, MPI_Mrecv(
                note.as_mut_ptr().cast() => *mut c_void, NOTE_BYTES as c_int => c_int, byte => H,
                &mut message => *mut H, &mut status => *mut [u64; 8],
            ))?;
        }
        Ok(Some(note))
    }

    fn finalize(&mut self) {
        // SAFETY: the caller makes no call after this one.
        _ = unsafe { call!(self.library, MPI_Finalize()) };
    }

    fn abort(&mut self, status: u8) {
        // SAFETY: the signature is the standard's.
        _ = unsafe { call!(self.library, MPI_Abort(self.constants.world => H, status.into() => c_int)) };
    }
}

impl<H> Drop for Loaded<H> {
    /// The library may still write to the buffers of requests that never ended.
    fn drop(&mut self) {
        std::mem::forget(std::mem::take(&mut self.pending));
    }
}
