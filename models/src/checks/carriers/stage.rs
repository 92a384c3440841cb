//! Runs the real carriers over a model of the reactor.
//!
//! A scenario ends once every injected thread has reached a processor, or no carrier is free. A
//! thread that is stranded beside a sleeper is therefore a deadlock.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;
use std::{io, mem, ptr};

use loom::sync::{Condvar, Mutex};
use loom::thread::{self, Thread};

use crate::checks::monitor_alarm::Timer;
use crate::rt::sched::carrier::{self, IS_OVER};
use crate::rt::sched::driver::{Causes, Driver, Poller};
use crate::rt::sched::processor::Processor;
use crate::rt::sched::run_loop;
use crate::rt::sched::scheduler::{Life, Scheduler};
use crate::rt::sched::spares::CarrierHandle;
use crate::rt::task::runnable::Runnable;
use crate::sys::futex;

/// A group's epoll instance.
#[derive(Default)]
struct Epoll {
    ready: Mutex<Ready>,
    sleepers: Condvar,
}

#[derive(Default)]
struct Ready {
    wake: bool,
    socket: bool,
}

/// The counts are outside loom, so that they order nothing between the threads.
#[derive(Default)]
struct Progress {
    in_injector: Cell<usize>,
    free_carriers: Cell<usize>,
    awaited_by: Cell<Option<Thread>>,
    end: (Mutex<()>, Condvar),
}

loom::lazy_static! {
    static ref EPOLLS: [Epoll; 2] = Default::default();
    static ref PROGRESS: Progress = Progress::default();
}

impl Progress {
    fn is_settled(&self) -> bool {
        self.in_injector.get() == 0 || self.free_carriers.get() == 0
    }

    fn count_down(&self, count: &Cell<usize>) {
        count.set(count.get() - 1);
        if self.is_settled()
            && let Some(waiter) = self.awaited_by.take()
        {
            waiter.unpark();
        }
    }
}

/// A thread that ends at once.
pub(super) fn brief() {}

/// A thread that keeps its carrier for the rest of the scenario.
pub(super) fn endless() {
    let progress = &*PROGRESS;
    progress.count_down(&progress.free_carriers);
    let mut inside = progress.end.0.lock().unwrap();
    while !IS_OVER.get() {
        inside = progress.end.1.wait(inside).unwrap();
    }
}

pub(super) fn inject(scheduler: &Scheduler, body: fn()) {
    PROGRESS.in_injector.update(|count| count + 1);
    scheduler.inject(Runnable::new(|| PROGRESS.count_down(&PROGRESS.in_injector), body));
}

/// Readies a socket whose thread is endless.
pub(super) fn ready_a_socket(group: usize) {
    EPOLLS[group].ready.lock().unwrap().socket = true;
    EPOLLS[group].sleepers.notify_one();
}

/// Skips ahead until every carrier has gone as far as it can, which saves preemptions for later.
pub(super) fn let_carriers_sleep(scheduler: &Scheduler) {
    loom::stop_exploring();
    while !scheduler.groups.iter().all(|group| group.is_idle()) {
        thread::yield_now();
    }
    loom::explore();
}

struct Reactor;

impl Driver for Reactor {
    fn poller(&self, group: usize) -> Box<dyn Poller + '_> {
        Box::new(Events { epoll: &EPOLLS[group], has_socket: false })
    }

    fn wake_one(&self, group: usize) {
        let was_pending = mem::replace(&mut EPOLLS[group].ready.lock().unwrap().wake, true);
        assert!(!was_pending, "the reactor would merge two wake-ups into one");
        EPOLLS[group].sleepers.notify_one();
    }

    fn set_broadcast(&self, _: usize, _: bool) {}

    fn has_sockets(&self, _: usize) -> bool {
        true
    }

    fn report_no_carrier(&self, _: &io::Error) {}

    fn flush(&self, _: &Processor) {}
}

struct Events {
    epoll: &'static Epoll,
    has_socket: bool,
}

impl Poller for Events {
    fn wait(&mut self, timeout_ms: Option<u32>) -> Causes {
        let mut ready = self.epoll.ready.lock().unwrap();
        while !ready.wake && !ready.socket && timeout_ms.is_none() && !IS_OVER.get() {
            ready = self.epoll.sleepers.wait(ready).unwrap();
        }
        let Ready { wake, socket } = mem::take(&mut *ready);
        self.has_socket = socket;
        Causes { woken: wake, ..Causes::default() }
    }

    fn dispatch(&mut self) -> usize {
        let has_socket = mem::take(&mut self.has_socket);
        if has_socket {
            carrier::enqueue_here(Runnable::new(|| {}, endless));
        }
        has_socket.into()
    }

    fn has_backlog(&self) -> bool {
        false
    }

    fn is_timer_due(&self, _: Instant) -> bool {
        false
    }

    fn fire_timers(&self) {}
}

/// How many processors there are, and which have carriers. The others count as busy for good.
#[derive(Clone, Copy)]
pub(super) struct Cast {
    pub(super) parallelism: usize,
    pub(super) staffed: &'static [usize],
}

/// Explores `scenario` with up to two preemptions. `prepare` runs before any carrier does.
pub(super) fn explore(cast: Cast, prepare: fn(&Scheduler), scenario: fn(&'static Scheduler)) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(2);
    builder.check(move || {
        // Made before any thread, so that making them orders nothing.
        futex::prepare();
        let _ = &*EPOLLS;
        PROGRESS.free_carriers.set(cast.staffed.len());
        IS_OVER.set(false);
        let owned = new_scheduler(cast.parallelism);
        // SAFETY: every thread that is given it is joined before `owned` is dropped.
        let scheduler: &'static Scheduler = unsafe { &*ptr::from_ref(&owned) };
        let handles: Vec<_> = cast.staffed.iter().map(|&index| staff(scheduler, index)).collect();
        prepare(scheduler);
        let start = |handle| thread::spawn(move || run_loop::main(scheduler, handle));
        let carriers: Vec<_> = handles.into_iter().map(start).collect();

        scenario(scheduler);
        if !PROGRESS.is_settled() {
            PROGRESS.awaited_by.set(Some(thread::current()));
            thread::park();
        }

        dismiss_carriers(scheduler);
        carriers.into_iter().for_each(|carrier| carrier.join().unwrap());
        assert_no_count_has_leaked(scheduler);
        scheduler.injector.take_all(&mut Vec::new());
    });
}

fn new_scheduler(parallelism: usize) -> Scheduler {
    extern "C" fn main(_: *const (), _: usize) {}
    let life = Life { main, finish: |_| {}, settle: || {} };
    let scheduler = Scheduler::new(
        parallelism,
        parallelism,
        Arc::new(Reactor),
        Box::new(Timer::default()),
        life,
    );
    // Carriers then only read these, which adds no interleavings.
    scheduler.monitor.note_work();
    scheduler.scavenger.notify();
    Scheduler { cores: parallelism, ..scheduler }
}

fn staff(scheduler: &'static Scheduler, index: usize) -> Arc<CarrierHandle> {
    let group = &scheduler.groups[index % scheduler.groups.len()];
    let processor = Box::new(Processor::new(index, group));
    let handle = CarrierHandle::for_processor(index);
    assert!(processor.queue.transfer(0, handle.id));
    scheduler.processors[index].get_or_init(|| processor);
    scheduler.processors_in_use.fetch_max(index + 1, Relaxed);
    group.staffed.fetch_add(1, Relaxed);
    group.regulars.fetch_add(1, Relaxed);
    handle
}

fn dismiss_carriers(scheduler: &Scheduler) {
    loom::stop_exploring();
    IS_OVER.set(true);
    drop(PROGRESS.end.0.lock());
    PROGRESS.end.1.notify_all();
    for (group, epoll) in scheduler.groups.iter().zip(&*EPOLLS) {
        scheduler.close_standby(group);
        drop(epoll.ready.lock());
        epoll.sleepers.notify_all();
    }
}

/// With no carrier left, only a wake-up that nobody received may count as a searcher.
fn assert_no_count_has_leaked(scheduler: &Scheduler) {
    for (group, epoll) in scheduler.groups.iter().zip(&*EPOLLS) {
        if epoll.ready.lock().unwrap().wake {
            group.idle.stop_searching();
        }
        assert!(group.idle.start_searching(1), "the count of searchers is off");
        assert_eq!(group.idle.sleepers(), 0);
    }
}
