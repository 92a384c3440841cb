use std::fs;

use crate::*;

const HEADER: &str =
    r#"{"name":"vstd_recording","ph":"M","args":{"version":1,"kinds":["pinned"]}}"#;

fn pinned(start: u64, milliseconds: u64, ongoing: bool) -> String {
    let arguments = serde_json::json!({
        "thread": {"id": start, "name": HOSTILE_NAME},
        "activity": "blocked",
        "ongoing": ongoing,
        "place": "query (src/\x1b[2Jdb.rs:7)",
    });
    let duration = milliseconds * 1000;
    format!(
        r#"{{"name":"pinned","ph":"X","ts":{start},"dur":{duration},"tid":1,"args":{arguments}}}"#
    )
}

fn sample() -> String {
    let dropped = r#"{"name":"dropped","ts":9,"args":{"count":21}}"#;
    let (first, second) = (pinned(1, 1000, true), pinned(1, 3000, false));
    let entries = [HEADER, &first, dropped, &second, dropped, &pinned(2, 1500, true)];
    format!("[\n{}\n]\n", entries.join(",\n"))
}

fn events_in(text: &str) -> Outcome {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    vstd(&["events", file.path().to_str().unwrap()])
}

#[test]
fn the_recording_of_a_killed_process_is_filtered_and_summarised() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().to_str().unwrap();
    let subject = Subject::start(&[("VSTD_RECORD", path), ("VSTD_RECORD_EVENTS", "all")]);
    let starts = format!("thread-start: {}\n{WAITERS:8}  spawned at cli/tests/", WAITERS + 1);
    test_support::eventually("all is written", || vstd(&["events", path]).stdout.contains(&starts));
    drop(subject);

    let all = output_of(&["events", path]);
    assert!(all.contains(&starts) && all.contains("thread-end: 0"), "{all}");
    let filtered = output_of(&["events", path, "--kind", "thread-end,submit-failed"]);
    assert_eq!(filtered, "thread-end: 0\nsubmit-failed: 0\ndropped: 0\n");
    let listed = output_of(&["events", path, "--kind", "thread-start", "--list"]);
    assert_eq!(listed.matches("  thread-start  ").count(), WAITERS + 1);
    assert!(listed.contains(&format!("{HOSTILE_NAME:?}")), "{listed}");
}

#[test]
fn a_pinning_that_was_reported_twice_counts_once() {
    let summary = events_in(&sample()).stdout;
    for part in [
        "thread-start: not recorded",
        "pinned: 2, of which 1 had not ended",
        "2  blocked in query (src/\\u{1b}[2Jdb.rs:7)",
        "4.5 s in all, longest 3.0 s by #1 ",
        "dropped: 42",
    ] {
        assert!(summary.contains(part), "{part}: {summary}");
    }
}

#[test]
fn a_file_that_another_tool_has_saved_reads_the_same() {
    let (sample, expected) = (sample(), events_in(&sample()).stdout);
    let indented = format!("{:#}", sample.parse::<serde_json::Value>().unwrap());
    let wrapped = format!(r#"{{"displayTimeUnit":"ms","traceEvents":{sample}}}"#);
    for text in [format!("\u{feff}{}", sample.replace('\n', "\r\n")), indented, wrapped] {
        assert_eq!(events_in(&text).stdout, expected, "{text}");
    }
}

#[test]
fn a_file_that_is_cut_off_is_read_up_to_there() {
    let sample = sample();
    let outcome = events_in(&sample[..sample.len() - 30]);
    outcome.assert_success();
    assert!(outcome.stdout.contains("pinned: 1\n") && outcome.stderr.contains("cut off"));
}

#[test]
fn a_bad_file_gets_advice() {
    for (text, advice) in [
        (String::new(), "VSTD_RECORD=<file>"),
        ("[]".to_owned(), "no format version"),
        ("\x1b[2Jhello".to_owned(), "is not a vstd recording"),
        (sample().replace(r#""version":1"#, r#""version":2"#), "install a newer one"),
        (sample().replacen(r#""ts":9,"#, "\0\0", 1), "at line 4 column"),
        (sample().replacen(r#""dur":"#, r#""dull":"#, 1), "has no `dur`"),
    ] {
        let outcome = events_in(&text);
        assert!(outcome.status.code() == Some(1) && outcome.stderr.contains(advice), "{outcome:?}");
    }
    assert_fails(&["events", "/dev/null/trace.json"], "cannot read");
}
