//! Bounds the OS threads that calls take which can only block: lookups, and waits for a disk.
//!
//! A thread waits unmounted for its ticket to be called, and then makes the call on its own carrier. So
//! the call has the thread's `errno`, locale and resolver, and nothing is copied. The calls under way may
//! be waiting for a thread that is in the line. So if none ends for a while, the pool grows.

use std::cell::Cell;

use super::{can_unmount, in_call};
use crate::rt::tuning::{POOL_SIZE, POOL_STALL};
use crate::rt::wait_queue::{self, key_of_number};
use crate::rt::{self, Lock, Reason, Wait, deadline_after};
use crate::sys::fork;

struct Tickets {
    issued: u64,
    /// Those below this may go ahead.
    called: u64,
    returned: u64,
}

static TICKETS: Lock<Tickets> = Lock::new(Tickets { issued: 0, called: POOL_SIZE, returned: 0 });

/// A ticket that has been called. Dropping it calls the next.
struct Ticket;

impl Drop for Ticket {
    fn drop(&mut self) {
        if !fork::is_child() {
            call_tickets(|tickets| {
                tickets.returned += 1;
                tickets.called.max(tickets.returned + POOL_SIZE)
            });
        }
    }
}

thread_local! {
    /// Not on the stack, which `pthread_cancel` may unwind during the call.
    static OWN: Cell<Option<Ticket>> = const { Cell::new(None) };
}

/// Makes `call` in its turn.
pub(super) fn run<R>(call: impl FnOnce() -> R) -> R {
    if !can_unmount() {
        return call();
    }
    in_call(|| {
        let ticket = enter();
        let _ = OWN.try_with(|own| own.set(Some(ticket)));
    });
    // What the call does meanwhile, in a module of NSS for one, needs no second ticket.
    let result = rt::may_block(|| rt::pinned(call));
    in_call(|| _ = OWN.try_with(Cell::take));
    result
}

/// Like [`run`], if the call `is_slow`.
pub(super) fn run_if<R>(is_slow: bool, call: impl FnOnce() -> R) -> R {
    if is_slow { run(call) } else { call() }
}

fn enter() -> Ticket {
    let ticket = {
        let mut tickets = TICKETS.lock();
        tickets.issued += 1;
        tickets.issued - 1
    };
    let terms = Wait::new(Reason::Object("blocking pool", (&raw const TICKETS).addr()));
    loop {
        let Tickets { called, returned, .. } = *TICKETS.lock();
        if ticket < called {
            return Ticket;
        }
        // Only the first in line watches for a stall.
        let terms = terms.until(deadline_after(POOL_STALL).filter(|_| ticket == called));
        let is_unchanged = || TICKETS.lock().called == called;
        if wait_queue::wait(key_of_number(ticket), terms, is_unchanged)
            == wait_queue::Outcome::TimedOut
        {
            call_tickets(|now| now.called + if now.returned == returned { POOL_SIZE } else { 0 });
        }
    }
}

/// Calls the tickets below the number that `change` returns, and tells the next that it is first.
fn call_tickets(change: impl FnOnce(&mut Tickets) -> u64) {
    let mut tickets = TICKETS.lock();
    let (from, to) = (tickets.called, change(&mut tickets));
    tickets.called = to;
    let waiting = from..tickets.issued.min(to + 1);
    drop(tickets);
    waiting
        .filter(|_| from != to)
        .for_each(|ticket| _ = wait_queue::wake(key_of_number(ticket), usize::MAX));
}
