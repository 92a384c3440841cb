//! The programs that are compared, and how each is called.

use crate::row::Row;
use crate::toolchains::output_dir;
use Contender::*;
use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{env, fmt};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
pub enum Contender {
    Vstd,
    VstdUring,
    VstdEpoll,
    /// vstd with the feature `intercept`
    VstdIntercept,
    /// vstd as on kernels without guard markers
    VstdMprotect,
    /// vstd's types on std's threads
    VstdPlatform,
    /// Unmodified code with the feature `all-threads`
    AllThreads,
    /// The same program under `VSTD_THREADS=os`
    OsThreads,
    Std,
    Crossbeam,
    Axum,
    Tokio,
    TokioCurrent,
    May,
    /// may with the feature `work_steal`
    MaySteal,
    Monoio,
    BareUring,
    Go,
    Java,
}

/// A contender in one of its builds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Program<'a> {
    pub contender: Contender,
    /// The folder of the old build, if this is its twin from there.
    pub old: Option<&'a Path>,
}

impl Program<'_> {
    pub fn command(self, row: &Row) -> Command {
        self.contender.command(row, self.old.unwrap_or(&output_dir()))
    }
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.to_possible_value().unwrap().get_name())
    }
}

impl Contender {
    pub fn includes(self, other: Contender) -> bool {
        self == other
            || matches!(
                (self, other),
                (Vstd, VstdUring | VstdEpoll | VstdIntercept)
                    | (Tokio, TokioCurrent)
                    | (May, MaySteal)
            )
    }

    pub fn is_vstd(self) -> bool {
        Vstd.includes(self) || matches!(self, VstdMprotect | VstdPlatform)
    }

    /// Whether the runtime can hold the row's threads and use its cores.
    pub fn can_run(self, row: &Row) -> bool {
        match self {
            Std | VstdPlatform => row.threads <= harness::MAX_PLATFORM_THREADS,
            // Each stack takes two of the 65,530 mappings that Linux allows by default.
            May => row.threads <= 30_000,
            // With one worker, or thousands of equal connections, stealing has nothing to even out.
            MaySteal => row.cores > 1 && row.threads <= 1000,
            // The service has a thread for each connection, and one for each request.
            OsThreads => 2 * row.threads <= harness::MAX_PLATFORM_THREADS,
            TokioCurrent | Monoio => row.cores == 1,
            _ => true,
        }
    }

    /// The Cargo package of a Rust program.
    pub fn package(self) -> &'static str {
        match self {
            VstdIntercept => "intercepting",
            MaySteal => "stealing",
            AllThreads | OsThreads => "all-threads",
            _ if self.is_vstd() || self == Std => "threads",
            _ => "peers",
        }
    }

    /// The name of the program. Those of Go and Java are not Cargo's to build.
    pub fn binary(self) -> &'static str {
        match self {
            Vstd | VstdUring | VstdEpoll | VstdMprotect => "on-vstd",
            VstdIntercept => "on-vstd-intercept",
            VstdPlatform => "on-vstd-platform",
            AllThreads | OsThreads => "on-all-threads",
            Std => "on-std",
            Crossbeam => "on-crossbeam",
            Axum => "on-axum",
            Tokio | TokioCurrent => "on-tokio",
            May => "on-may",
            MaySteal => "on-may-steal",
            Monoio => "on-monoio",
            BareUring => "on-uring",
            Go => "on-go",
            Java => "on-java",
        }
    }

    /// The time that the JIT gets before a measurement.
    pub fn warm_up(self, row: &Row) -> Duration {
        match self {
            Java if row.quick => Duration::from_millis(1),
            Java if row.load.is_some() => Duration::from_millis(1200),
            Java => Duration::from_millis(400),
            _ => Duration::ZERO,
        }
    }

    fn command(self, row: &Row, folder: &Path) -> Command {
        let path = folder.join(self.binary());
        let mut command = Command::new(if self == Java { "java".as_ref() } else { &*path });
        // Default settings, except that a cap on carriers protects the machine and so is kept.
        for (name, _) in env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"VSTD_") && name != "VSTD_MAX_CARRIERS" {
                command.env_remove(name);
            }
        }
        match self {
            Java => command.arg("-cp").arg(path).args(["OnJava", row.workload]),
            _ => command.arg(row.workload),
        };
        let mut budget = row.budget;
        if matches!(self, Std | VstdPlatform | OsThreads) && !budget.is_zero() && !row.quick {
            // Starting the threads is part of the time, and must stay a small part.
            budget = budget.max(Duration::from_millis(row.threads.min(300) as u64));
        }
        command.arg(format!("threads={}", row.threads)).arg(format!("size={}", row.size));
        command.arg(format!("ms={}", budget.as_millis()));
        command.arg(format!("cores={}", if self == TokioCurrent { 0 } else { row.cores }));
        if self.is_vstd() || self == AllThreads {
            command.env("VSTD_PARALLELISM", row.cores.to_string());
        }
        match self {
            VstdUring => command.env("VSTD_BACKEND", "uring"),
            OsThreads => command.env("VSTD_THREADS", "os"),
            VstdEpoll => command.env("VSTD_BACKEND", "epoll"),
            VstdMprotect => command.env("VSTD_STACK_GUARD", "mprotect"),
            // A server is warmed up by its client.
            Java if row.load.is_some() => command.arg("warm=0"),
            Java => command.arg(format!("warm={}", self.warm_up(row).as_millis())),
            _ => &mut command,
        };
        command
    }
}
