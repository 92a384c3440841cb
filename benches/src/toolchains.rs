//! Finding and running the compilers.

use crate::contender::Contender::{self, Go, Java};
use anyhow::{Context, Result, ensure};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

pub fn source_dir() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The programs are built beside this one, and in its profile.
pub fn output_dir() -> PathBuf {
    env::current_exe().expect("the runner's own path").with_file_name("")
}

/// The first line that a command prints, if it succeeds.
fn first_line(program: &str, args: &[&str]) -> Option<String> {
    let output = Command::new(program).args(args).current_dir(source_dir()).output().ok()?;
    let text = String::from_utf8_lossy(&output.stdout);
    text.lines().next().filter(|_| output.status.success()).map(String::from)
}

fn go_version() -> Option<String> {
    first_line("go", &["env", "GOVERSION"])
}

fn java_version() -> Option<String> {
    let line = first_line("java", &["--version"])?;
    let major = line.split([' ', '.', '-']).nth(1)?.parse::<u32>().ok()?;
    (major >= 21).then_some(line)
}

/// The peers whose toolchain is missing, each with a note on stderr.
pub fn absent() -> Vec<Contender> {
    let found = [(Go, go_version(), "Go"), (Java, java_version(), "Java 21 or later")];
    let absent = found.into_iter().filter(|(_, version, _)| version.is_none());
    absent
        .inspect(|(_, _, name)| eprintln!("{name} is not on PATH, and is left out"))
        .map(|(contender, ..)| contender)
        .collect()
}

pub fn build(mut contenders: BTreeSet<Contender>) -> Result<()> {
    let output = |contender: Contender| output_dir().join(contender.binary());
    if contenders.remove(&Go) {
        // Its probe is the program on std.
        contenders.insert(Contender::Std);
        let mut go = Command::new("go");
        go.args(["build", "-C", "go", "-buildvcs=false", "-o"]).arg(output(Go));
        run(go.env("CGO_ENABLED", "0"))?;
    }
    if contenders.remove(&Java) {
        run(Command::new("javac").args(["java/OnJava.java", "-d"]).arg(output(Java)))?;
    }
    // One package at a time, so that none turns on features for another.
    let mut packages = BTreeMap::<_, Vec<_>>::new();
    contenders.into_iter().for_each(|it| packages.entry(it.package()).or_default().push(it));
    for (package, contenders) in packages {
        let profile = if cfg!(debug_assertions) { "dev" } else { "release" };
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "--quiet", "--profile", profile, "--package", package]);
        cargo.arg("--target-dir").arg(output_dir().join(".."));
        run(cargo.args(contenders.iter().flat_map(|c| ["--bin", c.binary()])))?;
    }
    Ok(())
}

fn run(command: &mut Command) -> Result<()> {
    let status = command.current_dir(source_dir()).status();
    let status = status.with_context(|| format!("cannot run {command:?}"))?;
    ensure!(status.success(), "{command:?} failed");
    Ok(())
}

/// The hardware and the versions, as a sentence.
pub fn describe() -> Result<String> {
    let cpus = fs::read_to_string("/proc/cpuinfo")?;
    let model = cpus.lines().find_map(|line| line.strip_prefix("model name\t: "));
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease")?;
    let package = |name| {
        let id = first_line(env!("CARGO"), &["pkgid", name])?;
        Some(format!("{name} {}", id.rsplit(['@', '#']).next()?))
    };
    let versions: Vec<_> = first_line("rustc", &["--version"])
        .into_iter()
        .chain(["vstd", "tokio", "may", "monoio"].into_iter().filter_map(package))
        .chain(go_version())
        .chain(java_version())
        .collect();
    Ok(format!(
        "Measured on {} cores of {}, Linux {}, with {}.",
        cpus.lines().filter(|line| line.starts_with("processor")).count(),
        model.unwrap_or("an unnamed processor"),
        kernel.trim(),
        versions.join(", "),
    ))
}
