//! Starts carriers, keeps those without a processor for a while, and lets them retire.

use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::sync::{Arc, Once, OnceLock};
use std::time::{Duration, Instant};

use super::probe::{self, Probe};
use super::{Scheduler, carrier};
use crate::context;
use crate::runtime::{Lock, futex, pinned, sink, warn};

pub(super) const CARRIER_NAME: &str = "vstd-carrier";

const KEEP_SPARE: Duration = Duration::from_secs(3);

/// Spares that stay, for a process that reaches its limit on threads after its spawns have succeeded.
const RESERVE: usize = 4;

/// Enough for the scheduler, and for the allocator and signal handlers that run on top of it.
const STACK_SIZE: usize = 1 << 20;

const UNASSIGNED: u32 = u32::MAX;

/// What other threads know of a carrier.
pub(super) struct Badge {
    pub(super) id: usize,
    /// Set by the carrier before it runs its first thread.
    pub(super) probe: OnceLock<Probe>,
    /// The index of the processor that this spare has been given.
    assignment: AtomicU32,
}

impl Badge {
    pub(super) fn assign(&self, processor: usize) {
        self.assignment.store(processor as u32, Release);
        futex::wake_one(&self.assignment);
    }
}

pub(super) struct Spares {
    /// The most recent last, so that the rest stay unused and retire.
    waiting: Lock<Vec<Arc<Badge>>>,
    carriers: AtomicUsize,
    max_carriers: usize,
    /// No carrier retires while there are no more than this.
    kept: usize,
    /// The number of threads that the reserve has been sized for.
    reserved_for: AtomicUsize,
    next_id: AtomicUsize,
}

impl Spares {
    pub(super) fn new(parallelism: usize, max_carriers: usize) -> Spares {
        Spares {
            waiting: Lock::new(Vec::new()),
            carriers: AtomicUsize::new(0),
            max_carriers,
            kept: (parallelism + RESERVE).min(max_carriers),
            reserved_for: AtomicUsize::new(parallelism),
            next_id: AtomicUsize::new(1),
        }
    }

    /// A carrier that waits for [`Badge::assign`], or to be put back.
    pub(super) fn hire(&self, scheduler: &'static Scheduler) -> Option<Arc<Badge>> {
        let spare = self.waiting.lock().pop();
        spare.or_else(|| self.start_carrier(scheduler).inspect_err(report_once).ok())
    }

    /// Grows the reserve with the threads, so that it takes no more OS threads than std would have.
    #[inline]
    pub(super) fn keep_reserve(&self, scheduler: &'static Scheduler) {
        // The self-test has had one.
        let threads = (context::stacks_ever_mapped() - 1).min(self.kept);
        if threads > self.reserved_for.load(Relaxed) {
            self.grow_reserve(scheduler, threads);
        }
    }

    #[cold]
    fn grow_reserve(&self, scheduler: &'static Scheduler, threads: usize) {
        let missing = threads.saturating_sub(self.reserved_for.fetch_max(threads, Relaxed));
        // Their stacks would be spent from the program's limit.
        if !context::is_memory_scarce() {
            let started = (0..missing).map_while(|_| self.start_carrier(scheduler).ok());
            started.for_each(|spare| self.put_back(spare));
        }
    }

    pub(super) fn put_back(&self, spare: Arc<Badge>) {
        self.waiting.lock().push(spare);
    }

    /// Counts a carrier that is about to start.
    pub(super) fn enrol(&self) -> io::Result<Arc<Badge>> {
        let max = self.max_carriers;
        let one_more = |carriers| (carriers < max).then_some(carriers + 1);
        if self.carriers.try_update(Relaxed, Relaxed, one_more).is_err() {
            return Err(io::Error::other(format!("VSTD_MAX_CARRIERS allows only {max}")));
        }
        Ok(Arc::new(Badge {
            id: self.next_id.fetch_add(1, Relaxed),
            probe: OnceLock::new(),
            assignment: AtomicU32::new(UNASSIGNED),
        }))
    }

    fn start_carrier(&self, scheduler: &'static Scheduler) -> io::Result<Arc<Badge>> {
        let badge = self.enrol()?;
        let theirs = badge.clone();
        start_os_thread(CARRIER_NAME.into(), move || carrier::main(scheduler, theirs))
            .inspect_err(|_| self.count_exit())?;
        Ok(badge)
    }

    fn count_exit(&self) {
        self.carriers.fetch_sub(1, Relaxed);
    }

    /// Blocks a hired or waiting carrier until it has a processor. `None` tells it to exit.
    pub(super) fn await_assignment(&self, badge: &Badge) -> Option<usize> {
        let mut patience = KEEP_SPARE;
        let mut since = Instant::now();
        loop {
            let assignment = badge.assignment.swap(UNASSIGNED, Acquire);
            if assignment != UNASSIGNED {
                return Some(assignment as usize);
            }
            if let Some(left) = patience.checked_sub(since.elapsed()) {
                futex::wait(&badge.assignment, UNASSIGNED, Some(left));
                continue;
            }
            // A child with a parent-death signal would be killed by this thread's exit.
            if !probe::calling_thread_has_children() && self.withdraw(badge) {
                return None;
            }
            patience *= 2;
            since = Instant::now();
        }
    }

    /// Fails if the carrier has just been hired, or is needed for the reserve.
    fn withdraw(&self, badge: &Badge) -> bool {
        let mut waiting = self.waiting.lock();
        let index = waiting.iter().position(|spare| spare.id == badge.id);
        let index = index.filter(|_| self.carriers.load(Relaxed) > self.kept);
        index.map(|index| waiting.remove(index)).inspect(|_| self.count_exit()).is_some()
    }
}

/// Starts one of the runtime's OS threads. It begins with every signal blocked, so that it never
/// takes one that the program means for its own threads.
pub(crate) fn start_os_thread(
    name: String,
    body: impl FnOnce() + Send + 'static,
) -> io::Result<()> {
    context::spawn_os_thread(name, STACK_SIZE, body)
}

fn likely_cause(error: &io::Error) -> String {
    if error.raw_os_error() != Some(libc::EAGAIN) {
        return String::new();
    }
    let limit = context::limit(libc::RLIMIT_NPROC).map_or("unlimited".into(), |it| it.to_string());
    format!(
        " RLIMIT_NPROC (ulimit -u) is {limit}; a cgroup's pids.max or a limit on memory can be the cause too."
    )
}

fn report_once(error: &io::Error) {
    static REPORTED: Once = Once::new();
    sink::failed(sink::Notice::NoCarrier(error));
    pinned(|| {
        REPORTED.call_once(|| {
            warn(&format!(
                "cannot start another carrier: {error}.{} \
                 Threads wait until one of those that are stuck returns.",
                likely_cause(error)
            ));
        });
    });
}
