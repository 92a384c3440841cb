use std::path::{Path, PathBuf};
use std::{env, fs, process};

use serde_json::Value;
use test_support::{eventually, in_subprocess, isolated};
use vstd::runtime::diagnostics::EventKind;
use vstd::{runtime, thread};

use crate::*;

fn read(file: &Path) -> Vec<Value> {
    let text = fs::read_to_string(file).unwrap();
    assert_only_text(&text);
    serde_json::from_str(&text).unwrap()
}

fn of_kind<'a>(entries: &'a [Value], name: &str) -> Vec<&'a Value> {
    entries.iter().filter(|entry| entry["name"] == name).collect()
}

fn own_recording() -> PathBuf {
    env::var_os("VSTD_RECORD").unwrap().into()
}

/// Runs `body` in a process that records `kinds` over an older, longer file.
fn record(kinds: &str, body: fn()) -> (test_support::Outcome, Vec<Value>) {
    if env::var_os("VSTD_RECORD").is_some() {
        isolated(&[], body);
    }
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("trace.json");
    fs::write(&file, "x".repeat(1 << 20)).unwrap();
    let variables = [("VSTD_RECORD", file.to_str().unwrap()), ("VSTD_RECORD_EVENTS", kinds)];
    (in_subprocess(&variables, body), read(&file))
}

#[test]
fn the_last_events_are_flushed_at_exit() {
    let (outcome, entries) = record(" Thread-Start, thread-end", || {
        (0..200).for_each(|_| spawn(HOSTILE_NAME, || ()).join().unwrap());
        spawn("quitter", || process::exit(0)).join().unwrap();
    });
    outcome.assert_success();
    assert_eq!(entries[0]["args"]["version"], 1);
    let (starts, ends) = (of_kind(&entries, "thread-start"), of_kind(&entries, "thread-end"));
    assert_eq!((starts.len(), ends.len()), (201, 200));
    assert_eq!(ends[0]["args"]["thread"]["name"], HOSTILE_NAME);
}

#[test]
fn a_pinning_is_a_slice_on_its_carriers_track() {
    if env::var_os("VSTD_RECORD").is_none() && !has_virtual_threads() {
        return;
    }
    let (outcome, entries) = record("", || crate::events::hold_carrier("holder"));
    outcome.assert_success();
    assert_eq!(of_kind(&entries, "thread-start").len(), 0);
    let slice = *of_kind(&entries, "pinned").last().unwrap();
    assert!(slice["ph"] == "X" && slice["dur"].as_u64().unwrap() >= 20_000, "{slice}");
    assert_eq!(slice["args"]["activity"], "blocked");
    let tracks = of_kind(&entries, "thread_name");
    let track = tracks.iter().find(|track| track["tid"] == slice["tid"]).unwrap();
    assert_eq!(track["args"]["name"], format!("carrier {}", slice["tid"]));
}

#[test]
fn a_killed_process_leaves_a_whole_file() {
    let (outcome, entries) = record("thread-end", || {
        spawn("victim", || ()).join().unwrap();
        let is_written = |text: String| text.contains("victim") && text.ends_with("]\n");
        eventually("it is written", || fs::read_to_string(own_recording()).is_ok_and(is_written));
        // SAFETY: no preconditions.
        unsafe { libc::raise(libc::SIGKILL) };
    });
    assert_eq!(outcome.status.code(), None);
    assert_eq!(of_kind(&entries, "thread-end").len(), 1);
}

#[test]
fn what_a_stalled_file_loses_is_counted() {
    const THREADS: u64 = 40_000;
    isolated(&[], || {
        let (mut reader, writer) = std::io::pipe().unwrap();
        let path = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&writer));
        let kinds = [EventKind::ThreadStart, EventKind::ThreadEnd];
        let info = runtime::Builder::new().record(path).record_events(&kinds).start().unwrap();
        if info.backend.is_none() {
            return;
        }
        let burst = || (1..THREADS).for_each(|_| thread::spawn(|| ()).join().unwrap());
        (0..2).for_each(|_| thread::spawn(burst).join().unwrap());

        let (mut written, mut dropped) = (0, 0);
        // Not by lines: the last one is not ended until the next event.
        for entry in std::io::BufRead::split(std::io::BufReader::new(&mut reader), b'}') {
            let entry = String::from_utf8(entry.unwrap()).unwrap();
            written += u64::from(entry.contains(r#""name":"thread-"#));
            dropped += entry.split_once(r#""count":"#).map_or(0, |it| it.1.parse().unwrap());
            if written + dropped >= 4 * THREADS {
                break;
            }
        }
        assert!(dropped > 0 && written + dropped == 4 * THREADS, "{written} {dropped}");
    });
}

#[test]
fn a_file_that_another_process_records_to_is_left_alone() {
    isolated(&[], || {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("trace.json");
        fs::write(&file, "the parent's").unwrap();
        let parents = fs::File::open(&file).unwrap();
        parents.lock().unwrap();
        runtime::Builder::new().record(&file).start().unwrap();
        assert_eq!(fs::read_to_string(&file).unwrap(), "the parent's");
        assert_eq!(read(&folder.path().join(format!("trace.{}.json", process::id()))).len(), 1);
    });
}

#[test]
fn a_forked_child_adds_nothing_and_exits_at_once() {
    let (outcome, entries) = record("thread-start", || {
        spawn("parent's", || ()).join().unwrap();
        let mut status = -1;
        // SAFETY: the child uses only the allocator and threads, which glibc allows.
        unsafe {
            let child = if test_support::is_emulated() { process::exit(0) } else { libc::fork() };
            if child == 0 {
                spawn("child's", || drop(runtime::stats())).join().unwrap();
                libc::alarm(5);
                process::exit(0);
            }
            libc::waitpid(child, &mut status, 0);
        }
        assert_eq!(status, 0);
    });
    outcome.assert_success();
    assert_eq!(of_kind(&entries, "thread-start").len(), 1);
}

#[test]
fn a_bad_setting_is_named() {
    for (name, value) in [
        ("VSTD_RECORD", "/dev/null/trace.json"),
        ("VSTD_RECORD_EVENTS", "pinned,sleepy"),
        ("VSTD_TRACE_PINNED", "long"),
        ("VSTD_PINNED_THRESHOLD", "-3"),
        ("VSTD_ATTACH", "maybe"),
    ] {
        let body = || println!("{}", thread::Builder::new().spawn(|| ()).unwrap_err());
        let outcome = in_subprocess(&[(name, value)], body);
        assert!(outcome.stdout.contains(name) && outcome.stdout.contains(value), "{outcome:?}");
    }
}
