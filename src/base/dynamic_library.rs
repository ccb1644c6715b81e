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
