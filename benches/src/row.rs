//! What a row is: a piece of work, who runs it, and what vstd should achieve.

use crate::client::Load;
use crate::contender::Contender;
use crate::process::Reading;
use std::time::Duration;

const KERNEL_STACK: f64 = 16384.0;

#[derive(Clone)]
pub struct Row {
    pub group: &'static str,
    pub workload: &'static str,
    /// Tells apart the rows of one workload.
    pub variant: String,
    pub title: String,
    pub threads: usize,
    pub size: usize,
    pub cores: usize,
    pub budget: Duration,
    /// For a server, what its client does. `threads` then counts the connections.
    pub load: Option<Load>,
    pub contenders: Vec<Contender>,
    pub figures: Vec<Figure>,
    /// Too slow for more than one round.
    pub once: bool,
    pub quick: bool,
}

#[derive(Clone)]
pub struct Figure {
    pub metric: Metric,
    pub goals: Vec<Goal>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Metric {
    /// For one step of one thread.
    Time,
    Total,
    /// Beyond `size` milliseconds.
    Overrun,
    Bytes,
    Cpu,
    Rate,
    Median,
    P99,
    /// Of the time that a call took to return.
    CallP99,
    /// Of any thread that computes and sleeps in turn.
    LongestRound,
    Heavy,
    /// Of a whole server, with the kernel's stacks.
    Memory,
    /// Of a whole process, without them.
    Resident,
    OsThreadCount,
    WakeUps,
}

/// How the programs that `subject` includes are compared.
#[derive(Clone, Copy)]
pub struct Goal {
    pub subject: Contender,
    pub against: Baseline,
    pub target: Option<f64>,
    pub ceiling: Option<(f64, Baseline)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Baseline {
    Best,
    /// The best of the programs that this one includes.
    Peer(Contender),
    /// A fixed value, in the figure's unit.
    Limit(f64),
}

impl Row {
    pub fn new(
        workload: &'static str,
        variant: &str,
        title: &str,
        threads: usize,
        size: usize,
    ) -> Row {
        Row {
            group: "",
            workload,
            variant: variant.to_owned(),
            title: title.to_owned(),
            threads,
            size,
            cores: 1,
            budget: Duration::ZERO,
            load: None,
            contenders: vec![],
            figures: vec![],
            once: false,
            quick: false,
        }
    }

    pub fn ms(self, budget: u64) -> Row {
        Row { budget: Duration::from_millis(budget), ..self }
    }

    pub fn with(mut self, contenders: &[Contender]) -> Row {
        self.contenders.extend(contenders);
        self.contenders.sort();
        self
    }

    pub fn figure(mut self, metric: Metric, goals: impl Into<Vec<Goal>>) -> Row {
        self.figures.push(Figure { metric, goals: goals.into() });
        self
    }

    pub fn on(self, cores: usize) -> Row {
        Row { cores, ..self }
    }

    pub fn path(&self) -> String {
        [self.group, self.workload, &self.variant].join("/").trim_end_matches('/').to_owned()
    }

    pub fn cores_text(&self) -> &'static str {
        if self.cores == 1 { "1 core" } else { "2 cores" }
    }

    pub fn keep_contenders(&mut self, keep: impl Fn(Contender) -> bool) {
        self.contenders.retain(|&contender| keep(contender));
    }

    /// Makes the row as short as it can be while it still runs every step.
    pub fn shrink(&mut self) {
        let computes = self.workload == "spinners" || self.group == "crowds";
        self.threads = self.threads.min(if computes { 4 } else { 100 });
        self.budget = self.budget.min(Duration::from_millis(3));
        if self.workload.starts_with("sleepers") {
            self.size = 5;
        }
        self.quick = true;
    }
}

impl Metric {
    pub fn unit(self) -> &'static str {
        match self {
            Metric::Time => "ns",
            Metric::Total => "ms",
            Metric::Overrun => "ms over",
            Metric::Bytes => "bytes",
            Metric::Cpu => "CPU µs",
            Metric::Rate => "requests/s",
            Metric::Median => "median ms",
            Metric::P99 => "p99 ms",
            Metric::CallP99 => "p99 ms in the call",
            Metric::LongestRound => "longest round, ms",
            Metric::Heavy => "µs per heavy request",
            Metric::Memory | Metric::Resident => "MiB",
            Metric::WakeUps => "wake-ups a tick",
            Metric::OsThreadCount => "OS threads",
        }
    }

    pub fn value(self, row: &Row, reading: &Reading) -> Option<f64> {
        let get = |key: &str| reading.get(key).map(|&value| value as f64);
        Some(match self {
            Metric::Time => get("ns")? / get("repeats")? / get("threads")?,
            Metric::Total => get("ns")? / get("repeats")? / 1e6,
            Metric::Overrun => get("ns")? / get("repeats")? / 1e6 - row.size as f64,
            Metric::Bytes => get("bytes")? / get("threads")?,
            Metric::Cpu => get("cpu")? / get("requests")? / 1e3,
            Metric::Rate => get("requests")? / get("ns")? * 1e9,
            Metric::Median => get("median")? / 1e6,
            Metric::P99 => get("p99")? / 1e6,
            Metric::CallP99 => get("call_p99")? / 1e6,
            Metric::LongestRound => get("longest_round")? / 1e6,
            Metric::Heavy => get("ns")? / get("heavy")? / 1e3,
            Metric::Memory => {
                (get("bytes")? + KERNEL_STACK * get("os_threads")?) / f64::from(1 << 20)
            }
            Metric::Resident => get("bytes")? / f64::from(1 << 20),
            Metric::OsThreadCount => get("os_threads")?,
            Metric::WakeUps => get("wake_ups")? / get("repeats")? / get("threads")?,
        })
    }
}

impl Baseline {
    pub fn admits(self, peer: Contender) -> bool {
        match self {
            Baseline::Best => !peer.is_vstd(),
            Baseline::Peer(family) => family.includes(peer),
            Baseline::Limit(_) => false,
        }
    }
}

impl Goal {
    pub fn new(subject: Contender, against: Baseline) -> Goal {
        Goal { subject, against, target: None, ceiling: None }
    }

    pub fn target(self, ratio: f64) -> Goal {
        Goal { target: Some(ratio), ..self }
    }

    pub fn ceiling(self, ratio: f64, against: Baseline) -> Goal {
        Goal { ceiling: Some((ratio, against)), ..self }
    }
}
