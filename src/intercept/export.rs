//! How a replacement is defined.
//!
//! Callers in Rust, std among them, declare replacements as `extern "C"`, and the definitions must agree.
//! Yet `pthread_cancel` unwinds through them, which an `extern "C"` body is free to turn into an
//! abort. So each symbol is a bare jump: it leaves no frame, and is as opaque to LTO as libc's own.
//! The body behind it is `C-unwind`, holds nothing to drop, and lets no panic out.

/// Defines the symbol `$name`, and its body.
macro_rules! export {
    (fn $name:ident($($arg:ident: $type:ty),*) -> $returned:ty $body:block) => {
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn $name($($arg: $type),*) -> $returned {
            #[allow(unused_unsafe)]
            unsafe extern "C-unwind" fn body($($arg: $type),*) -> $returned {
                unsafe { $body }
            }
            std::arch::naked_asm!(crate::context::jump!(), sym body)
        }
    };
}
pub(crate) use export;

/// A pthread function's result as C11's: `thrd_success`, `thrd_busy`, `thrd_error`, `thrd_nomem` or `thrd_timedout`.
pub(crate) fn in_c11(result: std::ffi::c_int) -> std::ffi::c_int {
    match result {
        0 => 0,
        libc::EBUSY => 1,
        libc::ENOMEM => 3,
        libc::ETIMEDOUT => 4,
        _ => 2,
    }
}
