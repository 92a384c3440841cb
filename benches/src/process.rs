//! A measured program: on its own cores, under a time limit, and never left running.

use anyhow::{Context, Result, bail, ensure};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::sys::{prctl, signal::Signal};
use nix::time::{clock_getcpuclockid, clock_gettime};
use nix::unistd::Pid;
use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

/// The numbers that one run gave, by name.
pub type Reading = BTreeMap<String, u64>;

const THIS_THREAD: Pid = Pid::from_raw(0);

/// Some of the cores that this thread may use, counted from zero.
pub fn cores(wanted: Range<usize>) -> Result<CpuSet> {
    let allowed = sched_getaffinity(THIS_THREAD)?;
    let allowed: Vec<_> = (0..CpuSet::count()).filter(|&i| allowed.is_set(i) == Ok(true)).collect();
    let mut set = CpuSet::new();
    for &core in allowed.get(wanted).context("the benchmark needs two cores")? {
        set.set(core)?;
    }
    Ok(set)
}

pub fn confine_to(cores: &CpuSet) -> nix::Result<()> {
    sched_setaffinity(THIS_THREAD, cores)
}

pub struct Process {
    child: Child,
    pub deadline: Instant,
}

pub struct Output {
    lines: Receiver<String>,
    deadline: Instant,
}

impl Process {
    pub fn start(mut command: Command, cores: CpuSet, limit: Duration) -> Result<(Self, Output)> {
        let prepare = move || Ok(prctl::set_pdeathsig(Signal::SIGKILL).and(confine_to(&cores))?);
        // SAFETY: two system calls, which neither allocate nor lock.
        unsafe { command.pre_exec(prepare) };
        let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn();
        let mut child = child.with_context(|| format!("cannot run {command:?}"))?;
        let stdout = BufReader::new(child.stdout.take().unwrap());
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            stdout.lines().map_while(Result::ok).try_for_each(|l| sender.send(l))
        });
        let deadline = Instant::now() + limit;
        Ok((Process { child, deadline }, Output { lines, deadline }))
    }

    /// The CPU time of all its threads so far, in the kernel and outside.
    pub fn cpu_time(&self) -> Result<Duration> {
        Ok(clock_gettime(clock_getcpuclockid(Pid::from_raw(self.child.id() as i32))?)?.into())
    }

    /// Its bytes and its OS threads.
    pub fn footprint(&self) -> (u64, u64) {
        harness::footprint(&self.child.id().to_string())
    }

    /// The next line of output, or an error that says how the program ended without one.
    pub fn read(&mut self, output: &Output) -> Result<Reading> {
        match output.next_line()? {
            Some(line) => parse(&line).with_context(|| format!("printed `{line}`")),
            None => bail!("ended with no result ({})", self.child.wait()?),
        }
    }

    /// Waits for a clean exit.
    pub fn finish(mut self, output: &Output) -> Result<()> {
        while output.next_line()?.is_some() {}
        let status = self.child.wait()?;
        ensure!(status.success(), "ended badly ({status})");
        Ok(())
    }
}

impl Output {
    fn next_line(&self) -> Result<Option<String>> {
        match self.lines.recv_timeout(self.deadline.saturating_duration_since(Instant::now())) {
            Err(RecvTimeoutError::Timeout) => bail!("still running at the time limit"),
            line => Ok(line.ok()),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn parse(line: &str) -> Option<Reading> {
    let pair = |word: &str| {
        let (key, value) = word.split_once('=')?;
        Some((key.to_owned(), value.parse().ok()?))
    };
    line.split_whitespace().map(pair).collect()
}
