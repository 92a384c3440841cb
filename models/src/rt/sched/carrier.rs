//! A carrier that runs a thread by calling it.

use std::cell::Cell;

use super::processor::Processor;
use super::run_queue::Key;
use super::scheduler::Scheduler;
use crate::context::Host;
use crate::rt::task::runnable::Runnable;

thread_local! {
    /// Tells the model's carriers to give up their processors.
    pub(crate) static IS_OVER: Cell<bool> = const { Cell::new(false) };
}

loom::thread_local!(static OWN: Cell<Option<&'static Processor>> = Cell::new(None));

/// Queues a thread on the calling carrier's processor, as its driver would.
pub(crate) fn enqueue_here(thread: Runnable) {
    let queue = &OWN.with(Cell::get).unwrap().queue;
    queue.append(&Key::new(queue.owner()), &mut vec![thread]);
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Shared,
    Bound { has_strangers_children: bool },
}

pub(crate) struct Carrier {
    pub(crate) role: Cell<Role>,
    pub(crate) scheduler: &'static Scheduler,
    pub(crate) processor: Cell<&'static Processor>,
    pub(crate) key: Key,
    pub(crate) metrics: Metrics,
    pub(crate) ended: Cell<Option<Runnable>>,
}

impl Carrier {
    pub(crate) fn new(
        scheduler: &'static Scheduler,
        id: usize,
        _: Host,
        processor: &'static Processor,
    ) -> Carrier {
        OWN.with(|own| own.set(Some(processor)));
        let (key, metrics) = (Key::new(id), Metrics { steals: Counter });
        Carrier {
            role: Role::Shared.into(),
            scheduler,
            processor: processor.into(),
            key,
            metrics,
            ended: None.into(),
        }
    }

    pub(crate) fn processor(&self) -> &'static Processor {
        self.processor.get()
    }

    pub(crate) fn owned_processor(&self) -> Option<&'static Processor> {
        Some(self.processor()).filter(|processor| processor.queue.owner() == self.key.id)
    }

    pub(crate) fn enqueue_all(&self, threads: &mut Vec<Runnable>) {
        threads.iter_mut().for_each(Runnable::note_arrival);
        self.processor().queue.append(&self.key, threads);
    }

    pub(crate) fn run_from(&self, thread: Runnable) {
        thread.run();
    }

    pub(crate) fn is_maintenance_due(&self) -> bool {
        IS_OVER.get()
    }

    pub(crate) fn set_findable_during<R>(&self, _: bool, f: impl FnOnce() -> R) -> R {
        f()
    }

    pub(crate) fn take_need_for_review(&self) -> bool {
        false
    }

    pub(crate) fn wear_idle_mask(&self) {}

    pub(crate) fn shed_thread_mask(&self) {}

    pub(crate) fn release_caches(&self) {}

    pub(crate) fn end_pinned_stay(&self) {}
}

pub(crate) fn retire(_: Runnable) {}

pub(crate) struct Metrics {
    pub(crate) steals: Counter,
}

impl Metrics {
    pub(crate) fn list(&self, _carrier: usize, _os_id: u32) -> impl Sized {}
}

pub(crate) struct Counter;

impl Counter {
    pub(crate) fn add(&self, _: u64) {}
}
