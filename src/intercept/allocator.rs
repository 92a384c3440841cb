//! What can be learnt of the process's allocators, inside which no thread may unmount.
//!
//! glibc's `malloc` calls nothing that can be intercepted. Others do, and nothing tells their calls
//! from the program's. So where there is another, the calls that allocators make stay as they are.

use std::ops::Range;
use std::sync::OnceLock;
use std::{hint, ptr};

use crate::sys::modules::{self, Module};

struct Findings {
    is_replaced: bool,
    /// The memory of the shared library that has taken the place of glibc's `malloc`.
    library: Range<usize>,
}

static FINDINGS: OnceLock<Findings> = OnceLock::new();

/// Called before the first virtual thread runs.
pub(crate) fn examine() {
    // SAFETY: the names are C strings.
    let [malloc, glibc] = [c"malloc", c"gnu_get_libc_version"]
        .map(|name| module_of(unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }.addr()));
    let is_library = malloc != glibc && malloc != module_of(ptr::from_ref(&FINDINGS).addr());
    let is_replaced = malloc != glibc || !(0..4).any(|_| rust_uses_malloc());
    FINDINGS
        .get_or_init(|| Findings { is_replaced, library: if is_library { malloc } else { 0..0 } });
}

/// Whether Rust's memory or C's comes from anywhere but glibc's `malloc`.
pub(crate) fn is_replaced() -> bool {
    FINDINGS.get().is_some_and(|found| found.is_replaced)
}

/// Whether `address` is known to be an allocator's.
pub(crate) fn owns(address: usize) -> bool {
    FINDINGS.get().is_some_and(|found| found.library.contains(&address))
}

/// glibc hands out the block that was freed last.
fn rust_uses_malloc() -> bool {
    const SIZE: usize = 200;
    let freed = ptr::from_ref(&*hint::black_box(Box::new([0_u8; SIZE]))).addr();
    // SAFETY: the block is freed once, and never used.
    unsafe {
        let block = hint::black_box(libc::malloc(SIZE));
        libc::free(block);
        block.addr() == freed
    }
}

/// The memory of the executable or library in which `address` lies.
pub(crate) fn module_of(address: usize) -> Range<usize> {
    let span = |module: Module<'_>| {
        module.segments(libc::PT_LOAD).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
    };
    modules::with_holder(address, span).flatten().unwrap_or(address..address)
}
