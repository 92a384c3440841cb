//! The loader's table of the modules that have thread-locals.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::dtv;
use super::glibc::{Glibc, relative};
use crate::context::arch;
use crate::context::error::{StartError, require};
use crate::sys::modules;

/// Changes whenever a module with thread-locals is loaded or unloaded, and is read with no lock.
///
/// The loader does not export its own count, but it stamps a module's entry with it each time. The
/// table is a chain of parts, which never move.
pub struct Generation {
    first_part: usize,
    /// The stamp of the first entry after those of the initial modules, and that entry's index.
    first_late: (&'static AtomicUsize, usize),
    /// Offsets within a part.
    len: usize,
    next: usize,
    first_stamp: usize,
    entry_len: usize,
}

impl Generation {
    #[inline(always)]
    pub fn has_late_modules(&self) -> bool {
        self.first_late.0.load(Relaxed) != 0
    }

    pub fn now(&self) -> usize {
        // SAFETY: each address is that of a field of a part, and parts are never freed.
        let word = |address: usize| unsafe { &*(address as *const AtomicUsize) }.load(Acquire);
        let (mut part, mut from, mut sum) = (self.first_part, self.first_late.1, 0);
        while part != 0 {
            for index in from..word(part + self.len) {
                // Entries are used in order, and stamps only grow.
                match word(part + self.first_stamp + index * self.entry_len) {
                    0 => return sum,
                    stamp => sum += stamp,
                }
            }
            (part, from) = (word(part + self.next), 0);
        }
        sum
    }
}

type Modules = (Range<isize>, Vec<Range<isize>>, Generation);

/// Finds libc's thread-locals, and those of the other initial modules.
pub unsafe fn locate(glibc: &Glibc, loader: usize, errno: isize) -> Result<Modules, StartError> {
    let mut found = Vec::new();
    modules::for_each(|module| {
        let locals = module.thread_locals();
        found.extend(locals.map(|(id, locals)| (id, relative(locals.start)..relative(locals.end))));
    });
    // SAFETY: each symbol has had that type since glibc 2.34. The first part of the table never moves, and we stay within its length.
    unsafe {
        let own = found.iter().position(|(_, locals)| locals.contains(&errno));
        require(own.is_some(), "errno is in no module")?;
        let (libc_id, libc_locals) = found.swap_remove(own.unwrap_or_default());

        let table = loader + glibc.offset(c"_thread_db_rtld_global__dl_tls_dtv_slotinfo_list")?;
        let table = *(table as *const usize);
        let len_at = glibc.offset(c"_thread_db_dtv_slotinfo_list_len")?;
        let len = *((table + len_at) as *const usize);
        let entries = glibc.field(c"_thread_db_dtv_slotinfo_list_slotinfo")?;
        let first_stamp = entries.offset as usize + glibc.offset(c"_thread_db_dtv_slotinfo_gen")?;
        let entry_len = entries.bits as usize / 8;
        let generation = |id| &*((table + first_stamp + id * entry_len) as *const AtomicUsize);

        let is_libcs = |entry: &dtv::Entry| {
            relative(entry.locals) == libc_locals.start && entry.allocation.is_null()
        };
        let as_declared = glibc.field(c"_thread_db_dtv_dtv")?.bits as usize
            == 8 * size_of::<dtv::Entry>()
            && dtv::entries(arch::thread_pointer()).get(libc_id - 1).is_some_and(is_libcs);
        require(as_declared, "a thread's table of modules has an unknown layout")?;

        require(libc_id < len, "libc is not among the first modules")?;
        let is_initial = |id| {
            (id == libc_id || found.iter().any(|module| module.0 == id))
                && generation(id).load(Relaxed) == generation(libc_id).load(Relaxed)
        };
        let late = (1..len).find(|&id| !is_initial(id)).unwrap_or(0);
        require(late > libc_id, "the table of modules has an unknown layout")?;
        let initial = found.into_iter().filter(|(id, _)| *id < late).map(|(_, locals)| locals);
        let others = join_neighbours(initial.collect(), &libc_locals);
        let generation = Generation {
            first_part: table,
            first_late: (generation(late), late),
            len: len_at,
            next: glibc.offset(c"_thread_db_dtv_slotinfo_list_next")?,
            first_stamp,
            entry_len,
        };
        Ok((libc_locals, others, generation))
    }
}

/// Covers `ranges` with at most one range on each side of `gap`.
fn join_neighbours(ranges: Vec<Range<isize>>, gap: &Range<isize>) -> Vec<Range<isize>> {
    let (before, after): (Vec<_>, Vec<_>) = ranges.into_iter().partition(|r| r.start < gap.start);
    let cover = |a: Range<isize>, b: Range<isize>| a.start.min(b.start)..a.end.max(b.end);
    [before, after].into_iter().filter_map(|side| side.into_iter().reduce(cover)).collect()
}
