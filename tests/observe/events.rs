use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use test_support::{DEADLINE, eventually, in_subprocess, isolated, os_threads};
use vstd::runtime::diagnostics::{Activity, Detail, Event, EventKind, Pinning, Subscription};
use vstd::runtime::{self, subscribe};
use vstd::thread;

use crate::*;

fn collect(kinds: &[EventKind]) -> (Subscription, mpsc::Receiver<Event>) {
    let (sender, events) = mpsc::channel();
    (subscribe(kinds, move |event| _ = sender.send(event.clone())).unwrap(), events)
}

fn name_in(event: &Event) -> Option<&str> {
    event.thread.as_ref()?.name.as_deref()
}

fn next_pinning(events: &mpsc::Receiver<Event>) -> (Event, Pinning) {
    let event = events.recv_timeout(DEADLINE / 2).unwrap();
    let Detail::Pinned(pinning) = event.detail.clone() else { panic!("{event:?}") };
    (event, pinning)
}

#[test]
fn starts_and_ends_arrive_in_order_while_subscribed() {
    isolated(&[], || {
        spawn("before", || ()).join().unwrap();
        let (subscription, events) = collect(&[EventKind::ThreadStart, EventKind::ThreadEnd]);
        let (only_ends, ends) = collect(&[EventKind::ThreadEnd]);
        spawn("default", || ()).join().unwrap();
        let platform = thread::Builder::new().name("platform".into()).platform();
        assert!(platform.spawn(|| panic!("on purpose")).unwrap().join().is_err());
        std::thread::spawn(|| drop(thread::current())).join().unwrap();
        drop((subscription, only_ends));
        spawn("after", || ()).join().unwrap();

        let events: Vec<_> = events.iter().collect();
        let seen: Vec<_> =
            events.iter().map(|it| (it.kind().name(), name_in(it).unwrap())).collect();
        let expected = ["default", "platform"].map(|it| [("thread-start", it), ("thread-end", it)]);
        assert_eq!(seen, expected.concat());
        assert_eq!(events[0].carrier.is_some(), has_virtual_threads());
        assert_eq!(ends.iter().count(), 2);
    });
}

#[test]
fn a_pinning_is_reported_while_it_lasts_and_when_it_ends() {
    if !has_virtual_threads() || !sees_stacks_of_os_threads() {
        return;
    }
    isolated(&[], || {
        static STOP: AtomicBool = AtomicBool::new(false);
        let (_subscription, events) = collect(&[EventKind::Pinned]);
        let start = Instant::now();
        let (held, file) = locked_file();
        spawn("blocked", move || outer_call(|| block_until_unlocked(&file)));
        spawn("spinner", || outer_call(|| spin_until(&STOP)));
        spawn("sleeper", || thread::sleep(Duration::from_millis(100)));

        let both = |is_ongoing| {
            let mut both = [next_pinning(&events), next_pinning(&events)];
            both.sort_by_key(|(_, pinning)| pinning.activity);
            let expected = [
                ("blocked", Activity::Blocked, "block_until_unlocked"),
                ("spinner", Activity::Computing, "spin_until"),
            ];
            for ((event, pinning), (name, activity, function)) in both.iter().zip(expected) {
                assert_eq!((name_in(event), pinning.activity), (Some(name), activity));
                assert_eq!((pinning.is_ongoing, event.carrier.is_some()), (is_ongoing, true));
                assert!(calls(&pinning.stack, &[function, "outer_call"]), "{pinning:#?}");
                assert!((Duration::from_secs(1)..start.elapsed()).contains(&pinning.duration));
            }
            both.map(|(event, _)| event.time)
        };
        let began = both(true);
        STOP.store(true, Relaxed);
        drop(held);
        assert_eq!(both(false), began);
    });
}

#[test]
fn the_threshold_can_be_raised() {
    isolated(&[], || {
        runtime::Builder::new().pinned_threshold(Duration::from_secs(600)).start().unwrap();
        if !has_virtual_threads() {
            return;
        }
        let (subscription, events) = collect(&[EventKind::Pinned]);
        hold_carrier("brief");
        drop(subscription);
        assert_eq!(events.iter().count(), 0);
    });
}

#[test]
fn listening_leaves_no_os_thread_behind() {
    isolated(&[], || {
        runtime::info().unwrap();
        let before = os_threads();
        let subscription = subscribe(EventKind::ALL, |_| ()).unwrap();
        assert!(os_threads() > before);
        drop(subscription);
        eventually("they have gone", || os_threads() == before);
    });
}

#[test]
fn a_failed_spawn_is_reported() {
    isolated(&[], || {
        let (subscription, events) = collect(&[EventKind::SubmitFailed]);
        let (failed, line) = (thread::Builder::new().stack_size(1 << 60).spawn(|| ()), line!());
        drop(subscription);
        let Detail::SubmitFailed { place, error } = events.recv().unwrap().detail else { panic!() };
        assert_eq!((place.unwrap().line(), error), (line, failed.unwrap_err().to_string()));
    });
}

#[test]
fn a_lack_of_carriers_is_reported() {
    if !has_virtual_threads() {
        return;
    }
    isolated(&[("VSTD_PARALLELISM", "1"), ("VSTD_MAX_CARRIERS", "1")], || {
        let (_subscription, events) = collect(&[EventKind::SubmitFailed]);
        let (_held, file) = locked_file();
        thread::spawn(move || block_until_unlocked(&file));
        let event = events.recv_timeout(DEADLINE / 2).unwrap();
        let Detail::SubmitFailed { place: None, error } = event.detail else { panic!() };
        assert!(error.contains("VSTD_MAX_CARRIERS"), "{error}");
    });
}

#[test]
fn a_stuck_handler_holds_nothing_up_and_its_losses_are_counted() {
    const THREADS: u64 = 70_000;
    if !has_virtual_threads() {
        return;
    }
    isolated(&[], || {
        let (release, released) = mpsc::channel::<()>();
        let handled = Arc::new(AtomicU64::new(0));
        let theirs = handled.clone();
        let handler = move |_: &Event| {
            let _ = released.recv();
            assert!(theirs.fetch_add(1, Relaxed) != 7, "a panic skips one event");
        };
        let subscription = subscribe(&[EventKind::ThreadStart, EventKind::ThreadEnd], handler);
        let subscription = subscription.unwrap();
        let spawn_the_rest = || (1..THREADS).for_each(|_| thread::spawn(|| ()).join().unwrap());
        thread::spawn(spawn_the_rest).join().unwrap();
        let dropped = subscription.dropped();
        drop(release);
        drop(subscription);
        assert!(dropped > 0);
        assert_eq!(handled.load(Relaxed) + dropped, 2 * THREADS);
    });
}

/// Holds a carrier until a listener with the default threshold, if there is one, has noticed.
pub fn hold_carrier(name: &str) {
    let (held, file) = locked_file();
    let thread = spawn(name, move || outer_call(|| block_until_unlocked(&file)));
    let blocked = State::Pinned(Activity::Blocked);
    dump_when("it blocks", |dump| named(dump, name).is_some_and(|it| it.state == blocked));
    std::thread::sleep(Duration::from_millis(400));
    drop(held);
    thread.join().unwrap();
}

#[test]
fn the_trace_prints_each_place_once() {
    if !has_virtual_threads() || !sees_stacks_of_os_threads() {
        return;
    }
    let trace = |style| {
        let body = || (0..2).for_each(|_| hold_carrier(HOSTILE_NAME));
        let outcome = in_subprocess(&[("VSTD_TRACE_PINNED", style)], body);
        outcome.assert_success();
        assert_only_text(&outcome.stderr);
        outcome.stderr
    };
    let [short, full] = [" Short ", "full"].map(trace);
    for text in [&short, &full] {
        assert_eq!(text.matches(&format!("{HOSTILE_NAME:?}")).count(), 1, "{text}");
        assert!(text.contains("block_until_unlocked") && text.contains("spawned at"), "{text}");
    }
    assert!(full.contains("flock") && !short.contains("flock"), "{full}{short}");
    assert!(!short.contains("/rustc/") && !short.contains("vstd::"), "{short}");
}
