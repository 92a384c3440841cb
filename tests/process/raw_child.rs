//! Makes children for which `fork`'s handlers do not run. Shared with `intercept-tests`.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;
use std::{mem, ptr};

use vstd::thread::{self, Thread};

/// What a child does, and whether that went well. It must not allocate.
pub type Body<'a> = &'a dyn Fn() -> bool;

#[derive(Clone, Copy, Debug)]
pub enum Way {
    UnderscoreFork,
    CloneCall,
    /// Made without libc, so that nothing can stand in for it.
    #[cfg(target_arch = "x86_64")]
    ForkInstruction,
    GlibcClone(c_int),
}

pub const WITH_A_COPY_OF_MEMORY: &[Way] = &[
    Way::UnderscoreFork,
    Way::CloneCall,
    #[cfg(target_arch = "x86_64")]
    Way::ForkInstruction,
    Way::GlibcClone(0),
    Way::GlibcClone(libc::CLONE_VFORK),
];
pub const IN_THE_SAME_MEMORY: &[Way] = &[Way::GlibcClone(libc::CLONE_VM | libc::CLONE_VFORK)];

extern "C" fn child_main(body: *mut c_void) -> c_int {
    // SAFETY: `Way::start` passes a `Body`. The alarm ends a child that hangs.
    unsafe {
        libc::alarm(20);
        libc::_exit((!(*body.cast::<Body>())()).into())
    }
}

impl Way {
    fn start(self, mut body: Body) -> libc::pid_t {
        let (body, signal) = (ptr::from_mut(&mut body).cast(), libc::SIGCHLD);
        // SAFETY: the child never returns, and one that shares our memory ends before we go on.
        let child = unsafe {
            match self {
                Way::UnderscoreFork => {
                    let found = libc::dlsym(libc::RTLD_DEFAULT, c"_Fork".as_ptr());
                    // It came with glibc 2.34.
                    let found: Option<unsafe extern "C" fn() -> c_int> = mem::transmute(found);
                    found.unwrap_or(libc::fork)()
                }
                Way::CloneCall => {
                    libc::syscall(libc::SYS_clone, i64::from(signal), 0i64, 0i64, 0i64, 0i64) as _
                }
                #[cfg(target_arch = "x86_64")]
                Way::ForkInstruction => {
                    let mut result = libc::SYS_fork;
                    std::arch::asm!("syscall", inout("rax") result, out("rcx") _, out("r11") _);
                    result as _
                }
                Way::GlibcClone(flags) => {
                    let mut stack = vec![0u128; 16 << 10];
                    libc::clone(
                        child_main,
                        stack.as_mut_ptr_range().end.cast(),
                        flags | signal,
                        body,
                    )
                }
            }
        };
        if child == 0 {
            child_main(body);
        }
        assert!(child > 0, "{self:?} failed");
        child
    }

    /// Checks that `body` succeeds in a child, and that none of the bystanders ran there.
    pub fn check(self, what: &str, body: Body) {
        let (child, mut status) = (self.start(body), -1);
        // SAFETY: the argument is valid.
        while unsafe { libc::waitpid(child, &mut status, libc::WNOHANG) } == 0 {
            thread::sleep(Duration::from_millis(1));
        }
        assert_ne!(status, TRESPASSED << 8, "{self:?}, {what}: the child ran its parent's thread");
        assert_eq!(status, 0, "{self:?}, {what}");
    }
}

const TRESPASSED: c_int = 9;

/// Runs `body` on a new thread, beside threads that yield, sleep, park, and repeat `wait`. It is given
/// the one that parks. They must all still work afterwards, so `wait` needs a timeout.
pub fn among_bystanders(wait: fn(), body: impl FnOnce(&Thread) + Send) {
    let (process, done, started) =
        (std::process::id(), &AtomicBool::new(false), &AtomicUsize::new(0));
    let waits = [thread::park, thread::yield_now, || thread::sleep(Duration::from_millis(1)), wait];
    thread::scope(|scope| {
        let bystanders = waits.map(|wait| {
            scope.spawn(move || {
                started.fetch_add(1, SeqCst);
                while !done.load(SeqCst) {
                    wait();
                    if std::process::id() != process {
                        // SAFETY: no preconditions.
                        unsafe { libc::_exit(TRESPASSED) };
                    }
                }
            })
        });
        test_support::eventually("all have started", || started.load(SeqCst) == waits.len());
        let parked = bystanders[0].thread().clone();
        let result = scope.spawn(move || body(&parked)).join();
        done.store(true, SeqCst);
        bystanders[0].thread().unpark();
        result.unwrap();
    });
}
