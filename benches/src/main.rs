//! Runs vstd beside its peers. docs/performance.md describes the method.

mod chart;
mod client;
mod contender;
mod measure;
mod outcome;
mod page;
mod process;
mod row;
mod rows;
mod servers;
mod toolchains;

use anyhow::{Result, ensure};
use clap::Parser;
use contender::Contender;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use outcome::Outcome;
use row::Row;
use std::time::Instant;

/// Runs vstd beside its peers, checks every result, and reports the ratios.
#[derive(Parser)]
struct Options {
    /// Runs the rows whose `group/name` holds any of these texts [default: all]
    filter: Vec<String>,
    /// Runs of each program for each row
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Runs only these programs. `vstd` includes both backends and `intercept`, and `tokio` both runtimes
    #[arg(long, value_delimiter = ',')]
    peers: Vec<Contender>,
    /// Runs only the rows on these numbers of cores
    #[arg(long, value_delimiter = ',', value_parser = clap::value_parser!(u8).range(1..=2))]
    parallelism: Vec<u8>,
    /// One round of tiny runs: the results are checked, and the times mean nothing
    #[arg(long, conflicts_with = "rounds")]
    quick: bool,
    /// Prints each row's commands instead of running them
    #[arg(long)]
    list: bool,
    /// Rewrites the tables and the chart in docs/. With a filter, keeps the other rows of the last
    /// run that wrote them
    #[arg(long, conflicts_with_all = ["quick", "list", "peers", "parallelism"])]
    write: bool,
}

impl Options {
    fn selects(&self, row: &Row) -> bool {
        (self.filter.is_empty() || self.filter.iter().any(|text| row.path().contains(text)))
            && (self.parallelism.is_empty() || self.parallelism.contains(&(row.cores as u8)))
    }

    fn admits(&self, contender: Contender) -> bool {
        self.peers.is_empty() || self.peers.iter().any(|peer| peer.includes(contender))
    }
}

fn main() -> Result<()> {
    let options = Options::parse();
    ensure!(!(options.write && cfg!(debug_assertions)), "--write needs a build with --release");
    let mut rows = rows::all();
    rows.retain(|row| options.selects(row));
    if options.quick {
        rows.iter_mut().for_each(Row::shrink);
    }
    let absent = toolchains::absent();
    for row in &mut rows {
        row.keep_contenders(|contender| options.admits(contender) && !absent.contains(&contender));
    }
    rows.retain(|row| !row.contenders.is_empty());
    ensure!(!rows.is_empty(), "no row matches; --list alone shows them all");
    if options.list {
        rows.iter().for_each(list);
        return Ok(());
    }

    let kept =
        if options.write && !options.filter.is_empty() { page::last_written()? } else { vec![] };
    let (_, most_descriptors) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most_descriptors, most_descriptors)?;
    toolchains::build(rows.iter().flat_map(|row| row.contenders.clone()).collect())?;

    let start = Instant::now();
    let rounds = if options.quick { 1 } else { options.rounds.into() };
    let mut outcomes = Vec::new();
    for row in &rows {
        let start = Instant::now();
        let outcome = run(row, rounds);
        println!("{} on {} [{:.1?}]", row.path(), row.cores_text(), start.elapsed());
        println!("{}", outcome.text(row, !options.quick));
        outcomes.push(outcome);
    }
    if !options.quick {
        print!("{}", outcome::misses(&rows, &outcomes));
    }
    println!("{} rows in {:.0?}", rows.len(), start.elapsed());

    let failures: Vec<_> = outcomes.iter().flat_map(Outcome::failures).collect();
    if options.write {
        page::write(outcomes.into_iter().chain(kept).collect())?;
    }
    ensure!(failures.is_empty(), "some runs failed:\n{}", failures.join("\n"));
    Ok(())
}

/// Runs the programs in turn, and starts with a different one each time.
fn run(row: &Row, rounds: usize) -> Outcome {
    let mut outcome = Outcome::new(row);
    let mut order = row.contenders.clone();
    for _ in 0..if row.once { 1 } else { rounds * servers::runs_per_round(row) } {
        for (&contender, run) in order.iter().zip(measure::run(row, &order)) {
            outcome.record(contender, run);
        }
        order.rotate_left(1);
        order.retain(|&contender| !outcome.has_failed(contender));
        if order.is_empty() {
            break;
        }
    }
    outcome
}

fn list(row: &Row) {
    println!("{} on {}: {}", row.path(), row.cores_text(), row.title);
    for &contender in &row.contenders {
        println!("    {:?}", contender.command(row));
    }
}
