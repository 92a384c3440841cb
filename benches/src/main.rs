//! Runs vstd beside its peers. benches/README.md describes the method.

mod chart;
mod client;
mod comparison;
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
use comparison::Comparison;
use contender::{Contender, Program};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use outcome::Outcome;
use row::Row;
use std::path::{Path, PathBuf};
use std::time::Instant;

/// Runs vstd beside its peers, checks every result, and reports the ratios.
#[derive(Parser)]
struct Options {
    /// Runs the rows whose `group/name` holds any of these texts [default: all]
    filter: Vec<String>,
    /// Runs of each program for each row
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Runs only these programs. `vstd` includes both backends and `intercept`, `tokio` both runtimes, and `may` both builds
    #[arg(long, value_delimiter = ',')]
    peers: Vec<Contender>,
    /// Runs only the rows on these numbers of cores
    #[arg(long, value_delimiter = ',', value_parser = clap::value_parser!(u8).range(1..=2))]
    parallelism: Vec<u8>,
    /// Runs each vstd program beside its twin in this folder, built from another commit, and
    /// reports new/old
    #[arg(long, value_name = "DIR")]
    against: Option<PathBuf>,
    /// One round of tiny runs: the results are checked, and the times mean nothing
    #[arg(long, conflicts_with = "rounds")]
    quick: bool,
    /// Prints each row's commands instead of running them
    #[arg(long)]
    list: bool,
    /// Rewrites results.md, and the headline rows and the chart in docs/. With a filter, keeps the
    /// other rows of the last run that wrote them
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
    if std::env::var_os(harness::DATABASE).is_none() {
        eprintln!("{} is not set, and the service is left out", harness::DATABASE);
        rows.retain(|row| row.load != Some(client::Load::Http));
    }
    let absent = toolchains::absent();
    for row in &mut rows {
        row.keep_contenders(|contender| options.admits(contender) && !absent.contains(&contender));
    }
    rows.retain(|row| !row.contenders.is_empty());
    ensure!(!rows.is_empty(), "no row matches; --list alone shows them all");
    let against = options.against.as_deref();
    if options.list {
        rows.iter().for_each(|row| list(row, against));
        return Ok(());
    }
    if let Some(folder) = against {
        comparison::check_twins(&rows, folder)?;
    }

    let kept =
        if options.write && !options.filter.is_empty() { page::last_written()? } else { vec![] };
    let (_, most_descriptors) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most_descriptors, most_descriptors)?;
    toolchains::build(rows.iter().flat_map(|row| row.contenders.clone()).collect())?;

    let start = Instant::now();
    let rounds = if options.quick { 1 } else { options.rounds.into() };
    let (mut outcomes, mut comparison) = (Vec::new(), Comparison::default());
    for row in &rows {
        let start = Instant::now();
        let (outcome, old) = run(row, rounds, against);
        println!("{} on {} [{:.1?}]", row.path(), row.cores_text(), start.elapsed());
        print!("{}", outcome.text(row, !options.quick));
        println!("{}", comparison.add(row, &outcome, &old));
        outcomes.push(outcome);
    }
    if !options.quick {
        print!("{}", outcome::misses(&rows, &outcomes));
    }
    if against.is_some() {
        print!("{comparison}");
    }
    println!("{} rows in {:.0?}", rows.len(), start.elapsed());

    let failures: Vec<_> = outcomes.iter().flat_map(Outcome::failures).collect();
    if options.write {
        page::write(outcomes.into_iter().chain(kept).collect())?;
    }
    ensure!(failures.is_empty(), "some runs failed:\n{}", failures.join("\n"));
    Ok(())
}

/// Runs the programs in turn. Returns the outcomes of this build and of the old one.
fn run(row: &Row, rounds: usize, against: Option<&Path>) -> (Outcome, Outcome) {
    let mut outcomes = [Outcome::new(row), Outcome::new(row)];
    let build = |program: &Program| usize::from(program.old.is_some());
    for round in 0..if row.once { 1 } else { rounds * servers::runs_per_round(row) } {
        let mut programs = order(row, round, against);
        programs.retain(|program| !outcomes[build(program)].has_failed(program.contender));
        for (program, run) in programs.iter().zip(measure::run(row, &programs)) {
            outcomes[build(program)].record(program.contender, run);
        }
    }
    outcomes.into()
}

/// Each round starts with a different contender. Twins run side by side, and take turns to go first.
fn order<'a>(row: &Row, round: usize, against: Option<&'a Path>) -> Vec<Program<'a>> {
    let contenders = row.contenders.iter().cycle().skip(round).take(row.contenders.len());
    let builds = |&contender: &Contender| {
        let twin = against.filter(|_| contender.is_vstd()).map(Some);
        let mut builds = [Some(None), twin];
        builds.rotate_left(round % 2);
        builds.into_iter().flatten().map(move |old| Program { contender, old })
    };
    contenders.flat_map(builds).collect()
}

fn list(row: &Row, against: Option<&Path>) {
    println!("{} on {}: {}", row.path(), row.cores_text(), row.title);
    for program in order(row, 0, against) {
        println!("    {:?}", program.command(row));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_vstd_has_a_twin_and_the_two_take_turns() {
        let row = Row::new("yield", "", "", 1, 0).with(&[Contender::Vstd, Contender::Std]);
        let programs = |round| {
            let order = order(&row, round, Some(Path::new("old"))).into_iter();
            let paths = order.map(|program| PathBuf::from(program.command(&row).get_program()));
            paths.collect::<Vec<_>>()
        };
        let [new, std] = ["on-vstd", "on-std"].map(|name| toolchains::output_dir().join(name));
        let old = Path::new("old/on-vstd");
        assert_eq!(programs(0), [&new, old, &std]);
        assert_eq!(programs(1), [&std, old, &new]);
    }
}
