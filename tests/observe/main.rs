//! Dumps, counters, events and recordings, as a program sees them. Each test has a process of its
//! own. The `vstd` command's tests are in cli/.

#![cfg(target_os = "linux")]

mod dumps;
mod events;
mod examples;
mod profiles;
mod recordings;
mod sampling;
mod stats;

use std::hint::black_box;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use vstd::runtime::diagnostics::{Dump, Stack, State, ThreadDump};
use vstd::thread::{self, JoinHandle};

/// Quotes, line breaks, two ways to start a terminal escape, and a change of writing direction.
const HOSTILE_NAME: &str = "a\"b\\c\nd\re\x1b[31mf\u{9b}0mg\u{202e}h\x7fé😀";

#[track_caller]
fn assert_only_text(output: &str) {
    let acts = |it: char| (it.is_control() && it != '\n') || it == '\u{202e}';
    assert!(!output.contains(acts) && !output.contains("c\nd"), "{output:?}");
}

fn has_virtual_threads() -> bool {
    test_support::within_deadline(|| thread::spawn(thread::is_virtual).join().unwrap())
}

/// An emulator's /proc describes the emulator.
fn sees_stacks_of_os_threads() -> bool {
    cfg!(virtual_threads) && !test_support::is_emulated()
}

#[track_caller]
fn spawn<T: Send + 'static>(name: &str, f: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    thread::Builder::new().name(name.to_owned()).spawn(f).unwrap()
}

fn named<'a>(dump: &'a Dump, name: &str) -> Option<&'a ThreadDump> {
    dump.threads.iter().find(|thread| thread.identity.name.as_deref() == Some(name))
}

/// The first dump that `accept` accepts.
#[track_caller]
fn dump_when(what: &str, accept: impl Fn(&Dump) -> bool) -> Dump {
    let mut accepted = None;
    test_support::eventually(what, || {
        accepted = Some(vstd::runtime::dump()).filter(&accept);
        accepted.is_some()
    });
    accepted.unwrap()
}

#[track_caller]
fn once_parked(name: &str) -> ThreadDump {
    let is_parked = |dump: &Dump| named(dump, name).is_some_and(|it| it.state == State::Parked);
    named(&dump_when(name, is_parked), name).unwrap().clone()
}

/// Whether the stack has these functions, in this order from the innermost.
fn calls(stack: &Stack, functions: &[&str]) -> bool {
    let mut names = stack.frames().iter().filter_map(|frame| frame.function.as_deref());
    functions.iter().all(|function| names.any(|name| name.ends_with(function)))
}

/// Gives `f` a caller that no optimisation removes.
#[inline(never)]
fn outer_call(f: impl FnOnce()) {
    // Otherwise, if `f` never returns, this is merged with any other bare call of it.
    black_box(line!());
    f();
    black_box(());
}

#[inline(never)]
fn spin_until(stop: &AtomicBool) {
    while !stop.load(Relaxed) {
        black_box(());
    }
}

/// Sleeps in a system call that neither vstd nor its interception of libc handles.
#[inline(never)]
fn block_until_unlocked(file: &std::fs::File) {
    file.lock().unwrap();
    black_box(file).unlock().unwrap();
}

/// A locked file, and another handle that would wait for it.
fn locked_file() -> (tempfile::NamedTempFile, std::fs::File) {
    let held = tempfile::NamedTempFile::new().unwrap();
    held.as_file().lock().unwrap();
    let other = held.reopen().unwrap();
    (held, other)
}
