use std::collections::BTreeSet;
use std::hint::black_box;
use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use serde_json::Value;
use test_support::{eventually, isolated};
use vstd::concurrent::{self, Executor};
use vstd::net::{TcpListener, TcpStream};
use vstd::runtime::diagnostics::{Activity, Dump, State};
use vstd::runtime::{self, dump};
use vstd::sync::{Mutex, mpsc};
use vstd::thread;

use crate::*;

const HOUR: Duration = Duration::from_secs(3600);

#[inline(never)]
fn idle_for_ever() {
    loop {
        thread::park();
    }
}

fn count_in(dump: &Dump, state: State) -> usize {
    dump.threads.iter().filter(|thread| thread.state == state).count()
}

#[test]
fn each_wait_names_what_it_waits_on() {
    isolated(&[], || {
        static LOCK: Mutex<()> = Mutex::new(());
        let _held = LOCK.lock().unwrap();
        let (_locker, line) = (spawn("locker", || drop(LOCK.lock())), line!());
        let sleeper = spawn("sleeper", || thread::sleep(HOUR));
        spawn("joiner", || sleeper.join());
        let (_sender, receiver) = mpsc::channel::<()>();
        spawn("receiver", move || receiver.recv());

        let locker = once_parked("locker");
        let place = locker.identity.spawned_at.unwrap();
        assert_eq!((place.file(), place.line()), (file!(), line));
        let wait = locker.wait.unwrap();
        assert_eq!((wait.kind, wait.object), ("mutex", Some((&raw const LOCK).addr())));
        assert_eq!((wait.remaining, locker.carrier), (None, None));

        let sleeper = once_parked("sleeper");
        assert!((HOUR / 2..HOUR).contains(&sleeper.wait.unwrap().remaining.unwrap()));
        assert_eq!(once_parked("joiner").wait.unwrap().thread, Some(sleeper.identity.id));
        assert_eq!(once_parked("receiver").wait.unwrap().kind, "channel receive");
    });
}

#[test]
fn a_socket_wait_names_the_peer() {
    if !has_virtual_threads() {
        return;
    }
    isolated(&[], || {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let mut stream = TcpStream::connect(address).unwrap();
        spawn("reader", move || stream.read(&mut [0]));
        assert_eq!(once_parked("reader").wait.unwrap().peer, Some(address.to_string()));
        assert!(dump().to_string().contains(&format!("(peer {address})")));
    });
}

#[test]
fn a_wait_is_timed_from_its_start_even_after_an_idle_spell() {
    isolated(&[], || {
        spawn("first", idle_for_ever);
        once_parked("first");
        std::thread::sleep(Duration::from_secs(1));
        let start = Instant::now();
        spawn("second", idle_for_ever);
        let waited = once_parked("second").wait.unwrap().waited;
        assert!(waited <= start.elapsed() + Duration::from_millis(500), "{waited:?}");
        assert!(once_parked("first").wait.unwrap().waited >= Duration::from_secs(1));
    });
}

#[test]
fn parked_threads_of_both_kinds_show_their_stacks() {
    isolated(&[], || {
        let body = || outer_call(idle_for_ever);
        spawn("default", body);
        thread::Builder::new().name("platform".into()).platform().spawn(body).unwrap();
        assert!(!once_parked("platform").identity.is_virtual);
        for name in ["default", "platform"] {
            if once_parked(name).identity.is_virtual || sees_stacks_of_os_threads() {
                let is_whole = |it: &ThreadDump| calls(&it.stack, &["idle_for_ever", "outer_call"]);
                dump_when(name, |dump| named(dump, name).is_some_and(is_whole));
            }
        }
    });
}

#[test]
fn a_thread_can_dump_itself() {
    isolated(&[], || {
        let check = || {
            let dump = dump();
            let own = named(&dump, "curious").unwrap();
            assert!(calls(&own.stack, &["outer_call"]), "{dump:#}");
            assert_eq!(own.carrier.is_some(), thread::is_virtual());
        };
        spawn("curious", move || outer_call(check)).join().unwrap();
    });
}

#[test]
fn it_works_when_every_carrier_is_stuck() {
    if !has_virtual_threads() || !sees_stacks_of_os_threads() {
        return;
    }
    isolated(&[("VSTD_PARALLELISM", "1"), ("VSTD_MAX_CARRIERS", "3")], || {
        static STOP: AtomicBool = AtomicBool::new(false);
        spawn("parked", idle_for_ever);
        once_parked("parked");
        let (held, file) = locked_file();
        let spinner = spawn("spinner", || outer_call(|| spin_until(&STOP)));
        let blocked = spawn("blocked", move || outer_call(|| block_until_unlocked(&file)));
        let last = spawn("last", || {
            let queued = spawn("queued", || ());
            spin_until(&STOP);
            queued.join().unwrap();
        });

        let shows = |dump: &Dump, name, activity, function| {
            named(dump, name).is_some_and(|thread| {
                thread.state == State::Pinned(activity)
                    && calls(&thread.stack, &[function, "outer_call"])
                    && dump.carriers.iter().any(|carrier| {
                        (Some(carrier.id), carrier.thread)
                            == (thread.carrier, Some(thread.identity.id))
                    })
            })
        };
        dump_when("both are pinned", |dump| {
            shows(dump, "spinner", Activity::Computing, "spin_until")
                && shows(dump, "blocked", Activity::Blocked, "block_until_unlocked")
                && named(dump, "queued").is_some()
        });
        let injected = spawn("injected", || ());
        let dump = dump();
        for name in ["queued", "injected"] {
            assert_eq!(named(&dump, name).unwrap().state, State::Runnable);
        }
        assert!(calls(&named(&dump, "parked").unwrap().stack, &["idle_for_ever"]));
        let stats = &dump.stats;
        assert_eq!((stats.live, stats.mounted, stats.runnable, stats.parked), (6, 3, 2, 1));

        STOP.store(true, Relaxed);
        drop(held);
        [spinner, blocked, last, injected].into_iter().for_each(|it| it.join().unwrap());
    });
}

#[test]
fn like_threads_are_one_group_with_one_stack() {
    if !has_virtual_threads() {
        return;
    }
    isolated(&[], || {
        (0..500).for_each(|_| _ = thread::spawn(idle_for_ever));
        let dump = dump_when("all are parked", |dump| count_in(dump, State::Parked) == 500);
        let text = dump.to_string();
        assert!(text.contains("\n500 threads parked in park, spawned at tests/observe/"), "{text}");
        assert!(text.contains("and 492 more"), "{text}");
        assert_eq!(text.matches("at observe::dumps::idle_for_ever").count(), 1, "{text}");
        assert_eq!(format!("{dump:#}").matches(": park for ").count(), 500);

        let json: Value = serde_json::from_str(&dump.to_json()).unwrap();
        assert_eq!(json["version"], 1);
        let parked =
            json["threads"].as_array().unwrap().iter().filter(|it| it["state"] == "parked");
        let stacks: BTreeSet<_> = parked.map(|thread| thread["stack"].as_u64().unwrap()).collect();
        let [stack] = Vec::from_iter(stacks)[..] else { panic!("{json}") };
        assert!(json["stacks"][stack as usize].to_string().contains("idle_for_ever"));
    });
}

#[test]
fn scopes_are_a_tree() {
    isolated(&[], || {
        let executor = Executor::builder().name("pool").build();
        let _task = executor.submit(|| {
            concurrent::ScopeBuilder::new().name("request").all_succeed(|scope| {
                scope.fork(|| {
                    thread::sleep(HOUR);
                    Ok::<(), std::io::Error>(())
                });
                Ok::<(), std::io::Error>(())
            })
        });
        let (leaf, task) = (once_parked("request-0"), once_parked("pool-0"));
        let dump = dump();
        let [pool, request] = &dump.scopes[..] else { panic!("{dump}") };
        assert_eq!((pool.kind, pool.parent, task.scope), ("executor", None, Some(pool.id)));
        assert_eq!((request.parent, request.owner), (Some(pool.id), task.identity.id));
        assert_eq!(leaf.scope, Some(request.id));
        let tree = format!(
            "1 thread\n    {0} parked\n    scope {1} \"request\", opened by {0}: 1 thread\n      {2}",
            task.identity, request.id, leaf.identity
        );
        assert!(dump.to_string().contains(&tree), "{dump}");
        std::process::exit(0);
    });
}

#[test]
fn names_stay_text() {
    isolated(&[], || {
        spawn(HOSTILE_NAME, idle_for_ever);
        let executor = Executor::builder().name(HOSTILE_NAME).build();
        let _task = executor.submit(idle_for_ever);
        let id = once_parked(HOSTILE_NAME).identity.id;
        once_parked(&format!("{HOSTILE_NAME}-0"));
        let dump = dump();
        assert!(dump.to_string().contains(&format!("#{id} {HOSTILE_NAME:?}")));
        assert_only_text(&format!("{dump}{dump:#}{dump:?}{}", dump.to_json()));

        let json: Value = serde_json::from_str(&dump.to_json()).unwrap();
        let thread = json["threads"].as_array().unwrap().iter().find(|it| it["id"] == id).unwrap();
        assert_eq!(thread["name"], HOSTILE_NAME);
        assert_eq!(json["scopes"][0]["name"], HOSTILE_NAME);
        std::process::exit(0);
    });
}

#[test]
fn threads_run_and_exit_unharmed_during_dumps() {
    isolated(&[], || {
        static STOP: AtomicBool = AtomicBool::new(false);
        static ROUNDS: AtomicUsize = AtomicUsize::new(0);
        let churn = || {
            while !STOP.load(Relaxed) {
                let (sender, receiver) = mpsc::sync_channel(0);
                for number in 0..8u64 {
                    let sender = sender.clone();
                    spawn(&format!("brief-{number}"), move || sender.send(black_box(number)));
                }
                drop(sender);
                assert_eq!(receiver.iter().sum::<u64>(), 28);
                ROUNDS.fetch_add(1, Relaxed);
            }
        };
        let churners = ["churn-0", "churn-1", "churn-2"].map(|name| spawn(name, churn));
        spawn("constant", idle_for_ever);
        once_parked("constant");

        let (dumps, rounds_before) = (AtomicUsize::new(0), ROUNDS.load(Relaxed));
        let check = || {
            let dump = dump();
            assert!(dump.threads.is_sorted_by(|a, b| a.identity.id < b.identity.id));
            assert_eq!(named(&dump, "constant").unwrap().state, State::Parked);
            dumps.fetch_add(1, Relaxed);
        };
        std::thread::scope(|scope| {
            for _ in 0..2 {
                scope.spawn(|| {
                    eventually("dumps overlap the churn", || {
                        check();
                        dumps.load(Relaxed) >= 60 && ROUNDS.load(Relaxed) >= rounds_before + 500
                    });
                });
            }
        });
        STOP.store(true, Relaxed);
        churners.into_iter().for_each(|churner| churner.join().unwrap());
        eventually("all the rest have ended", || runtime::stats().live <= 1);
    });
}

#[test]
fn taking_stacks_interrupts_no_timed_call() {
    if !sees_stacks_of_os_threads() {
        return;
    }
    isolated(&[], || {
        let stop = Arc::new(AtomicBool::new(false));
        let theirs = stop.clone();
        let reader = spawn("reader", move || {
            let (mut silent, _peer) = std::os::unix::net::UnixStream::pair().unwrap();
            silent.set_read_timeout(Some(Duration::from_micros(50))).unwrap();
            // Reads time out on the kernel's tick, and samples are taken on it. A burst that is
            // always shorter than a tick would never be sampled.
            for burst in (1..=12).cycle().take_while(|_| !theirs.load(Relaxed)) {
                let start = Instant::now();
                while start.elapsed() < Duration::from_millis(burst) {}
                let error = silent.read(&mut [0]).unwrap_err();
                assert_eq!(error.kind(), std::io::ErrorKind::WouldBlock);
            }
        });
        let mut samples = 0;
        eventually("it has often been sampled", || {
            let is_sampled = |thread: &ThreadDump| {
                matches!(thread.state, State::Running | State::Pinned(Activity::Computing))
                    && !thread.stack.frames().is_empty()
            };
            samples += usize::from(named(&dump(), "reader").is_some_and(is_sampled));
            samples >= 30 || reader.is_finished()
        });
        stop.store(true, Relaxed);
        reader.join().unwrap();

        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let caught = status.lines().find_map(|line| line.strip_prefix("SigCgt:")).unwrap();
        assert_eq!(u64::from_str_radix(caught.trim(), 16).unwrap() & 1 << (libc::SIGURG - 1), 0);
    });
}

#[test]
fn the_programs_own_signal_handler_is_left_alone() {
    isolated(&[], || {
        static STOP: AtomicBool = AtomicBool::new(false);
        static STARTED: AtomicBool = AtomicBool::new(false);
        static SIGNALS: AtomicUsize = AtomicUsize::new(0);
        extern "C" fn count(_: libc::c_int) {
            SIGNALS.fetch_add(1, Relaxed);
        }
        // SAFETY: the handler only counts.
        unsafe { libc::signal(libc::SIGURG, count as *const () as libc::sighandler_t) };
        spawn("spinner", || {
            STARTED.store(true, Relaxed);
            spin_until(&STOP);
        });
        eventually("it spins", || STARTED.load(Relaxed));
        assert!(named(&dump(), "spinner").unwrap().identity.spawned_at.is_some());
        // SAFETY: no preconditions.
        unsafe { libc::raise(libc::SIGURG) };
        assert_eq!(SIGNALS.load(Relaxed), 1);
    });
}

/// Prints how long it takes, which docs/performance.md quotes.
#[test]
#[ignore = "needs a gigabyte of memory"]
fn a_hundred_thousand_threads() {
    const COUNT: usize = 100_000;
    if !has_virtual_threads() {
        return;
    }
    let outcome = test_support::in_subprocess(&[], || {
        (0..COUNT).for_each(|_| _ = thread::spawn(idle_for_ever));
        eventually("all are parked", || runtime::stats().parked == COUNT);
        let start = Instant::now();
        let dump = dump();
        let taken = start.elapsed();
        let text = dump.to_string();
        let shown = start.elapsed();
        let json = dump.to_json();
        println!("dump {taken:?}, text {:?}, JSON {:?}", shown - taken, start.elapsed() - shown);
        assert!(text.contains("100000 threads parked") && text.len() < 10_000, "{text}");
        assert!(json.len() < 400 * COUNT && json.matches("idle_for_ever").count() == 1);
    });
    outcome.assert_success();
    print!("{}", outcome.stdout);
}

#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn a_dump_does_not_hold_up_a_thread_that_has_the_loaders_lock() {
    static IS_INSIDE: AtomicBool = AtomicBool::new(false);

    extern "C" fn linger(_: *mut libc::dl_phdr_info, _: usize, _: *mut libc::c_void) -> i32 {
        IS_INSIDE.store(true, Relaxed);
        thread::sleep(Duration::from_millis(500));
        1
    }

    isolated(&[], || {
        // SAFETY: the callback uses none of its arguments.
        let walker =
            thread::spawn(|| unsafe { libc::dl_iterate_phdr(Some(linger), std::ptr::null_mut()) });
        while !IS_INSIDE.load(Relaxed) {
            thread::sleep(Duration::from_millis(10));
        }
        let _ = dump();
        assert_eq!(walker.join().unwrap(), 1);
    });
}
