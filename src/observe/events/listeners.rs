//! Carries events to listeners. Each has a bounded queue and an OS thread of its own, so a slow
//! one holds up neither the program nor the others.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{io, mem, ptr, thread};

use super::event::{Detail, Event, EventKind};
use crate::observe::identity::Identity;
use crate::rt::sched::current_carrier;
use crate::rt::thread::events;
use crate::rt::thread::events::Notice;
use crate::rt::thread::record::Record;
use crate::rt::{Lock, current};
use crate::sys::per_process::PerProcess;

/// Events beyond this many are dropped, and counted.
const CAPACITY: usize = 1 << 16;

/// The last places are kept for the rare kinds, so that a flood of starts and ends hides none.
const RESERVED: usize = 1 << 10;

/// A listener's rest between batches, which spares the program a wake-up for each event.
const REST: Duration = Duration::from_millis(1);

/// The monitor tries again every millisecond for as long as carriers are short.
const CARRIER_FAILURE_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Listeners {
    all: Vec<Arc<Listener>>,
    last_carrier_failure: Option<Instant>,
}

static LISTENERS: PerProcess<Lock<Listeners>> = PerProcess::new();

pub(super) struct Listener {
    pub kinds: Vec<EventKind>,
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    events: Vec<Event>,
    dropped: u64,
    is_closed: bool,
    is_drained: bool,
}

thread_local!(static OWN_LISTENER: Cell<*const Listener> = const { Cell::new(ptr::null()) });

/// What a listener's thread is handed at a time.
pub(super) struct Batch<'a> {
    pub events: &'a [Event],
    /// Since the listener began.
    pub dropped: u64,
    pub is_last: bool,
}

pub(super) fn add(
    kinds: &[EventKind],
    handler: impl FnMut(Batch<'_>) + Send + 'static,
) -> io::Result<Arc<Listener>> {
    let (queue, changed) = Default::default();
    let listener = Arc::new(Listener { kinds: kinds.to_vec(), queue, changed });
    let theirs = listener.clone();
    crate::rt::sched::start_os_thread("vstd-events".into(), move || theirs.serve(handler))?;
    change_listeners(|all| all.push(listener.clone()));
    Ok(listener)
}

fn change_listeners(change: impl FnOnce(&mut Vec<Arc<Listener>>)) {
    let all = &mut LISTENERS.get().lock().all;
    change(all);
    let notices = |kind: &EventKind| match kind {
        EventKind::ThreadStart => events::STARTS,
        EventKind::ThreadEnd => events::ENDS,
        EventKind::SubmitFailed => events::FAILURES,
        EventKind::Pinned => 0,
    };
    let kinds = all.iter().flat_map(|listener| &listener.kinds);
    events::listen(kinds.fold(0, |wanted, kind| wanted | notices(kind)), on_notice);
}

#[cfg(virtual_threads)]
pub(super) fn is_wanted(kind: EventKind) -> bool {
    LISTENERS.get().lock().all.iter().any(|listener| listener.kinds.contains(&kind))
}

fn on_notice(notice: Notice<'_>) {
    let time = Instant::now();
    let spawned = |thread: &Record| thread.spawned_at.map(|_| Identity::of(thread));
    let failure =
        |place, error: &io::Error| Detail::SubmitFailed { place, error: error.to_string() };
    let (thread, detail) = match notice {
        Notice::Ended(thread) if thread.spawned_at.is_none() => return,
        Notice::Started(thread) => (spawned(thread), Detail::ThreadStart),
        Notice::Ended(thread) => (spawned(thread), Detail::ThreadEnd),
        Notice::NoThread(place, error) => {
            (current::with_record(Identity::of), failure(Some(place), error))
        }
        Notice::NoCarrier(error) => {
            let last = &mut LISTENERS.get().lock().last_carrier_failure;
            if last.is_some_and(|last| time - last < CARRIER_FAILURE_INTERVAL) {
                return;
            }
            *last = Some(time);
            (None, failure(None, error))
        }
    };
    publish(&Event { time, thread, carrier: current_carrier(), detail });
}

pub(super) fn publish(event: &Event) {
    let kind = event.kind();
    let is_common = matches!(kind, EventKind::ThreadStart | EventKind::ThreadEnd);
    let room = if is_common { CAPACITY - RESERVED } else { CAPACITY };
    for listener in LISTENERS.get().lock().all.iter().filter(|it| it.kinds.contains(&kind)) {
        let mut queue = listener.queue();
        if queue.events.len() >= room {
            queue.dropped += 1;
            continue;
        }
        queue.events.push(event.clone());
        if queue.events.len() == 1 {
            listener.changed.notify_all();
        }
    }
}

impl Listener {
    pub(super) fn dropped(&self) -> u64 {
        self.queue().dropped
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn serve(&self, mut handler: impl FnMut(Batch<'_>)) {
        OWN_LISTENER.set(self);
        loop {
            let queue =
                self.changed.wait_while(self.queue(), |it| it.events.is_empty() && !it.is_closed);
            let mut queue = queue.unwrap_or_else(PoisonError::into_inner);
            let events = mem::take(&mut queue.events);
            let Queue { dropped, is_closed: is_last, .. } = *queue;
            drop(queue);
            handler(Batch { events: &events, dropped, is_last });
            if is_last {
                break;
            }
            drop(events);
            thread::sleep(REST);
        }
        let _ = panic::catch_unwind(AssertUnwindSafe(|| drop(handler)));
        self.queue().is_drained = true;
        self.changed.notify_all();
    }
}

/// Stops the listeners that `is_chosen` picks, and waits for their last batches.
pub(super) fn close(is_chosen: impl Fn(&Arc<Listener>) -> bool, timeout: Duration) {
    let mut chosen = Vec::new();
    change_listeners(|all| chosen.extend(all.extract_if(.., |listener| is_chosen(listener))));
    #[cfg(virtual_threads)]
    crate::rt::monitor::activity::interrupt_watcher();
    for listener in &chosen {
        listener.queue().is_closed = true;
        listener.changed.notify_all();
    }
    let start = Instant::now();
    for listener in chosen.iter().filter(|it| Arc::as_ptr(it) != OWN_LISTENER.get()) {
        let left = timeout.saturating_sub(start.elapsed());
        drop(listener.changed.wait_timeout_while(listener.queue(), left, |it| !it.is_drained));
    }
}
