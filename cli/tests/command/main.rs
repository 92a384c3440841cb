//! The `vstd` command, against real child processes.

#![cfg(target_os = "linux")]

mod attach;
mod causes;
mod events;
#[cfg(all(target_env = "gnu", not(target_feature = "crt-static")))]
mod profile;
mod top;
mod unplanned;

use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{self, Child, Command, Stdio};

use test_support::Outcome;
use vstd::sync::Mutex;
use vstd::thread;

const HOSTILE_NAME: &str = "a\"b\\c\nd\re\x1b[2Jf\u{9b}0mg\u{202e}hé";

const SUBJECT_MARKER: &str = "VSTD_TEST_SUBJECT";

fn vstd(arguments: &[&str]) -> Outcome {
    let outcome = test_support::run(Command::new(env!("CARGO_BIN_EXE_vstd")).args(arguments));
    let acts = |it: char| (it.is_control() && it != '\n') || it == '\u{202e}';
    for output in [&outcome.stdout, &outcome.stderr] {
        assert!(!output.contains(acts) && !output.contains("c\nd"), "{output:?}");
    }
    outcome
}

#[track_caller]
fn output_of(arguments: &[&str]) -> String {
    let outcome = vstd(arguments);
    outcome.assert_success();
    outcome.stdout
}

#[track_caller]
fn assert_fails(arguments: &[&str], advice: &str) {
    let outcome = vstd(arguments);
    assert!(outcome.status.code() == Some(1) && outcome.stderr.contains(advice), "{outcome:?}");
}

fn has_virtual_threads() -> bool {
    test_support::within_deadline(|| thread::spawn(thread::is_virtual).join().unwrap())
}

/// Only a process with carriers calls back.
fn listening_if_it_must(command: &mut Command) -> &mut Command {
    if has_virtual_threads() { command } else { command.env("VSTD_ATTACH", "1") }
}

/// A program with threads that wait. It ends when this is dropped, or when the test's process does.
struct Subject {
    child: Child,
    pid: String,
}

impl Subject {
    /// Runs the calling test again, which becomes the subject at this call.
    fn start(variables: &[(&str, &str)]) -> Subject {
        Subject::start_as(test_support::this_test_again(), variables)
    }

    fn start_as(mut command: Command, variables: &[(&str, &str)]) -> Subject {
        if std::env::var_os(SUBJECT_MARKER).is_some() {
            be_the_subject();
        }
        let command = listening_if_it_must(&mut command);
        command.env(SUBJECT_MARKER, "1").envs(variables.iter().copied());
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
        test_support::within_deadline(|| assert!(lines.any(|it| it.unwrap().ends_with("ready"))));
        Subject { pid: child.id().to_string(), child }
    }

    /// Like [`Self::start`], for a subject whose threads `prepare` starts.
    fn after(variables: &[(&str, &str)], prepare: impl FnOnce()) -> Subject {
        if std::env::var_os(SUBJECT_MARKER).is_some() {
            prepare();
            println!("ready");
            std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
            process::exit(0);
        }
        Subject::start(variables)
    }

    fn catches(&self, signal: i32) -> bool {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid)).unwrap();
        let caught = status.lines().find_map(|line| line.strip_prefix("SigCgt:\t")).unwrap();
        u64::from_str_radix(caught, 16).unwrap() & 1 << (signal - 1) != 0
    }

    fn attachable() -> Subject {
        Subject::start(&[("VSTD_ATTACH", "1")])
    }
}

impl Drop for Subject {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Copies of programs, in a folder that every user can reach.
fn copies_for_all<const N: usize>(programs: [PathBuf; N]) -> (tempfile::TempDir, [PathBuf; N]) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o755)).unwrap();
    // Not `fs::copy`: a child of another test could inherit the open file, and keep it busy.
    test_support::run(Command::new("cp").args(&programs).arg(folder.path())).assert_success();
    let copies = programs.map(|program| folder.path().join(program.file_name().unwrap()));
    (folder, copies)
}

const WAITERS: usize = 30;

#[inline(never)]
fn wait_for_the_lock(lock: &Mutex<()>) {
    drop(std::hint::black_box(lock.lock()));
}

/// Each byte of input starts one more waiter.
fn be_the_subject() -> ! {
    static LOCK: Mutex<()> = Mutex::new(());
    let _held = LOCK.lock();
    let add_waiter = || _ = thread::spawn(|| wait_for_the_lock(&LOCK));
    (0..WAITERS).for_each(|_| add_waiter());

    let held = tempfile::NamedTempFile::new().unwrap();
    held.as_file().lock().unwrap();
    let file = held.reopen().unwrap();
    let _held = held.into_file();
    thread::Builder::new().name(HOSTILE_NAME.into()).spawn(move || file.lock()).unwrap();

    test_support::eventually("all wait", || {
        let dump = vstd::runtime::dump().to_string();
        dump.contains("threads parked in mutex")
            && dump.contains(&format!("and {} more", WAITERS - 8))
            && dump.contains("blocked")
    });
    println!("ready");
    while std::io::stdin().read(&mut [0]).unwrap() != 0 {
        add_waiter();
    }
    process::exit(0)
}
