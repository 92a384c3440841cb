//! `vstd profile`: prints the top rows, and writes a flame graph and a file for the Firefox Profiler.

mod firefox;
mod flame;
mod samples;

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::{attach, text};
use samples::Samples;

pub fn run(pid: u32, waiting: bool, duration: Duration, prefix: Option<PathBuf>) -> Result<()> {
    let measure = if waiting { "waiting" } else { "cpu" };
    let request = format!("profile {measure} {}", duration.as_millis());
    let answer = attach::ask(pid, &request, duration)?;
    let unreadable =
        || format!("cannot read the profile of process {pid}; use its version of vstd");
    let (json, top_rows) = answer.split_once('\n').with_context(unreadable)?;
    let samples = Samples::parse(json).with_context(unreadable)?;

    let title = format!("{} time of process {pid}", if waiting { "Waiting" } else { "CPU" });
    let prefix = prefix.unwrap_or_else(|| format!("vstd-{pid}-{measure}").into());
    let save = |extension, contents: Vec<u8>| {
        let file = prefix.with_added_extension(extension);
        fs::write(&file, contents).with_context(|| format!("cannot write {file:?}"))?;
        anyhow::Ok(text::plain(&file.to_string_lossy()))
    };
    // Neither a reader that leaves early nor a file that cannot be written loses the rest.
    let svg = save("svg", flame::draw(&samples, &title, waiting)?);
    let json = save("json", firefox::encode(&samples, &title, pid)?);
    let mut out = io::stdout().lock();
    out.write_all(text::plain_lines(top_rows).as_bytes())?;
    Ok(writeln!(out, "\nflame graph: {}\nfor profiler.firefox.com: {}", svg?, json?)?)
}
