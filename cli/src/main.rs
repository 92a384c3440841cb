//! The `vstd` command.

#[cfg_attr(not(target_os = "linux"), path = "no_attach.rs")]
mod attach;
#[cfg(target_os = "linux")]
mod bell;
mod events;
mod profile;
mod recording;
mod saved_dump;
mod text;
mod top;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;
use std::{fs, num::NonZero};

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};

use recording::Kind;

/// The newest format of dumps and recordings that this command reads.
const FORMAT_VERSION: u32 = 1;

/// Looks into programs that run on vstd.
#[derive(Parser)]
#[command(name = "vstd", version)]
enum Command {
    /// Print every thread of a process
    Dump {
        /// The id of the process
        pid: NonZero<u32>,
        /// The form of the dump
        #[arg(long, value_enum, ignore_case = true, default_value_t = Format::Text)]
        format: Format,
        /// Leave no thread and no frame out of the text
        #[arg(long)]
        full: bool,
        /// Write to this file instead
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Show the counts, carriers and commonest waits of a process, live
    Top {
        /// The id of the process
        pid: NonZero<u32>,
        /// Seconds between updates
        #[arg(short = 'n', long, value_name = "SECONDS", default_value = "1", value_parser = interval)]
        interval: Duration,
    },
    /// Sample a process, print its top rows, and write a flame graph and a Firefox Profiler file
    Profile {
        /// The id of the process
        pid: NonZero<u32>,
        /// Show the time that threads wait, instead of CPU time
        #[arg(short, long, visible_alias = "wait")]
        waiting: bool,
        /// For how long to sample
        #[arg(short, long, default_value = "5", value_parser = interval)]
        seconds: Duration,
        /// Write PREFIX.svg and PREFIX.json [default: vstd-<pid>-cpu, or vstd-<pid>-waiting]
        #[arg(short, long, value_name = "PREFIX")]
        output: Option<PathBuf>,
    },
    /// Print a dump that was saved as JSON
    Show {
        /// The dump
        file: PathBuf,
    },
    /// Summarise a recording that was made with VSTD_RECORD
    Events {
        /// The recording
        file: PathBuf,
        /// Keep only these kinds of event
        #[arg(long, value_enum, ignore_case = true, value_delimiter = ',')]
        kind: Vec<Kind>,
        /// Print each event before the summary
        #[arg(long)]
        list: bool,
    },
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.1..=3600.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("give a number of seconds from 0.1 to 3600")
}

fn run(command: Command) -> Result<()> {
    match command {
        Command::Dump { pid, format, full, output } => {
            let request = match format {
                Format::Json => "dump json",
                Format::Text if full => "dump full",
                Format::Text => "dump text",
            };
            let dump = text::plain_lines(&attach::ask(pid.get(), request, Duration::ZERO)?);
            match output {
                Some(file) => {
                    fs::write(&file, dump).with_context(|| format!("cannot write {file:?}"))
                }
                None => Ok(io::stdout().write_all(dump.as_bytes())?),
            }
        }
        Command::Top { pid, interval } => top::run(pid.get(), interval),
        Command::Profile { pid, waiting, seconds, output } => {
            profile::run(pid.get(), waiting, seconds, output)
        }
        Command::Show { file } => saved_dump::run(&file),
        Command::Events { file, kind, list } => events::run(&file, &kind, list),
    }
}

fn main() -> ExitCode {
    let Err(error) = run(Command::parse()) else { return ExitCode::SUCCESS };
    // Whoever reads the output, such as `head`, has had enough.
    if error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    eprintln!("vstd: {}", text::plain(&format!("{error:#}")));
    ExitCode::FAILURE
}
