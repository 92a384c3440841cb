//! A parked thread gives back the pages below its stack pointer, and no others.

use std::cell::Cell;
use std::hint::black_box;
use std::mem;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use test_support::{eventually, is_emulated, isolated};
use vstd::sync::mpsc;
use vstd::thread::{self, Builder, JoinHandle};

use crate::support::{Crowd, memory_used, page_size, threads_are_virtual, use_stack};

const DEPTH: usize = 512 << 10;

fn where_pages_are_swept(test: impl FnOnce()) {
    isolated(&[("VSTD_MAX_CARRIERS", "200")], || {
        // SAFETY: the name is a C string.
        let lookup = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"_dl_find_object".as_ptr()) };
        if threads_are_virtual() && !is_emulated() && !lookup.is_null() {
            test();
        }
    });
}

fn resident_pages(pages: &Range<usize>) -> usize {
    let mut flags = vec![0; pages.len() / page_size()];
    // SAFETY: there is a flag for each page.
    assert_eq!(unsafe { libc::mincore(pages.start as _, pages.len(), flags.as_mut_ptr()) }, 0);
    flags.iter().filter(|&&flag| flag & 1 != 0).count()
}

/// Uses `DEPTH` of stack, and returns the pages in the lower half of that.
#[inline(never)]
fn go_deep() -> Range<usize> {
    let here = 0;
    use_stack(DEPTH + page_size());
    let here = black_box(&raw const here).addr() & !(page_size() - 1);
    here - DEPTH..here - DEPTH / 2
}

/// Calls `body` below `frames` frames, and checks that each is as it was.
#[inline(never)]
fn below_frames(frames: usize, body: &dyn Fn()) {
    let mut data = [frames + 1; 200];
    black_box(&mut data);
    if frames == 0 {
        body()
    } else {
        below_frames(frames - 1, body)
    }
    assert!(black_box(&data).iter().all(|&word| word == frames + 1), "a frame has lost its data");
}

/// A thread that has gone deep, and then waits until this is dropped.
struct Waiter {
    pages: Range<usize>,
    is_released: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Waiter {
    /// The thread calls `wait` with a function that returns once it is released.
    fn new(pause: fn(), wait: impl FnOnce(&dyn Fn()) + Send + 'static) -> Waiter {
        let is_released = Arc::new(AtomicBool::new(false));
        let (seen, (sender, pages)) = (is_released.clone(), mpsc::channel());
        let thread = thread::spawn(move || {
            let pages = go_deep();
            assert_eq!(resident_pages(&pages), pages.len() / page_size());
            wait(&|| {
                sender.send(pages.clone()).unwrap();
                while !seen.load(SeqCst) {
                    pause();
                }
            });
        });
        Waiter { pages: pages.recv().unwrap(), is_released, thread: Some(thread) }
    }

    fn parked() -> Waiter {
        Waiter::new(thread::park, |wait| wait())
    }

    fn await_sweep(&self) {
        eventually("the dead pages are gone", || resident_pages(&self.pages) == 0);
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        let thread = self.thread.take().unwrap();
        self.is_released.store(true, SeqCst);
        thread.thread().unpark();
        thread.join().unwrap();
    }
}

#[test]
fn dead_pages_go_and_frames_stay_at_any_depth() {
    where_pages_are_swept(|| {
        let wait_at = |frames| Waiter::new(thread::park, move |wait| below_frames(frames, wait));
        let waiters: Vec<_> = (0..100).map(wait_at).collect();
        waiters.iter().for_each(Waiter::await_sweep);
    });
}

#[test]
fn a_thread_that_never_waits_long_is_swept_too() {
    let nap = || thread::sleep(Duration::from_millis(50));
    where_pages_are_swept(|| Waiter::new(nap, |wait| below_frames(3, wait)).await_sweep());
}

#[test]
fn a_thread_among_many_is_swept_again_after_a_deep_wait() {
    where_pages_are_swept(|| {
        // So many that only page faults bring a look at them all.
        let _crowd = Crowd::of(5000, Builder::new);
        let (sender, receiver) = mpsc::channel();
        let (go_on, told) = mpsc::channel();
        let thread = thread::spawn(move || {
            let pages = go_deep();
            below_frames(250, &|| {
                sender.send(pages.clone()).unwrap();
                told.recv().unwrap()
            });
            told.recv().unwrap();
        });
        let pages = receiver.recv().unwrap();
        let faults: Vec<_> = (0..20).map(|_| Waiter::parked()).collect();
        faults.iter().for_each(Waiter::await_sweep);
        eventually("the lowest page is gone", || {
            resident_pages(&pages) < pages.len() / page_size()
        });
        assert_ne!(resident_pages(&pages), 0, "the wait reaches into them");
        go_on.send(()).unwrap();
        eventually("the rest is gone", || resident_pages(&pages) == 0);
        go_on.send(()).unwrap();
        thread.join().unwrap();
    });
}

#[test]
fn idle_threads_do_not_keep_what_ended_ones_have_used() {
    const THREADS: usize = 300;
    where_pages_are_swept(|| {
        let before = memory_used();
        drop((0..THREADS).map(|_| Waiter::parked()).collect::<Vec<_>>());
        let _crowd = Crowd::of(THREADS, Builder::new);
        let most = before + THREADS * 6 * page_size() + (2 << 20);
        eventually("they hold a few pages each", || memory_used() < most);
    });
}

#[test]
fn a_locked_page_stays() {
    where_pages_are_swept(|| {
        let waiter = Waiter::new(thread::park, |wait| {
            // SAFETY: the page is mapped.
            assert_eq!(unsafe { libc::mlock(go_deep().end as _, 1) }, 0);
            below_frames(3, wait);
        });
        let around = waiter.pages.start..waiter.pages.end + 2 * page_size();
        let lowest = around.start..around.start + page_size();
        eventually("the pages below it are gone", || resident_pages(&lowest) == 0);
        assert_ne!(resident_pages(&around), 0);
    });
}

thread_local!(static BODY: Cell<Option<*const dyn Fn()>> = const { Cell::new(None) });

extern "C" fn call_body() {
    // SAFETY: whoever has set it is waiting for this call to return.
    unsafe { (*BODY.get().unwrap())() }
}

fn set_body(body: &dyn Fn()) {
    // SAFETY: only the lifetime changes, and `call_body` is called within it.
    BODY.set(Some(unsafe { mem::transmute::<&dyn Fn(), *const (dyn Fn() + 'static)>(body) }));
}

fn as_coroutine(stack: libc::stack_t, body: &dyn Fn()) {
    set_body(body);
    // SAFETY: the stack is free, and both contexts outlive the coroutine.
    unsafe {
        let [mut caller, mut coroutine]: [libc::ucontext_t; 2] = mem::zeroed();
        libc::getcontext(&mut coroutine);
        (coroutine.uc_stack, coroutine.uc_link) = (stack, &raw mut caller);
        libc::makecontext(&mut coroutine, call_body, 0);
        assert_eq!(libc::swapcontext(&mut caller, &coroutine), 0);
    }
}

/// As the `stacker` crate does it, with unwind tables that lead back to the caller.
fn with_stack_pointer_in(stack: libc::stack_t, body: &dyn Fn()) {
    #[unsafe(naked)]
    unsafe extern "C" fn call_on(top: usize, function: extern "C" fn()) {
        #[cfg(target_arch = "x86_64")]
        std::arch::naked_asm!(
            ".cfi_startproc; push rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16",
            "mov rbp, rsp; .cfi_def_cfa_register rbp",
            "mov rsp, rdi; call rsi; leave; ret; .cfi_endproc",
        );
        #[cfg(target_arch = "aarch64")]
        std::arch::naked_asm!(
            ".cfi_startproc; stp x29, x30, [sp, -16]!; mov x29, sp",
            ".cfi_def_cfa x29, 16; .cfi_offset x29, -16; .cfi_offset x30, -8",
            "mov sp, x0; blr x1; mov sp, x29; ldp x29, x30, [sp], 16; ret; .cfi_endproc",
        );
    }
    set_body(body);
    // SAFETY: the stack is free, and its top is aligned.
    unsafe { call_on((stack.ss_sp.addr() + stack.ss_size) & !15, call_body) }
}

fn as_signal_handler(stack: libc::stack_t, body: &dyn Fn()) {
    set_body(body);
    // SAFETY: the stack is free until it is disabled, and the signal interrupts only `raise`.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (call_body as *const () as _, libc::SA_ONSTACK);
        assert_eq!(libc::sigaction(libc::SIGUSR1, &action, std::ptr::null_mut()), 0);
        assert_eq!(libc::sigaltstack(&stack, std::ptr::null_mut()), 0);
        libc::raise(libc::SIGUSR1);
        libc::sigaltstack(
            &libc::stack_t { ss_flags: libc::SS_DISABLE, ..stack },
            std::ptr::null_mut(),
        );
    }
}

#[test]
fn a_thread_on_a_stack_of_its_own_making_loses_no_frame() {
    where_pages_are_swept(|| {
        let mut waiters = Vec::new();
        for switch in [as_coroutine, with_stack_pointer_in, as_signal_handler] {
            for is_local in [true, false] {
                waiters.push(Waiter::new(thread::park, move |wait| {
                    let (mut local, mut heap) = ([0_u8; 64 << 10], vec![0_u8; 1 << 20]);
                    let memory = if is_local { &mut local[..] } else { &mut heap[..] };
                    let (ss_sp, ss_size) = (memory.as_mut_ptr().cast(), memory.len());
                    let stack = libc::stack_t { ss_sp, ss_size, ss_flags: 0 };
                    below_frames(20, &|| switch(stack, wait));
                }));
            }
        }
        // The sweep that takes the first is over by the time that one takes the second.
        (0..2).for_each(|_| Waiter::parked().await_sweep());
        drop(waiters);
    });
}

#[test]
fn frames_of_a_library_are_no_obstacle() {
    extern "C" fn compare(_: *const libc::c_void, _: *const libc::c_void) -> libc::c_int {
        call_body();
        0
    }
    let wait_in_libc = |wait: &dyn Fn()| {
        set_body(wait);
        // SAFETY: there are two elements of one byte.
        unsafe { libc::qsort([0_u8; 2].as_mut_ptr().cast(), 2, 1, Some(compare)) };
    };
    where_pages_are_swept(|| Waiter::new(thread::park, wait_in_libc).await_sweep());
}
