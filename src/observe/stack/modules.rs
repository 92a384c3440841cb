//! Tells the system's code from the program's.

use crate::sys::modules::{Module, with_holder};

/// Whether `address` is in the C library, or in the kernel's own page of code.
pub(super) fn is_system(address: usize) -> bool {
    let is_system = |module: Module<'_>| {
        let name = module.name().to_string_lossy();
        ["/libc.so", "/libpthread.so", "/ld-linux", "linux-vdso"].iter().any(|it| name.contains(it))
    };
    with_holder(address, is_system) == Some(true)
}
