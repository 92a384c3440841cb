//! Keeps our blocks on glibc's list of threads, so that `dlopen` initialises their static
//! thread-locals, and waits for their symbol lookups, as it does for any pthread.
//!
//! ```text
//! head -> threads on their own stacks -> main -> template -> our blocks -> closer -> head
//! ```
//!
//! glibc's lock for the list is not exported, and we need not hold it. glibc adds at the front and
//! removes only its own threads, so it never writes a link behind the template. It reads them only
//! forwards and under its lock, so one store adds or removes a block, and a removed block is out of
//! reach once anyone else has held that lock.
//!
//! Another copy of this crate lists its own after the *closer*, whose forward link we never write.

use std::io;
use std::sync::Mutex;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Relaxed, Release};

use once_cell::sync::OnceCell;

use super::block::Block;
use super::layout::{Layout, layout};
use crate::sys::mapping::Mapping;
use crate::sys::poison::lock;
use crate::sys::{modules, os_thread};

#[repr(C)]
struct Link {
    next: AtomicPtr<Link>,
    previous: AtomicPtr<Link>,
}

/// The template's thread pointer.
static TEMPLATE: OnceCell<usize> = OnceCell::new();
static WRITER: Mutex<()> = Mutex::new(());

/// Builds the template and the closer, and lists them.
pub fn open(layout: &Layout) -> io::Result<()> {
    let build = || {
        let len = layout.below + layout.align + layout.above;
        let start = Mapping::new(2 * len)?.leak().start;
        let [template, closer] = [start, start + len]
            .map(|start| Block((start + layout.below).next_multiple_of(layout.align) as *mut u8));
        // SAFETY: the memory is theirs for good, and glibc's list is never without a head.
        unsafe {
            [template, closer].into_iter().for_each(|block| block.describe(layout, 0..0));
            modules::exclusively(|| {
                let last = (*(layout.thread_list as *const Link)).previous.load(Relaxed);
                insert_after(last, closer.at(layout.list));
                insert_after(last, template.at(layout.list));
            });
            [template, closer].into_iter().for_each(|block| block.populate(layout));
        }
        Ok(template.0 as usize)
    };
    TEMPLATE.get_or_try_init(build).map(drop)
}

/// A block that never runs, so that its thread-locals keep their initial values.
pub fn template() -> Block {
    Block(*TEMPLATE.get().expect("the list is open") as *mut u8)
}

unsafe fn insert_after(previous: *mut Link, link: *mut Link) {
    // SAFETY: the caller passes a listed link and an unlisted one.
    unsafe {
        let next = (*previous).next.load(Relaxed);
        link.write(Link { next: next.into(), previous: previous.into() });
        (*next).previous.store(link, Relaxed);
        (*previous).next.store(link, Release);
    }
}

/// # Safety
/// The blocks are described and unlisted, and stay mapped until they are removed.
pub unsafe fn add(blocks: impl Iterator<Item = Block>) {
    let list = layout().list;
    let _writer = lock(&WRITER);
    // SAFETY: the caller's promise.
    blocks.for_each(|block| unsafe { insert_after(template().at(list), block.at(list)) });
}

/// # Safety
/// The blocks are listed, and stay as they are until [`wait_for_readers`] has succeeded.
pub unsafe fn remove(blocks: impl Iterator<Item = Block>) {
    let list = layout().list;
    let _writer = lock(&WRITER);
    for block in blocks {
        // SAFETY: a listed block has listed neighbours.
        unsafe {
            let link = &*block.at::<Link>(list);
            let (next, previous) = (link.next.load(Relaxed), link.previous.load(Relaxed));
            (*next).previous.store(previous, Relaxed);
            (*previous).next.store(next, Release);
        }
    }
}

/// Returns once glibc can no longer be looking at a removed block.
pub fn wait_for_readers() -> io::Result<()> {
    // To list a new thread, glibc takes the lock that its readers hold.
    os_thread::run_bare(|| ())
}
