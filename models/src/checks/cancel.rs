use std::cell::OnceCell;
use std::sync::Arc;
use std::time::Instant;

use loom::cell::UnsafeCell;
use loom::sync::atomic::AtomicUsize;
use loom::sync::atomic::Ordering::Relaxed;
use loom::thread;

use crate::combiner::Combiner;
use crate::model;
use crate::rt::wait::blocker::Blocker;
use crate::rt::wake::cancel_token;
use crate::rt::wake::wait_group::WaitGroup;
use crate::rt::{Event, Lock, OnCancel, Reason, Wait, Wake};

/// The first listener makes the shards.
type CancelToken<L> = cancel_token::CancelToken<L, 2, 1>;

/// Stands for a family's cancellation.
type Family = Arc<CancelToken<Listener>>;

enum Listener {
    Thread(Blocker),
    Family(Family),
}

impl Listener {
    fn tell(self) {
        match self {
            Listener::Thread(thread) => thread.nudge(),
            Listener::Family(family) => cancel(&family),
        }
    }
}

fn family() -> Family {
    Arc::new(CancelToken::new())
}

fn cancel(family: &Family) {
    family.raise().for_each(Listener::tell);
}

fn cancel_from_another_thread(family: &Family) -> thread::JoinHandle<()> {
    let family = family.clone();
    thread::spawn(move || cancel(&family))
}

/// Runs `f` as a member, which starts to listen only when it first blocks.
fn as_member<R>(family: &Family, f: impl FnOnce() -> R) -> R {
    // SAFETY: `run_as_task` drops the closure that keeps this reference before it returns.
    let family: &'static CancelToken<Listener> = unsafe { &*Arc::as_ptr(family) };
    let (thread, listening) = (Blocker::enter(), OnceCell::new());
    let listener = thread.clone();
    let ends_wait = move || {
        listening.get_or_init(|| family.listen(Listener::Thread(listener.clone())).ok());
        family.is_raised()
    };
    thread.run_as_task(Box::new(ends_wait), f)
}

fn wait() -> Wait {
    Wait::new(Reason::Park).cancellable()
}

#[test]
fn a_cancellation_reaches_a_member_that_is_just_starting_to_listen() {
    model(|| {
        let family = family();
        cancel_from_another_thread(&family);
        assert_eq!(as_member(&family, || wait().expire()), Wake::Cancelled);
    });
}

#[test]
fn a_cancellation_reaches_a_scope_that_is_just_being_opened() {
    model(|| {
        let (outer, inner) = (family(), family());
        cancel_from_another_thread(&outer);
        let _link = outer.listen(Listener::Family(inner.clone())).map_err(Listener::tell);
        assert_eq!(as_member(&inner, || wait().expire()), Wake::Cancelled);
        assert!(outer.is_raised(), "the effect was seen before its cause");
    });
}

#[test]
fn completion_wins_exactly_when_it_took_the_waker() {
    for deadline in [None, Some(Instant::now())] {
        model(move || {
            let (family, place) = (family(), Arc::new(Lock::new(None)));
            let theirs = place.clone();
            let completer = thread::spawn(move || {
                let waker = theirs.lock().take();
                waker.is_some()
            });
            cancel_from_another_thread(&family);
            let wake = as_member(&family, || {
                let publish = |waker| *place.lock() = Some(waker);
                wait().until(deadline).block(publish, || place.lock().take())
            });
            assert_eq!(wake == Wake::Woken, completer.join().unwrap());
        });
    }
}

#[test]
fn a_join_that_is_cancelled_or_times_out_can_be_repeated() {
    for deadline in [None, Some(Instant::now())] {
        model(move || {
            let (family, finished) = (family(), Arc::new(Event::new()));
            let theirs = (family.clone(), finished.clone());
            thread::spawn(move || {
                cancel(&theirs.0);
                theirs.1.set();
            });
            as_member(&family, || {
                let _ = finished.wait(wait().until(deadline));
                assert_eq!(finished.wait(Wait::new(Reason::Park)), Wake::Woken);
                assert!(finished.is_set());
            });
        });
    }
}

#[test]
fn a_listener_that_leaves_during_a_cancellation_is_dropped_once() {
    model(|| {
        let (signal, listener) = (Arc::new(CancelToken::new()), Arc::new(()));
        let theirs = signal.clone();
        let raiser = thread::spawn(move || theirs.raise().count());
        drop(signal.listen(listener.clone()));
        assert!(raiser.join().unwrap() <= 1);
        assert_eq!(Arc::strong_count(&listener), 1);
    });
}

#[test]
fn a_cancelled_owner_still_outlasts_members_that_fork_members() {
    model(|| {
        let (family, shared) = (family(), Arc::new((WaitGroup::new(), AtomicUsize::new(0))));
        let (group, writes) = &*shared;
        let (child, grandchild, theirs) = (shared.clone(), shared.clone(), family.clone());
        let end = |(group, writes): &(WaitGroup, AtomicUsize)| {
            writes.fetch_add(1, Relaxed);
            group.leave(false);
        };
        group.enter();
        thread::spawn(move || {
            child.0.enter();
            thread::spawn(move || end(&grandchild));
            end(&child);
            cancel(&theirs);
        });
        group.stop_admitting();
        as_member(&family, || {
            if group.wait("scope", OnCancel::ReturnError) == Wake::Cancelled {
                assert_eq!(group.wait("scope", OnCancel::KeepWaiting), Wake::Woken);
            }
        });
        assert_eq!(writes.load(Relaxed), 2);
    });
}

#[test]
fn a_policy_sees_every_result_once_and_alone() {
    model(|| {
        let combiner = Arc::new(Combiner::new(UnsafeCell::new(0)));
        let submitters = [1, 10, 100].map(|result| {
            let combiner = combiner.clone();
            // SAFETY: loom checks that this access is exclusive.
            let add = |sum: &mut UnsafeCell<u32>, n| sum.with_mut(|sum| unsafe { *sum += n });
            thread::spawn(move || combiner.submit(result, add))
        });
        submitters.into_iter().for_each(|submitter| submitter.join().unwrap());
        assert_eq!(combiner.take_state().into_inner(), 111);
    });
}

#[test]
fn a_policy_sees_whole_results_in_their_order_of_arrival() {
    model(|| {
        let combiner = Arc::new(Combiner::new(Vec::new()));
        let submit = |combiner: &Combiner<Vec<u32>, UnsafeCell<u32>>, n| {
            let result = UnsafeCell::new(0);
            // SAFETY: loom checks that this write happens before the read.
            result.with_mut(|result| unsafe { *result = n });
            // SAFETY: as above.
            combiner.submit(result, |seen, result| seen.push(result.with(|n| unsafe { *n })));
        };
        let theirs = combiner.clone();
        let other = thread::spawn(move || submit(&theirs, 0));
        (1..=3).for_each(|n| submit(&combiner, n));
        other.join().unwrap();
        let mut seen = combiner.take_state();
        assert_eq!(seen.extract_if(.., |n| *n == 0).count(), 1);
        assert_eq!(seen, [1, 2, 3]);
    });
}

#[test]
fn each_listener_is_taken_or_handed_back_while_the_shards_are_made() {
    model(|| {
        let token = Arc::new(CancelToken::new());
        let listen = |token: &CancelToken<u32>, n| token.listen(n).map(std::mem::forget).err();
        let (theirs, raisers) = (token.clone(), token.clone());
        let other = thread::spawn(move || listen(&theirs, 100));
        let raiser = thread::spawn(move || raisers.raise().sum::<u32>());
        let late = [listen(&token, 1), listen(&token, 10), other.join().unwrap()];
        assert_eq!(late.into_iter().flatten().sum::<u32>() + raiser.join().unwrap(), 111);
    });
}
