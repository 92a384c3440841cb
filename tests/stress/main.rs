//! Runs random scenarios side by side, each of which checks that nothing is lost, repeated or leaked.
//!
//! `STRESS_SECONDS` sets the length of a run and `STRESS_SEED` its choices. The seed does not fix
//! how threads interleave, so a failure may need several runs to show again.
#![cfg(target_os = "linux")]

mod cancellation;
mod channels;
mod dice;
mod locks;
mod sockets;
mod threads;

use std::io::{self, Write};
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{env, fs, panic, process, thread};

use dice::Dice;
use test_support::{DEADLINE, open_descriptors, os_threads};

type Scenario = (&'static str, fn(&Dice));

macro_rules! scenarios {
    ($($scenario:path),+ $(,)?) => { &[$((stringify!($scenario), $scenario)),+] };
}

const SCENARIOS: &[Scenario] = scenarios![
    threads::spawn_tree,
    threads::detached,
    threads::park_relay,
    locks::transfers,
    locks::readers_and_writers,
    locks::bounded_buffer,
    locks::barrier_and_once,
    locks::foreign_mutex,
    channels::fan_in,
    channels::abandoned,
    sockets::tcp_echo,
    sockets::unix_stream,
    sockets::datagrams,
    cancellation::permits,
    cancellation::messages,
    cancellation::bytes,
    cancellation::nested_scopes,
    cancellation::executor,
];

const WORKERS: usize = 6;

/// How long the workers run before they pause, so that descriptors can be counted.
const EPOCH: Duration = Duration::from_secs(1);

/// What each worker is running, and since when.
static RUNNING: Mutex<[Option<(&str, Instant)>; WORKERS]> = Mutex::new([None; WORKERS]);

fn setting(name: &str) -> Option<u64> {
    let text = env::var(name).ok().filter(|text| !text.trim().is_empty())?;
    Some(text.trim().parse().unwrap_or_else(|_| panic!("{name} is `{text}`, not a whole number")))
}

/// Written directly: the runner captures `eprintln!`.
fn report(message: &str) {
    let _ = writeln!(io::stderr(), "stress: {message}");
}

fn watch_for_hangs(seed: u64) {
    loop {
        thread::sleep(EPOCH);
        let running = *RUNNING.lock().unwrap();
        let late = running.iter().flatten().filter(|(_, start)| start.elapsed() > DEADLINE);
        let hung: Vec<_> = late.map(|(name, _)| name).collect();
        if !hung.is_empty() {
            report(&format!("HANG in {hung:?} with STRESS_SEED={seed}"));
            process::abort();
        }
    }
}

/// Ends the process at the first real panic, which a scenario might take for one of its own.
fn fail_at_any_panic(seed: u64) {
    panic::set_hook(Box::new(move |info| {
        report(&format!("FAILED with STRESS_SEED={seed}: {info}"));
        process::exit(101);
    }));
}

fn open_sockets() -> usize {
    let targets =
        fs::read_dir("/proc/self/fd").unwrap().flatten().flat_map(|fd| fd.path().read_link());
    targets.filter(|target| target.to_string_lossy().starts_with("socket:")).count()
}

/// Runs scenarios for one epoch, and returns how many.
fn work(worker: usize, dice: &Dice) -> usize {
    let (start, mut rounds) = (Instant::now(), 0);
    while start.elapsed() < EPOCH {
        let (name, scenario) = dice.pick(SCENARIOS);
        RUNNING.lock().unwrap()[worker] = Some((name, Instant::now()));
        assert!(dice.spawn(scenario).join().is_ok(), "{name} unwound");
        RUNNING.lock().unwrap()[worker] = None;
        rounds += 1;
    }
    rounds
}

#[test]
fn invariants_hold_under_a_random_mix() {
    let seed = setting("STRESS_SEED").unwrap_or_else(|| fastrand::u64(..));
    let length = Duration::from_secs(setting("STRESS_SECONDS").unwrap_or(3));
    report(&format!("STRESS_SEED={seed}"));
    fail_at_any_panic(seed);
    thread::spawn(move || watch_for_hangs(seed));

    vstd::runtime::info().unwrap();
    let (sockets, descriptors) = (open_sockets(), open_descriptors());
    let (dice, start, mut rounds) = (Dice::new(seed), Instant::now(), 0);
    while rounds == 0 || start.elapsed() < length {
        let workers = (0..WORKERS).map(|worker| {
            let dice = dice.fork();
            thread::spawn(move || work(worker, &dice))
        });
        rounds +=
            Vec::from_iter(workers).into_iter().map(|worker| worker.join().unwrap()).sum::<usize>();
        assert_eq!(open_sockets(), sockets, "sockets leaked");
        // The runtime may hold a few for each carrier.
        assert!(open_descriptors() <= descriptors + 64 + 2 * os_threads(), "descriptors leaked");
    }
    report(&format!("{rounds} scenarios passed, ending on {} OS threads", os_threads()));
}
