//! Calls C functions in libraries that are loaded at run time, such as MPI and CUDA.

/// Calls a function of a `libloading::Library`, and fails with a message if the library has no such function.
///
/// Each call site looks its function up once, so it must always be given the same library, and that library must
/// never be unloaded. The caller's `unsafe` block vouches for the signature.
macro_rules! call_symbol {
    ($library:expr, $name:ident($($argument:expr => $type:ty),*) -> $result:ty) => {{
        static ADDRESS: std::sync::OnceLock<Result<usize, String>> = std::sync::OnceLock::new();
        let look_up = || {
            $library.get::<usize>(stringify!($name).as_bytes()).map(|address| *address).map_err(|error| error.to_string())
        };
        ADDRESS
            .get_or_init(look_up)
            .clone()
            .map(|address| std::mem::transmute::<usize, unsafe extern "C" fn($($type),*) -> $result>(address))
            .map(|function| function($($argument),*))
    }};
}

pub(crate) use call_symbol;

/// Opens the first of `names` that loads. The error says why a library that exists could not be loaded.
pub fn open_first<L>(names: &[String], open: impl Fn(&String) -> Result<L, libloading::Error>) -> Result<L, String> {
    let mut reason = None;
    for name in names {
        let error = match open(name) {
            Ok(library) => return Ok(library),
            Err(error) => std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string),
        };
        let is_absent = error.starts_with(&format!("{name}: cannot open shared object file: No such file"));
        if !is_absent {
            reason.get_or_insert(format!("{name} cannot be loaded: {error}"));
        }
    }
    Err(reason.unwrap_or_else(|| format!("{} cannot be loaded", super::human::series(names, "or"))))
}
