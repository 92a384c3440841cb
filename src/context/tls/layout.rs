//! Where glibc keeps things in a TLS block. Every offset is from the thread pointer.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicUsize};

use once_cell::sync::OnceCell;

use super::module_table::Generation;

/// `nscount` in `<resolv.h>`'s `struct __res_state`, which is zero until the first lookup.
pub const NAME_SERVERS: isize = 16;
/// `options`, in the same structure.
pub const OPTIONS: isize = 8;
/// Values of pthread keys are kept in groups of this many.
pub const KEYS_PER_GROUP: usize = 32;

/// An entry of `__pthread_keys`. `sequence` is odd while the key exists, and zero if it never has.
#[repr(C)]
pub struct Key {
    pub sequence: AtomicUsize,
    pub destructor: AtomicUsize,
}

/// One thread's value for a key. It counts only while `sequence` is the key's.
#[repr(C)]
pub struct KeyValue {
    pub sequence: usize,
    pub value: *mut c_void,
}

/// The words that belong to the OS thread, and so follow it from block to block.
#[derive(Clone, Copy)]
pub struct Lent {
    /// malloc's cache and arena.
    pub malloc: [isize; 2],
    /// `getrandom`'s state (glibc 2.41), or zero.
    pub random: isize,
}

pub struct Layout {
    pub below: usize,
    pub above: usize,
    pub align: usize,
    pub sets_directly: bool,
    pub has_keys: bool,

    pub descriptor: isize,
    pub tid: isize,
    pub list: isize,
    pub start_routine: isize,
    /// The start routine of our blocks. The function may have a second address in another library.
    pub root: usize,
    /// The lowest address of the thread's stack, followed by its length.
    pub stack: isize,
    pub policy: isize,
    pub priority: isize,
    pub key_groups: isize,
    pub errno: isize,
    pub dlerror: isize,
    /// The area for restartable sequences, and the length with which glibc registers it.
    pub rseq: Option<(isize, u32)>,
    /// The head of the list of robust mutexes held, unless the kernel keeps none.
    pub robust_head: Option<isize>,
    pub resolver: isize,
    pub lent: Lent,
    /// What is worth prefetching when a thread is about to run, and about to end.
    pub busiest_lines: [isize; 9],
    pub last_lines: [isize; 4],

    /// Words that point into their own block, each with its target.
    pub self_pointers: Vec<(isize, isize)>,
    /// Words that have the same value in every block.
    pub constants: Vec<(isize, usize)>,
    pub libc_locals: Range<isize>,
    /// The thread-locals of the other modules that were loaded with the program.
    pub other_locals: Vec<Range<isize>>,
    /// The room that is left for those of modules which are loaded later.
    pub surplus: Range<isize>,
    pub generation: Generation,

    pub keys: &'static [Key],
    /// The address of the head of glibc's list of threads whose stacks it does not own.
    pub thread_list: usize,
    /// How many pthreads have not ended.
    pub thread_count: &'static AtomicU32,
    pub allocate_tls: unsafe extern "C" fn(*mut u8) -> *mut u8,
    pub deallocate_tls: unsafe extern "C" fn(*mut u8, bool),
    /// The `free` that the loader uses, which is the main program's.
    pub free_locals: unsafe extern "C" fn(*mut c_void),
    pub call_tls_dtors: unsafe extern "C" fn(),
    pub close_resolver: unsafe extern "C" fn(*mut u8),
}

pub(in crate::context::tls) static LAYOUT: OnceCell<Layout> = OnceCell::new();

#[inline]
pub fn learnt() -> Option<&'static Layout> {
    LAYOUT.get()
}

#[inline]
pub fn layout() -> &'static Layout {
    learnt().expect("`context::start` has succeeded")
}
