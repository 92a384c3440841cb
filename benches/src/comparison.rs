//! Compares this build of vstd with an old one, measured in the same run.

use crate::outcome::{Outcome, number};
use crate::row::{Metric, Row};
use anyhow::{Result, ensure};
use std::fmt;
use std::path::Path;

/// A figure is listed if it is worse by more than this share.
const TOLERANCE: f64 = 0.05;

#[derive(Default)]
pub struct Comparison {
    figures: usize,
    /// Each with its cost over the old build's.
    worse: Vec<(f64, String)>,
    /// An old build may lack a workload, so these are listed and do not fail the run.
    old_failures: Vec<String>,
}

/// Fails at once if `folder` lacks a program that the rows need.
pub fn check_twins(rows: &[Row], folder: &Path) -> Result<()> {
    for contender in rows.iter().flat_map(|row| &row.contenders).filter(|it| it.is_vstd()) {
        let twin = folder.join(contender.binary());
        ensure!(twin.is_file(), "{} is missing: build it, or use --peers", twin.display());
    }
    Ok(())
}

impl Comparison {
    /// Returns a line for each figure that both builds have.
    pub fn add(&mut self, row: &Row, new: &Outcome, old: &Outcome) -> String {
        self.old_failures.extend(old.failures());
        let mut text = String::new();
        for contender in old.contenders() {
            for (index, figure) in row.figures.iter().enumerate() {
                let summaries = new.summary(contender, index).zip(old.summary(contender, index));
                let Some((new, old)) = summaries else { continue };
                let (ratio, unit) = (new.median / old.median, figure.metric.unit());
                let [new, old] = [new, old].map(|it| {
                    format!("{} {}", number(it.median), it.spread_text()).trim_end().to_owned()
                });
                let line = format!("{contender}, {unit}: new/old {ratio:.2} ({new} over {old})");
                text += &format!("  = {line}\n");
                self.figures += 1;
                let cost = if figure.metric == Metric::Rate { ratio.recip() } else { ratio };
                if cost > 1.0 + TOLERANCE {
                    let (path, cores) = (row.path(), row.cores_text());
                    self.worse.push((cost, format!("{path} on {cores}, {line}")));
                }
            }
        }
        self.worse.sort_by(|a, b| b.0.total_cmp(&a.0));
        text
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (percent, worse, all) = (TOLERANCE * 100.0, self.worse.len(), self.figures);
        writeln!(
            f,
            "Over {percent:.0}% worse than the old build, the worst first: {worse} of {all}"
        )?;
        self.worse.iter().try_for_each(|(_, line)| writeln!(f, "  {line}"))?;
        if !self.old_failures.is_empty() {
            writeln!(f, "Not compared, since the old build failed: {}", self.old_failures.len())?;
        }
        self.old_failures.iter().try_for_each(|line| writeln!(f, "  {line}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::contender::Contender::*;

    #[test]
    fn higher_costs_lower_rates_and_old_failures_are_listed() {
        let row = Row::new("echo", "", "", 1, 0).figure(Metric::Cpu, []).figure(Metric::Rate, []);
        let row = Row { group: "echo", ..row };
        let (mut new, mut old) = (Outcome::new(&row), Outcome::new(&row));
        for (contender, values) in
            [(VstdUring, [106.0, 150.0]), (VstdEpoll, [104.0, 80.0]), (Vstd, [50.0, 97.0])]
        {
            new.record(contender, Ok(values.into()));
            old.record(contender, Ok(vec![100.0, 100.0]));
        }
        new.record(VstdPlatform, Ok(vec![900.0, 1.0]));
        old.record(VstdPlatform, Err(anyhow::anyhow!("no result")));

        let mut comparison = Comparison::default();
        assert_eq!(comparison.add(&row, &new, &old).lines().count(), 6);
        let expected = [
            "Over 5% worse than the old build, the worst first: 2 of 6",
            "  echo/echo on 1 core, vstd-epoll, requests/s: new/old 0.80 (80 over 100)",
            "  echo/echo on 1 core, vstd-uring, CPU µs: new/old 1.06 (106 over 100)",
            "Not compared, since the old build failed: 1",
            "  echo/echo on 1, vstd-platform: no result",
        ];
        assert_eq!(comparison.to_string().lines().collect::<Vec<_>>(), expected);
    }
}
