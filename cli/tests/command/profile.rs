use std::fs;
use std::hint::black_box;

use serde_json::Value;
use test_support::eventually;

use crate::*;

const MARKUP: &str = "</title><script>alert(1)</script>;&amp;]]>\u{ffff} 7";

/// What one run printed and wrote.
struct Report {
    text: String,
    /// The tooltip of each box in the flame graph.
    boxes: Vec<String>,
    firefox: Value,
}

fn profile(pid: &str, options: &[&str]) -> Report {
    let folder = tempfile::tempdir().unwrap();
    let prefix = folder.path().join("v1.2").into_string().unwrap();
    let text = output_of(&[&["profile", pid, "-s", "0.5", "-o", &prefix], options].concat());

    let svg = fs::read_to_string(format!("{prefix}.svg")).unwrap();
    let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
    let svg = roxmltree::Document::parse_with_options(&svg, options).unwrap();
    let texts_of = |tag| {
        let nodes = svg.descendants().filter(move |node| node.has_tag_name(tag));
        nodes.map(|node| node.text().unwrap_or_default().to_owned())
    };
    assert!(texts_of("script").all(|script| !script.contains("alert(1)")));
    let firefox = serde_json::from_slice(&fs::read(format!("{prefix}.json")).unwrap()).unwrap();
    Report { text, boxes: texts_of("title").collect(), firefox }
}

impl Report {
    fn table(&self, heading: &str) -> &str {
        let rest = self.text.split_once(&format!("\nby {heading}\n")).unwrap_or_default().1;
        rest.split_once("\n\n").unwrap_or_default().0
    }

    fn draws(&self, label: &str) -> bool {
        self.boxes.iter().any(|title| title.contains(label))
    }

    /// The milliseconds of the samples that have such a frame, by the Firefox Profiler's tables.
    fn weight_under(&self, label: &str) -> u64 {
        let track = &self.firefox["threads"][0];
        let cell =
            |table: &str, column: &str, row: u64| track[table][column][row as usize].as_u64();
        let has_label = |stack: u64| {
            let function = cell("frameTable", "func", cell("stackTable", "frame", stack).unwrap());
            let name = cell("funcTable", "name", function.unwrap()).unwrap();
            track["stringArray"][name as usize].as_str().unwrap().contains(label)
        };
        let matches = |&sample: &u64| {
            let caller = |&stack: &u64| cell("stackTable", "prefix", stack);
            std::iter::successors(cell("samples", "stack", sample), caller).any(has_label)
        };
        let samples = 0..track["samples"]["length"].as_u64().unwrap();
        samples.filter(matches).map(|sample| cell("samples", "weight", sample).unwrap()).sum()
    }
}

#[inline(never)]
fn compute_for_ever() {
    loop {
        black_box(());
    }
}

fn start_computing() {
    // Reads the debug information while that has a core to itself.
    let _ = vstd::runtime::dump();
    let named = |name: &str| thread::Builder::new().name(name.to_owned());
    named(HOSTILE_NAME).spawn(compute_for_ever).unwrap();
    named(MARKUP).spawn(compute_for_ever).unwrap();
    named("idler").spawn(thread::park).unwrap();
    std::thread::Builder::new().name("stranger".into()).spawn(compute_for_ever).unwrap();
}

#[test]
fn cpu_time_is_shown_by_stack_name_and_spawn_site() {
    if test_support::is_emulated() {
        return;
    }
    let subject = Subject::after(&[], start_computing);
    let names = [HOSTILE_NAME, MARKUP, "stranger"].map(|name| format!("{name:?}"));
    let mut report = None;
    eventually("each has had a core", || {
        let report = report.insert(profile(&subject.pid, &[]));
        names.iter().all(|name| report.table("thread name").contains(name))
            && report.table("stack").contains("compute_for_ever")
    });
    let report = report.unwrap();
    assert!(!report.text.contains("idler"), "{}", report.text);
    assert!(report.table("spawn site").contains(file!()), "{}", report.text);
    for label in [&names[0], &names[1], "compute_for_ever", file!()] {
        assert!(report.draws(&label.replace(';', "\\u{3b}")), "{label}: {:?}", report.boxes);
        assert!(report.weight_under(label) > 0, "{label}: {}", report.firefox);
    }
}

#[test]
fn waiting_time_is_shown_for_parked_and_blocked_threads() {
    let subject = Subject::start(&[]);
    let report = profile(&subject.pid, &["--waiting"]);
    let first = report.table("stack").lines().next().unwrap();
    assert!(first.contains("mutex in") && first.contains("wait_for_the_lock"), "{}", report.text);
    assert!(report.table("thread name").contains(&format!("{HOSTILE_NAME:?}")), "{}", report.text);
    assert!(report.draws("[mutex]") && report.draws("[blocked]"), "{:?}", report.boxes);
    assert!(report.weight_under("wait_for_the_lock") > 5 * report.weight_under("hé"));
}

#[test]
fn an_idle_process_gets_its_files_and_a_bad_path_its_rows() {
    let subject = Subject::attachable();
    assert!(!profile(&subject.pid, &[]).draws("wait_for_the_lock"));
    let outcome = vstd(&["profile", &subject.pid, "-w", "-s", "0.1", "-o", "/dev/null/profile"]);
    assert!(outcome.stderr.contains("cannot write") && outcome.stdout.contains("mutex in"));
    assert!(vstd(&["profile", &subject.pid, "-s", "0"]).stderr.contains("from 0.1"));
}

#[test]
fn a_profile_ends_with_its_command() {
    if test_support::is_emulated() {
        return;
    }
    let subject = Subject::start(&[]);
    let folder = tempfile::tempdir().unwrap();
    let prefix = folder.path().join("profile").into_string().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_vstd"));
    let child =
        command.args(["profile", &subject.pid, "-s", "600", "-o", &prefix]).spawn().unwrap();
    let long = Subject { pid: child.id().to_string(), child };
    eventually("it samples", || subject.catches(libc::SIGURG));
    let short = ["profile", &subject.pid, "-s", "0.1", "-o", &prefix];
    assert_fails(&short, "another profile");
    drop(long);
    eventually("the signal is given back", || !subject.catches(libc::SIGURG));
    eventually("there can be another", || vstd(&short).status.success());
}

#[test]
fn the_slow_service_of_the_manual_is_diagnosed() {
    let mut example = test_support::example("slow_service");
    let mut child =
        listening_if_it_must(&mut example).arg("120").stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let service = Subject { pid: child.id().to_string(), child };
    test_support::within_deadline(|| lines.next().unwrap().unwrap());
    let mut text = String::new();
    eventually("the requests are in line", || {
        text = profile(&service.pid, &["--waiting"]).text;
        text.lines().nth(3).is_some_and(|top| top.contains("mutex in"))
    });
    assert!(text.contains("\"request-*\"") && text.contains("slow_service.rs"), "{text}");
}
