//! A stack walk stays on one stack, and is safe wherever a signal lands.

use std::backtrace::Backtrace;
use std::ffi::{c_int, c_void};
use std::hint::black_box;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicUsize};
use std::time::Duration;

use test_support::{is_emulated, isolated};
use vstd::thread;

use crate::stack::in_forked_child;
use crate::support::{change_carrier, on_thread, os_thread_id, use_stack};

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: extern "C" fn(*mut c_void, &mut Walk) -> c_int, walk: &mut Walk);
    fn _Unwind_GetIPInfo(frame: *mut c_void, interrupted: &mut c_int) -> usize;
    fn _Unwind_GetCFA(frame: *mut c_void) -> usize;
}

#[repr(C)]
#[derive(Default)]
struct Walk {
    frames: usize,
    interrupted_at: usize,
    stack_pointer: usize,
    strayed: bool,
    /// A walk that stops for want of an unwind table does not get there.
    reached_root: bool,
}

impl Walk {
    fn from_here() -> Self {
        /// More than these tests use of a stack, and less than lies between two.
        const GAP: usize = 256 << 10;
        extern "C" fn visit(frame: *mut c_void, walk: &mut Walk) -> c_int {
            let mut interrupted = 0;
            // SAFETY: the unwinder passes a live frame.
            let (address, stack_pointer) =
                unsafe { (_Unwind_GetIPInfo(frame, &mut interrupted), _Unwind_GetCFA(frame)) };
            if address == 0 {
                walk.reached_root = true;
            } else if interrupted != 0 {
                // In mid-switch, the stack pointer may be on either stack.
                (walk.interrupted_at, walk.stack_pointer) = (address, 0);
            } else {
                let below = std::mem::replace(&mut walk.stack_pointer, stack_pointer);
                walk.strayed |= below != 0 && stack_pointer.wrapping_sub(below) > GAP;
            }
            walk.frames += 1;
            walk.strayed |= walk.frames > 1000;
            walk.strayed.into()
        }
        let mut walk = Self::default();
        // SAFETY: `visit` takes what it is given.
        unsafe { _Unwind_Backtrace(visit, &mut walk) };
        walk
    }
}

static WALKS: AtomicUsize = AtomicUsize::new(0);
static BAD_WALKS: AtomicUsize = AtomicUsize::new(0);
static LAST_BAD_ADDRESS: AtomicUsize = AtomicUsize::new(0);

/// Whether this is x86-64's jump through the PLT, for which lld writes no unwind table.
fn is_linker_stub(address: usize) -> bool {
    // SAFETY: an interrupted instruction can be read, and code does not end with it.
    address != 0 && unsafe { (address as *const [u8; 2]).read() } == [0xff, 0x25]
}

fn walk_on(signal: c_int) {
    extern "C" fn handler(signal: c_int) {
        let walk = Walk::from_here();
        // A profiler's signal can also land in glibc's `clone`, which has no unwind table either.
        let may_stop_short = || signal == libc::SIGPROF || is_linker_stub(walk.interrupted_at);
        if walk.strayed || !(walk.reached_root || may_stop_short()) {
            BAD_WALKS.fetch_add(1, SeqCst);
            LAST_BAD_ADDRESS.store(walk.interrupted_at, SeqCst);
        }
        WALKS.fetch_add(1, SeqCst);
    }
    // This also initialises the unwinder, which a handler must not do.
    assert!(Walk::from_here().reached_root);
    // SAFETY: the handler only unwinds, and writes to atomics.
    unsafe { libc::signal(signal, handler as *const () as usize) };
}

fn assert_every_walk_was_clean() {
    let (bad, address) = (BAD_WALKS.load(SeqCst), LAST_BAD_ADDRESS.load(SeqCst));
    let mut places = Vec::new();
    if bad > 0 {
        // `resolve` expects a return address, and looks just before it.
        backtrace::resolve((address + 1) as _, |symbol| places.push(format!("{symbol:?}")));
    }
    assert_eq!(bad, 0, "of {WALKS:?} walks, the last from {address:#x} in {places:#?}");
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_walk_is_clean_at_every_instruction_of_a_thread_s_life() {
    #[unsafe(naked)]
    extern "C" fn toggle_trap_flag() {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "pushfq",
            ".cfi_adjust_cfa_offset 8",
            "xor qword ptr [rsp], 0x100",
            "popfq",
            ".cfi_adjust_cfa_offset -8",
            "ret",
            ".cfi_endproc",
        )
    }
    fn assert_stepping() {
        let before = WALKS.load(SeqCst);
        assert_ne!(WALKS.load(SeqCst), before);
    }
    fn live(check: fn()) {
        let parent = thread::current();
        let child = thread::spawn(move || {
            check();
            thread::yield_now();
            parent.unpark();
            check();
        });
        thread::park();
        thread::yield_now();
        child.join().unwrap();
        check();
    }
    // The flag stays with the one carrier, so it steps through both threads and the scheduler.
    isolated(&[("VSTD_PARALLELISM", "1"), ("VSTD_MAX_CARRIERS", "1")], || {
        if !crate::support::threads_are_virtual() || is_emulated() {
            return;
        }
        walk_on(libc::SIGTRAP);
        on_thread(|| {
            // Gets lazy binding and other first uses out of the way.
            live(|| ());
            toggle_trap_flag();
            live(assert_stepping);
            toggle_trap_flag();
        });
        assert_every_walk_was_clean();
    });
}

#[test]
fn a_profiler_can_walk_threads_that_keep_switching() {
    isolated(&[], || {
        walk_on(libc::SIGPROF);
        let (done, hosts) = (&AtomicBool::new(false), [const { AtomicI64::new(0) }; 4]);
        thread::scope(|scope| {
            for host in &hosts {
                scope.spawn(move || {
                    while !done.load(SeqCst) {
                        host.store(os_thread_id(), SeqCst);
                        on_thread(thread::yield_now);
                        thread::yield_now();
                    }
                });
            }
            // An interval timer rings only once a tick.
            test_support::eventually("there are many samples", || {
                for host in hosts.iter().cycle().take(40) {
                    let process = i64::from(std::process::id());
                    let signal = i64::from(libc::SIGPROF);
                    // SAFETY: the signal goes to a thread of this process, or to none.
                    unsafe { libc::syscall(libc::SYS_tgkill, process, host.load(SeqCst), signal) };
                    thread::sleep(Duration::from_micros(20));
                }
                WALKS.load(SeqCst) >= 1000
            });
            done.store(true, SeqCst);
        });
        assert_every_walk_was_clean();
    });
}

/// The functions on the stack, with a call of `meanwhile` at each.
#[inline(never)]
fn callers(meanwhile: fn()) -> Vec<usize> {
    let mut functions = Vec::new();
    backtrace::trace(|frame| {
        functions.push(frame.symbol_address().addr());
        black_box(meanwhile)();
        functions.len() < 1000
    });
    functions
}

#[test]
fn a_walk_can_sleep_and_change_carriers_at_every_frame() {
    fn wander() {
        thread::sleep(Duration::from_micros(100));
        change_carrier();
    }
    isolated(&[], || {
        on_thread(|| {
            let undisturbed = callers(|| ());
            assert!(undisturbed.len() > 2);
            assert_eq!(callers(wander), undisturbed);
            let walk = Walk::from_here();
            assert!(walk.reached_root && !walk.strayed);
        });
    });
}

/// glibc gives the stacks of the parent's OS threads to the child's new ones.
#[test]
fn a_forked_child_can_walk_after_it_has_started_threads() {
    #[inline(never)]
    fn walk_in_the_child() {
        let (before, together) = (callers(|| ()), std::sync::Barrier::new(12));
        std::thread::scope(|scope| {
            for size in [128 << 10, 512 << 10, 2 << 20].repeat(4) {
                let scribble = || {
                    use_stack(64 << 10);
                    together.wait();
                };
                std::thread::Builder::new().stack_size(size).spawn_scoped(scope, scribble).unwrap();
            }
        });
        assert_eq!(callers(|| ()), before);
        assert!(Backtrace::force_capture().to_string().contains("walk_in_the_child"));
    }
    // qemu cannot start a thread in the child of a threaded process.
    if is_emulated() {
        return;
    }
    isolated(&[], || assert_eq!(on_thread(|| in_forked_child(walk_in_the_child)), None));
}
