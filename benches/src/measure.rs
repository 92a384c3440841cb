//! One checked run of one program.

use crate::client::{Client, Load};
use crate::contender::Contender;
use crate::process::{self, Output, Process, Reading};
use crate::row::Row;
use anyhow::{Context, Result, ensure};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{panic, thread};

/// The value of each of the row's figures.
pub fn run(row: &Row, contender: Contender) -> Result<Vec<f64>> {
    let limit = Duration::from_secs(30 + row.threads as u64 / 10_000);
    run_command(row, contender.command(row), contender.warm_up(row), limit)
}

fn run_command(row: &Row, command: Command, warm: Duration, limit: Duration) -> Result<Vec<f64>> {
    let (mut process, output) = Process::start(command, process::cores(0..row.cores)?, limit)?;
    let mut reading = process.read(&output)?;
    match row.load {
        Some(load) => reading = drive(row, load, &process, &reading, warm)?,
        None => check(row, process, &output, &mut reading)?,
    }
    let value = |figure: &crate::row::Figure| figure.metric.value(row, &reading);
    row.figures.iter().map(value).collect::<Option<_>>().context("a figure is missing")
}

fn check(row: &Row, process: Process, output: &Output, reading: &mut Reading) -> Result<()> {
    process.finish(output)?;
    let threads = *reading.entry("threads".into()).or_insert(row.threads as u64);
    let repeats = u128::from(*reading.get("repeats").context("no count of repeats")?);
    let expected = (u128::from(threads) * (repeats * (repeats + 1) / 2)) as u64;
    let sum = *reading.get("sum").context("no sum")?;
    ensure!(sum == expected && repeats > 0, "wrong result: the sum is {sum}, not {expected}");
    Ok(())
}

/// Loads a server. One that has a single core gets its client on another.
fn drive(
    row: &Row,
    load: Load,
    server: &Process,
    greeting: &Reading,
    warm: Duration,
) -> Result<Reading> {
    let port = u16::try_from(*greeting.get("port").context("no port")?)?;
    let cores = process::cores(if row.cores == 1 { 1..2 } else { 0..row.cores })?;
    let drive = || {
        process::confine_to(&cores)?;
        let mut client = Client::connect(port, load, row.threads, row.size, server.deadline)?;
        client.run(warm.max(row.budget / 6))?;
        let (cpu, start) = (server.cpu_time()?, Instant::now());
        let tally = client.run(row.budget)?;
        let (ns, cpu) = (start.elapsed().as_nanos(), (server.cpu_time()? - cpu).as_nanos());
        let numbers = [
            ("ns", ns as u64),
            ("cpu", cpu as u64),
            ("requests", tally.latencies.len() as u64),
            ("heavy", tally.heavy),
            ("p99", harness::p99(tally.latencies)),
        ];
        Ok(numbers.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())
    };
    thread::scope(|scope| scope.spawn(drive).join()).unwrap_or_else(|p| panic::resume_unwind(p))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::row::Metric;

    fn shell(script: &str, limit: Duration) -> Result<Vec<f64>, String> {
        let row = Row::new("yield", "", "", 2, 0).figure(Metric::Time, []);
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        run_command(&row, command, Duration::ZERO, limit).map_err(|error| error.to_string())
    }

    #[test]
    fn only_a_right_sum_and_a_clean_exit_count() {
        let run = |script| shell(script, Duration::from_secs(60));
        assert_eq!(run("echo repeats=3 sum=12 ns=60"), Ok(vec![10.0]));
        assert!(run("echo repeats=3 sum=11 ns=60").unwrap_err().contains("wrong result"));
        assert!(run("echo repeats=3 sum=12 ns=60; exit 1").unwrap_err().contains("ended badly"));
        assert!(run("exit 0").unwrap_err().contains("no result"));
    }

    #[test]
    fn a_hang_is_reported() {
        let error = shell("exec sleep 60", Duration::from_millis(50)).unwrap_err();
        assert!(error.contains("time limit"));
    }
}
