//! What glibc and the kernel do for a thread when it starts and when it ends.

use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::{mem, ptr};

use super::block::Block;
use super::layout::{KEYS_PER_GROUP, KeyValue, Layout, layout};
use super::signal_stack;

/// POSIX's `PTHREAD_DESTRUCTOR_ITERATIONS`.
const KEY_ROUNDS: usize = 4;

/// `nscount` in `<resolv.h>`'s `struct __res_state`, which is zero until the first lookup.
pub(super) const NAME_SERVERS: isize = 16;
/// `options`, in the same structure.
const OPTIONS: isize = 8;

/// Clears what an earlier thread left in libc's thread-locals.
#[inline]
pub(super) fn begin_thread() {
    const GLOBAL_LOCALE: libc::locale_t = -1isize as _;
    // SAFETY: both calls write only to the calling thread's block.
    unsafe {
        // This also points the thread at the `ctype` tables.
        libc::uselocale(GLOBAL_LOCALE);
        *Block::current().at::<c_int>(layout().errno) = 0;
    }
}

/// Runs the destructors of the calling virtual thread's thread-locals, then those of its pthread
/// keys. They may suspend.
#[inline]
pub(crate) fn run_destructors() {
    let (layout, block) = (layout(), Block::current());
    // SAFETY: glibc does the same, in the same order, when a thread's function returns.
    unsafe {
        (layout.call_tls_dtors)();
        // glibc leaks a thread-local that a key's destructor first uses. Here the slot's next
        // thread would inherit its destructor.
        while has_key_values(layout, block) && destroy_key_values(layout, block) {
            (layout.call_tls_dtors)();
        }
    }
}

/// Leaves the calling virtual thread's block owning nothing.
#[inline]
pub(super) fn end_thread() {
    // Even freeing memory after the thread's own call can make an allocator set a key again.
    run_destructors();
    // The thread has done this too, but those last destructors may have left more.
    detach_from_kernel();
    let (layout, block) = (layout(), Block::current());
    // SAFETY: the offsets lie in the calling thread's block, and it runs nothing after this.
    unsafe {
        if *block.at::<c_int>(layout.resolver + NAME_SERVERS) != 0 {
            (layout.close_resolver)(block.at(layout.resolver));
            *block.at::<c_int>(layout.resolver + NAME_SERVERS) = 0;
            *block.at::<libc::c_ulong>(layout.resolver + OPTIONS) = 0;
        }
        if *block.at::<usize>(layout.dlerror) != 0 {
            // One call delivers a pending message, and the next frees it.
            while !libc::dlerror().is_null() {}
        }
    }
}

/// How many keys have ever existed at once. glibc hands out the lowest free one.
#[inline]
fn keys_in_use(layout: &Layout) -> usize {
    layout.keys.iter().take_while(|key| key.sequence.load(Relaxed) != 0).count()
}

#[inline]
fn group(layout: &Layout, block: Block, index: usize) -> *mut *mut KeyValue {
    block.at::<*mut KeyValue>(layout.key_groups).wrapping_add(index)
}

#[inline]
unsafe fn has_key_values(layout: &Layout, block: Block) -> bool {
    let keys = keys_in_use(layout);
    // SAFETY: the first group is part of the descriptor.
    keys > KEYS_PER_GROUP
        || (0..keys).any(|key| unsafe { !(*(*group(layout, block, 0)).add(key)).value.is_null() })
}

/// Says whether it called any destructor.
#[inline(never)]
unsafe fn destroy_key_values(layout: &Layout, block: Block) -> bool {
    let mut has_called = false;
    // SAFETY: a group is null or holds `KEYS_PER_GROUP` values, and all but the first came from
    // `calloc`. A value whose sequence matches was set for the key that owns the destructor.
    unsafe {
        // The extra round only forgets the values that destructors keep setting.
        for round in 0..=KEY_ROUNDS {
            let mut called = false;
            for (index, key) in layout.keys[..keys_in_use(layout)].iter().enumerate() {
                let values = *group(layout, block, index / KEYS_PER_GROUP);
                if values.is_null() {
                    continue;
                }
                let entry = values.add(index % KEYS_PER_GROUP);
                let value = mem::replace(&mut (*entry).value, ptr::null_mut());
                let live = !value.is_null() && (*entry).sequence == key.sequence.load(Relaxed);
                let destructor: Option<unsafe extern "C" fn(*mut c_void)> =
                    mem::transmute(key.destructor.load(Relaxed));
                if let Some(destructor) = destructor.filter(|_| live && round < KEY_ROUNDS) {
                    destructor(value);
                    called = true;
                }
            }
            if !called {
                break;
            }
            has_called = true;
        }
        for index in 1..keys_in_use(layout).div_ceil(KEYS_PER_GROUP) {
            libc::free(group(layout, block, index).replace(ptr::null_mut()).cast());
        }
    }
    has_called
}

/// The kernel's `struct robust_list_head`.
#[repr(C)]
struct RobustHead {
    first: usize,
    futex_offset: isize,
}

/// Does for the calling virtual thread what the kernel does for a pthread, before a join can return.
#[inline]
pub(crate) fn detach_from_kernel() {
    if signal_stack::has_own() {
        signal_stack::give_up_own();
    }
    abandon_robust_mutexes();
}

/// Marks each robust mutex that the calling virtual thread holds as having a dead owner.
#[inline]
fn abandon_robust_mutexes() {
    let Some(head) = layout().robust_head else { return };
    let head = Block::current().at::<RobustHead>(head);
    // SAFETY: this is the calling thread's own list.
    unsafe {
        if (*head).first != head as usize {
            abandon_each(head);
        }
    }
}

#[cold]
unsafe fn abandon_each(head: *mut RobustHead) {
    const WAITERS: u32 = 1 << 31;
    const OWNER_DIED: u32 = 1 << 30;
    const INHERITS_PRIORITY: usize = 1;
    // SAFETY: each entry is inside a mutex that this thread holds, until its word is changed.
    unsafe {
        let mut entry = mem::replace(&mut (*head).first, head as usize) & !INHERITS_PRIORITY;
        while entry != head as usize {
            let word = entry.wrapping_add_signed((*head).futex_offset) as *mut u32;
            entry = *(entry as *const usize) & !INHERITS_PRIORITY;
            let old = AtomicU32::from_ptr(word)
                .update(Release, Relaxed, |old| old & WAITERS | OWNER_DIED);
            if old & WAITERS != 0 {
                libc::syscall(libc::SYS_futex, word, libc::FUTEX_WAKE, 1);
            }
        }
    }
}
