//! Starts carriers, and gives them processors.

use std::io;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Once};

use super::processor::Processor;
use super::run_queue::VACANT;
use super::scheduler::Scheduler;
use super::spares::CarrierHandle;
use super::{metrics, run_loop};
use crate::context;
use crate::rt::task::binding::Stage;
use crate::rt::task::current;
use crate::rt::task::pin::pinned;
use crate::rt::tuning::CARRIER_STACK;
use crate::sys::stderr::warn;

pub(crate) const CARRIER_NAME: &str = "vstd-carrier";

impl Scheduler {
    /// What a new carrier runs. It waits as a spare.
    pub(crate) fn carry(&'static self, handle: Arc<CarrierHandle>) {
        run_loop::main(self, handle);
    }

    fn start_carrier(&'static self) -> io::Result<Arc<CarrierHandle>> {
        let handle = self.spares.enrol()?;
        let theirs = handle.clone();
        start_os_thread(CARRIER_NAME.into(), move || self.carry(theirs))
            .inspect_err(|_| self.spares.count_exit())?;
        if current::with(|it| it.scheduling.binding.stage()) == Some(Stage::Wanted) {
            // It may have inherited what another thread has just done to the caller.
            self.spares.dismiss(&handle);
            return Err(io::ErrorKind::Interrupted.into());
        }
        Ok(handle)
    }

    fn hire(&'static self) -> Option<Arc<CarrierHandle>> {
        let report = |error: &io::Error| {
            if error.kind() != io::ErrorKind::Interrupted {
                self.driver.report_no_carrier(error);
                warn_once(error);
            }
        };
        self.spares.take().or_else(|| self.start_carrier().inspect_err(report).ok())
    }

    /// Starts a carrier for each thread that the program has had at once, up to the parallelism and
    /// a reserve. So a small program takes no more OS threads on a large machine than on std.
    #[inline]
    pub(crate) fn keep_pace_with_threads(&'static self) {
        let threads = context::stacks_ever_mapped().min(self.spares.kept);
        if threads > self.spares.provided_for.load(Relaxed) {
            self.provide_for(threads);
        }
    }

    #[cold]
    fn provide_for(&'static self, threads: usize) {
        // The reserve's stacks would be spent from the program's limit.
        let most = if context::is_memory_scarce() { self.parallelism } else { threads };
        for index in self.spares.provided_for.fetch_max(threads, Relaxed)..threads.min(most) {
            let Ok(carrier) = self.start_carrier() else { return };
            if index < self.parallelism {
                self.staff(index, carrier, false);
            } else {
                self.spares.put_back(carrier);
            }
        }
    }

    /// Gives `processor` to a spare carrier, unless its turn is no longer `turn` or no carrier can
    /// be had. Whoever owned it finds out at its next visit to the queue.
    pub(crate) fn hand_over(&'static self, processor: &Processor, turn: u64) -> bool {
        self.hire().is_some_and(|spare| self.transfer(processor, turn, spare))
    }

    fn transfer(&self, processor: &Processor, turn: u64, spare: Arc<CarrierHandle>) -> bool {
        let mut carrier = processor.carrier.lock();
        if !processor.queue.transfer(turn, spare.id) {
            self.spares.put_back(spare);
            return false;
        }
        processor.group.rest.note_handover();
        let former = carrier.replace(spare.clone());
        drop(carrier);
        spare.assign(processor.index);
        former.inspect(|former| metrics::note_replacement(former.id, turn));
        true
    }

    /// Puts a vacant processor to work, which only the caller may be about to do.
    pub(crate) fn staff(&'static self, index: usize, carrier: Arc<CarrierHandle>, poll_only: bool) {
        let group = &self.groups[index % self.groups.len()];
        let processor =
            self.processors[index].get_or_init(|| Box::new(Processor::new(index, group)));
        processor.is_poll_only.store(poll_only, Relaxed);
        self.processors_in_use.fetch_max(index + 1, Relaxed);
        group.staffed.fetch_add(1, SeqCst);
        if self.is_extra(processor) { &self.extras } else { &group.regulars }.fetch_add(1, SeqCst);
        self.transfer(processor, processor.queue.glance().turn, carrier);
    }

    /// Staffs an extra processor, which with `poll_for` only serves that group's timers and sockets.
    /// Only the monitor calls this.
    pub(crate) fn staff_extra(&'static self, poll_for: Option<usize>) -> bool {
        let suits = |&index: &usize| {
            poll_for.is_none_or(|group| index % self.groups.len() == group)
                && self.processor(index).is_none_or(|it| it.queue.owner() == VACANT)
        };
        let Some(index) = (self.parallelism..self.processors.len()).find(suits) else {
            return false;
        };
        self.hire().map(|carrier| self.staff(index, carrier, poll_for.is_some())).is_some()
    }

    /// Stops others from looking at vacant extras. Only the monitor calls this.
    pub(crate) fn forget_vacant_extras(&self) {
        let in_use = self.processors_in_use.load(Relaxed);
        if in_use > self.parallelism {
            let is_staffed =
                |&index: &usize| self.processor(index).is_some_and(|it| it.queue.owner() != VACANT);
            let last = (self.parallelism..in_use).rfind(is_staffed);
            self.processors_in_use.store(last.map_or(self.parallelism, |last| last + 1), Relaxed);
        }
    }
}

/// Starts one of the runtime's OS threads. It begins with every signal blocked, so that it never
/// takes one that the program means for its own threads.
pub(crate) fn start_os_thread(
    name: String,
    body: impl FnOnce() + Send + 'static,
) -> io::Result<()> {
    context::spawn_os_thread(name, CARRIER_STACK, body)
}

fn likely_cause(error: &io::Error) -> String {
    if error.raw_os_error() != Some(libc::EAGAIN) {
        return String::new();
    }
    let limit = crate::sys::limits::soft(libc::RLIMIT_NPROC)
        .map_or("unlimited".into(), |it| it.to_string());
    format!(
        " RLIMIT_NPROC (ulimit -u) is {limit}; a cgroup's pids.max or a limit on memory can be the cause too."
    )
}

fn warn_once(error: &io::Error) {
    static REPORTED: Once = Once::new();
    pinned(|| {
        REPORTED.call_once(|| {
            warn(format_args!(
                "cannot start another carrier: {error}.{} \
                 Threads wait until one of those that are stuck returns.",
                likely_cause(error)
            ));
        });
    });
}
