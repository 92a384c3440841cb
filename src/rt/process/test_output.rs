//! Takes a virtual thread's panic message to the output that `cargo test` keeps for its test.
//!
//! Only threads that std spawns inherit a test's capture. So a test's first spawn also starts one of
//! those, which prints for all the threads that descend from that test.

use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;
use std::{env, thread};

use once_cell::race::OnceBool;

use crate::rt::thread::{current, inherit};
use crate::sys::fork;

/// If nothing is captured after all, the printer needs the lock on stderr, which the thread that
/// panics may hold.
const PATIENCE: Duration = Duration::from_secs(10);

/// Nobody waits for it, since a forked child could wait for ever.
static IS_CAPTURED: OnceBool = OnceBool::new();

/// Stable Rust cannot ask, so this goes by the hash that ends a test program's name, and by the
/// harness's options.
fn is_captured() -> bool {
    let mut arguments = env::args_os();
    let program = arguments.next().unwrap_or_default();
    let hash = program.as_encoded_bytes().rsplit(|&byte| byte == b'-').next().unwrap_or_default();
    (hash.len() == 16 && hash.iter().all(u8::is_ascii_hexdigit))
        && !arguments.any(|it| it == "--nocapture" || it == "--no-capture" || it == "--bench")
        && env::var_os("RUST_TEST_NOCAPTURE").is_none_or(|it| it == "0")
}

/// Its thread ends with the last thread that can use it.
pub(super) struct Printer {
    process: u32,
    /// Each text comes with a sender, to be dropped once it is printed.
    texts: Sender<(String, Sender<()>)>,
}

fn key() -> usize {
    (&raw const IS_CAPTURED).addr()
}

/// Called before each spawn.
#[inline]
pub(crate) fn pass_on() {
    if IS_CAPTURED.get_or_init(is_captured) {
        start_printer();
    }
}

#[cold]
fn start_printer() {
    // The harness runs no test on `main`.
    let may_be_a_test =
        current::with_own_record(|it| it.spawned_at.is_none() && it.name() != Some("main"));
    if !may_be_a_test || inherit::get(key()).is_some() {
        return;
    }
    let (texts, inbox) = mpsc::channel::<(String, Sender<()>)>();
    let print_all = || inbox.into_iter().for_each(|(text, _printed)| eprint!("{text}"));
    if thread::Builder::new().name("vstd-test-out".into()).spawn(print_all).is_ok() {
        let printer = Printer { process: fork::owner_of_memory(), texts };
        inherit::replace(key(), Some(Arc::new(printer)));
    }
}

impl Printer {
    /// That of the test which the caller descends from by way of vstd's spawns.
    pub(super) fn of_caller() -> Option<Arc<Printer>> {
        current::with_record(|it| it.spawned_at).flatten()?;
        let printer = inherit::get(key())?.downcast::<Printer>().ok()?;
        (printer.process == fork::owner_of_memory()).then_some(printer)
    }

    /// Returns once `text` is in the test's output, since the test may end right afterwards.
    pub(super) fn print(&self, text: String) {
        let (printed, done) = mpsc::channel();
        let _ = self.texts.send((text, printed));
        let _ = done.recv_timeout(PATIENCE);
    }
}
