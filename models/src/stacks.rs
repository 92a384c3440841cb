//! Reuses loom's stacks, by taking the place of libc's `mmap` and `munmap`.
//!
//! Loom maps and unmaps a stack for each thread in each interleaving, which would be most of a
//! model's time. A stack that is reused keeps its guard page.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr;

#[derive(Clone, Copy)]
struct Stack {
    start: *mut c_void,
    length: usize,
    idle: bool,
}

thread_local! {
    static STACKS: [Cell<Option<Stack>>; 8] = const { [const { Cell::new(None) }; 8] };
}

/// Marks the first stack that `matches` as `idle` or not, and returns its start.
fn mark(idle: bool, matches: impl Fn(Stack) -> bool) -> Option<*mut c_void> {
    STACKS.with(|slots| {
        slots.iter().find_map(|slot| {
            let stack = slot.get().filter(|&stack| stack.idle != idle && matches(stack))?;
            slot.set(Some(Stack { idle, ..stack }));
            Some(stack.start)
        })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap(
    hint: *mut c_void,
    length: usize,
    access: c_int,
    flags: c_int,
    fd: c_int,
    offset: libc::off_t,
) -> *mut c_void {
    let is_stack = hint.is_null() && flags & libc::MAP_STACK != 0;
    if is_stack && let Some(start) = mark(false, |stack| stack.length == length) {
        return start;
    }
    let [access, flags, fd] = [access, flags, fd].map(libc::c_long::from);
    // SAFETY: the caller's own request.
    let address = unsafe { libc::syscall(libc::SYS_mmap, hint, length, access, flags, fd, offset) };
    let start = ptr::with_exposed_provenance_mut(address as usize);
    if is_stack && start != libc::MAP_FAILED {
        let stack = Some(Stack { start, length, idle: false });
        STACKS.with(|slots| slots.iter().find(|it| it.get().is_none()).map(|it| it.set(stack)));
    }
    start
}

#[unsafe(no_mangle)]
unsafe extern "C" fn munmap(start: *mut c_void, length: usize) -> c_int {
    match mark(true, |stack| (stack.start, stack.length) == (start, length)) {
        Some(_) => 0,
        // SAFETY: the caller's own request.
        None => unsafe { libc::syscall(libc::SYS_munmap, start, length) as c_int },
    }
}
