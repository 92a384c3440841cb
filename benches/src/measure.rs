//! One checked run of each program of a row.

use crate::contender::Program;
use crate::process::{self, Output, Process, Reading};
use crate::row::Row;
use crate::servers;
use anyhow::{Context, Result, ensure};
use std::process::Command;
use std::time::Duration;

/// The value of each of the row's figures, for each program.
pub fn run(row: &Row, programs: &[Program]) -> Vec<Result<Vec<f64>>> {
    let limit = Duration::from_secs(60 + row.threads as u64 / 10_000);
    let Some(load) = row.load else {
        return programs.iter().map(|it| run_command(row, it.command(row), limit)).collect();
    };
    let readings = servers::measure(row, load, programs, limit);
    readings.into_iter().map(|reading| figures(row, &reading?)).collect()
}

fn run_command(row: &Row, command: Command, limit: Duration) -> Result<Vec<f64>> {
    let (mut process, output) = Process::start(command, process::cores(0..row.cores)?, limit)?;
    let mut reading = process.read(&output)?;
    check(row, process, &output, &mut reading)?;
    figures(row, &reading)
}

fn figures(row: &Row, reading: &Reading) -> Result<Vec<f64>> {
    let values = row.figures.iter().map(|figure| figure.metric.value(row, reading));
    values.collect::<Option<_>>().context("a figure is missing")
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::row::Metric;

    fn shell(script: &str, limit: Duration) -> Result<Vec<f64>, String> {
        let row = Row::new("yield", "", "", 2, 0).figure(Metric::Time, []);
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        run_command(&row, command, limit).map_err(|error| error.to_string())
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
