//! Runs the two builds of a case on each kind of thread, and compares what they observe.

use std::fmt::Debug;
use std::panic::{self, AssertUnwindSafe, Location};
use std::sync::{LazyLock, Mutex};
use std::{env, thread};

use regex::Regex;
use test_support::{in_subprocess, within_deadline};

/// A kind of thread.
#[derive(Clone, Copy, Debug)]
pub enum Kind {
    /// Spawned by std, and so unknown to vstd.
    Std,
    Platform,
    Virtual,
}

impl Kind {
    pub fn builder(self) -> vstd::thread::Builder {
        match self {
            Kind::Std | Kind::Platform => vstd::thread::Builder::new().platform(),
            Kind::Virtual => vstd::thread::Builder::new(),
        }
    }

    /// Runs each of `jobs` on a thread of this kind, and `here` meanwhile on the caller's.
    fn beside<T: Send, R>(
        self,
        jobs: impl IntoIterator<Item = impl FnOnce() -> T + Send>,
        here: impl FnOnce() -> R,
    ) -> (Vec<T>, R) {
        let jobs = Vec::from_iter(jobs);
        let (mut results, mut result) = (Vec::from_iter(jobs.iter().map(|_| None)), None);
        let jobs = jobs.into_iter().zip(&mut results);
        let jobs = jobs.map(|(job, slot)| Box::new(move || *slot = Some(job())) as Job<'_>);
        self.run(jobs.collect(), Box::new(|| result = Some(here())));
        (results.into_iter().flatten().collect(), result.unwrap())
    }

    /// Not generic, so that the hundreds of callers do not each compile two scopes.
    fn run(self, jobs: Vec<Job<'_>>, here: Box<dyn FnOnce() + '_>) {
        macro_rules! in_scope {
            ($scope:path, $builder:expr) => {
                $scope(|scope| {
                    let spawn = |job| $builder.spawn_scoped(scope, job).unwrap();
                    let threads: Vec<_> = jobs.into_iter().map(spawn).collect();
                    here();
                    for thread in threads {
                        thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload));
                    }
                })
            };
        }
        match self {
            Kind::Std => in_scope!(thread::scope, thread::Builder::new()),
            _ => in_scope!(vstd::thread::scope, self.builder()),
        }
    }
}

type Job<'a> = Box<dyn FnOnce() + Send + 'a>;

/// One build of a case.
pub type Case<'a> = &'a (dyn Fn(&Trial) + Sync);

/// One run of a case.
pub struct Trial {
    /// The kind of thread that the case spawns.
    pub peers: Kind,
    notes: Mutex<Vec<String>>,
}

impl Trial {
    /// Notes a value, which must be the same in every run.
    #[track_caller]
    pub fn see(&self, value: impl Debug) {
        self.note(&format!("{value:?}"));
    }

    /// Notes a value but for its numbers: ports, descriptors and ids differ from run to run.
    #[track_caller]
    pub fn see_shape(&self, value: impl Debug) {
        static NUMBER: LazyLock<Regex> = LazyLock::new(|| Regex::new("[0-9]+").unwrap());
        self.note(&NUMBER.replace_all(&format!("{value:?}"), "#"));
    }

    /// Notes the message with which `action` panics.
    #[track_caller]
    pub fn see_panic<R>(&self, action: impl FnOnce() -> R) {
        let payload = panic::catch_unwind(AssertUnwindSafe(action)).err().expect("a panic");
        self.see((payload.downcast_ref::<&str>(), payload.downcast_ref::<String>()));
    }

    #[track_caller]
    fn note(&self, text: &str) {
        self.notes.lock().unwrap().push(format!("{}: {text}", Location::caller()));
    }

    /// Runs `peer` on another thread and `here` on this one, at the same time.
    pub fn both<T: Send, R>(
        &self,
        peer: impl FnOnce() -> T + Send,
        here: impl FnOnce() -> R,
    ) -> (T, R) {
        let (mut results, result) = self.peers.beside([peer], here);
        (results.remove(0), result)
    }

    /// Runs `peer` on another thread, and waits for it.
    pub fn elsewhere<T: Send>(&self, peer: impl FnOnce() -> T + Send) -> T {
        self.both(peer, || ()).0
    }

    /// Runs `peer` on `count` other threads, each with its index, and `here` on this one.
    pub fn crowd<T: Send, R>(
        &self,
        count: usize,
        peer: impl Fn(usize) -> T + Sync,
        here: impl FnOnce() -> R,
    ) -> (Vec<T>, R) {
        let peer = &peer;
        self.peers.beside((0..count).map(|index| move || peer(index)), here)
    }
}

/// The kind of thread that runs a case, and the kind that it spawns.
type Placement = (Kind, Kind);

const REFERENCE: Placement = (Kind::Std, Kind::Std);
const PLACEMENTS: [Placement; 4] = [
    (Kind::Virtual, Kind::Virtual),
    (Kind::Virtual, Kind::Platform),
    (Kind::Std, Kind::Virtual),
    (Kind::Platform, Kind::Platform),
];

fn observe(case: Case<'_>, (own, peers): Placement) -> Vec<String> {
    let trial = Trial { peers, notes: Mutex::default() };
    own.beside([|| case(&trial)], || ());
    trial.notes.into_inner().unwrap()
}

fn assert_same(expected: &[String], found: &[String], build: &str, placement: Placement) {
    let differences: String = (expected.iter().zip(found))
        .filter(|(expected, found)| expected != found)
        .map(|(expected, found)| format!("\nexpected {expected}\n   found {found}"))
        .collect();
    assert!(differences.is_empty(), "the {build} build differs on {placement:?}:{differences}");
    assert_eq!(expected, found, "the {build} build differs on {placement:?}");
}

/// Panics unless both builds, wherever they run, observe what std's does on std's threads.
pub fn compare(on_std: Case<'_>, on_vstd: Case<'_>) {
    within_deadline(|| {
        let expected = observe(on_std, REFERENCE);
        assert!(!expected.is_empty(), "the case observes nothing");
        for placement in PLACEMENTS {
            assert_same(&expected, &observe(on_vstd, placement), "vstd", placement);
        }
        // Unported code must work on virtual threads too: by holding a carrier, or by unmounting
        // under `intercept`.
        for &placement in &PLACEMENTS[..3] {
            assert_same(&expected, &observe(on_std, placement), "std", placement);
        }
    });
}

/// Like [`compare`], for a case that is judged by a process's output and exit status.
pub fn compare_processes(on_std: Case<'_>, on_vstd: Case<'_>) {
    const RUN: &str = "COMPAT_PLACEMENT";
    // The kernel's thread id, which std prints after a thread's name.
    let tid = Regex::new(r"' \([0-9]+\)").unwrap();
    let output = |run: &str| {
        let outcome = in_subprocess(&[(RUN, run), ("RUST_BACKTRACE", "0")], || {
            let notes = match env::var(RUN).unwrap().parse::<usize>() {
                Ok(index) => observe(on_vstd, PLACEMENTS[index]),
                Err(_) => observe(on_std, REFERENCE),
            };
            println!("{notes:#?}");
        });
        let stderr = tid.replace_all(&outcome.stderr, "' (tid)").into_owned();
        [outcome.status.to_string(), outcome.stdout, stderr]
    };
    let expected = output("reference");
    for (index, placement) in PLACEMENTS.into_iter().enumerate() {
        assert_same(&expected, &output(&index.to_string()), "vstd", placement);
    }
}

#[test]
#[should_panic = "the vstd build differs"]
fn a_difference_is_reported() {
    let note = |value: u8| move |trial: &Trial| trial.see(value);
    compare(&note(1), &note(2));
}
