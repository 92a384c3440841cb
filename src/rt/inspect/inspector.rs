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
use crate::rt::thread::shown::Glimpse;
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
    pub(crate) held: &'a Held<'a>,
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
        Some(self.hold(thread)?.inspect(inspect))
    }

    /// Keeps `thread` parked, if it is.
    pub(crate) fn hold<'a>(&'a self, thread: &'a ThreadRef) -> Option<Held<'a>> {
        let hold = &thread.scheduling.hold;
        let take_after_sweep = || {
            let _sweeping = SWEEPING.lock();
            hold.take()
        };
        self.hold_by(thread, || hold.take() || take_after_sweep())
    }

    /// Like [`Self::inspect`], for the runtime's own sweep, which must not hide a thread from a dump.
    /// `sweep` waits for nothing.
    pub(crate) fn sweep<R>(
        &self,
        thread: &ThreadRef,
        sweep: impl FnOnce(Parked<'_>) -> R,
    ) -> Option<R> {
        let _sweeping = SWEEPING.lock();
        Some(self.hold_by(thread, || thread.scheduling.hold.take())?.inspect(sweep))
    }

    fn hold_by<'a>(
        &'a self,
        thread: &'a ThreadRef,
        take_hold: impl FnOnce() -> bool,
    ) -> Option<Held<'a>> {
        let _pin = Pin::new();
        let is_held = thread.is_virtual() && take_hold();
        let held = is_held.then(|| Held { scheduler: self.0, thread, _pin })?;
        thread.parker.is_unmounted().then_some(held)
    }
}

impl Drop for Inspector {
    fn drop(&mut self) {
        INSPECTORS.leave();
    }
}

/// A thread that stays parked until this is dropped.
pub(crate) struct Held<'a> {
    scheduler: &'a Scheduler,
    thread: &'a ThreadRef,
    _pin: Pin,
}

impl Held<'_> {
    fn waiting(&self) -> Waiting {
        let note = NonNull::new(self.thread.scheduling.link.load(Relaxed));
        // SAFETY: the frame in which the thread is suspended holds its note.
        unsafe { note.expect("a wait was noted").cast::<Waiting<&Wait>>().as_ref().copied() }
    }

    fn inspect<R>(&self, inspect: impl FnOnce(Parked<'_>) -> R) -> R {
        // SAFETY: the thread is suspended, and until the hold ends nobody else can resume it.
        let mut runnable = unsafe { Runnable::from_suspended(self.thread.as_raw()) };
        let Stack::Started(context) = &runnable.machine().stack else { unreachable!("it has run") };
        // SAFETY: as above.
        let (registers, stack) = unsafe { context.suspended() };
        inspect(Parked { waiting: self.waiting(), registers, stack, held: self })
    }

    pub(crate) fn glimpse(&self) -> Glimpse {
        // SAFETY: the thread is held.
        unsafe { Glimpse::of(self.waiting()) }
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        if self.thread.scheduling.hold.release() {
            // SAFETY: whoever cleared `PARKED` has left the thread to us.
            self.scheduler.inject(unsafe { Runnable::from_suspended(self.thread.as_raw()) });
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
