//! Makes a panic message name its virtual thread.
//!
//! std's default hook takes the name from std's own handle, which stable Rust cannot set. So vstd
//! installs a hook before `main`, when no other can be there yet, and it acts as the default from
//! then on: a program's own hook replaces it, or wraps it, just as it would std's.

use std::backtrace::Backtrace;
use std::panic::{self, PanicHookInfo};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{env, hint};

use super::test_output::Printer;
use crate::rt::thread::current;
use crate::sys::stderr;

type Hook = Box<dyn Fn(&PanicHookInfo<'_>) + Send + Sync>;

static STD_HOOK: OnceLock<Hook> = OnceLock::new();

// SAFETY: the loader calls each entry of this section as a C function, and this one is. Both hooks
// have no size, so it does not need the allocator to be ready.
#[unsafe(link_section = ".init_array")]
#[used]
static INSTALL: extern "C" fn() = {
    extern "C" fn install() {
        STD_HOOK.get_or_init(panic::take_hook);
        panic::set_hook(Box::new(report));
    }
    install
};

pub(crate) fn keep_linked() {
    hint::black_box(&INSTALL);
}

/// Like [`std::panic::take_hook`]: leaves the default hook in place, and returns the one that was.
pub fn take_hook() -> Box<dyn Fn(&PanicHookInfo<'_>) + 'static + Sync + Send> {
    let hook = panic::take_hook();
    panic::set_hook(Box::new(report));
    hook
}

fn report(info: &PanicHookInfo<'_>) {
    let name = current::with_record(|record| record.name.as_deref().map(str::to_owned)).flatten();
    let began_virtual = current::with_record(|it| it.began_virtual()) == Some(true);
    let printer = Printer::of_caller();
    match info.location().filter(|_| printer.is_some() || (began_virtual && name.is_some())) {
        Some(location) => {
            let name = name.as_deref().unwrap_or("<unnamed>");
            // SAFETY: no preconditions.
            let tid = unsafe { libc::syscall(libc::SYS_gettid) };
            let message = info.payload_as_str().unwrap_or("Box<dyn Any>");
            let text = format!("\nthread '{name}' ({tid}) panicked at {location}:\n{message}\n");
            match printer {
                Some(printer) => printer.print(text + &backtrace()),
                None => stderr::print(text + &backtrace()),
            }
        }
        None => STD_HOOK.get().map_or((), |hook| hook(info)),
    }
}

/// What follows the message, as `RUST_BACKTRACE` asks.
fn backtrace() -> String {
    static HAS_HINTED: AtomicBool = AtomicBool::new(false);
    match env::var_os("RUST_BACKTRACE").filter(|style| style != "0") {
        None if HAS_HINTED.swap(true, Relaxed) => String::new(),
        None => {
            "note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace\n".into()
        }
        Some(style) if style == "full" => {
            format!("stack backtrace:\n{:#}", Backtrace::force_capture())
        }
        Some(_) => format!(
            "stack backtrace:\n{}note: Some details are omitted, run with `RUST_BACKTRACE=full` \
             for a verbose backtrace.\n",
            user_frames(&Backtrace::force_capture().to_string())
        ),
    }
}

/// Keeps the frames between the panic machinery and the thread's start, and numbers them afresh.
fn user_frames(backtrace: &str) -> String {
    let lines = backtrace
        .lines()
        .skip_while(|line| !line.contains("__rust_end_short_backtrace"))
        .skip(1)
        .skip_while(|line| frame_name(line).is_none())
        .take_while(|line| !line.contains("__rust_begin_short_backtrace"));
    let mut numbers = 0..;
    lines
        .map(|line| match frame_name(line).and_then(|name| Some((numbers.next()?, name))) {
            Some((number, name)) => format!("{number:4}: {name}\n"),
            None => format!("{line}\n"),
        })
        .collect()
}

fn frame_name(line: &str) -> Option<&str> {
    let (number, name) = line.trim_start().split_once(": ")?;
    number.parse::<usize>().is_ok().then_some(name)
}
