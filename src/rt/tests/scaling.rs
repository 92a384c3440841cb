//! What an operation costs the other cores does not grow with their number. Two cores cannot time
//! that, but they can count it.

use std::io::{Read, Write};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc as std_mpsc};
use std::time::Duration;

use crate::os::unix::net::UnixStream;
use crate::rt::sched::scheduler::scheduler;
use crate::rt::task::cost::COUNTS;
use crate::sync::{Barrier, mpsc};
use crate::thread;

const OPERATIONS: usize = 1000;
const PARALLELISMS: [&str; 3] = ["2", "8", "64"];

/// Locks, scans and wakes, for each operation.
type Costs = [f64; 3];

/// A search that finds nothing takes fourteen looks of two scans each.
const LIMITS: Costs = [6.0, 40.0, 3.0];

/// Has every processor staffed and asleep, with no thread left.
fn staff_all() {
    let gate = Arc::new(Barrier::new(100));
    let crowd = (0..100).map(|_| gate.clone()).map(|gate| thread::spawn(move || _ = gate.wait()));
    crowd.collect::<Vec<_>>().into_iter().for_each(|thread| thread.join().unwrap());
    let scheduler = scheduler().unwrap();
    test_support::eventually("all carriers sleep", || {
        let sleepers = scheduler.groups.iter().map(|group| group.idle.sleepers());
        sleepers.sum::<usize>() == scheduler.parallelism
    });
}

fn measure(parallelism: &str, work: fn()) -> Costs {
    let outcome = test_support::in_subprocess(&[("VSTD_PARALLELISM", parallelism)], || {
        staff_all();
        COUNTS.iter().for_each(|count| count.store(0, Relaxed));
        work();
        println!("\ncounts {:?}", COUNTS.each_ref().map(|count| count.load(Relaxed)));
    });
    outcome.assert_success();
    let counts = outcome.stdout.lines().find_map(|line| line.strip_prefix("counts ")).unwrap();
    serde_json::from_str::<Costs>(counts).unwrap().map(|count| count / OPERATIONS as f64)
}

/// How often carriers meet depends on the kernel, so each count is held to one limit at every
/// parallelism. A step that visited every processor or every carrier would break it at 64.
#[track_caller]
fn assert_bounded(work: fn()) {
    let is_virtual = test_support::within_deadline(|| thread::spawn(thread::is_virtual).join());
    if is_virtual.unwrap() && !test_support::is_emulated() {
        let costs = PARALLELISMS.map(|parallelism| measure(parallelism, work));
        println!("locks, scans and wakes at parallelism {PARALLELISMS:?}: {costs:.2?}");
        assert!(costs.iter().all(|cost| cost.iter().zip(LIMITS).all(|(&it, limit)| it <= limit)));
    }
}

fn on_virtual_thread(work: fn()) {
    thread::spawn(work).join().unwrap();
}

fn spawn_in_batches(size: usize) {
    for _ in 0..OPERATIONS / size {
        let batch: Vec<_> = (0..size).map(|_| thread::spawn(|| ())).collect();
        batch.into_iter().for_each(|thread| thread.join().unwrap());
    }
}

#[test]
fn a_spawn_from_an_os_thread() {
    assert_bounded(|| spawn_in_batches(1));
}

#[test]
fn a_batch_of_spawns_from_an_os_thread() {
    assert_bounded(|| spawn_in_batches(50));
}

#[test]
fn a_spawn_from_a_virtual_thread() {
    assert_bounded(|| on_virtual_thread(|| spawn_in_batches(50)));
}

/// The caller waits in std's channel, so that only its own sends are the runtime's work.
fn wake_and_hear_back() {
    let ((sender, receiver), (answer, answers)) = (mpsc::channel(), std_mpsc::channel());
    thread::spawn(move || receiver.iter().try_for_each(|()| answer.send(())));
    (0..OPERATIONS).for_each(|_| sender.send(()).map(|()| answers.recv().unwrap()).unwrap());
}

#[test]
fn a_wake_from_an_os_thread() {
    assert_bounded(wake_and_hear_back);
}

#[test]
fn a_wake_from_a_virtual_thread() {
    assert_bounded(|| {
        on_virtual_thread(|| {
            let ((sender, receiver), (answer, answers)) = (mpsc::channel(), mpsc::channel());
            thread::spawn(move || receiver.iter().try_for_each(|()| answer.send(())));
            (0..OPERATIONS / 2)
                .for_each(|_| sender.send(()).map(|()| answers.recv().unwrap()).unwrap());
        });
    });
}

#[test]
fn a_timer() {
    assert_bounded(|| {
        on_virtual_thread(|| {
            (0..OPERATIONS).for_each(|_| thread::sleep(Duration::from_micros(100)))
        });
    });
}

#[test]
fn a_socket_event() {
    assert_bounded(|| {
        let serve = |(near, far): (UnixStream, UnixStream)| {
            thread::spawn(move || std::io::copy(&mut &far, &mut &far));
            near
        };
        let clients: Vec<_> = (0..50).map(|_| serve(UnixStream::pair().unwrap())).collect();
        for mut client in clients.iter().cycle().take(OPERATIONS) {
            client.write_all(&[0]).and_then(|()| client.read_exact(&mut [0])).unwrap();
        }
    });
}

#[test]
fn sockets_are_spread_over_the_groups() {
    use std::os::fd::AsFd;

    let reactor = crate::rt::io::reactor::Reactor::new(64).unwrap();
    let pairs: Vec<_> = (0..160).map(|_| std::os::unix::net::UnixStream::pair().unwrap()).collect();
    for shard in &reactor.shards {
        let own =
            pairs.iter().filter(|pair| std::ptr::eq(reactor.shard_for(pair.0.as_fd()), &**shard));
        assert!((5..60).contains(&own.count()));
    }
}
