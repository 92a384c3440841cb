//! The samples of one row, and how they compare with its goals.

use crate::contender::Contender;
use crate::row::{Baseline, Row};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::ops::Range;

#[derive(Serialize, Deserialize)]
pub struct Outcome {
    path: String,
    cores: usize,
    /// Each round's value of each figure, or why a round failed.
    runs: BTreeMap<Contender, Result<Vec<Vec<f64>>, String>>,
}

pub struct Summary {
    pub median: f64,
    /// From the lowest round to the highest, if there were several.
    range: Option<Range<f64>>,
}

/// One of vstd's costs over a baseline.
pub struct Ratio {
    pub value: f64,
    pub baseline: String,
    /// From vstd's best round over the baseline's worst, to its worst over the baseline's best.
    noise: Range<f64>,
    of_a_peer: bool,
}

pub struct Verdict {
    pub subject: Contender,
    pub ratio: Option<Ratio>,
    pub target: Option<f64>,
    ceiling: Option<(f64, Ratio)>,
}

impl Outcome {
    pub fn new(row: &Row) -> Outcome {
        Outcome { path: row.path(), cores: row.cores, runs: BTreeMap::new() }
    }

    pub fn is_of(&self, row: &Row) -> bool {
        self.cores == row.cores && self.path == row.path()
    }

    pub fn record(&mut self, contender: Contender, run: Result<Vec<f64>>) {
        match (self.runs.entry(contender).or_insert(Ok(vec![])), run) {
            (Ok(rounds), Ok(values)) => rounds.push(values),
            (runs, Err(error)) => *runs = Err(format!("{error:#}")),
            (Err(_), Ok(_)) => {}
        }
    }

    pub fn contenders(&self) -> impl Iterator<Item = Contender> {
        self.runs.keys().copied()
    }

    pub fn has_failed(&self, contender: Contender) -> bool {
        self.runs.get(&contender).is_some_and(Result::is_err)
    }

    pub fn failures(&self) -> impl Iterator<Item = String> {
        self.runs.iter().filter_map(|(contender, runs)| {
            Some(format!("{} on {}, {contender}: {}", self.path, self.cores, runs.as_ref().err()?))
        })
    }

    pub fn summary(&self, contender: Contender, figure: usize) -> Option<Summary> {
        let rounds = self.runs.get(&contender)?.as_ref().ok()?;
        let mut values: Vec<_> = rounds.iter().map(|round| round[figure]).collect();
        values.sort_by(f64::total_cmp);
        let last = values.len() - 1;
        let median = values[last / 2].midpoint(values[last.div_ceil(2)]);
        Some(Summary { median, range: (last > 0).then(|| values[0]..values[last]) })
    }

    /// The lowest median among the programs that `admit` accepts.
    pub fn cheapest(
        &self,
        figure: usize,
        admit: impl Fn(Contender) -> bool,
    ) -> Option<(f64, Contender)> {
        let admitted = self.contenders().filter(|&it| admit(it));
        let costs = admitted.filter_map(|it| Some((self.summary(it, figure)?.median, it)));
        costs.min_by(|a, b| a.0.total_cmp(&b.0))
    }

    pub fn ratio(&self, subject: Contender, figure: usize, baseline: Baseline) -> Option<Ratio> {
        let (theirs, name) = match baseline {
            Baseline::Limit(limit) => (Summary { median: limit, range: None }, number(limit)),
            _ => {
                let (_, peer) = self.cheapest(figure, |peer| baseline.admits(peer))?;
                (self.summary(peer, figure)?, peer.to_string())
            }
        };
        let ours = self.summary(subject, figure)?;
        let [above, below] =
            [&ours, &theirs].map(|it| it.range.clone().unwrap_or(it.median..it.median));
        Some(Ratio {
            value: ours.median / theirs.median,
            baseline: name,
            noise: above.start / below.end..above.end / below.start,
            of_a_peer: !matches!(baseline, Baseline::Limit(_)),
        })
    }

    /// A peer that was never run leaves nothing to judge.
    fn has_tried(&self, baseline: Baseline) -> bool {
        matches!(baseline, Baseline::Limit(_)) || self.contenders().any(|it| baseline.admits(it))
    }

    pub fn verdicts(&self, row: &Row, figure: usize) -> Vec<Verdict> {
        let mut verdicts = Vec::new();
        for goal in row.figures[figure].goals.iter().filter(|goal| self.has_tried(goal.against)) {
            for subject in self.contenders().filter(|&subject| goal.subject.includes(subject)) {
                let ratio = |baseline| self.ratio(subject, figure, baseline);
                let ceiling =
                    goal.ceiling.and_then(|(most, against)| Some((most, ratio(against)?)));
                let (ratio, target) = (ratio(goal.against), goal.target);
                verdicts.push(Verdict { subject, ratio, target, ceiling });
            }
        }
        verdicts
    }

    /// A line for each program, and then one for each verdict.
    pub fn text(&self, row: &Row, with_figures: bool) -> String {
        let mut text = String::new();
        let figures = if with_figures { &row.figures[..] } else { &[] };
        for (contender, runs) in &self.runs {
            let mut line = format!("  {contender:14}");
            match runs {
                Err(error) => line += &format!("FAILED: {error}"),
                Ok(_) if figures.is_empty() => line += "ok",
                Ok(_) => {}
            }
            for (index, figure) in figures.iter().enumerate() {
                if let Some(summary) = self.summary(*contender, index) {
                    let (median, unit) = (number(summary.median), figure.metric.unit());
                    write!(line, "{median:>11} {unit} {:6}", summary.spread_text()).unwrap();
                }
            }
            writeln!(text, "{}", line.trim_end()).unwrap();
        }
        for (index, figure) in figures.iter().enumerate() {
            for verdict in self.verdicts(row, index).iter().filter(|v| v.ratio.is_some()) {
                writeln!(text, "  = {}, {}: {verdict}", verdict.subject, figure.metric.unit())
                    .unwrap();
            }
        }
        text
    }
}

impl Summary {
    /// Half the range, as a share of the median.
    pub fn spread_text(&self) -> String {
        let percent = |range: &Range<f64>| (range.end - range.start) / 2.0 / self.median * 100.0;
        self.range.as_ref().map_or_default(|range| format!("±{:.0}%", percent(range)))
    }
}

impl Ratio {
    /// Whether the rounds do not show which of the two costs less.
    pub fn is_tie(&self) -> bool {
        self.of_a_peer && self.noise.contains(&1.0)
    }

    pub fn tie_text(&self) -> &'static str {
        if self.is_tie() { " (a tie)" } else { "" }
    }

    fn judge(&self, most: f64) -> String {
        let word = if self.value <= most { "met" } else { "MISSED" };
        let doubt = if self.noise.contains(&most) { " within the noise" } else { "" };
        format!("{most} {word}{doubt}")
    }
}

impl fmt::Display for Ratio {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let decimals = if self.value < 0.1 { 3 } else { 2 };
        write!(f, "{:.decimals$} of {}{}", self.value, self.baseline, self.tie_text())
    }
}

impl Verdict {
    fn meets_ceiling(&self) -> Option<bool> {
        self.ceiling.as_ref().map(|(most, ratio)| ratio.value <= *most)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Some(ratio) = &self.ratio else { return f.write_str("a run failed") };
        write!(f, "{ratio}")?;
        if let Some(target) = self.target {
            write!(f, ", target {}", ratio.judge(target))?;
        }
        if let Some((most, of)) = &self.ceiling {
            write!(f, ", ceiling {}", of.judge(*most))?;
            if of.baseline != ratio.baseline {
                write!(f, " ({of})")?;
            }
        }
        Ok(())
    }
}

/// What missed a goal or lost to a peer, the worst first.
pub fn misses(rows: &[Row], outcomes: &[Outcome]) -> String {
    let mut misses = Vec::new();
    for (row, outcome) in rows.iter().zip(outcomes) {
        for (index, figure) in row.figures.iter().enumerate() {
            for verdict in outcome.verdicts(row, index) {
                let Some(ratio) = &verdict.ratio else { continue };
                let gap = ratio.value / verdict.target.unwrap_or(1.0);
                if gap > 1.0 || verdict.meets_ceiling() == Some(false) {
                    let (path, cores, unit) = (row.path(), row.cores_text(), figure.metric.unit());
                    let subject = verdict.subject;
                    misses.push((
                        gap,
                        format!("  {path} on {cores}, {subject}, {unit}: {verdict}\n"),
                    ));
                }
            }
        }
    }
    misses.sort_by(|a, b| b.0.total_cmp(&a.0));
    let heading = format!("Missed or lost, the worst first: {}\n", misses.len());
    misses.into_iter().fold(heading, |text, (_, line)| text + &line)
}

/// At least three significant digits, with commas between thousands.
pub fn number(value: f64) -> String {
    if value < 99.95 && value.fract() != 0.0 {
        let decimals = (2.0 - value.abs().log10().floor()).clamp(1.0, 4.0) as usize;
        return format!("{value:.decimals$}");
    }
    let mut digits = format!("{value:.0}");
    for comma in (1..digits.len().saturating_sub(2)).rev().step_by(3) {
        digits.insert(comma, ',');
    }
    digits
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::contender::Contender::*;
    use crate::row::{Goal, Metric};

    #[test]
    fn verdicts_compare_medians_with_the_right_peer() {
        let goal = Goal::new(Vstd, Baseline::Best).target(0.5).ceiling(1.0, Baseline::Peer(Tokio));
        let row = Row::new("yield", "", "", 1, 0).figure(Metric::Time, [goal]);
        let mut outcome = Outcome::new(&row);
        let runs = [(Vstd, 39.0), (Vstd, 30.0), (Vstd, 29.0), (VstdPlatform, 2.0), (Go, 40.0)];
        for (contender, cost) in runs.into_iter().chain([(Tokio, 90.0), (TokioCurrent, 60.0)]) {
            outcome.record(contender, Ok(vec![cost]));
        }
        outcome.record(May, Ok(vec![3.0]));
        outcome.record(May, Err(anyhow::anyhow!("wrong result")));
        let verdicts: Vec<_> = outcome.verdicts(&row, 0).iter().map(Verdict::to_string).collect();
        assert_eq!(
            verdicts,
            ["0.75 of go, target 0.5 MISSED, ceiling 1 met (0.50 of tokio-current)"]
        );
    }

    /// The verdicts on rounds of vstd and of Go, where `None` is a failure.
    fn against_go(ours: &[f64], theirs: &[Option<f64>]) -> Vec<String> {
        let goal = Goal::new(Vstd, Baseline::Peer(Go)).target(0.5);
        let row = Row::new("yield", "", "", 1, 0).figure(Metric::Time, [goal]);
        let mut outcome = Outcome::new(&row);
        ours.iter().for_each(|&cost| outcome.record(Vstd, Ok(vec![cost])));
        for cost in theirs {
            outcome.record(Go, cost.map(|cost| vec![cost]).ok_or(anyhow::anyhow!("wrong result")));
        }
        outcome.verdicts(&row, 0).iter().map(Verdict::to_string).collect()
    }

    #[test]
    fn a_margin_inside_the_spread_is_called_so() {
        let go = [90.0, 100.0, 110.0].map(Some);
        assert_eq!(against_go(&[39.0, 40.0, 41.0], &go), ["0.40 of go, target 0.5 met"]);
        assert_eq!(
            against_go(&[47.0, 48.0, 49.0], &go),
            ["0.48 of go, target 0.5 met within the noise"]
        );
        assert_eq!(against_go(&[94.0, 95.0, 96.0], &go), ["0.95 of go (a tie), target 0.5 MISSED"]);
    }

    #[test]
    fn a_peer_that_is_not_run_has_not_failed() {
        assert!(against_go(&[1.0], &[]).is_empty());
        assert_eq!(against_go(&[1.0], &[None]), ["a run failed"]);
    }

    #[test]
    fn numbers_keep_three_digits() {
        let texts = [0.0456, 2.5, 43.21, 100.4, 1000.0, 1_234_567.8].map(number);
        assert_eq!(texts, ["0.0456", "2.50", "43.2", "100", "1,000", "1,234,568"]);
    }
}
