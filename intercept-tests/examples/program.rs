//! The whole programs of tests/threads/linking.rs. Its `main` is C's, which may exit alone.

#![no_main]

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;
use std::{env, ptr, thread};

use vstd::runtime::Builder;
use vstd::thread::is_virtual;

fn spawns_virtual() -> bool {
    thread::spawn(is_virtual).join().unwrap()
}

static EARLY: OnceLock<bool> = OnceLock::new();

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn before_main() {
        EARLY.get_or_init(spawns_virtual);
    }
    before_main
};

/// Starts a thread from under its lock, when it is told to.
struct Tended(Mutex<()>);

static WANTS_TENDING: AtomicBool = AtomicBool::new(false);
static IS_TENDED: AtomicBool = AtomicBool::new(false);

#[global_allocator]
static ALLOCATOR: Tended = Tended(Mutex::new(()));

unsafe impl GlobalAlloc for Tended {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        extern "C" fn tend(_: *mut c_void) -> *mut c_void {
            IS_TENDED.store(true, SeqCst);
            ptr::null_mut()
        }
        let _held = self.0.lock();
        unsafe {
            if WANTS_TENDING.swap(false, SeqCst) {
                libc::pthread_create(&mut 0, ptr::null(), tend, ptr::null_mut());
            }
            System.alloc(layout)
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}

/// Each thread is the last, and starts one of another kind.
fn leave_threads_behind() {
    extern "C" fn at_exit() {
        println!("at exit");
    }
    let after_a_while = |text| (thread::sleep(Duration::from_millis(120)), println!("{text}"));
    unsafe { libc::atexit(at_exit) };
    thread::spawn(move || {
        after_a_while("spawned");
        vstd::thread::bind();
        after_a_while("bound");
        vstd::thread::Builder::new().platform().spawn(move || after_a_while("platform")).unwrap();
    });
}

fn run(case: &str) {
    match case {
        "spawn" => _ = spawns_virtual(),
        "early" => {
            let parallelism = Builder::new().parallelism(3).start().unwrap().parallelism;
            println!(
                "early: {}, later: {}, parallelism: {parallelism}",
                EARLY.wait(),
                spawns_virtual()
            );
        }
        "filter" => {
            let filter = Builder::new().keep_on_os_threads(|thread| {
                assert_eq!(thread.library(), None);
                thread.name().is_some_and(|name| name.starts_with("audio"))
            });
            filter.start().unwrap();
            let [audio, worker] = ["audio mixer", "worker"].map(|name| {
                thread::Builder::new().name(name.into()).spawn(is_virtual).unwrap().join().unwrap()
            });
            println!("audio mixer: {audio}, worker: {worker}");
        }
        "allocator" => {
            WANTS_TENDING.store(true, SeqCst);
            std::hint::black_box(Box::new(0));
            test_support::eventually("its thread has run", || IS_TENDED.load(SeqCst));
            test_support::eventually("the runtime has started", spawns_virtual);
            println!("tended, later: {}", spawns_virtual());
        }
        _ => leave_threads_behind(),
    }
}

#[unsafe(no_mangle)]
extern "C-unwind" fn main(_: c_int, _: *const *const c_char) -> c_int {
    unsafe extern "C-unwind" {
        fn pthread_exit(value: *mut c_void) -> !;
        fn pthread_join(thread: libc::pthread_t, value: *mut *mut c_void) -> c_int;
    }
    let case = env::args().nth(1).unwrap().leak();
    run(case);
    match &*case {
        "exit" => unsafe { pthread_exit(ptr::null_mut()) },
        "cancel" => unsafe { pthread_join(start_canceller(), ptr::null_mut()) },
        _ => 0,
    }
}

/// Starts a thread that cancels the caller, and outlasts it.
fn start_canceller() -> libc::pthread_t {
    let caller = unsafe { libc::pthread_self() };
    let cancel = move || unsafe {
        thread::sleep(Duration::from_millis(20));
        assert_eq!(
            [libc::pthread_cancel(caller), libc::pthread_join(caller, ptr::null_mut())],
            [0, 0]
        );
    };
    std::os::unix::thread::JoinHandleExt::into_pthread_t(thread::spawn(cancel))
}
