//! Learns where glibc keeps things in a TLS block, from the tables that it exports for debuggers
//! and by watching a real thread. Every offset is from the thread pointer.

use std::ffi::{CStr, c_int, c_void};
use std::mem::{self, offset_of};
use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::{ptr, slice};

use once_cell::sync::OnceCell;

use super::destructors::NAME_SERVERS;
use super::{StartError, arch, os};
use crate::sys::modules;

const WORD: usize = size_of::<usize>();
/// The size of the area that glibc registers for restartable sequences, within a descriptor.
const RSEQ_LEN: isize = 32;
/// Values of pthread keys are kept in groups of this many.
pub(super) const KEYS_PER_GROUP: usize = 32;

/// An entry of `__pthread_keys`. `sequence` is odd while the key exists, and zero if it never has.
#[repr(C)]
pub(super) struct Key {
    pub sequence: AtomicUsize,
    pub destructor: AtomicUsize,
}

/// One thread's value for a key. It counts only while `sequence` is the key's.
#[repr(C)]
pub(super) struct KeyValue {
    pub sequence: usize,
    pub value: *mut c_void,
}

/// The words that belong to the OS thread, and so follow it from block to block.
#[derive(Clone, Copy)]
pub(super) struct Lent {
    /// malloc's cache and arena.
    pub malloc: [isize; 2],
    /// `getrandom`'s state (glibc 2.41), or zero.
    pub random: isize,
}

pub(super) struct Layout {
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
    /// Non-zero once any further module with thread-locals has been loaded.
    late_generation: &'static AtomicUsize,

    pub keys: &'static [Key],
    /// The address of the head of glibc's list of threads whose stacks it does not own.
    pub thread_list: usize,
    /// How many pthreads have not ended.
    pub thread_count: &'static AtomicU32,
    pub allocate_tls: unsafe extern "C" fn(*mut u8) -> *mut u8,
    pub deallocate_tls: unsafe extern "C" fn(*mut u8, bool),
    pub call_tls_dtors: unsafe extern "C" fn(),
    pub close_resolver: unsafe extern "C" fn(*mut u8),
}

static LAYOUT: OnceCell<Layout> = OnceCell::new();
static STATIC_TLS_SIZE: AtomicUsize = AtomicUsize::new(0);

/// Known before the rest of the layout, since learning that takes a thread.
pub(super) fn static_tls_size() -> usize {
    STATIC_TLS_SIZE.load(Relaxed)
}

pub(super) fn learn() -> Result<&'static Layout, StartError> {
    // SAFETY: each symbol is used with the type that glibc has given it since 2.34. Earlier
    // versions lack the first ones asked for, and the self-test checks the outcome.
    LAYOUT.get_or_try_init(|| unsafe { read_layout() })
}

#[inline]
pub(super) fn learnt() -> Option<&'static Layout> {
    LAYOUT.get()
}

#[inline]
pub(super) fn layout() -> &'static Layout {
    learnt().expect("`context::start` has succeeded")
}

impl Layout {
    #[inline]
    pub fn has_late_modules(&self) -> bool {
        self.late_generation.load(Relaxed) != 0
    }
}

fn require(condition: bool, otherwise: &str) -> Result<(), StartError> {
    if condition { Ok(()) } else { Err(StartError::Unsupported(otherwise.to_owned())) }
}

/// glibc itself, so that a preloaded library cannot stand in for what we look up.
struct Glibc(*mut c_void);

/// A field, as described to debuggers.
#[derive(Clone, Copy)]
#[repr(C)]
struct Field {
    bits: u32,
    count: u32,
    offset: u32,
}

impl Glibc {
    /// `T` must be a pointer to what `name` is.
    unsafe fn symbol<T>(&self, name: &CStr) -> Result<T, StartError> {
        // SAFETY: the handle is open, and the caller vouches for `T`.
        unsafe {
            let address = libc::dlsym(self.0, name.as_ptr());
            if address.is_null() {
                libc::dlerror();
                let version = CStr::from_ptr(libc::gnu_get_libc_version()).to_string_lossy();
                let name = name.to_string_lossy();
                return Err(StartError::Unsupported(format!("glibc {version} lacks {name}")));
            }
            Ok(mem::transmute_copy(&address))
        }
    }

    unsafe fn field(&self, name: &CStr) -> Result<Field, StartError> {
        // SAFETY: the caller names a field's description.
        unsafe { self.symbol::<&Field>(name).copied() }
    }

    unsafe fn offset(&self, name: &CStr) -> Result<usize, StartError> {
        // SAFETY: the caller names a field's description.
        unsafe { Ok(self.field(name)?.offset as usize) }
    }

    unsafe fn thread_local(&self, name: &CStr) -> Result<isize, StartError> {
        // SAFETY: only the address is taken.
        unsafe { self.symbol(name).map(relative) }
    }
}

fn relative(address: usize) -> isize {
    address.wrapping_sub(arch::thread_pointer() as usize) as isize
}

unsafe fn read_layout() -> Result<Layout, StartError> {
    require(!arch::has_shadow_stack(), "shadow stacks are enabled")?;
    // SAFETY: see `learn`.
    unsafe {
        let glibc = Glibc(libc::dlopen(c"libc.so.6".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD));
        require(!glibc.0.is_null(), "glibc is not loaded as libc.so.6")?;
        let thread_list = glibc.offset(c"_thread_db_rtld_global__dl_stack_user")?;
        let loader: usize = glibc.symbol(c"_rtld_global")?;

        let (mut size, mut align) = (0, 0);
        let static_info: unsafe extern "C" fn(&mut usize, &mut usize) =
            glibc.symbol(c"_dl_get_tls_static_info")?;
        static_info(&mut size, &mut align);
        STATIC_TLS_SIZE.store(size + align, Relaxed);
        let descriptor_size = *glibc.symbol::<&u32>(c"_thread_db_sizeof_pthread")? as usize;
        let descriptor = relative(libc::pthread_self() as usize);
        let (below, above) = arch::extent(size, descriptor_size, descriptor);
        let member = |name| glibc.offset(name).map(|offset| descriptor + offset as isize);

        let errno = relative(libc::__errno_location() as usize);
        let (libc_locals, other_locals, late_generation) = locate_modules(&glibc, loader, errno)?;
        let inside = |range: &Range<isize>| -range.start <= below as _ && range.end <= above as _;
        require(other_locals.iter().all(inside), "a module's thread-locals are misplaced")?;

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
        let mut seen = os::on_bare_thread(|| experiment.observe())?;
        // Other threads relink this one in glibc's list, and the kernel tells it which core it is on.
        let list = member(c"_thread_db_pthread_list")?;
        let rseq = glibc.symbol::<&isize>(c"__rseq_offset").ok().copied();
        let links = list..list + 2 * WORD as isize;
        let kernels = rseq.map_or(0..0, |rseq| rseq..rseq + RSEQ_LEN);
        seen.random.retain(|at| !links.contains(at) && !kernels.contains(at));
        if !seen.random.is_empty() {
            // Rarer writes from outside, such as those of `setuid`, will not come twice.
            let again = os::on_bare_thread(|| experiment.observe())?.random;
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

        Ok(Layout {
            below,
            above,
            align,
            sets_directly: arch::can_set_directly(),
            has_keys: arch::Modes::has_keys(),
            start_routine: member(c"_thread_db_pthread_start_routine")?,
            root: arch::root as *const () as usize,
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
            busiest_lines: super::footprint::busiest_lines(&libc_locals),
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
            late_generation,
            keys: keys(&glibc)?,
            thread_list: loader + thread_list,
            allocate_tls: glibc.symbol(c"_dl_allocate_tls")?,
            deallocate_tls: glibc.symbol(c"_dl_deallocate_tls")?,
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

type Modules = (Range<isize>, Vec<Range<isize>>, &'static AtomicUsize);

/// Finds libc's thread-locals, those of the other initial modules, and the word in the loader's
/// table of modules that the first `dlopen` of any more will set.
unsafe fn locate_modules(
    glibc: &Glibc,
    loader: usize,
    errno: isize,
) -> Result<Modules, StartError> {
    let mut found = Vec::new();
    modules::for_each(|module| {
        let locals = module.thread_locals();
        found.extend(locals.map(|(id, locals)| (id, relative(locals.start)..relative(locals.end))));
    });
    // SAFETY: see `learn`. The first part of the table never moves, and we stay within its length.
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

/// An experiment for a thread that has not yet done anything.
struct Experiment {
    descriptor: Range<isize>,
    libc_locals: Range<isize>,
    errno: isize,
    resolver_pointer: isize,
    malloc: unsafe extern "C" fn(usize) -> *mut c_void,
    get_attributes: unsafe extern "C" fn(libc::pthread_t, *mut libc::pthread_attr_t) -> c_int,
    free: unsafe extern "C" fn(*mut c_void),
    getrandom: unsafe extern "C" fn(*mut u8, usize, u32) -> isize,
}

struct Observed {
    malloc: Vec<isize>,
    random: Vec<isize>,
    self_pointers: Vec<(isize, isize)>,
    constants: Vec<(isize, usize)>,
    robust_head: Option<isize>,
    resolver: isize,
    stack: Option<isize>,
}

impl Experiment {
    unsafe fn observe(&self) -> Observed {
        // SAFETY: every offset lies in this thread's own block.
        unsafe {
            let malloc = self.changed_by(&self.libc_locals, || (self.free)((self.malloc)(1)));
            let random = self.changed_by(&self.descriptor, || {
                (self.getrandom)(&mut 0, 1, libc::GRND_NONBLOCK);
            });

            let (mut head, mut len) = (0usize, 0usize);
            libc::syscall(libc::SYS_get_robust_list, 0, &raw mut head, &raw mut len);
            let robust_head = Some(relative(head)).filter(|head| self.descriptor.contains(head));
            let futex_offset = robust_head.map(|head| head + WORD as isize);
            let shared = arch::SHARED_WORDS.iter().map(|&at| at as isize).chain(futex_offset);

            Observed {
                malloc,
                random,
                self_pointers: words(&self.descriptor)
                    .map(|at| (at, relative(own_word(at))))
                    .filter(|(_, target)| self.descriptor.contains(target))
                    .collect(),
                constants: shared.map(|at| (at, own_word(at))).collect(),
                robust_head,
                resolver: relative(own_word(self.resolver_pointer)),
                stack: self.find_stack(),
            }
        }
    }

    /// Finds the two words that add up to the top of this thread's stack, and cover all of it.
    unsafe fn find_stack(&self) -> Option<isize> {
        // SAFETY: the attributes are filled before they are read, and the words are this thread's.
        unsafe {
            let (mut attributes, mut bottom, mut len) = mem::zeroed();
            // Where the affinity may not be read this fails, but only after it has given the stack.
            let error = (self.get_attributes)(libc::pthread_self(), &mut attributes);
            libc::pthread_attr_getstack(&attributes, &mut bottom, &mut len);
            if error == 0 {
                libc::pthread_attr_destroy(&mut attributes);
            }
            words(&(self.descriptor.start..self.descriptor.end - WORD as isize)).find(|&at| {
                let (start, size) = (own_word(at), own_word(at + WORD as isize));
                start.wrapping_add(size) == bottom.addr() + len && (len..2 * len).contains(&size)
            })
        }
    }

    /// The words of `range` that `action` changes. Allocates nothing until `action` is over.
    unsafe fn changed_by(&self, range: &Range<isize>, action: impl FnOnce()) -> Vec<isize> {
        let snapshot = || {
            let mut values = [0; 1024];
            for (value, at) in values.iter_mut().zip(words(range)) {
                // SAFETY: the caller passes a part of this thread's block.
                *value = unsafe { own_word(at) };
            }
            values
        };
        let before = snapshot();
        action();
        let after = snapshot();
        let holds_errno = |at: isize| (at..at + WORD as isize).contains(&self.errno);
        (words(range).zip(before.iter().zip(&after)))
            .filter_map(|(at, (old, new))| (old != new && !holds_errno(at)).then_some(at))
            .collect()
    }
}

fn words(range: &Range<isize>) -> impl Iterator<Item = isize> {
    range.clone().filter(|at| at % WORD as isize == 0)
}

unsafe fn own_word(at: isize) -> usize {
    // SAFETY: the caller passes an aligned offset within this thread's block.
    unsafe { ptr::read_volatile(arch::thread_pointer().offset(at).cast()) }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicBool;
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
