//! Learns the layout of a TLS block, once.

use std::cell::Cell;
use std::mem::offset_of;
use std::ops::Range;
use std::slice;

use super::experiment::Experiment;
use super::glibc::{Glibc, relative};
use super::layout::{KEYS_PER_GROUP, Key, KeyValue, LAYOUT, Layout, Lent, NAME_SERVERS};
use super::module_table;
use crate::context::arch;
use crate::context::error::{StartError, require};
use crate::sys::os_thread;

/// The size of the area that glibc registers for restartable sequences, within a descriptor.
const RSEQ_LEN: isize = 32;

pub fn learn() -> Result<&'static Layout, StartError> {
    // SAFETY: each symbol is used with the type that glibc has given it since 2.34. Earlier
    // versions lack the first ones asked for, and the self-test checks the outcome.
    LAYOUT.get_or_try_init(|| unsafe { read_layout() })
}

unsafe fn read_layout() -> Result<Layout, StartError> {
    require(!arch::has_shadow_stack(), "shadow stacks are enabled")?;
    // SAFETY: see `learn`.
    unsafe {
        let glibc = Glibc::open()?;
        let thread_list = glibc.offset(c"_thread_db_rtld_global__dl_stack_user")?;
        let loader: usize = glibc.symbol(c"_rtld_global")?;

        let (mut size, mut align) = (0, 0);
        let static_info: unsafe extern "C" fn(&mut usize, &mut usize) =
            glibc.symbol(c"_dl_get_tls_static_info")?;
        static_info(&mut size, &mut align);
        let descriptor_size = *glibc.symbol::<&u32>(c"_thread_db_sizeof_pthread")? as usize;
        let descriptor = relative(libc::pthread_self() as usize);
        let (below, above) = arch::extent(size, descriptor_size, descriptor);
        let member = |name| glibc.offset(name).map(|offset| descriptor + offset as isize);

        let errno = relative(libc::__errno_location() as usize);
        let (libc_locals, other_locals, generation) = module_table::locate(&glibc, loader, errno)?;
        let inside = |range: &Range<isize>| -range.start <= below as _ && range.end <= above as _;
        require(other_locals.iter().all(inside), "a module's thread-locals are misplaced")?;

        let initial = other_locals.iter().chain([&libc_locals]);
        let surplus = match errno {
            ..0 => -(below as isize)..initial.fold(0, |start, it| it.start.min(start)),
            _ => initial.fold(0, |end, it| it.end.max(end))..above as isize,
        };

        let resolver_pointer = glibc.thread_local(c"__resp")?;
        let experiment = Experiment {
            descriptor: descriptor..descriptor + descriptor_size as isize,
            libc_locals: libc_locals.clone(),
            errno,
            resolver_pointer,
            malloc: glibc.symbol(c"malloc")?,
            get_attributes: glibc.symbol(c"pthread_getattr_np")?,
            free: glibc.symbol(c"free")?,
            getrandom: glibc.symbol(c"getrandom")?,
        };
        let mut seen = os_thread::run_bare(|| experiment.observe())?;
        // Other threads relink this one in glibc's list, and the kernel tells it which core it is on.
        let list = member(c"_thread_db_pthread_list")?;
        let rseq = glibc.symbol::<&isize>(c"__rseq_offset").ok().copied();
        let links = list..list + 2 * size_of::<usize>() as isize;
        let kernels = rseq.map_or(0..0, |rseq| rseq..rseq + RSEQ_LEN);
        seen.random.retain(|at| !links.contains(at) && !kernels.contains(at));
        if !seen.random.is_empty() {
            // Rarer writes from outside, such as those of `setuid`, will not come twice.
            let again = os_thread::run_bare(|| experiment.observe())?.random;
            seen.random.retain(|at| again.contains(at));
        }
        require(
            experiment.descriptor.contains(&seen.resolver),
            "the resolver's state is misplaced",
        )?;
        seen.self_pointers.push((resolver_pointer, seen.resolver));
        require(seen.stack.is_some(), "a thread's stack is recorded in an unknown way")?;
        require(seen.malloc.len() <= 2, "malloc keeps unknown state for each thread")?;
        require(seen.random.len() <= 1, "getrandom keeps unknown state for each thread")?;
        // Tools such as valgrind replace malloc outright. Lending a constant changes nothing.
        let constant = member(c"_thread_db_pthread_nextevent")?;
        let malloc = [0, 1].map(|index| seen.malloc.get(index).copied().unwrap_or(constant));

        let key_groups = member(c"_thread_db_pthread_specific")?;
        let first_keys = seen.self_pointers.iter().find(|(at, _)| *at == key_groups);
        let first_keys = first_keys.map_or(0, |&(_, target)| target);

        let root = arch::root as *const () as usize;

        Ok(Layout {
            below,
            above,
            align,
            sets_directly: arch::can_set_directly(),
            has_keys: arch::Modes::has_keys(),
            start_routine: member(c"_thread_db_pthread_start_routine")?,
            root,
            stack: seen.stack.unwrap_or_default(),
            thread_count: glibc.symbol(c"__nptl_nthreads")?,
            descriptor,
            tid: member(c"_thread_db_pthread_tid")?,
            list,
            policy: member(c"_thread_db_pthread_schedpolicy")?,
            priority: member(c"_thread_db_pthread_schedparam_sched_priority")?,
            key_groups,
            errno,
            dlerror: glibc.thread_local(c"__libc_dlerror_result")?,
            rseq: rseq.zip(
                glibc.symbol::<&u32>(c"__rseq_size").ok().map(|&len| len.max(RSEQ_LEN as u32)),
            ),
            robust_head: seen.robust_head,
            resolver: seen.resolver,
            lent: Lent { malloc, random: seen.random.first().copied().unwrap_or(0) },
            busiest_lines: busiest_lines(&libc_locals),
            last_lines: [
                key_groups,
                first_keys,
                seen.resolver + NAME_SERVERS,
                seen.robust_head.unwrap_or(0),
            ],
            self_pointers: seen.self_pointers,
            constants: seen.constants,
            libc_locals,
            other_locals,
            surplus,
            generation,
            keys: keys(&glibc)?,
            thread_list: loader + thread_list,
            allocate_tls: glibc.symbol(c"_dl_allocate_tls")?,
            deallocate_tls: glibc.symbol(c"_dl_deallocate_tls")?,
            free_locals: Glibc::programs_symbol(c"free")?,
            call_tls_dtors: glibc.symbol(c"__call_tls_dtors")?,
            close_resolver: glibc.symbol(c"__res_nclose")?,
        })
    }
}

unsafe fn keys(glibc: &Glibc) -> Result<&'static [Key], StartError> {
    // SAFETY: see `learn`. The table is used only if its entries are as we declare them.
    unsafe {
        let table = glibc.field(c"_thread_db___pthread_keys")?;
        let group = glibc.field(c"_thread_db_pthread_key_data_level2_data")?;
        let as_declared = table.bits as usize == 8 * size_of::<Key>()
            && group.bits as usize == 8 * size_of::<KeyValue>()
            && group.count as usize == KEYS_PER_GROUP
            && glibc.offset(c"_thread_db_pthread_key_struct_destr")? == offset_of!(Key, destructor)
            && glibc.offset(c"_thread_db_pthread_key_data_data")? == offset_of!(KeyValue, value);
        require(as_declared, "pthread keys have an unknown layout")?;
        Ok(slice::from_raw_parts(glibc.symbol(c"__pthread_keys")?, table.count as usize))
    }
}

thread_local! {
    /// The linker puts this among the crate's other thread-locals.
    static MARK: Cell<u8> = const { Cell::new(0) };
}

/// Offsets from a thread pointer that cover its header, libc's thread-locals and this crate's.
fn busiest_lines(libc_locals: &Range<isize>) -> [isize; 9] {
    let own = MARK.with(Cell::as_ptr).addr().wrapping_sub(arch::thread_pointer().addr()) as isize;
    let [first, last] = [libc_locals.start, libc_locals.end - 1];
    let [a, b, c, d, e] = [-2, -1, 0, 1, 2].map(|lines| own + lines * arch::CACHE_LINE);
    [0, first, first.midpoint(last), last, a, b, c, d, e]
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicBool;
    use std::sync::atomic::Ordering::Relaxed;
    use std::thread;

    use super::*;

    #[test]
    fn other_threads_do_not_disturb_what_is_learnt() {
        let lent = || {
            // SAFETY: see `learn`.
            let Lent { malloc, random } = unsafe { read_layout() }.map_err(drop)?.lent;
            Ok::<_, ()>((malloc, random))
        };
        test_support::within_deadline(|| {
            let (alone, done) = (lent(), AtomicBool::new(false));
            let others = thread::scope(|scope| {
                scope.spawn(|| {
                    while !done.load(Relaxed) {
                        thread::spawn(|| ()).join().unwrap();
                    }
                });
                let others =
                    (0..2000).map(|_| lent()).filter(|it| *it != alone).collect::<Vec<_>>();
                done.store(true, Relaxed);
                others
            });
            assert_eq!(others, [], "against {alone:?}");
        });
    }
}
