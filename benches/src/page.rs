//! Rewrites the generated parts of docs/performance.md.

use crate::outcome::{Outcome, number};
use crate::row::Row;
use crate::toolchains::{self, output_dir, source_dir};
use crate::{chart, rows};
use anyhow::{Context, Result};
use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

fn samples_path() -> PathBuf {
    output_dir().join("samples.json")
}

pub fn last_written() -> Result<Vec<Outcome>> {
    let samples =
        fs::read(samples_path()).context("--write with a filter needs a whole run first")?;
    Ok(serde_json::from_slice(&samples)?)
}

/// Where a row has several outcomes, the first counts.
pub fn write(outcomes: Vec<Outcome>) -> Result<()> {
    let rows = rows::all();
    let measured = |row| Some((row, outcomes.iter().find(|outcome| outcome.is_of(row))?));
    let results: Vec<(&Row, _)> = rows.iter().filter_map(measured).collect();
    let samples: Vec<_> = results.iter().map(|(_, outcome)| outcome).collect();
    fs::write(samples_path(), serde_json::to_vec(&samples)?)?;

    let docs = source_dir().join("../docs");
    let mut page = fs::read_to_string(docs.join("performance.md"))?;
    let picture = "![vstd's cost over its peers', row by row](performance.svg)";
    replace(&mut page, "overview", &format!("{}\n\n{picture}\n", toolchains::describe()?))?;
    for (group, _) in rows::GROUPS {
        let results: Vec<_> =
            results.iter().copied().filter(|(row, _)| row.group == group).collect();
        replace(&mut page, group, &table(&results))?;
    }
    fs::write(docs.join("performance.svg"), chart::draw(&results))?;
    Ok(fs::write(docs.join("performance.md"), page)?)
}

fn replace(page: &mut String, name: &str, text: &str) -> Result<()> {
    let (begin, end) = (format!("<!-- begin {name} -->\n"), format!("<!-- end {name} -->"));
    let markers = page.find(&begin).zip(page.find(&end));
    let (from, to) = markers.with_context(|| format!("the page has no markers for `{name}`"))?;
    page.replace_range(from + begin.len()..to, &format!("\n{text}\n"));
    Ok(())
}

fn table(results: &[(&Row, &Outcome)]) -> String {
    let columns: BTreeSet<_> =
        results.iter().flat_map(|(_, outcome)| outcome.contenders()).collect();
    let has_goals = results.iter().flat_map(|(row, _)| &row.figures).any(|f| !f.goals.is_empty());
    let line = |first: [&str; 3], cells: Vec<String>, last: &str| {
        let last = if has_goals { format!(" {last} |") } else { String::new() };
        format!("| {} | {} |{last}\n", first.join(" | "), cells.join(" | "))
    };
    let names = columns.iter().map(ToString::to_string).collect();
    let mut table = line(["Work", "Cores", "Unit"], names, "Ratio");
    table += &line(["---", "--:", "---"], vec!["--:".to_owned(); columns.len()], "---");
    for (row, outcome) in results {
        for (index, figure) in row.figures.iter().enumerate() {
            let cell = |&contender| match outcome.summary(contender, index) {
                Some(s) => format!("{} {}", number(s.median), s.spread_text()).trim().to_owned(),
                None if outcome.has_failed(contender) => "failed".to_owned(),
                None => String::new(),
            };
            let verdicts = outcome.verdicts(row, index);
            let verdicts: Vec<_> = verdicts.iter().map(|v| format!("{}: {v}", v.subject)).collect();
            let cores = row.cores.to_string();
            let (title, cores) = if index == 0 { (&*row.title, &*cores) } else { ("", "") };
            let cells = columns.iter().map(cell).collect();
            table += &line([title, cores, figure.metric.unit()], cells, &verdicts.join("<br>"));
        }
    }
    table
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_page_has_a_place_for_every_group() {
        let mut page = fs::read_to_string(source_dir().join("../docs/performance.md")).unwrap();
        for (group, _) in rows::GROUPS {
            replace(&mut page, group, "stale").unwrap();
            replace(&mut page, group, "fresh table").unwrap();
        }
        assert_eq!(page.matches("fresh table").count(), rows::GROUPS.len());
        assert!(!page.contains("\nstale"));
    }
}
