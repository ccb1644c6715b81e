//! Declares the functions that stand in front of the C library's.

/// `wrap!("a" "b" fn(x: T) -> R, |call| body)` exports the symbols `a` and `b`. In the body, `call()` calls the next
/// library's function of the same name with the same arguments. The body runs only while the job is being recorded.
///
/// With `always` before `|call|`, it runs in any case.
///
/// A variadic function is declared with fixed arguments, which x86-64 and AArch64 pass in the same registers.
macro_rules! wrap {
    ($first:literal $($rest:literal)+ fn $signature:tt -> $result:ty, $($always:ident)? |$call:ident| $body:expr) => {
        wrap!($first fn $signature -> $result, $($always)? |$call| $body);
        wrap!($($rest)+ fn $signature -> $result, $($always)? |$call| $body);
    };
    ($name:literal fn($($argument:ident: $type:ty),*) -> $result:ty, $($always:ident)? |$call:ident| $body:expr) => {
        const _: () = {
            static NEXT: $crate::system::Symbol = $crate::system::Symbol::new(concat!($name, "\0"));

            // `dlsym` takes the loader's lock, so in a wrapper it could deadlock.
            #[used]
            #[unsafe(link_section = ".init_array")]
            static LOOK_UP: extern "C" fn() = {
                extern "C" fn look_up() {
                    NEXT.address();
                }
                look_up
            };

            #[unsafe(export_name = $name)]
            unsafe extern "C" fn wrapper($($argument: $type),*) -> $result {
                let Some(next) = NEXT.address() else { return $crate::system::missing() as $result };
                // SAFETY: the symbol is the C function that has this name and this signature.
                let next: unsafe extern "C" fn($($type),*) -> $result = unsafe { core::mem::transmute(next) };
                // SAFETY: the job's arguments are passed on unchanged.
                let $call = || unsafe { next($($argument),*) };
                if stringify!($($always)?) == "always" || $crate::log::is_on() { $body } else { $call() }
            }
        };
    };
}
