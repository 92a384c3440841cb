//! Invents the thread ids by which glibc's locks know their owners.
//!
//! An id is above every real one, and fits the 30 bits of a lock word. A slot holds a *run* of ids,
//! gives each of its threads the next, and then trades the run for another. Runs are handed out in
//! a circle, so an id comes back only after a billion others.

use std::ffi::c_int;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;
use std::{io, ptr};

use once_cell::sync::OnceCell;

use super::tid_runs;
use crate::sys::mapping::Mapping;
use crate::sys::{modules, stderr};

/// Real ids are below this, the kernel's `PID_MAX_LIMIT`.
pub const FIRST: usize = 1 << 22;
const RUN: usize = 64;
const RUNS: usize = ((1 << 30) - FIRST) / RUN;

/// One for the process. Other copies of this crate use it too, so the constants above can never change.
type Runs = tid_runs::Runs<RUNS, { RUNS / 64 }>;

static RUNS_OF_PROCESS: OnceCell<&Runs> = OnceCell::new();

/// Finds the runs that another copy of this crate has made, or makes them.
pub fn open() -> io::Result<()> {
    let find_or_make = || {
        let mut known = ptr::null_mut::<Runs>();
        for_each_copy(|word| known = known.max(word.load(Relaxed)));
        if known.is_null() {
            known = ptr::with_exposed_provenance_mut(Mapping::new(size_of::<Runs>())?.leak().start);
            // SAFETY: zeros are valid, and the memory is never unmapped.
            unsafe { &*known }.next.store(first_run(std::process::id()), Relaxed);
        }
        for_each_copy(|word| word.store(known, Relaxed));
        // SAFETY: as above.
        Ok(unsafe { &*known })
    };
    RUNS_OF_PROCESS.get_or_try_init(|| modules::exclusively(find_or_make)).map(drop)
}

/// Locks that processes share compare ids too. Steps of the golden ratio start processes far apart,
/// and those with near pids farthest.
fn first_run(pid: u32) -> u64 {
    (u64::from(pid.wrapping_mul(0x9e37_79b9)) * RUNS as u64) >> u32::BITS
}

/// Visits the word in which each copy of this crate keeps the runs. A plugin sees no symbol of its
/// program's, but it sees every module's ELF notes. So each copy has a note that leads to its word.
#[inline(never)]
fn for_each_copy(mut visit: impl FnMut(&AtomicPtr<Runs>)) {
    /// The lengths of the name and of the contents, the type, and the name.
    const NOTE: &[u8; 20] = b"\x05\0\0\0\x04\0\0\0\x01\0\0\0vstd\0\0\0\0";
    // SAFETY: this emits no instruction. It is here so that the linker takes it along.
    unsafe {
        std::arch::asm!(
            ".pushsection .bss.vstd_runs, \"aw\", %nobits; .balign 8; 2: .zero 8; .popsection",
            ".pushsection .note.vstd, \"a\", %note; .balign 4",
            ".long 5, 4, 1; .asciz \"vstd\"; .balign 4; .long 2b - .; .popsection",
            options(nomem, nostack, preserves_flags),
        );
    }
    modules::for_each(|module| {
        for notes in module.segments(libc::PT_NOTE) {
            // SAFETY: notes are constant.
            let bytes = unsafe { module.bytes_from(notes.start) }.unwrap_or_default();
            for note in bytes[..notes.len().min(bytes.len())].array_windows::<24>().step_by(4) {
                if let Some(&[a, b, c, d]) = note.strip_prefix(NOTE) {
                    let distance = i32::from_le_bytes([a, b, c, d]) as isize;
                    let word = note[NOTE.len()..].as_ptr().addr().wrapping_add_signed(distance);
                    // SAFETY: the assembly above made the word, in a module that is loaded.
                    visit(unsafe { &*ptr::with_exposed_provenance(word) });
                }
            }
        }
    });
}

fn runs() -> &'static Runs {
    RUNS_OF_PROCESS.get().expect("the ids are open")
}

/// The first id of a run that is now the caller's.
pub fn take_run() -> c_int {
    match runs().take() {
        Some(run) => (FIRST + run * RUN) as c_int,
        None => stderr::die(format_args!("vstd: no process can have more than {RUNS} stacks\n")),
    }
}

/// Gives back the run of `id`.
pub fn free_run(id: c_int) {
    runs().free((id as usize - FIRST) / RUN);
}

/// The id to use after `id`, whose run is the caller's.
#[inline(always)]
pub fn after(id: c_int) -> c_int {
    #[cold]
    #[inline(never)]
    fn trade(id: c_int) -> c_int {
        free_run(id);
        take_run()
    }
    if (id as usize + 1).is_multiple_of(RUN) { trade(id) } else { id + 1 }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::iter;

    use super::*;

    #[test]
    fn ids_fit_a_lock_word_and_pass_over_those_in_use_as_they_come_round() {
        test_support::isolated(&[], || {
            open().unwrap();
            runs().next.store(RUNS as u64 - 100, Relaxed);
            let held: HashSet<_> = iter::repeat_with(take_run).take(200).collect();
            runs().next.store(RUNS as u64 - 150, Relaxed);
            let series = iter::successors(Some(take_run()), |&id| Some(after(id)));
            let ids: HashSet<_> = series.take(100_000).collect();
            assert_eq!((held.len(), ids.len()), (200, 100_000));
            assert!(ids.is_disjoint(&held));
            assert!(ids.union(&held).all(|id| (1 << 22..1 << 30).contains(id)));
        });
    }

    #[test]
    fn processes_with_near_pids_start_millions_of_ids_apart() {
        let mut firsts: Vec<_> = (4_194_200..4_194_300).map(first_run).collect();
        firsts.sort_unstable();
        assert!(firsts.array_windows().all(|[low, high]| (high - low) * RUN as u64 > 4_000_000));
    }
}
