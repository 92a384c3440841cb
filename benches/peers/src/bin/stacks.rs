//! The stack switch alone: `generator` on its own mappings, and corosensei on one arena.
//! The workload is `alive`, `fork` or `switch`, after the library's name and a dash.

use corosensei::stack::{Stack, StackPointer};
use corosensei::{Coroutine, CoroutineResult};
use generator::{Generator, Gn};
use harness::{Growth, Job};
use std::hint::black_box;
use std::mem::{self, ManuallyDrop};
use std::time::Duration;
use std::{io, panic, ptr};

const PAGE: usize = 4096;
const STACK: usize = 2 << 20;
const MADV_GUARD_INSTALL: i32 = 102;

/// Makes coroutines that yield an address on their stack, and then 1, 2, 3 and so on.
trait Library {
    type Coroutine;
    fn create(&mut self) -> Option<Self::Coroutine>;
    fn resume(coroutine: &mut Self::Coroutine) -> u64;
    /// Lets the stack that holds `address` share a mapping with the next one.
    fn merge_mapping(_address: usize) {}
}

fn count(mut suspend: impl FnMut(u64)) -> ! {
    let local = 0_u8;
    let mut number = ptr::from_ref(black_box(&local)).addr() as u64;
    suspend(mem::take(&mut number));
    loop {
        number += 1;
        suspend(number);
    }
}

/// Guards a page without splitting its mapping. Fails before Linux 6.13.
///
/// # Safety
/// The page must be one that nothing reads or writes.
unsafe fn mark_guard(page: usize) -> bool {
    // SAFETY: the caller's promise.
    unsafe { libc::madvise(page as _, PAGE, MADV_GUARD_INSTALL) == 0 }
}

struct OwnMappings;

impl Library for OwnMappings {
    type Coroutine = Generator<'static, (), u64>;

    fn create(&mut self) -> Option<Self::Coroutine> {
        let create = || {
            Gn::new_scoped_opt(STACK / size_of::<usize>(), |mut scope| {
                count(|number| scope.yield_with(number))
            })
        };
        panic::catch_unwind(create).ok()
    }

    fn resume(coroutine: &mut Self::Coroutine) -> u64 {
        coroutine.resume().unwrap()
    }

    fn merge_mapping(address: usize) {
        let guard = address.next_multiple_of(PAGE) - STACK - PAGE;
        // SAFETY: the first frames are in the stack's top page, so this is its guard page.
        unsafe {
            assert_eq!(libc::mprotect(guard as _, PAGE, libc::PROT_READ | libc::PROT_WRITE), 0);
            mark_guard(guard);
        }
    }
}

struct Arena {
    next: usize,
    end: usize,
}

/// A stack in the arena, by the address of its guard page.
struct Slot(usize);

// SAFETY: a slot is aligned, guarded, handed out once and never unmapped.
unsafe impl Stack for Slot {
    fn base(&self) -> StackPointer {
        StackPointer::new(self.0 + PAGE + STACK).unwrap()
    }

    fn limit(&self) -> StackPointer {
        StackPointer::new(self.0).unwrap()
    }
}

impl Arena {
    fn new(stacks: usize) -> Arena {
        let length = stacks * (PAGE + STACK);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: a new mapping, at an address of the kernel's choice.
        unsafe {
            let access = libc::PROT_READ | libc::PROT_WRITE;
            let start = libc::mmap(ptr::null_mut(), length, access, flags, -1, 0);
            assert_ne!(start, libc::MAP_FAILED, "{}", io::Error::last_os_error());
            libc::madvise(start, length, libc::MADV_NOHUGEPAGE);
            Arena { next: start as usize, end: start as usize + length }
        }
    }
}

impl Library for Arena {
    // Dropping a suspended coroutine would need to unwind it.
    type Coroutine = ManuallyDrop<Coroutine<(), u64, (), Slot>>;

    fn create(&mut self) -> Option<Self::Coroutine> {
        let guard = self.next;
        assert!(guard < self.end);
        self.next += PAGE + STACK;
        // SAFETY: the page is in the arena, and in no stack.
        let guarded =
            unsafe { mark_guard(guard) || libc::mprotect(guard as _, PAGE, libc::PROT_NONE) == 0 };
        let body = |yielder: &corosensei::Yielder<(), u64>, ()| count(|n| yielder.suspend(n));
        guarded.then(|| ManuallyDrop::new(Coroutine::with_stack(Slot(guard), body)))
    }

    fn resume(coroutine: &mut Self::Coroutine) -> u64 {
        let CoroutineResult::Yield(number) = coroutine.resume(()) else { unreachable!() };
        number
    }
}

fn main() {
    let job = Job::from_args();
    match job.workload.split_once('-') {
        Some(("generator", workload)) => run(OwnMappings, Job { workload, ..job }),
        Some(("corosensei", workload)) => run(Arena::new(job.threads), Job { workload, ..job }),
        _ => job.unknown(),
    }
}

fn run<L: Library>(mut library: L, job: Job) {
    // generator reports the limit on mappings by a panic, which is a result here.
    let hook = panic::take_hook();
    panic::set_hook(Box::new(|_| ()));
    let mut coroutines = Vec::with_capacity(job.threads);
    let growth = Growth::start();
    while coroutines.len() < job.threads
        && let Some(mut coroutine) = library.create()
    {
        let address = L::resume(&mut coroutine);
        if job.workload == "fork" {
            L::merge_mapping(address as usize);
        }
        coroutines.push(coroutine);
    }
    let (elapsed, bytes) = growth.stop();
    panic::set_hook(hook);

    let alive = ("threads", coroutines.len() as u64);
    let mut report = |elapsed: Duration, figure| {
        harness::report(1, coroutines.iter_mut().map(L::resume).sum(), elapsed, &[alive, figure]);
    };
    match job.workload {
        "alive" => report(elapsed, ("bytes", bytes)),
        "fork" => report(elapsed, ("forked", can_fork().into())),
        "switch" => {
            let mut done = 0;
            job.measure(|_, repeats| {
                let sum = (0..repeats).map(|_| L::resume(&mut coroutines[0]) - done).sum();
                done += repeats;
                sum
            });
        }
        _ => job.unknown(),
    }
    mem::forget(coroutines);
}

fn can_fork() -> bool {
    // SAFETY: the child only exits, and the parent only waits for it.
    unsafe {
        match libc::fork() {
            -1 => false,
            0 => libc::_exit(0),
            child => libc::waitpid(child, ptr::null_mut(), 0) == child,
        }
    }
}
