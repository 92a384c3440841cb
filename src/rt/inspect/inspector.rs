//! Looks into parked threads while the program runs on.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;

use crate::context::{Registers, StackView};
use crate::rt::sched::scheduler::{INSPECTORS, Scheduler, scheduler};
use crate::rt::task::lock::Lock;
use crate::rt::task::pin::Pin;
use crate::rt::task::runnable::Runnable;
use crate::rt::task::state::Stack;
use crate::rt::thread::record::ThreadRef;
use crate::rt::wake::terms::{Wait, Waiting};

/// Locked for as long as a sweep has a hold.
static SWEEPING: Lock<()> = Lock::new(());

/// A thread that cannot run for now.
pub(crate) struct Parked<'a> {
    pub(crate) waiting: Waiting,
    /// Where it left off.
    pub(crate) registers: Registers,
    /// The used part of its stack, which starts at the stack pointer.
    pub(crate) stack: StackView<'a>,
}

/// While one exists, each wake-up costs a little more.
pub(crate) struct Inspector(&'static Scheduler);

impl Inspector {
    /// `None` if there are no virtual threads.
    pub(crate) fn new() -> Option<Inspector> {
        let scheduler = scheduler()?;
        INSPECTORS.enter();
        Some(Inspector(scheduler))
    }

    /// Calls `inspect` if `thread` is parked, and keeps it so meanwhile. A wake-up is only delayed.
    pub(crate) fn inspect<R>(
        &self,
        thread: &ThreadRef,
        inspect: impl FnOnce(Parked<'_>) -> R,
    ) -> Option<R> {
        let hold = &thread.scheduling.hold;
        let take_after_sweep = || {
            let _sweeping = SWEEPING.lock();
            hold.take()
        };
        self.inspect_by(thread, || hold.take() || take_after_sweep(), inspect)
    }

    /// Like [`Self::inspect`], for the runtime's own sweep, which must not hide a thread from a dump.
    /// `sweep` waits for nothing.
    pub(crate) fn sweep<R>(
        &self,
        thread: &ThreadRef,
        sweep: impl FnOnce(Parked<'_>) -> R,
    ) -> Option<R> {
        let _sweeping = SWEEPING.lock();
        self.inspect_by(thread, || thread.scheduling.hold.take(), sweep)
    }

    fn inspect_by<R>(
        &self,
        thread: &ThreadRef,
        take_hold: impl FnOnce() -> bool,
        inspect: impl FnOnce(Parked<'_>) -> R,
    ) -> Option<R> {
        let _pin = Pin::new();
        let is_held = thread.is_virtual() && take_hold();
        let _holding = is_held.then(|| Holding(self.0, thread))?;
        if !thread.parker.is_unmounted() {
            return None;
        }
        let note = NonNull::new(thread.scheduling.link.load(Relaxed)).expect("a wait was noted");
        // SAFETY: the thread is suspended, and until the hold ends nobody else can resume it.
        let mut runnable = unsafe { Runnable::from_suspended(thread.as_raw()) };
        let Stack::Started(context) = &runnable.machine().stack else { unreachable!("it has run") };
        // SAFETY: as above, and the frame in which it is suspended holds its note.
        let (waiting, (registers, stack)) =
            unsafe { (note.cast::<Waiting<&Wait>>().as_ref().copied(), context.suspended()) };
        Some(inspect(Parked { waiting, registers, stack }))
    }
}

impl Drop for Inspector {
    fn drop(&mut self) {
        INSPECTORS.leave();
    }
}

/// Ends the hold on a thread when it is dropped.
struct Holding<'a>(&'a Scheduler, &'a ThreadRef);

impl Drop for Holding<'_> {
    fn drop(&mut self) {
        if self.1.scheduling.hold.release() {
            // SAFETY: whoever cleared `PARKED` has left the thread to us.
            self.0.inject(unsafe { Runnable::from_suspended(self.1.as_raw()) });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::rt::thread::current;
    use crate::thread;

    #[test]
    fn a_thread_that_forks_while_it_is_held_can_be_woken_in_the_child() {
        // qemu cannot start a thread in the child of a threaded process.
        if test_support::is_emulated() {
            return;
        }
        let fork_while_held = || {
            let _inspector = Inspector::new();
            assert!(current::thread().scheduling.hold.take());
            // SAFETY: the child only starts a thread, hears from it, and ends.
            unsafe {
                let (child, mut status) = (libc::fork(), -1);
                if child == 0 {
                    libc::alarm(test_support::DEADLINE.as_secs() as u32 / 2);
                    let (sender, receiver) = crate::sync::mpsc::channel();
                    std::thread::spawn(move || {
                        std::thread::sleep(Duration::from_millis(20));
                        sender.send(0)
                    });
                    libc::_exit(receiver.recv().unwrap_or(1));
                }
                libc::waitpid(child, &mut status, 0);
                status
            }
        };
        test_support::isolated(&[], || {
            assert_eq!(thread::spawn(fork_while_held).join().unwrap(), 0)
        });
    }
}
