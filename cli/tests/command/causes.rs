//! What the tools say of causes: holders, deadlocks, other libraries' threads, and the user's line.

use std::collections::HashMap;
use std::hint::black_box;
use std::time::Duration;
use std::{env, fs, io, mem};

use serde_json::{Value, json};
use test_support::{eventually, run, this_test_again};
use vstd::concurrent::Executor;
use vstd::sync::{Barrier, Once, RwLock, mpsc};

use crate::*;

/// The ways to start a thread. vstd never hears of one of std's.
#[derive(Clone, Copy, Debug)]
enum Kind {
    Virtual,
    Platform,
    Std,
}

const KINDS: [Kind; 3] = [Kind::Virtual, Kind::Platform, Kind::Std];

fn named(name: &str) -> thread::Builder {
    thread::Builder::new().name(name.to_owned())
}

fn start(kind: Kind, name: &str, body: impl FnOnce() + Send + 'static) {
    match kind {
        Kind::Virtual => drop(named(name).spawn(body).unwrap()),
        Kind::Platform => drop(named(name).platform().spawn(body).unwrap()),
        Kind::Std => drop(std::thread::Builder::new().name(name.into()).spawn(body).unwrap()),
    }
}

fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

#[inline(never)]
fn rest() {
    loop {
        thread::sleep(Duration::from_secs(1000));
    }
}

/// Whether stacks can be taken of OS threads too, and have lines.
fn has_lines() -> bool {
    cfg!(all(debug_assertions, target_env = "gnu")) && !test_support::is_emulated()
}

/// A process in which `prepare` has run.
fn subject(prepare: impl FnOnce()) -> Subject {
    Subject::after(&[("VSTD_ATTACH", "1")], || {
        vstd::runtime::info().unwrap();
        prepare();
    })
}

#[derive(Debug)]
struct Dump(Value);

impl Dump {
    fn of(subject: &Subject) -> Dump {
        Dump(output_of(&["dump", &subject.pid, "--format", "json"]).parse().unwrap())
    }

    fn when(subject: &Subject, what: &str, accept: impl Fn(&Dump) -> bool) -> Dump {
        let mut dump = Dump(Value::Null);
        eventually(what, || {
            dump = Dump::of(subject);
            accept(&dump)
        });
        dump
    }

    fn threads(&self) -> impl Iterator<Item = &Value> {
        self.0["threads"].as_array().unwrap().iter()
    }

    fn waiting_for(&self, kind: &str) -> usize {
        self.threads().filter(|thread| thread["wait"]["kind"] == kind).count()
    }

    fn thread(&self, name: &str) -> &Value {
        self.threads().find(|thread| thread["name"] == name).unwrap_or(&Value::Null)
    }

    fn name_of(&self, id: &Value) -> Option<&str> {
        self.threads().find(|thread| thread["id"] == *id)?["name"].as_str()
    }

    fn holder_for(&self, waiter: &str) -> Option<&str> {
        self.name_of(&self.thread(waiter)["wait"]["holder"])
    }

    /// Each as its threads' names, from the first in the alphabet.
    fn deadlocks(&self) -> Vec<String> {
        let describe = |cycle: &Value| {
            let ids = cycle.as_array().unwrap().iter();
            let mut names: Vec<_> = ids.map(|id| self.name_of(id).unwrap()).collect();
            let first = (0..names.len()).min_by_key(|&index| names[index]).unwrap();
            names.rotate_left(first);
            names.join(" > ")
        };
        let mut all: Vec<_> =
            self.0["deadlocks"].as_array().unwrap().iter().map(describe).collect();
        all.sort();
        all
    }

    fn calls(&self, thread: &Value, function: &str) -> bool {
        let stack = thread["stack"].as_u64().map(|index| &self.0["stacks"][index as usize]);
        stack.is_some_and(|stack| stack.to_string().contains(function))
    }
}

/// Takes a lock, and runs its argument meanwhile.
type Lock = &'static (dyn Fn(&dyn Fn()) + Sync);

fn holding<T>(guard: T, meanwhile: &dyn Fn()) {
    meanwhile();
    drop(guard);
}

fn mutex() -> Lock {
    let mutex = Mutex::new(());
    leak(move |meanwhile: &dyn Fn()| holding(mutex.lock(), meanwhile))
}

/// For writing, and for reading.
fn rwlock() -> [Lock; 2] {
    let lock = leak(RwLock::new(()));
    [
        leak(move |meanwhile: &dyn Fn()| holding(lock.write(), meanwhile)),
        leak(move |meanwhile: &dyn Fn()| holding(lock.read(), meanwhile)),
    ]
}

fn once() -> Lock {
    let once = Once::new();
    leak(move |meanwhile: &dyn Fn()| once.call_once(meanwhile))
}

/// Returns once a new thread has `lock`, which it keeps.
fn start_holder(kind: Kind, name: &str, lock: Lock) {
    let has_it = leak(Barrier::new(2));
    start(kind, name, move || lock(&|| (has_it.wait(), rest()).1));
    has_it.wait();
}

/// Each thread takes its lock, and then wants that of the next.
fn start_ring(members: &[(Kind, &str, Lock)]) {
    let all_hold_one = leak(Barrier::new(members.len() + 1));
    for (index, &(kind, name, own)) in members.iter().enumerate() {
        let next = members[(index + 1) % members.len()].2;
        start(kind, name, move || own(&|| (all_hold_one.wait(), next(&|| ())).1));
    }
    all_hold_one.wait();
}

/// Every kind of thread holds one of `locks`, for which every kind then waits.
fn assert_holders_are_named(wait: &str, locks: fn() -> [Lock; 2]) {
    let subject = subject(|| {
        for holder in KINDS {
            let [held, wanted] = locks();
            start_holder(holder, &format!("{holder:?}"), held);
            for waiter in KINDS {
                start(waiter, &format!("{waiter:?}{}", holder as u8), || wanted(&|| ()));
            }
        }
    });
    let dump = Dump::when(&subject, "all wait", |dump| dump.waiting_for(wait) == 9);
    for (holder, waiter) in KINDS.into_iter().flat_map(|holder| KINDS.map(|it| (holder, it))) {
        let found = dump.holder_for(&format!("{waiter:?}{}", holder as u8));
        assert_eq!(found, Some(&*format!("{holder:?}")), "{waiter:?}: {dump:?}");
    }
    assert_eq!(dump.0["deadlocks"], json!([]));
    let text = output_of(&["dump", &subject.pid]);
    let held_by = format!("held by #{} \"Virtual\"", dump.thread("Virtual")["id"]);
    assert!(text.contains(&held_by) && !text.contains("deadlock of"), "{text}");
}

#[test]
fn a_wait_for_a_mutex_names_its_holder() {
    assert_holders_are_named("mutex", || [mutex(); 2]);
}

#[test]
fn a_wait_to_read_names_the_writer() {
    assert_holders_are_named("rwlock read", rwlock);
}

#[test]
fn a_wait_to_write_names_the_writer() {
    assert_holders_are_named("rwlock write", || [rwlock()[0]; 2]);
}

#[test]
fn a_wait_for_a_once_names_its_initialiser() {
    assert_holders_are_named("once", || [once(); 2]);
}

fn pthread_mutex() -> Lock {
    let mutex = Box::into_raw(Box::new(libc::PTHREAD_MUTEX_INITIALIZER)).expose_provenance();
    // SAFETY: the mutex is initialised and never freed, and the thread that locks it unlocks it.
    leak(move |meanwhile: &dyn Fn()| unsafe {
        libc::pthread_mutex_lock(std::ptr::with_exposed_provenance_mut(mutex));
        meanwhile();
        libc::pthread_mutex_unlock(std::ptr::with_exposed_provenance_mut(mutex));
    })
}

#[test]
#[ignore = "needs --features vstd/intercept"]
fn a_wait_for_a_pthread_mutex_names_its_holder() {
    assert_holders_are_named("pthread mutex", || [pthread_mutex(); 2]);
}

#[test]
#[ignore = "needs --features vstd/intercept"]
fn a_deadlock_through_a_pthread_mutex_is_found() {
    let subject = subject(|| {
        let [a, b, c] = [(); 3].map(|()| pthread_mutex());
        let [v, p, s] = KINDS;
        start_ring(&[(v, "a", a), (p, "b", b), (s, "c", c), (v, "d", mutex())]);
    });
    let all_wait = |dump: &Dump| dump.waiting_for("pthread mutex") + dump.waiting_for("mutex") == 4;
    assert_eq!(Dump::when(&subject, "all wait", all_wait).deadlocks(), ["a > b > c > d"]);
}

#[test]
#[ignore = "needs --features vstd/intercept"]
fn a_busy_pthread_mutex_is_no_deadlock() {
    assert_no_deadlock_while_busy(pthread_mutex);
}

#[test]
fn the_holder_is_the_present_one_and_never_a_reader() {
    let subject = subject(|| {
        let (passed_on, downgraded) = (leak(Mutex::new(())), leak(RwLock::new(())));
        let first = passed_on.lock();
        for name in ["one", "other"] {
            start(Kind::Virtual, name, || holding(passed_on.lock(), &rest));
        }
        let waits = || vstd::runtime::dump().to_string().matches(": mutex 0x").count();
        eventually("both wait", || waits() == 2);
        drop(first);

        mem::forget(vstd::sync::RwLockWriteGuard::downgrade(downgraded.write().unwrap()));
        start(Kind::Virtual, "writer", || drop(downgraded.write()));
    });
    let dump = Dump::when(&subject, "the lock has changed hands", |dump| {
        (dump.waiting_for("mutex"), dump.waiting_for("rwlock write")) == (1, 1)
            && [dump.thread("one"), dump.thread("other")]
                .iter()
                .any(|it| it["wait"]["kind"] == "sleep")
    });
    let holders = [dump.holder_for("one"), dump.holder_for("other")];
    assert!(matches!(holders, [Some("other"), None] | [None, Some("one")]), "{dump:?}");
    assert_eq!(dump.thread("writer")["wait"].get("holder"), Some(&Value::Null));
}

#[test]
fn a_holder_that_has_ended_is_not_mistaken_for_the_next_thread() {
    let subject = subject(|| {
        let lock = leak(Mutex::new(()));
        thread::spawn(|| mem::forget(lock.lock())).join().unwrap();
        start(Kind::Virtual, "next", || drop(lock.lock()));
    });
    let dump = Dump::when(&subject, "it waits", |dump| dump.waiting_for("mutex") == 1);
    assert!(dump.thread("next")["wait"]["holder"].is_u64(), "{dump:?}");
    assert_eq!((dump.holder_for("next"), dump.deadlocks().len()), (None, 0));
}

#[test]
fn every_cycle_is_found_without_those_behind_it() {
    let subject = subject(|| {
        let ([v, p, s], first) = (KINDS, mutex());
        start_ring(&[(v, "a1", first), (v, "a2", mutex())]);
        KINDS.into_iter().for_each(|kind| start(kind, "behind", || first(&|| ())));
        start_ring(&[(v, "b1", once()), (p, "b2", rwlock()[0]), (s, "b3", mutex())]);
        start_ring(&[(v, "c1", mutex())]);

        for (kind, name) in [(v, "d"), (p, "e")] {
            let lock = mutex();
            let child = move || named(&format!("{name}2")).spawn(|| lock(&|| ())).unwrap();
            start(kind, &format!("{name}1"), move || lock(&|| child().join().unwrap()));
        }
        let lock = mutex();
        let in_scope = move || {
            thread::scope(|scope| {
                named("idle").spawn_scoped(scope, rest).unwrap();
                named("f2").spawn_scoped(scope, || lock(&|| ())).unwrap();
            });
        };
        start(v, "f1", move || lock(&in_scope));
        let lock = mutex();
        let in_executor = move || {
            let executor = Executor::builder().name("g2").build();
            let _task = executor.submit(|| lock(&|| ()));
            executor.close().unwrap();
        };
        start(v, "g1", move || lock(&in_executor));
    });
    let dump = Dump::when(&subject, "all wait", |dump| {
        let kinds = ["mutex", "once", "rwlock write", "join", "scope", "executor"];
        kinds.map(|kind| dump.waiting_for(kind)) == [11, 1, 1, 2, 1, 1]
    });
    let expected = ["a1 > a2", "b1 > b2 > b3", "c1", "d1 > d2", "e1 > e2", "f1 > f2", "g1 > g2-0"];
    assert_eq!(dump.deadlocks(), expected);
}

const TRANSFER_WAITS_AT: u32 = line!() + 5;

fn transfer(from: &Mutex<()>, to: &Mutex<()>, both_hold_one: &Barrier) {
    let _from = from.lock();
    both_hold_one.wait();
    let _to = to.lock();
}

#[test]
fn the_text_opens_with_a_sentence_for_each_thread() {
    let subject = subject(|| {
        let (a, b, both) = leak((Mutex::new(()), Mutex::new(()), Barrier::new(2)));
        start(Kind::Virtual, "save", || transfer(a, b, both));
        start(Kind::Virtual, HOSTILE_NAME, || transfer(b, a, both));
    });
    let dump = Dump::when(&subject, "both wait", |dump| dump.waiting_for("mutex") == 2);
    let text = output_of(&["dump", &subject.pid]);
    let lines: Vec<_> = text.lines().filter(|line| !line.is_empty()).collect();
    assert_eq!(lines[1], "deadlock of 2 threads", "{text}");
    let mention = |name| format!("#{} {name:?}", dump.thread(name)["id"]);
    for (line, own, other) in [(lines[2], "save", HOSTILE_NAME), (lines[3], HOSTILE_NAME, "save")] {
        let lock = dump.thread(own)["wait"]["object"].as_str().unwrap();
        let (own, other) = (mention(own), mention(other));
        let place = if has_lines() { format!("{TRANSFER_WAITS_AT}),") } else { String::new() };
        let claim = format!("{place} waits for mutex {lock}, which {other} holds.");
        assert!(line.starts_with(&format!("  {own}, ")) && line.contains("causes.rs:"), "{text}");
        assert!(line.ends_with(&claim), "{text}");
    }

    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, dump.0.to_string()).unwrap();
    let [one, other] = ["save", HOSTILE_NAME].map(|name| &dump.thread(name)["id"]);
    let saved = output_of(&["show", file.path().to_str().unwrap()]);
    assert!(saved.starts_with(&format!("deadlock: #{one} waits for #{other} waits for #{one}\n")));
}

const ON_MAIN: &str = "VSTD_TEST_ON_MAIN";

// SAFETY: the loader calls each entry of this section as a C function, and this one is. The test
// runner offers no other way on to the main thread.
#[unsafe(link_section = ".init_array")]
#[used]
static DEADLOCK_ON_MAIN: extern "C" fn() = {
    extern "C" fn before_main() {
        if env::var_os(ON_MAIN).is_some() {
            let lock = mutex();
            start(Kind::Std, "server", || drop(subject(|| ())));
            lock(&|| named("child").spawn(|| lock(&|| ())).unwrap().join().unwrap());
        }
    }
    before_main
};

#[test]
fn main_can_be_in_a_cycle() {
    let subject = Subject::start(&[("VSTD_ATTACH", "1"), (ON_MAIN, "1")]);
    let dump = Dump::when(&subject, "it is stuck", |dump| dump.0["deadlocks"] != json!([]));
    let main = dump.threads().find(|thread| thread["os_id"] == subject.child.id()).unwrap();
    assert_eq!(dump.0["deadlocks"], json!([[main["id"], dump.thread("child")["id"]]]));
}

/// Teams of threads share three locks. All agree on their order, which changes with each round.
fn assert_no_deadlock_while_busy(new_lock: fn() -> Lock) {
    let subject = subject(|| {
        let teams = [(); 6].map(|()| leak(([(); 3].map(|()| new_lock()), Barrier::new(4))));
        for (seat, kind) in KINDS.into_iter().chain([Kind::Virtual]).enumerate() {
            for (locks, next_round) in teams {
                let pause = || thread::sleep(Duration::from_micros(200));
                start(kind, "busy", move || {
                    for round in (0..3).cycle() {
                        let order = [0, 1, 2].map(|rank| locks[(rank + round) % 3]);
                        for step in seat..seat + 4 {
                            let (first, second) = [(0, 1), (0, 2), (1, 2)][step % 3];
                            order[first](&|| (pause(), order[second](&pause)).1);
                        }
                        next_round.wait();
                    }
                });
            }
        }
    });
    let seems_stuck = || {
        let dump = Dump::of(&subject);
        assert_eq!(dump.0["deadlocks"], json!([]), "{dump:?}");
        let edge = |it: &Value| it["id"].as_u64().zip(it["wait"]["holder"].as_u64());
        let holders: HashMap<_, _> = dump.threads().filter_map(edge).collect();
        let chain = |first| std::iter::successors(Some(first), |id| holders.get(id).copied());
        holders.keys().any(|&id| chain(id).nth(holders.len() + 1).is_some())
    };
    // OS threads are seen at too nearly one moment to be sure of that.
    let is_sure = has_virtual_threads();
    for _ in 0..10 {
        eventually("the waits seem to form a cycle", || seems_stuck() || !is_sure);
    }
}

#[test]
fn locks_that_are_taken_in_changing_orders_are_no_deadlock() {
    assert_no_deadlock_while_busy(mutex);
}

#[inline(never)]
fn compute() {
    while black_box(true) {}
}

#[test]
fn threads_that_vstd_did_not_start_are_listed_once_and_its_own_never() {
    let subject = subject(|| {
        start(Kind::Std, "a name that the kernel cuts", rest);
        start(Kind::Std, "vstd-\x1b[2Jc\nd", rest);
        start(Kind::Std, "cruncher", compute);
        start(Kind::Std, "adopted", || (thread::current(), rest()).1);
        start(Kind::Platform, "platform", rest);
        // This one may inherit the name of a carrier.
        thread::spawn(|| drop(std::thread::spawn(rest))).join().unwrap();
    });
    let names = ["a name that the", "vstd-\x1b[2Jc\nd", "cruncher", "adopted", "platform"];
    let dump = Dump::when(&subject, "all have started", |dump| {
        names.iter().all(|name| !dump.thread(name).is_null())
            && dump.thread("adopted")["wait"]["kind"] == "sleep"
            && (!has_lines() || dump.calls(dump.thread(names[0]), "causes::rest"))
            // With the runner's two, and the one that has no name of its own.
            && dump.threads().count() == names.len() + 3
    });
    let mut ids: Vec<_> = dump.threads().map(|it| it["id"].as_u64().unwrap()).collect();
    ids.dedup();
    assert_eq!(ids.len(), names.len() + 3);
    assert!(dump.threads().all(|it| it["virtual"] == false && it["os_id"].is_u64()), "{dump:?}");
    assert_eq!(dump.thread("cruncher")["state"], "running");

    let main = dump.threads().find(|thread| thread["os_id"] == subject.child.id()).unwrap();
    let name = fs::read_to_string(format!("/proc/{}/comm", subject.pid)).unwrap();
    assert_eq!(main["name"], name.trim_end());
    let mention = format!("OS thread {} \"cruncher\"", dump.thread("cruncher")["os_id"]);
    assert!(output_of(&["dump", &subject.pid, "--full"]).contains(&mention));
}

const PARSER_BLOCKS_AT: u32 = line!() + 4;

#[inline(never)]
fn parse_from(input: io::PipeReader) {
    black_box(serde_json::from_reader::<_, Value>(input).is_ok());
}

#[test]
fn a_pinning_leads_with_the_users_line_and_not_a_dependencys() {
    if !has_virtual_threads() || !has_lines() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("recording.json");
    let file = file.to_str().unwrap();
    let [short, full] = ["short", "full"].map(|style| {
        let variables = [("VSTD_TRACE_PINNED", style), ("VSTD_RECORD", file)];
        let outcome = test_support::in_subprocess(&variables, || {
            drop(fs::remove_dir(folder.path()));
            let (reader, _writer) = io::pipe().unwrap();
            thread::spawn(|| parse_from(reader));
            let file = env::var("VSTD_RECORD").unwrap();
            eventually("it is reported", || fs::read_to_string(&file).unwrap().contains("blocked"));
            process::exit(0);
        });
        outcome.assert_success();
        outcome.stderr
    });
    let place = format!("causes.rs:{PARSER_BLOCKS_AT})");
    let first = short.lines().skip_while(|line| !line.ends_with("blocked")).nth(1).unwrap();
    assert!(first.contains("parse_from") && first.ends_with(&place), "{short}");
    assert!(full.contains("serde_json") && !short.contains("serde_json"), "{full}{short}");
    let summary = output_of(&["events", file, "--kind", "pinned"]);
    assert!(summary.contains(&place) && !summary.contains("serde_json"), "{summary}");
}

/// These fail on purpose, and only for the test below.
mod with_panics {
    use super::*;

    pub const WANTED: &str = "VSTD_TEST_PANICS";

    fn is_wanted() -> bool {
        env::var_os(WANTED).is_some()
    }

    #[test]
    #[ignore = "another test runs it"]
    fn joined() {
        named("worker").spawn(|| assert!(!is_wanted(), "oops 1")).unwrap().join().unwrap();
    }

    #[test]
    #[ignore = "another test runs it"]
    fn detached_grandchild() -> Result<(), mpsc::RecvError> {
        let (sender, receiver) = mpsc::channel();
        let grandchild = move || {
            assert!(!is_wanted(), "oops 2");
            sender.send(())
        };
        thread::spawn(|| drop(thread::spawn(grandchild)));
        receiver.recv()
    }

    #[test]
    #[ignore = "another test runs it"]
    fn expected() {
        assert!(thread::spawn(|| panic!("oops 3")).join().is_err());
    }
}

#[test]
fn a_panics_message_appears_with_the_failure_of_its_test() {
    let run_with = |option: &str| {
        let again = this_test_again();
        let mut command = Command::new(again.get_program());
        command.args(again.get_args().take_while(|argument| *argument != "--exact"));
        command.args(["--ignored", "causes::with_panics::", option]);
        run(command.env(with_panics::WANTED, "1").env_remove("RUST_TEST_NOCAPTURE"))
    };
    for option in ["--test-threads=1", "--test-threads=3"] {
        let Outcome { stdout, stderr, .. } = run_with(option);
        assert!(stdout.contains("1 passed; 2 failed"), "{stdout}");
        for (test, name, message) in
            [("joined", "worker", "oops 1"), ("detached_grandchild", "<unnamed>", "oops 2")]
        {
            let heading = format!("causes::with_panics::{test} stdout");
            let section = stdout.split("\n---- ").find(|it| it.starts_with(&heading)).unwrap();
            assert!(section.contains(&format!("thread '{name}' (")), "{stdout}");
            assert!(section.contains(message), "{stdout}");
        }
        assert!(
            stdout.matches("oops").count() == 2 && !stderr.contains("oops"),
            "{stdout}{stderr}"
        );
    }
    assert_eq!(run_with("--nocapture").stderr.matches("oops").count(), 3);
}

/// Written by commit 63d9c2b. They must never change.
fn format_1(name: &str) -> (String, Value) {
    let path = format!("{}/tests/format-1/{name}.json", env!("CARGO_MANIFEST_DIR"));
    let json = fs::read_to_string(&path).unwrap().parse().unwrap();
    (path, json)
}

#[test]
fn a_dump_of_format_1_opens_whole() {
    let (path, json) = format_1("dump");
    let (text, dump) = (output_of(&["show", &path]), Dump(json));
    assert_eq!(dump.threads().count(), 6);
    for thread in dump.threads() {
        let section = text.split("\n\n").find(|it| it.starts_with(&format!("#{}", thread["id"])));
        let mut frames = section.unwrap().lines().filter(|line| line.starts_with("    at "));
        for frame in
            dump.0["stacks"][thread["stack"].as_u64().unwrap() as usize].as_array().unwrap()
        {
            let call = frame["function"].as_str().or(frame["address"].as_str()).unwrap();
            let place = frame["file"].as_str().map(|file| format!(" ({file}:{})", frame["line"]));
            assert_eq!(
                frames.next().unwrap(),
                format!("    at {call}{}", place.unwrap_or_default())
            );
        }
    }
    for part in [
        &format!("#4 {HOSTILE_NAME:?}: spawned_at src/main.rs:3:126, state parked, virtual true"),
        "#7 \"query\": activity blocked, carrier 3,",
        "wait: kind join, thread 3, waited 404 ms",
        "wait: kind mutex, object 0x55a3f479cc7c,",
        "wait: descriptor 11, kind read, local 127.0.0.1:33920, peer 127.0.0.1:45277,",
        "wait: kind sleep, remaining 59.6 s,",
        "backend io_uring, carriers 3, live 5,",
        "scope: cancelled false, id 1, kind executor, owner 1",
        "carrier: has_processor false, id 3, os_id 29084, thread 7",
    ] {
        assert!(text.contains(part), "{part}: {text}");
    }
}

#[test]
fn a_dump_still_has_every_field_of_format_1() {
    let subject = subject(|| {
        let _task = leak(Executor::new()).submit(rest);
    });
    let new = Dump::when(&subject, "it sleeps", |dump| dump.waiting_for("sleep") == 1).0;
    let old = format_1("dump").1;
    let waiter = |dump: &Value| {
        dump["threads"].as_array().unwrap().iter().find(|it| it["wait"].is_object()).cloned()
    };
    let (old_thread, new_thread) = (waiter(&old).unwrap(), waiter(&new).unwrap());
    let parts = ["", "/stats", "/scopes/0", "/carriers/0", "/stacks/0/0"].into_iter();
    let parts = parts.filter_map(|part| old.pointer(part).zip(new.pointer(part)));
    let threads = [(&old_thread, &new_thread), (&old_thread["wait"], &new_thread["wait"])];
    for (old, new) in parts.chain(threads) {
        assert!(old.as_object().unwrap().keys().all(|key| new.get(key).is_some()), "{old} {new}");
    }
}

#[test]
fn a_recording_of_format_1_opens_whole() {
    let (path, json) = format_1("recording");
    let outcome = vstd(&["events", &path, "--list"]);
    assert!(outcome.status.success() && outcome.stderr.is_empty(), "{outcome:?}");
    let events = json.as_array().unwrap().iter().filter(|entry| entry["cat"] == "vstd");
    assert_eq!(events.clone().count(), 12);
    for (event, line) in events.zip(outcome.stdout.lines()) {
        let (kind, thread) = (event["name"].as_str().unwrap(), &event["args"]["thread"]);
        let name = thread["name"].as_str().map_or_default(|name| format!(" {name:?}"));
        assert!(
            line.contains(kind) && line.contains(&format!("#{}{name}", thread["id"])),
            "{line}"
        );
    }
    for part in [
        "thread-start: 6\n",
        "thread-end: 2\n",
        "pinned: 2\n",
        "blocked in shop::query (shop/src/main.rs:4)\n          1.5 s in all",
        "computing in shop::checksum (shop/src/main.rs:5)\n          304 ms in all",
        "no thread for src/main.rs:9:56: Resource temporarily unavailable",
        "dropped: 0\n",
    ] {
        assert!(outcome.stdout.contains(part), "{part}: {}", outcome.stdout);
    }
}

#[test]
fn a_file_that_is_no_dump_gets_advice() {
    assert_fails(&["show", &format_1("recording").0], "is not a dump from");
    assert_fails(&["show", "/dev/null/dump.json"], "cannot read");
    let (file, mut dump) = (tempfile::NamedTempFile::new().unwrap(), format_1("dump").1);
    dump["version"] = 2.into();
    fs::write(&file, dump.to_string()).unwrap();
    assert_fails(&["show", file.path().to_str().unwrap()], "install a newer one");
}
