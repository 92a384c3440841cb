use std::ptr::{self, NonNull};
use std::sync::Arc;

use loom::cell::Cell;
use loom::sync::atomic::Ordering::{Relaxed, SeqCst};
use loom::sync::atomic::{AtomicPtr, AtomicUsize, fence};
use loom::sync::{Condvar, Mutex};
use loom::thread;

use crate::model;
use crate::rt::sched::idle::Idle;
use crate::rt::sched::injector::{Injector, Linked};
use crate::rt::sched::run_queue::{End, Key, Place, Queued, RunQueue};
use crate::rt::sched::spin_lock::{Pass, SpinLock};
use crate::rt::sched::standby::Standby;
use crate::sys::notify::Notify;

/// Stands for a thread. Loom checks that whoever reads `number` has acquired it.
struct Node {
    number: Cell<u32>,
    link: AtomicPtr<()>,
}

fn node(number: u32) -> Box<Node> {
    Box::new(Node { number: Cell::new(number), link: AtomicPtr::new(ptr::null_mut()) })
}

fn numbers(nodes: impl IntoIterator<Item = Box<Node>>) -> Vec<u32> {
    let mut numbers: Vec<_> = nodes.into_iter().map(|node| node.number.get()).collect();
    numbers.sort_unstable();
    numbers
}

impl Queued for Box<Node> {
    fn set_position(&mut self, _: u32) {}
}

// SAFETY: a leaked box stays valid, and only the injector uses the link.
unsafe impl Linked for Box<Node> {
    type Node = Node;

    fn link(node: &Node) -> &AtomicPtr<()> {
        &node.link
    }

    fn into_node(self) -> NonNull<Node> {
        NonNull::from(Box::leak(self))
    }

    unsafe fn from_node(node: NonNull<Node>) -> Box<Node> {
        // SAFETY: the caller's promise.
        unsafe { Box::from_raw(node.as_ptr()) }
    }
}

const OWNER: usize = 1;
const SUCCESSOR: usize = 2;

/// Checks `scenario` on a queue of `threads` whose owner is the favourite, and on one whose is not.
fn with_queue(threads: u32, scenario: fn(Arc<RunQueue<Box<Node>>>, &Key)) {
    for is_favourite in [false, true] {
        model(move || {
            let (queue, owner) = (RunQueue::new(), Key::new(OWNER));
            assert!(queue.transfer(0, OWNER));
            queue.append(&owner, &mut (0..threads).map(node).collect());
            if is_favourite {
                queue.favour(&owner);
            }
            scenario(Arc::new(queue), &owner);
        });
    }
}

#[test]
fn the_spin_lock_excludes_and_publishes() {
    model(|| {
        let lock = Arc::new(SpinLock::new(Cell::new(0)));
        let add = |count: &Cell<u32>| count.set(count.get() + 1);
        let (theirs, pass) = (lock.clone(), Pass::new());
        let other = thread::spawn(move || add(&theirs.lock()));
        add(&lock.lock_with(&pass));
        lock.favour(&pass);
        add(&lock.lock_with(&pass));
        other.join().unwrap();
        assert_eq!(lock.lock().get(), 3);
    });
}

#[test]
fn each_thread_goes_to_the_owner_or_the_thief() {
    with_queue(2, |queue, owner| {
        let victim = queue.clone();
        let thief = thread::spawn(move || {
            let mut loot = Vec::with_capacity(2);
            victim.steal(2, End::Front, &mut loot);
            loot
        });
        let mut own: Vec<_> = queue.push(owner, node(2), Place::Next).err().into_iter().collect();
        queue.promote(owner, 1, |queued| queued.number.get() == 1);
        own.extend(std::iter::from_fn(|| queue.pop(owner)));
        own.extend(thief.join().unwrap());
        assert_eq!(numbers(own), [0, 1, 2]);
    });
}

#[test]
fn a_thief_takes_from_the_end_that_it_names() {
    with_queue(4, |queue, owner| {
        let steal = |count, end| {
            let mut loot = Vec::with_capacity(4);
            queue.steal(count, end, &mut loot);
            loot.into_iter().map(|node| node.number.get()).collect::<Vec<_>>()
        };
        assert!(queue.push(owner, node(4), Place::Next).is_ok());
        assert_eq!(steal(2, End::Back), [2, 3]);
        assert_eq!(steal(1, End::Front), [0]);
        assert_eq!(steal(3, End::Back), [1, 4]);
        assert_eq!(queue.glance().len, 0);
    });
}

#[test]
fn a_carrier_that_lost_its_processor_leaves_nothing_in_it() {
    with_queue(1, |queue, owner| {
        let mut seen = vec![queue.pop(owner).unwrap()];
        let (turn, theirs) = (queue.glance().turn, queue.clone());
        let successor = thread::spawn(move || {
            assert!(theirs.transfer(turn, SUCCESSOR));
            theirs.pop(&Key::new(SUCCESSOR))
        });
        seen.extend(queue.push(owner, node(1), Place::Next).err());
        seen.extend(successor.join().unwrap());
        assert_eq!(numbers(seen), [0, 1]);
    });
}

#[test]
fn a_processor_is_taken_only_in_the_turn_that_was_judged() {
    with_queue(2, |queue, owner| {
        queue.pop(owner).unwrap();
        let (turn, theirs) = (queue.glance().turn, queue.clone());
        let monitor = thread::spawn(move || theirs.transfer(turn, SUCCESSOR));
        let went_on = queue.pop(owner).is_some();
        assert_ne!(went_on, monitor.join().unwrap());
    });
}

/// Carriers that take one injected thread each, as `Seeker` does, over a model of the reactor.
struct Pool {
    injector: Injector<Box<Node>>,
    idle: Idle,
    standby: Standby,
    wake_is_pending: Mutex<bool>,
    reactor: Condvar,
}

impl Pool {
    fn new() -> Arc<Pool> {
        Arc::new(Pool {
            injector: Injector::new(),
            idle: Idle::new(),
            standby: Standby::default(),
            wake_is_pending: Mutex::new(false),
            reactor: Condvar::new(),
        })
    }

    fn inject(&self, thread: Box<Node>) {
        self.injector.push(thread);
        self.wake_a_carrier();
    }

    fn wake_a_carrier(&self) {
        if self.idle.claim_wake() && !self.standby.call() {
            self.wake_in_reactor();
        }
    }

    fn close_standby(&self) {
        if self.standby.close() {
            self.wake_in_reactor();
        }
    }

    fn wake_in_reactor(&self) {
        let was_pending = std::mem::replace(&mut *self.wake_is_pending.lock().unwrap(), true);
        assert!(!was_pending, "the reactor would merge two wake-ups into one");
        self.reactor.notify_one();
    }

    fn next_thread(&self) -> Box<Node> {
        let mut is_searching = self.idle.start_searching(1);
        loop {
            let mut taken = Vec::new();
            self.injector.take_all(&mut taken);
            if std::mem::take(&mut is_searching) {
                self.idle.stop_searching();
                if !taken.is_empty() && !self.injector.is_empty() {
                    self.wake_a_carrier();
                }
            }
            if let Some(thread) = taken.pop() {
                taken.into_iter().for_each(|other| self.inject(other));
                return thread;
            }
            let stands_by = self.standby.join(1);
            self.idle.start_sleeping();
            if stands_by {
                is_searching = self.standby.leave(self.injector.is_empty());
            } else if self.injector.is_empty() {
                let mut is_pending = self.wake_is_pending.lock().unwrap();
                while !std::mem::take(&mut *is_pending) {
                    is_pending = self.reactor.wait(is_pending).unwrap();
                }
                is_searching = true;
            }
            self.idle.stop_sleeping();
        }
    }
}

#[test]
fn no_carrier_sleeps_while_an_injected_thread_waits() {
    model(|| {
        let pool = Pool::new();
        let carriers =
            [pool.clone(), pool.clone()].map(|pool| thread::spawn(move || pool.next_thread()));
        pool.inject(node(0));
        pool.inject(node(1));
        assert_eq!(numbers(carriers.map(|carrier| carrier.join().unwrap())), [0, 1]);
    });
}

fn inject_while_the_standby_closes(pool: &Arc<Pool>) {
    let (carrier, monitor) = (pool.clone(), pool.clone());
    let carrier = thread::spawn(move || carrier.next_thread());
    let monitor = thread::spawn(move || monitor.close_standby());
    pool.inject(node(0));
    assert_eq!(numbers([carrier.join().unwrap()]), [0]);
    monitor.join().unwrap();
}

#[test]
fn a_call_reaches_a_carrier_that_is_joining_or_leaving_the_standby() {
    model(|| {
        let pool = Pool::new();
        pool.standby.open();
        inject_while_the_standby_closes(&pool);
        assert_eq!(pool.standby.len(), 0);
    });
}

#[test]
fn a_carrier_on_standby_is_called_for_an_injected_thread() {
    model(|| {
        let pool = Pool::new();
        pool.standby.open();
        let carrier = pool.clone();
        let carrier = thread::spawn(move || carrier.next_thread());
        pool.inject(node(0));
        assert_eq!(numbers([carrier.join().unwrap()]), [0]);
    });
}

#[test]
fn a_carrier_that_is_held_up_on_standby_keeps_no_call_from_the_others() {
    model(|| {
        let pool = Pool::new();
        pool.standby.open();
        assert!(pool.standby.join(1));
        pool.idle.start_sleeping();
        inject_while_the_standby_closes(&pool);
    });
}

#[test]
fn a_listener_does_not_sleep_through_a_carrier_that_starts_work() {
    model(|| {
        let shared = Arc::new((Notify::new(), AtomicUsize::new(1)));
        let theirs = shared.clone();
        let (notify, sleepers) = &*shared;
        notify.notify();
        let carrier = thread::spawn(move || {
            theirs.1.fetch_sub(1, SeqCst);
            // Loom gives `SeqCst` accesses their order only through fences.
            fence(SeqCst);
            theirs.0.notify();
        });
        notify.take();
        if sleepers.load(SeqCst) == 1 {
            notify.wait();
            assert_eq!(sleepers.load(Relaxed), 0);
        }
        carrier.join().unwrap();
    });
}
