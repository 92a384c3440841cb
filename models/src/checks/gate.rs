//! An accept that must not block never does, and leaves no connection waiting.

use std::io;
use std::os::fd::AsFd;

use loom::sync::atomic::Ordering::Relaxed;

use super::parties::explore;
use crate::driver::syscall::BACKLOG;
use crate::rt::io::gate::Gate;

fn gate_with<const CONNECTIONS: u32>() -> Gate {
    BACKLOG.store(CONNECTIONS, Relaxed);
    Gate::default()
}

fn take_connection() -> bool {
    BACKLOG.try_update(Relaxed, Relaxed, |waiting| waiting.checked_sub(1)).is_ok()
}

fn attempt(gate: &Gate) {
    let accept = || {
        assert!(take_connection(), "the call would have blocked");
        Ok(())
    };
    // The listener is only named, so any descriptor will do.
    let _ = gate.attempt(io::stdin().as_fd(), accept);
}

fn accept_either_way(gate: &Gate) {
    match gate.enter_plainly() {
        Some(_turn) => _ = take_connection(),
        None => attempt(gate),
    }
}

fn is_drained_and_open(gate: &Gate) {
    assert_eq!(BACKLOG.load(Relaxed), 0, "a thread would wait for an edge that has passed");
    assert!(gate.enter_plainly().is_some());
}

#[test]
fn one_connection_blocks_no_attempt() {
    explore(gate_with::<1>, [attempt, attempt, accept_either_way], is_drained_and_open);
    explore(gate_with::<1>, [attempt, accept_either_way, accept_either_way], is_drained_and_open);
}

#[test]
#[ignore = "slow: `.ci/steps/slow_models` runs it"]
fn no_attempt_gives_up_while_a_connection_waits() {
    explore(gate_with::<3>, [attempt, attempt, accept_either_way], is_drained_and_open);
}
