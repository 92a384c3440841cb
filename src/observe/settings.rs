//! Starts the observers that the program or the environment asks for.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{env, io};

use super::events::{self, EventKind, PINNED_THRESHOLD, TraceStyle};
use crate::rt::Lock;
use crate::rt::process::settings::bad_value;

pub(crate) const ATTACH: &str = "VSTD_ATTACH";
pub(crate) const RECORD: &str = "VSTD_RECORD";
pub(crate) const RECORD_EVENTS: &str = "VSTD_RECORD_EVENTS";
pub(crate) const THRESHOLD: &str = "VSTD_PINNED_THRESHOLD";
pub(crate) const TRACE: &str = "VSTD_TRACE_PINNED";

/// What the program has set, in the form of the variables that it wins over.
pub(crate) type Variables = BTreeMap<&'static str, OsString>;

static IS_BELL_DUE: AtomicBool = AtomicBool::new(false);

const OFF: [&str; 4] = ["0", "false", "no", "off"];
const ON: [&str; 4] = ["1", "true", "yes", "on"];

/// A program with more privileges than its caller must not write where the caller says.
fn trusts_environment() -> bool {
    #[cfg(linux_kernel)]
    // SAFETY: no preconditions.
    return unsafe { libc::getauxval(libc::AT_SECURE) } == 0;
    #[cfg(not(linux_kernel))]
    true
}

fn value(given: &Variables, name: &str) -> Option<OsString> {
    let from_environment = || {
        let value = env::var_os(name).filter(|_| trusts_environment())?;
        Some(value.to_str().map_or(value.clone(), |text| text.trim().into()))
    };
    given.get(name).cloned().or_else(from_environment).filter(|value| !value.is_empty())
}

fn parsed<T>(
    given: &Variables,
    name: &str,
    expected: &str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> io::Result<Option<T>> {
    let Some(value) = value(given, name) else { return Ok(None) };
    let text = value.to_string_lossy();
    parse(&text.to_lowercase()).map(Some).ok_or_else(|| bad_value(name, &text, expected))
}

fn parse_switch(text: &str) -> Option<bool> {
    (ON.contains(&text) || OFF.contains(&text)).then(|| ON.contains(&text))
}

fn parse_style(text: &str) -> Option<Option<TraceStyle>> {
    match text {
        "short" => Some(Some(TraceStyle::Short)),
        "full" => Some(Some(TraceStyle::Full)),
        _ => parse_switch(text).map(|is_on| is_on.then_some(TraceStyle::Short)),
    }
}

fn parse_kinds(text: &str) -> Option<Vec<EventKind>> {
    let words: Vec<_> = text.split([',', ' ']).filter(|word| !word.is_empty()).collect();
    let names =
        |word: &str, kind: &EventKind| word == "all" || word.replace('_', "-") == kind.name();
    let is_known = |word: &&str| *word == "none" || EventKind::ALL.iter().any(|it| names(word, it));
    let chosen = EventKind::ALL.iter().filter(|kind| words.iter().any(|word| names(word, kind)));
    words.iter().all(is_known).then(|| chosen.copied().collect())
}

/// In microseconds.
fn parse_threshold(text: &str) -> Option<u64> {
    let milliseconds: f64 = text.strip_suffix("ms").unwrap_or(text).trim().parse().ok()?;
    (1.0..=3.6e6).contains(&milliseconds).then_some((milliseconds * 1e3) as u64)
}

/// Called as the runtime starts, and again if that failed.
pub(crate) fn start(given: &Variables) -> io::Result<()> {
    static STARTED: Lock<Vec<&str>> = Lock::new(Vec::new());

    let attach = parsed(given, ATTACH, "1 or 0", parse_switch)?;
    let style = parsed(given, TRACE, "one of short, full, off", parse_style)?.flatten();
    let expected = "all, or a list of thread-start, thread-end, pinned, submit-failed";
    let kinds = parsed(given, RECORD_EVENTS, expected, parse_kinds)?;
    let kinds = kinds.as_deref().unwrap_or(&[EventKind::Pinned, EventKind::SubmitFailed]);
    let expected = "a number of milliseconds from 1 to 3600000";
    if let Some(threshold) = parsed(given, THRESHOLD, expected, parse_threshold)? {
        PINNED_THRESHOLD.store(threshold, Relaxed);
    }

    let once = |name, start: &dyn Fn() -> io::Result<()>| {
        let mut started = STARTED.lock();
        if started.contains(&name) { Ok(()) } else { start().map(|()| started.push(name)) }
    };
    if let Some(path) = value(given, RECORD).map(PathBuf::from) {
        once(RECORD, &|| events::recording::start(&path, kinds))?;
    }
    if let Some(style) = style {
        once(TRACE, &|| start_trace(style))?;
    }
    if attach == Some(true) {
        once(ATTACH, &start_attach)?;
    }
    IS_BELL_DUE.store(attach.is_none() && trusts_environment(), Relaxed);
    Ok(())
}

/// Called once the runtime has started, so that what nobody asked for takes nothing that it needs.
pub(crate) fn finish_start() {
    if IS_BELL_DUE.load(Relaxed) && IS_BELL_DUE.swap(false, Relaxed) {
        #[cfg(virtual_threads)]
        crate::rt::pinned(super::attach::bell::install);
    }
}

#[cfg(linux_kernel)]
use super::attach::listener::start as start_attach;
#[cfg(virtual_threads)]
use super::events::trace::start as start_trace;

#[cfg(not(linux_kernel))]
fn start_attach() -> io::Result<()> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "VSTD_ATTACH=1, but attaching needs Linux"))
}

/// Without carriers, nothing is ever pinned.
#[cfg(not(virtual_threads))]
fn start_trace(_: TraceStyle) -> io::Result<()> {
    Ok(())
}
