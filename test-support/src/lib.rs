//! Deadlines and subprocesses for tests. Nothing here uses vstd, so a broken runtime cannot
//! hide a hang.

use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, fs, io, process, thread};

use wait_timeout::ChildExt;

mod crowd;

pub use crowd::{Crowd, crowds_need_no_os_threads};

/// How long a test may take before it counts as hung. Generous, since machines are shared.
pub const DEADLINE: Duration = Duration::from_secs(120);

const CHILD_MARKER: &str = "TEST_SUPPORT_CHILD";

fn test_name() -> String {
    thread::current().name().expect("the test runner names its threads").to_owned()
}

/// Runs `body`, and ends the process with the test's name if it outlasts [`DEADLINE`].
pub fn within_deadline<R>(body: impl FnOnce() -> R) -> R {
    let name = thread::current().name().unwrap_or("a test").to_owned();
    let (_running, finished) = mpsc::channel::<()>();
    thread::spawn(move || {
        if finished.recv_timeout(DEADLINE) == Err(RecvTimeoutError::Timeout) {
            // Written directly: the runner captures `eprintln!`.
            let _ = writeln!(io::stderr(), "HANG: {name} did not finish in {DEADLINE:?}");
            process::abort();
        }
    });
    body()
}

/// Waits until `condition` holds, and panics with `what` if it never does.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < DEADLINE / 2, "timed out waiting until {what}");
        thread::sleep(Duration::from_millis(1));
    }
}

/// How a child process ended.
#[derive(Debug)]
pub struct Outcome {
    /// Its exit status.
    pub status: ExitStatus,
    /// All that it wrote to stdout.
    pub stdout: String,
    /// All that it wrote to stderr.
    pub stderr: String,
}

impl Outcome {
    /// Panics with the child's output unless it succeeded.
    #[track_caller]
    pub fn assert_success(&self) {
        assert!(self.status.success(), "child: {}\n{}\n{}", self.status, self.stdout, self.stderr);
    }
}

/// Runs `command` to its end. Kills it and panics if it outlasts [`DEADLINE`].
pub fn run(command: &mut Command) -> Outcome {
    let files = [(); 2].map(|()| tempfile::tempfile().unwrap());
    let [out, err] = files.each_ref().map(|file| Stdio::from(file.try_clone().unwrap()));
    let mut child = command.stdout(out).stderr(err).spawn().unwrap();
    let finished = child.wait_timeout(DEADLINE).unwrap().is_some();
    if !finished {
        child.kill().unwrap();
    }
    let status = child.wait().unwrap();
    let [stdout, stderr] = files.map(|mut file| {
        let mut bytes = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
        String::from_utf8_lossy_owned(bytes)
    });
    assert!(finished, "HANG: {command:?} did not finish in {DEADLINE:?}\n{stdout}\n{stderr}");
    Outcome { status, stdout, stderr }
}

fn this_program() -> PathBuf {
    env::args_os().next().expect("a program name").into()
}

/// A loader or emulator that runs the tests must run their children too.
fn command_for(program: &Path) -> Command {
    let runner = env::var("TEST_SUPPORT_RUNNER").unwrap_or_default();
    let mut words = runner.split_whitespace().map(Path::new).chain([program]);
    let mut command = Command::new(words.next().expect("at least the program"));
    command.args(words);
    command
}

/// The file of one of the examples, which `cargo test` builds along with the tests.
pub fn example_path(name: &str) -> PathBuf {
    // A test is in PROFILE/build/PACKAGE/HASH/out, or in PROFILE/deps if an older cargo built it.
    let this = this_program();
    let folder = this.ancestors().map(|it| it.join("examples")).find(|it| it.is_dir());
    let program = folder.expect("cargo's folder of examples").join(name);
    assert!(program.exists(), "{program:?} is missing: run `cargo build --examples`");
    program
}

/// The command for one of the examples.
pub fn example(name: &str) -> Command {
    command_for(&example_path(name))
}

/// The command that runs the calling test, and no other.
pub fn this_test_again() -> Command {
    let mut command = command_for(&this_program());
    command.args(["--exact", &test_name(), "--nocapture", "--include-ignored"]);
    command
}

/// Runs the calling test again in a process of its own, with `vars` set, where it runs `body`.
///
/// Returns the outcome in the parent. The child exits once `body` returns, so a test may call this
/// several times with different `vars`, but always with the same `body`.
pub fn in_subprocess(vars: &[(&str, &str)], body: impl FnOnce()) -> Outcome {
    if env::var_os(CHILD_MARKER).is_some() {
        body();
        process::exit(0);
    }
    // If a crowd of threads fails to unmount, the test should hang, not exhaust the machine.
    let defaults = [(CHILD_MARKER, "1"), ("VSTD_MAX_CARRIERS", "1000")];
    run(this_test_again().envs(defaults).envs(vars.iter().copied()).stdin(Stdio::null()))
}

/// Like [`in_subprocess`], for a body that must succeed.
#[track_caller]
pub fn isolated(vars: &[(&str, &str)], body: impl FnOnce()) {
    in_subprocess(vars, body).assert_success();
}

/// Whether qemu runs the tests. It has its own address space, limits and figures in `/proc`.
pub fn is_emulated() -> bool {
    env::var("TEST_SUPPORT_RUNNER").is_ok_and(|runner| runner.contains("qemu"))
}

/// The number of OS threads in this process, less the one that qemu keeps for itself.
pub fn os_threads() -> usize {
    fs::read_dir("/proc/self/task").unwrap().count() - usize::from(is_emulated())
}

/// The number of descriptors that this process has open.
pub fn open_descriptors() -> usize {
    fs::read_dir("/proc/self/fd").unwrap().count()
}

/// The kernel's id for the OS thread under the caller. `gettid` has another answer for a virtual thread.
pub fn os_thread_id() -> i32 {
    let folder = fs::read_link("/proc/thread-self").unwrap();
    folder.file_name().unwrap().to_str().unwrap().parse().unwrap()
}
