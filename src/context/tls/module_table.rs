//! The loader's table of the modules that have thread-locals.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::glibc::{Glibc, relative};
use crate::context::error::{StartError, require};
use crate::sys::modules;

type Modules = (Range<isize>, Vec<Range<isize>>, &'static AtomicUsize);

/// Finds libc's thread-locals, those of the other initial modules, and the word in the loader's
/// table of modules that the first `dlopen` of any more will set.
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
        let len = *((table + glibc.offset(c"_thread_db_dtv_slotinfo_list_len")?) as *const usize);
        let entries = glibc.field(c"_thread_db_dtv_slotinfo_list_slotinfo")?;
        let first =
            table + entries.offset as usize + glibc.offset(c"_thread_db_dtv_slotinfo_gen")?;
        let generation = |id| &*((first + id * entries.bits as usize / 8) as *const AtomicUsize);

        require(libc_id < len, "libc is not among the first modules")?;
        let is_initial = |id| {
            (id == libc_id || found.iter().any(|module| module.0 == id))
                && generation(id).load(Relaxed) == generation(libc_id).load(Relaxed)
        };
        let late = (1..len).find(|&id| !is_initial(id)).unwrap_or(0);
        require(late > libc_id, "the table of modules has an unknown layout")?;
        let initial = found.into_iter().filter(|(id, _)| *id < late).map(|(_, locals)| locals);
        let others = join_neighbours(initial.collect(), &libc_locals);
        Ok((libc_locals, others, generation(late)))
    }
}

/// Covers `ranges` with at most one range on each side of `gap`.
fn join_neighbours(ranges: Vec<Range<isize>>, gap: &Range<isize>) -> Vec<Range<isize>> {
    let (before, after): (Vec<_>, Vec<_>) = ranges.into_iter().partition(|r| r.start < gap.start);
    let cover = |a: Range<isize>, b: Range<isize>| a.start.min(b.start)..a.end.max(b.end);
    [before, after].into_iter().filter_map(|side| side.into_iter().reduce(cover)).collect()
}
