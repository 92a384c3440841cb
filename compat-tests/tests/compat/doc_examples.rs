//! Compiles the examples in std's documentation against vstd, and runs those
//! that are known to end and to touch no address.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::{LazyLock, Mutex};
use std::{env, fs, thread};

use regex::Regex;
use test_support::run;

const MODULES: [&str; 5] = ["thread", "net", "sync", "time", "os/unix/net"];

macro_rules! regex {
    ($pattern:literal) => {{
        static REGEX: LazyLock<Regex> = LazyLock::new(|| Regex::new($pattern).unwrap());
        &*REGEX
    }};
}

struct Example {
    page: PathBuf,
    should_panic: bool,
}

fn pages(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { pages(&path) } else { vec![path] }).collect()
}

/// The stable examples by their code, and the source files that their pages link to.
fn collect(docs: &Path) -> (BTreeMap<String, Example>, BTreeSet<PathBuf>) {
    let (mut examples, mut sources) = (BTreeMap::new(), BTreeSet::new());
    for page in MODULES.iter().flat_map(|module| pages(&docs.join("std").join(module))) {
        let html = fs::read_to_string(&page).unwrap();
        let links = regex!(r#"\.\./(src/[a-z_/]+\.rs\.html)"#).captures_iter(&html);
        sources.extend(links.map(|link| docs.join(&link[1])));
        for block in html.split(r#"class="example-wrap"#).skip(1) {
            let class = &block[..block.find('"').unwrap()];
            // The link that runs an example holds all of it, hidden lines included.
            let Some(link) = regex!(r#"\?(code=[^"]*)""#).captures(block) else { continue };
            let query = link[1].replace("&amp;", "&");
            let query: BTreeMap<_, _> = form_urlencoded::parse(query.as_bytes()).collect();
            if !query.contains_key("version") && matches!(class, "" | " should_panic") {
                let example = Example { page: page.clone(), should_panic: !class.is_empty() };
                examples.insert(query["code"].to_string(), example);
            }
        }
    }
    (examples, sources)
}

/// Code reduced to its letters and digits, which read the same in a page and in a doc comment.
fn essence(code: &str) -> String {
    code.chars().filter(char::is_ascii_alphanumeric).collect()
}

/// The lines of each example that std marks `no_run`. Only the source shows that mark.
fn never_run(sources: &BTreeSet<PathBuf>) -> Vec<Vec<String>> {
    let mut blocks = Vec::new();
    for source in sources {
        let html = fs::read_to_string(source).unwrap();
        for block in regex!(r"(?s)```[a-z,]*no_run[^\n]*(.*?)```").captures_iter(&html) {
            let markup = regex!(r"<a href=#[0-9]+[^>]*>[0-9]+</a>|<[^>]*>|&[#a-z0-9]+;");
            blocks.push(markup.replace_all(&block[1], "").lines().map(essence).collect());
        }
    }
    blocks
}

fn may_run(code: &str, never_run: &[Vec<String>]) -> bool {
    if regex!(r"Tcp[A-Z]|UdpSocket|Unix[A-Z]|[Tt]o_?[Ss]ocket_?[Aa]ddrs").is_match(code) {
        // A socket may take a loopback port of the kernel's choice, name no other, and not wait.
        let rest = code.replace(r#"bind("127.0.0.1:0")"#, "");
        let risky = regex!(
            r"\b(bind|connect|send_to|to_socket_addrs|recv|read|peek|accept|incoming)\w*\(|multicast|\bloop\b"
        );
        return !risky.is_match(&rest);
    }
    // std's own test suite runs the rest, so they end.
    let code = essence(code);
    !never_run.iter().any(|lines| lines.iter().all(|line| code.contains(line)))
}

/// Builds one program that holds every example, and runs the one that its argument numbers.
fn build<'a>(examples: impl Iterator<Item = &'a String>) -> PathBuf {
    let (mut source, mut table) = (String::from("#![allow(warnings)]\n"), String::new());
    for (index, code) in examples.enumerate() {
        let entry =
            "pub fn run() -> std::process::ExitCode { std::process::Termination::report(main()) }";
        writeln!(source, "mod example{index} {{\n{code}\n{entry}\n}}").unwrap();
        write!(table, "example{index}::run, ").unwrap();
    }
    writeln!(
        source,
        "fn main() -> std::process::ExitCode {{
            let index: usize = std::env::args().nth(1).unwrap().parse().unwrap();
            std::thread::Builder::new().spawn([{table}][index]).unwrap().join().unwrap()
        }}"
    )
    .unwrap();

    let vstd = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let manifest = format!(
        "workspace = {{}}
        package = {{ name = 'doc-examples', edition = '2024' }}
        dependencies.std = {{ package = 'vstd', path = {vstd:?} }}
        profile.dev = {{ debug = false, incremental = false }}"
    );
    let project = Path::new(env!("CARGO_TARGET_TMPDIR")).join("doc-examples");
    fs::create_dir_all(project.join("src")).unwrap();
    for (name, text) in [("Cargo.toml", manifest), ("src/main.rs", source)] {
        // Left alone when unchanged, so that cargo has nothing to do.
        if fs::read_to_string(project.join(name)).ok().as_ref() != Some(&text) {
            fs::write(project.join(name), text).unwrap();
        }
    }
    fs::copy(vstd.join("Cargo.lock"), project.join("Cargo.lock")).unwrap();
    // In two commands, so that on a busy machine each has a whole deadline.
    for package in ["vstd", "doc-examples"] {
        let arguments = ["build", "--offline", "--target-dir", "target", "--package", package];
        run(Command::new(env!("CARGO")).args(arguments).current_dir(&project)).assert_success();
    }
    project.join("target/debug/doc-examples")
}

/// How an example ends without vstd.
fn on_std(code: &str) -> ExitStatus {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("example.rs"), code).unwrap();
    run(Command::new("rustc").args(["--edition=2024", "example.rs"]).current_dir(&folder))
        .assert_success();
    run(&mut Command::new(folder.path().join("example"))).status
}

/// The folder that `STD_DOCS` names, or else the toolchain's own.
fn documentation() -> PathBuf {
    let docs = env::var_os("STD_DOCS").map(PathBuf::from).unwrap_or_else(|| {
        let sysroot = run(Command::new("rustc").args(["--print", "sysroot"])).stdout;
        Path::new(sysroot.trim()).join("share/doc/rust/html")
    });
    let advice = "run `rustup component add rust-docs`, or set STD_DOCS";
    assert!(docs.join("std").exists(), "std's pages are not in {docs:?}: {advice}");
    docs
}

#[test]
#[ignore = "needs std's documentation"]
fn the_examples_of_stds_documentation_work() {
    let (examples, sources) = collect(&documentation());
    let never_run = never_run(&sources);
    assert!(examples.len() > 500 && never_run.len() > 50, "the pages' format has changed");
    let program = build(examples.keys());

    let runnable = examples.iter().enumerate().filter(|(_, (code, _))| may_run(code, &never_run));
    let runnable: Vec<_> = runnable.collect();
    println!("compiled {} examples, running {}", examples.len(), runnable.len());
    assert!(runnable.len() > examples.len() / 2);
    let queue = Mutex::new(runnable);
    let work = || {
        while let Some((index, (code, example))) = { queue.lock().unwrap().pop() } {
            let outcome = run(Command::new(&program).arg(index.to_string()));
            if outcome.status.success() == example.should_panic {
                // Pages older than the toolchain may promise what std itself no longer does.
                let page = example.page.display();
                assert_eq!(outcome.status, on_std(code), "{page}\n{code}\n{outcome:?}");
                println!("an example in {page} fails on std too");
            }
        }
    };
    // Several at once, since some sleep for seconds.
    thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(work))));
}

#[test]
fn examples_that_name_an_address_or_may_wait_are_not_run() {
    let never_run = [vec![essence("loop { work() }")]];
    for (code, expected) in [
        (r#"TcpListener::bind("127.0.0.1:0")"#, true),
        (r#"TcpListener::bind("127.0.0.1:0")?.accept()"#, false),
        (r#"TcpListener::bind("127.0.0.1:80")"#, false),
        ("TcpStream::connect_timeout(&address, time)", false),
        ("UnixDatagram::unbound()?.send_to(bytes, path)", false),
        ("name.to_socket_addrs()", false),
        ("fn main() { loop { work() } }", false),
        ("fn main() { work() }", true),
    ] {
        assert_eq!(may_run(code, &never_run), expected, "{code}");
    }
}
