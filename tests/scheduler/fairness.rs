//! Threads that never stop starve nobody. Each test ends only if the others get their turn.

use std::io::{Read, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use vstd::net::{TcpListener, TcpStream};
use vstd::thread;

use crate::{Flag, has_virtual_threads, join_all, spawn_many};

/// With one processor that `hog` keeps busy, a timer, a socket and a spawn from outside all work.
fn starves_nothing(max_carriers: &str, hog: fn(Flag)) {
    if !has_virtual_threads() {
        return;
    }
    let settings = [("VSTD_PARALLELISM", "1"), ("VSTD_MAX_CARRIERS", max_carriers)];
    test_support::isolated(&settings, || {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut client = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (mut server, _) = listener.accept().unwrap();
        let reader = thread::spawn(move || server.read(&mut [0]).unwrap());

        let (started, stop) = (Flag::default(), Flag::default());
        let flags = (started.clone(), stop.clone());
        let hog = thread::spawn(move || {
            flags.0.raise();
            hog(flags.1);
        });
        test_support::eventually("the hog runs", || started.is_raised());

        thread::spawn(|| thread::sleep(Duration::from_millis(5))).join().unwrap();
        client.write_all(b"x").unwrap();
        assert_eq!(reader.join().unwrap(), 1);
        stop.raise();
        hog.join().unwrap();
    });
}

#[test]
fn a_lone_yield_loop_starves_nothing() {
    starves_nothing("1", |stop| {
        while !stop.is_raised() {
            thread::yield_now();
        }
    });
}

#[test]
fn many_yield_loops_starve_nothing() {
    starves_nothing("1", |stop| {
        join_all(spawn_many(10, move || {
            while !stop.is_raised() {
                thread::yield_now();
            }
        }));
    });
}

#[test]
fn endless_ping_pong_starves_nothing() {
    fn play(partner: &thread::Thread, stop: &Flag) {
        while !stop.is_raised() {
            partner.unpark();
            thread::park();
        }
        partner.unpark();
    }
    starves_nothing("1", |stop| {
        let me = thread::current();
        thread::scope(|scope| play(scope.spawn(|| play(&me, &stop)).thread(), &stop));
    });
}

#[test]
fn an_endless_chain_of_spawns_and_joins_starves_nothing() {
    starves_nothing("1", |stop| {
        while !stop.is_raised() {
            thread::spawn(|| ()).join().unwrap();
        }
    });
}

#[test]
fn socket_calls_that_never_wait_give_way() {
    starves_nothing("1", |stop| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut near = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (far, _) = listener.accept().unwrap();
        near.write_all(b"x").unwrap();
        while !stop.is_raised() {
            far.peek(&mut [0]).unwrap();
        }
    });
}

#[test]
fn a_spinner_starves_nothing() {
    starves_nothing("", |stop| stop.spin_until_raised());
}

#[test]
fn a_foreign_sleeper_starves_nothing() {
    starves_nothing("", |stop| {
        while !stop.is_raised() {
            std::thread::sleep(Duration::from_millis(50));
        }
    });
}

#[test]
fn a_hundred_spinners_all_advance() {
    crate::on_virtual_threads("2", || {
        let arrived = Arc::new(AtomicUsize::new(0));
        join_all(spawn_many(100, move || {
            arrived.fetch_add(1, SeqCst);
            while arrived.load(SeqCst) < 100 {
                std::hint::spin_loop();
            }
        }));
    });
}

#[test]
fn a_thread_woken_by_one_that_then_spins_still_runs() {
    for parallelism in ["1", "2"] {
        crate::on_virtual_threads(parallelism, || {
            for _ in 0..20 {
                let done = Flag::default();
                let theirs = done.clone();
                let woken = thread::spawn(move || {
                    thread::park();
                    theirs.raise();
                });
                thread::yield_now();
                woken.thread().unpark();
                done.spin_until_raised();
                thread::yield_now();
            }
        });
    }
}

#[test]
fn a_sleeper_passes_threads_that_compute() {
    static BURSTS: AtomicUsize = AtomicUsize::new(0);
    crate::on_virtual_threads("1", || {
        let sleeper = thread::spawn(|| {
            thread::sleep(Duration::from_millis(10));
            BURSTS.load(SeqCst)
        });
        let hogs = spawn_many(300, || {
            let start = Instant::now();
            while start.elapsed() < Duration::from_millis(4) {}
            BURSTS.fetch_add(1, SeqCst);
        });
        assert!(sleeper.join().unwrap() < 300, "the sleeper waited for the whole queue");
        join_all(hogs);
    });
}

#[test]
fn a_timed_wait_that_does_not_wait_lets_a_queued_thread_run() {
    if !has_virtual_threads() {
        return;
    }
    test_support::isolated(&[("VSTD_PARALLELISM", "1"), ("VSTD_MAX_CARRIERS", "1")], || {
        let poller = thread::spawn(|| {
            let (_open, receiver) = vstd::sync::mpsc::channel::<()>();
            for round in 0..1000 {
                if round % 50 == 0 {
                    // After a long turn of a new thread's, others that have yet to start can be passed.
                    let nap = || std::thread::sleep(Duration::from_millis(3));
                    drop([thread::spawn(nap), thread::spawn(nap)]);
                }
                // It makes no call of vstd's, at which it could be asked to give way.
                let has_run = Flag::default();
                let theirs = has_run.clone();
                thread::spawn(move || theirs.raise());
                assert!(receiver.recv_timeout(Duration::ZERO).is_err() && has_run.is_raised());
            }
        });
        poller.join().unwrap();
    });
}

#[test]
fn a_new_connection_passes_threads_that_compute() {
    const HOGS: usize = 40;
    const CONNECTIONS: usize = 15;
    static BURSTS: AtomicUsize = AtomicUsize::new(0);
    crate::on_virtual_threads("1", || {
        let stop = Flag::default();
        let theirs = stop.clone();
        let hogs = spawn_many(HOGS, move || {
            while !theirs.is_raised() {
                let start = Instant::now();
                while start.elapsed() < Duration::from_millis(2) {}
                BURSTS.fetch_add(1, SeqCst);
                thread::sleep(Duration::from_micros(100));
            }
        });
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let client = std::thread::spawn(move || {
            test_support::eventually("all compute", || BURSTS.load(SeqCst) > 2 * HOGS);
            for _ in 0..CONNECTIONS {
                std::net::TcpStream::connect(address).unwrap().read_exact(&mut [0]).unwrap();
            }
        });
        let serve = |stream: std::io::Result<TcpStream>| {
            let accepted = BURSTS.load(SeqCst);
            thread::spawn(move || {
                stream.unwrap().write_all(b"x").unwrap();
                BURSTS.load(SeqCst) - accepted
            })
        };
        let mut passed_by = join_all(listener.incoming().take(CONNECTIONS).map(serve).collect());
        stop.raise();
        join_all(hogs);
        client.join().unwrap();
        // The kernel can make any one turn look long.
        passed_by.sort();
        assert!(passed_by[CONNECTIONS / 2] < HOGS / 4, "{passed_by:?}");
    });
}

#[test]
fn a_write_does_not_wait_for_the_thread_that_computes_after_it() {
    if !has_virtual_threads() {
        return;
    }
    test_support::isolated(&[("VSTD_PARALLELISM", "1"), ("VSTD_MAX_CARRIERS", "1")], || {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut client = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (mut server, _) = listener.accept().unwrap();
        let arrived = Flag::default();
        let theirs = arrived.clone();
        let writer = thread::spawn(move || {
            // A round of maintenance that is due would make the write by itself.
            (0..3).for_each(|_| thread::spawn(|| ()).join().unwrap());
            let spinners = spawn_many(8, move || theirs.spin_until_raised());
            server.write_all(b"x").unwrap();
            join_all(spinners);
        });
        client.read_exact(&mut [0]).unwrap();
        arrived.raise();
        writer.join().unwrap();
    });
}

#[test]
fn a_spinner_is_noticed_after_the_monitor_has_slept_through_a_ticker() {
    crate::on_virtual_threads("1", || {
        for _ in 0..5 {
            (0..5).for_each(|_| thread::sleep(Duration::from_millis(5)));
            let done = Flag::default();
            let theirs = done.clone();
            thread::spawn(move || theirs.raise());
            done.spin_until_raised();
        }
    });
}
