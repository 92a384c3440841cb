//! A profile as a flame graph.

use anyhow::Result;
use inferno::flamegraph::color::{BasicPalette, Palette};
use inferno::flamegraph::{self, Options, TextTruncateDirection};

use super::samples::{Row, Samples};

pub fn draw(samples: &Samples, title: &str, is_waiting: bool) -> Result<Vec<u8>> {
    let line = |row: &Row| {
        // A semicolon would start another frame.
        let labels: Vec<_> = samples.labels(row).map(|it| it.replace(';', "\\u{3b}")).collect();
        format!("{} {}", labels.join(";"), row.time_us)
    };
    let mut lines: Vec<_> = samples.rows.iter().filter(|row| row.time_us > 0).map(line).collect();
    if lines.is_empty() {
        lines.push("[no time was sampled] 1".to_owned());
    }

    let mut options = Options::default();
    options.title = title.to_owned();
    (options.count_name, options.factor) = ("ms".to_owned(), 1e-3);
    options.colors = Palette::Basic(if is_waiting { BasicPalette::Io } else { BasicPalette::Hot });
    options.text_truncate_direction = TextTruncateDirection::Left;
    options.deterministic = true;
    let mut svg = Vec::new();
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), &mut svg)?;
    Ok(svg)
}
