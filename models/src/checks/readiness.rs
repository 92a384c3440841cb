//! Readers of one socket, which is a count of messages, against the carrier that reports edges.

use std::sync::Arc;
use std::time::Instant;

use loom::sync::atomic::AtomicUsize;
use loom::sync::atomic::Ordering::Relaxed;
use loom::thread;

use crate::model;
use crate::rt::io::readiness::Readiness;
use crate::rt::{Reason, Wait, Wake};

struct Socket {
    messages: AtomicUsize,
    readiness: Readiness,
}

impl Socket {
    fn new() -> Arc<Socket> {
        Arc::new(Socket { messages: AtomicUsize::new(0), readiness: Readiness::new() })
    }

    /// However many messages arrive together, there is one edge.
    fn deliver(&self, count: usize) {
        self.messages.fetch_add(count, Relaxed);
        drop(self.readiness.edge(false));
    }

    /// Returns whether it got a message before `deadline`.
    fn receive(&self, deadline: Option<Instant>) -> bool {
        let mut owes_turn = false;
        loop {
            let seen = self.readiness.stamp();
            if self.messages.try_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok() {
                if owes_turn {
                    self.readiness.pass_turn();
                }
                return true;
            }
            owes_turn =
                self.readiness.wait(seen, Wait::new(Reason::Park).until(deadline)) == Wake::Woken;
            if !owes_turn {
                return false;
            }
        }
    }
}

fn spawn<R: 'static>(socket: &Arc<Socket>, body: fn(&Socket) -> R) -> thread::JoinHandle<R> {
    let socket = Arc::clone(socket);
    thread::spawn(move || body(&socket))
}

#[test]
fn no_edge_is_lost_between_a_failed_call_and_the_park() {
    model(|| {
        let socket = Socket::new();
        spawn(&socket, |socket| (socket.deliver(1), socket.deliver(1)));
        assert!(socket.receive(None) && socket.receive(None));
    });
}

#[test]
fn one_edge_serves_every_reader_that_it_has_a_message_for() {
    model(|| {
        let socket = Socket::new();
        for _ in 0..2 {
            spawn(&socket, |socket| assert!(socket.receive(None)));
        }
        socket.deliver(2);
    });
}

#[test]
fn a_reader_that_times_out_takes_no_edge_from_another() {
    model(|| {
        let socket = Socket::new();
        spawn(&socket, |socket| assert!(socket.receive(None)));
        spawn(&socket, |socket| {
            if socket.receive(Some(Instant::now())) {
                socket.deliver(1);
            }
        });
        socket.deliver(1);
    });
}

#[test]
fn a_stamp_that_shows_an_edge_shows_its_trouble() {
    model(|| {
        let socket = Socket::new();
        let before = socket.readiness.stamp();
        spawn(&socket, |socket| (socket.readiness.edge(true), socket.readiness.edge(false)));
        let now = socket.readiness.stamp();
        assert_eq!(now.troubled(), now != before);
    });
}
