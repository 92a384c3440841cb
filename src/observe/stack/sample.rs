//! Has computing threads copy their own registers and stacks, in a signal handler.

use std::ffi::{c_int, c_void};
use std::os::fd::AsRawFd;
use std::panic::Location;
use std::sync::{Arc, Mutex, Once};
use std::time::Duration;

use super::own_memory::OwnMemory;
use super::signal::{self, Expiry, Loan, Timer};
use super::unwind::{Position, Unwinder};
use super::window::Window;
use crate::rt::{Lock, LockGuard, current};
use crate::sys::per_process::PerProcess;
use crate::sys::{fork, os_thread, symbol};

/// The outer frames of a deeper stack are left out.
const COPIED_BYTES: usize = 256 << 10;

/// The rest of a longer name is left out.
const NAME_BYTES: usize = 256;

/// A function that calls no other may keep this much below its stack pointer.
const RED_ZONE: usize = 128;

/// One sampling for each purpose can be under way.
#[derive(Clone, Copy)]
pub(in crate::observe) enum Purpose {
    Dump,
    Profile,
}

static TRAYS: [Window<Tray>; 2] = [const { Window::new() }; _];
static ONE_AT_A_TIME: PerProcess<[Lock<()>; 2]> = PerProcess::new();
static WATCH_FORKS: Once = Once::new();

/// Where an OS thread was when its timer expired.
pub(in crate::observe) struct Sample<'a> {
    pub os_id: u32,
    /// The id of the thread that was interrupted, if it has one.
    pub thread: Option<u64>,
    pub name: Option<&'a str>,
    pub spawned_at: Option<&'static Location<'static>>,
    /// How many expiries it stands for.
    pub count: u32,
    pub addresses: &'a [usize],
}

/// The room for one sample, which is full while it has a head.
struct Slot {
    head: Option<Head>,
    name: String,
    stack: Vec<u8>,
}

struct Head {
    os_id: u32,
    thread: Option<u64>,
    has_name: bool,
    spawned_at: Option<&'static Location<'static>>,
    count: u32,
    position: Position,
}

struct Tray {
    /// Nobody waits for these locks.
    slots: Vec<Mutex<Slot>>,
    memory: OwnMemory,
}

/// Takes the samples of its timers, which are to be dropped first.
pub(in crate::observe) struct Sampling {
    purpose: Purpose,
    tray: Arc<Tray>,
    loan: Loan,
    _turn: LockGuard<'static, ()>,
}

impl Sampling {
    /// `None` if it cannot be done safely, or the program has a use of its own for the signal.
    /// While `room` samples wait to be collected, further ones are lost.
    pub(in crate::observe) fn start(purpose: Purpose, room: usize) -> Option<Sampling> {
        let _turn = ONE_AT_A_TIME.get()[purpose as usize].lock();
        if room == 0 || !signal::is_free(on_signal) {
            return None;
        }
        let slot = |_| {
            let (name, stack) =
                (String::with_capacity(NAME_BYTES), Vec::with_capacity(COPIED_BYTES));
            Mutex::new(Slot { head: None, name, stack })
        };
        let memory = OwnMemory::open()?;
        WATCH_FORKS.call_once(|| fork::in_each_child(end_in_child));
        let tray = Arc::new(Tray { slots: (0..room).map(slot).collect(), memory });
        let sampling = Sampling { purpose, tray, loan: Loan::take(on_signal)?, _turn };
        // SAFETY: `Sampling` closes the window before it lets go of the tray.
        unsafe { TRAYS[purpose as usize].show(&sampling.tray) };
        Some(sampling)
    }

    /// Whether an OS thread that has no record can be sampled. In a plugin the handler might be the
    /// first to use our thread-locals there, which allocates.
    pub(in crate::observe) fn suits_strangers() -> bool {
        symbol::are_ours_first()
    }

    /// False once the program has taken the signal for itself.
    pub(in crate::observe) fn has_signal(&self) -> bool {
        self.loan.stands()
    }

    /// Asks for a sample after `first` of an OS thread's CPU time, and then after each `period`
    /// that is not zero.
    pub(in crate::observe) fn ask(
        &self,
        os_id: u32,
        first: Duration,
        period: Duration,
    ) -> Option<Timer> {
        Timer::set(os_id, self.purpose as usize, first, period)
    }

    /// Unwinds the samples that have come since the last call.
    pub(in crate::observe) fn collect(
        &self,
        unwinder: &mut Unwinder,
        mut take: impl FnMut(Sample<'_>),
    ) {
        for mut slot in self.tray.slots.iter().filter_map(|slot| slot.try_lock().ok()) {
            let Some(head) = slot.head.take() else { continue };
            let Head { os_id, thread, has_name, spawned_at, count, position } = head;
            let addresses = unwinder.unwind(position, &mut |address| {
                let offset = address.checked_sub(position.stack - RED_ZONE)?;
                slot.stack.get(offset..)?.first_chunk().copied().map(usize::from_ne_bytes)
            });
            let name = has_name.then_some(slot.name.as_str());
            take(Sample { os_id, thread, name, spawned_at, count, addresses });
        }
    }
}

impl Drop for Sampling {
    fn drop(&mut self) {
        TRAYS[self.purpose as usize].close();
    }
}

/// A forked child has neither the timers, nor the threads that would end a sampling.
extern "C" fn end_in_child() {
    signal::end_loans(on_signal);
    TRAYS.iter().for_each(Window::abandon);
}

unsafe extern "C" fn on_signal(_: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both structures.
    unsafe {
        let Some(Expiry { tag, count }) = Expiry::of(&*info) else { return };
        let errno = libc::__errno_location().read();
        let position = position_in(&(*context.cast::<libc::ucontext_t>()).uc_mcontext);
        TRAYS.get(tag).inspect(|it| it.visit(|tray| tray.fill(position, count)));
        libc::__errno_location().write(errno);
    }
}

impl Tray {
    /// Neither allocates nor waits.
    fn fill(&self, position: Position, count: u32) {
        let mut slots = self.slots.iter().filter_map(|slot| slot.try_lock().ok());
        let Some(mut slot) = slots.find(|slot| slot.head.is_none()) else { return };
        let Slot { head, name, stack } = &mut *slot;
        // SAFETY: the kernel writes at most the capacity, and says how much. It stops by itself
        // where the mapping ends.
        unsafe {
            let from = position.stack - RED_ZONE;
            // Every thread but the first has its thread-locals right above its stack.
            let len = libc::__errno_location().addr().wrapping_sub(from).min(stack.capacity());
            let (memory, into) = (self.memory.as_raw_fd(), stack.as_mut_ptr());
            let copied = symbol::syscall()(libc::SYS_pread64, memory, into, len, from);
            stack.set_len(copied.max(0) as usize);
        }
        let os_id = os_thread::id();
        let head = head.insert(Head {
            os_id,
            thread: None,
            has_name: false,
            spawned_at: None,
            count,
            position,
        });
        current::with_record(|record| {
            (head.thread, head.spawned_at) = (Some(record.id.get()), record.spawned_at);
            if let Some(whole) = record.name() {
                head.has_name = true;
                name.clear();
                name.push_str(&whole[..whole.floor_char_boundary(NAME_BYTES)]);
            }
        });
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
