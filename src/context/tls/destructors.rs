//! What glibc does for a thread when it starts and when it ends.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, ptr};

use super::block::Block;
use super::layout::{KEYS_PER_GROUP, KeyValue, Layout, NAME_SERVERS, OPTIONS, layout};

/// POSIX's `PTHREAD_DESTRUCTOR_ITERATIONS`.
const KEY_ROUNDS: usize = 4;

/// Clears what an earlier thread left in libc's thread-locals.
#[inline]
pub fn begin_thread() {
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

/// Frees what libc keeps for the calling virtual thread, whose destructors have run.
#[inline]
pub fn end_thread() {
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
