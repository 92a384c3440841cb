//! Has computing threads copy their own registers and stacks, in a signal handler.
//!
//! A signal sent to a thread that was seen computing could arrive just after it has begun a timed
//! `read`, which would then fail with `EINTR`. So none is sent. A timer is set on the thread's own
//! CPU clock instead. Linux raises such a timer's signal as the thread returns to user mode
//! (`POSIX_CPU_TIMERS_TASK_WORK`), when whatever call it was in has its result.

use std::ffi::{c_int, c_void};
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use std::{mem, ptr};

use super::unwind::Position;
use super::window::Window;
use crate::rt::thread::registry;
use crate::rt::{Lock, LockGuard, current};
use crate::sys::per_process::PerProcess;

/// Ignored by default, so one that comes after the handler has gone does nothing.
pub(super) const SIGNAL: c_int = libc::SIGURG;

/// The outer frames of a deeper stack are left out.
const COPIED_BYTES: usize = 256 << 10;

/// A function that calls no other may keep this much below its stack pointer.
const RED_ZONE: usize = 128;

/// Each handler fills only its own OS thread's request.
static BATCH: Window<Batch> = Window::new();
static ONE_AT_A_TIME: PerProcess<Lock<()>> = PerProcess::new();

/// Older kernels raise the signal from the timer interrupt, which can come inside a system call.
static KERNEL_DEFERS_TIMERS: LazyLock<bool> = LazyLock::new(|| {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let numbers =
        release.split(|it: char| !it.is_ascii_digit()).map_while(|it| it.parse::<u32>().ok());
    numbers.ge(if cfg!(target_arch = "x86_64") { [5, 10] } else { [5, 17] })
});

pub(super) struct Sample {
    /// The id of the thread that was interrupted.
    pub thread: Option<u64>,
    pub position: Position,
    stack: Vec<u8>,
}

impl Sample {
    pub(super) fn word(&self, address: usize) -> Option<usize> {
        let offset = address.checked_sub(self.position.stack - RED_ZONE)?;
        self.stack.get(offset..)?.first_chunk().copied().map(usize::from_ne_bytes)
    }
}

struct Request {
    os_id: u32,
    /// Only the handler touches it, and never waits for it.
    buffer: Mutex<Option<Vec<u8>>>,
    sample: OnceLock<Sample>,
}

struct Batch {
    requests: Vec<Request>,
    memory: File,
}

/// Samples that have been asked for.
pub(super) struct Sampling {
    batch: Arc<Batch>,
    timers: Vec<c_int>,
    former_action: libc::sigaction,
    _turn: LockGuard<'static, ()>,
}

fn exchange_action(new: Option<&libc::sigaction>) -> libc::sigaction {
    // SAFETY: the structure is plain data, and both pointers are valid or null.
    unsafe {
        let mut old = mem::zeroed();
        libc::sigaction(SIGNAL, new.map_or(ptr::null(), ptr::from_ref), &mut old);
        old
    }
}

fn handler_address() -> libc::sighandler_t {
    on_signal as unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void) as _
}

impl Sampling {
    /// `None` if it cannot be done safely, or the program has a use of its own for the signal.
    pub(super) fn start(os_ids: &[u32]) -> Option<Sampling> {
        if os_ids.is_empty() || !*KERNEL_DEFERS_TIMERS {
            return None;
        }
        let _turn = ONE_AT_A_TIME.get().lock();
        let mut action = exchange_action(None);
        if action.sa_sigaction != libc::SIG_DFL {
            return None;
        }
        let request = |&os_id: &u32| Request {
            os_id,
            buffer: Mutex::new(Some(Vec::with_capacity(COPIED_BYTES))),
            sample: OnceLock::new(),
        };
        let memory = File::open("/proc/self/mem").ok()?;
        let batch = Arc::new(Batch { requests: os_ids.iter().map(request).collect(), memory });
        // SAFETY: `Sampling` closes the window before it lets go of the batch.
        unsafe { BATCH.show(&batch) };

        action.sa_sigaction = handler_address();
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
        let former_action = exchange_action(Some(&action));
        let mut sampling = Sampling { batch, timers: Vec::new(), former_action, _turn };
        if former_action.sa_sigaction != libc::SIG_DFL {
            // The program has set a handler since the first look, which the drop puts back.
            return None;
        }
        sampling.timers.extend(os_ids.iter().filter_map(|&os_id| set_timer(os_id)));
        Some(sampling)
    }

    pub(super) fn result(&self, index: usize) -> Option<&Sample> {
        self.batch.requests[index].sample.get()
    }
}

/// Sets a timer that expires at the first tick that finds the OS thread running.
fn set_timer(os_id: u32) -> Option<c_int> {
    let mut timer: c_int = 0;
    // SAFETY: the structures are plain data, and outlive the calls. These are the system calls
    // themselves, since older C libraries keep their wrappers in a library of their own.
    unsafe {
        let (mut event, mut time): (libc::sigevent, libc::itimerspec) = mem::zeroed();
        event.sigev_notify = libc::SIGEV_THREAD_ID;
        event.sigev_signo = SIGNAL;
        event.sigev_notify_thread_id = os_id as c_int;
        time.it_value.tv_nsec = 1;
        let clock = crate::sys::procfs::OsThread::with_id(os_id).cpu_clock();
        if libc::syscall(libc::SYS_timer_create, clock, &raw const event, &raw mut timer) != 0 {
            return None;
        }
        libc::syscall(libc::SYS_timer_settime, timer, 0, &raw const time, ptr::null::<c_void>());
    }
    Some(timer)
}

impl Drop for Sampling {
    fn drop(&mut self) {
        for &timer in &self.timers {
            // SAFETY: the timer is ours.
            unsafe { libc::syscall(libc::SYS_timer_delete, timer) };
        }
        let displaced = exchange_action(Some(&self.former_action));
        if displaced.sa_sigaction != handler_address() {
            // The program has set a handler of its own meanwhile.
            exchange_action(Some(&displaced));
        }
        BATCH.close();
    }
}

unsafe extern "C" fn on_signal(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes a context.
    unsafe {
        let errno = libc::__errno_location().read();
        let position = position_in(&(*context.cast::<libc::ucontext_t>()).uc_mcontext);
        BATCH.visit(|batch| _ = batch.fill(position));
        libc::__errno_location().write(errno);
    }
}

impl Batch {
    /// Neither allocates nor waits.
    fn fill(&self, position: Position) -> Option<()> {
        let os_id = registry::os_id()?;
        let request = self.requests.iter().find(|request| request.os_id == os_id)?;
        let mut stack = request.buffer.try_lock().ok()?.take()?;
        // SAFETY: the kernel writes at most the capacity, and says how much. It stops by itself
        // where the mapping ends.
        unsafe {
            let (from, into) = (position.stack - RED_ZONE, stack.as_mut_ptr());
            let memory = self.memory.as_raw_fd();
            let copied = libc::syscall(libc::SYS_pread64, memory, into, stack.capacity(), from);
            stack.set_len(copied.max(0) as usize);
        }
        let thread = current::with_record(|record| record.id.get());
        request.sample.set(Sample { thread, position, stack }).ok()
    }
}

#[cfg(target_arch = "x86_64")]
fn position_in(context: &libc::mcontext_t) -> Position {
    let [instruction, stack, frame] =
        [libc::REG_RIP, libc::REG_RSP, libc::REG_RBP].map(|it| context.gregs[it as usize] as usize);
    Position { address: instruction + 1, stack, frame: Some(frame), link: None }
}

#[cfg(target_arch = "aarch64")]
fn position_in(context: &libc::mcontext_t) -> Position {
    let [frame, link] = [29, 30].map(|index| Some(context.regs[index] as usize));
    Position { address: context.pc as usize + 1, stack: context.sp as usize, frame, link }
}
