//! Draws each ratio as a bar on a logarithmic axis, so that a loss is as long as an equal win.

use crate::contender::Contender::{self, *};
use crate::outcome::{Outcome, Verdict};
use crate::row::Row;
use crate::rows::GROUPS;
use html_escape::encode_text;

const LABELS: f64 = 370.0;
const PANEL: f64 = 410.0;
const WIDTH: f64 = LABELS + 2.0 * PANEL;
/// The width of the bar for a factor of two, and the most such factors that a bar shows.
const DOUBLING: f64 = 26.0;
const DOUBLINGS: f64 = 4.0;
const LINE: f64 = 17.0;

const STYLE: &str = "text{font:12px sans-serif;fill:#222}.head{font-weight:bold;font-size:13px}\
    .note{fill:#666;font-size:11px}.middle{text-anchor:middle}.win{fill:#2b7bba}.loss{fill:#d9581e}\
    .grid{fill:#e4e4e4}.even{fill:#777}";

/// A line of the chart: its label, and its verdict on one core and on two.
type Line = (String, [Option<Verdict>; 2]);

struct Canvas {
    svg: String,
    /// The baseline of the current line.
    y: f64,
}

pub fn draw(results: &[(&Row, &Outcome)]) -> String {
    let mut canvas = Canvas { svg: String::new(), y: 22.0 };
    canvas.text(10.0, "head", "vstd's cost over its peer's, in the same run");
    canvas.y += LINE;
    let legend = "Blue, to the left: vstd costs less. Orange, to the right: it costs more. \
        Grey: a tie, within the noise. Bars stop at a factor of 16.";
    canvas.text(10.0, "note", legend);
    for (group, heading) in GROUPS {
        let lines = lines(results.iter().filter(|(row, _)| row.group == group));
        if !lines.is_empty() {
            canvas.group(heading, &lines);
        }
    }
    let Canvas { svg, y } = canvas;
    let height = y + LINE;
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {WIDTH} {height}\">\n\
         <style>{STYLE}</style>\n<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{svg}</svg>\n"
    )
}

fn lines<'a>(results: impl Iterator<Item = &'a (&'a Row, &'a Outcome)>) -> Vec<Line> {
    let mut lines: Vec<Line> = Vec::new();
    for (row, outcome) in results {
        for index in 0..row.figures.len() {
            let verdicts = outcome.verdicts(row, index).into_iter();
            for verdict in
                verdicts.filter(|verdict| !matches!(verdict.subject, VstdPlatform | VstdIntercept))
            {
                let label = label(row, index, verdict.subject);
                let place = lines.iter().position(|line| line.0 == label).unwrap_or(lines.len());
                if place == lines.len() {
                    lines.push((label, [None, None]));
                }
                lines[place].1[row.cores - 1] = Some(verdict);
            }
        }
    }
    lines
}

fn label(row: &Row, figure: usize, subject: Contender) -> String {
    let unit = (row.figures.len() > 1).then(|| row.figures[figure].metric.unit());
    let setting = match subject {
        VstdUring => Some("io_uring"),
        VstdEpoll => Some("epoll"),
        VstdMprotect => Some("mprotect guards"),
        _ => None,
    };
    [Some(&*row.title), unit, setting].into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

/// Where a ratio falls in a panel.
fn x(panel: usize, ratio: f64) -> f64 {
    let doublings = DOUBLINGS + ratio.log2().clamp(-DOUBLINGS, DOUBLINGS);
    LABELS + panel as f64 * PANEL + doublings * DOUBLING
}

impl Canvas {
    fn text(&mut self, x: f64, class: &str, text: &str) {
        let (y, text) = (self.y, encode_text(text));
        self.svg += &format!("<text x=\"{x:.1}\" y=\"{y}\" class=\"{class}\">{text}</text>\n");
    }

    /// A rectangle that starts `rise` above the baseline.
    fn rect(&mut self, class: &str, (left, right): (f64, f64), rise: f64, height: f64) {
        let (x, y, width) = (left.min(right), self.y - rise, (right - left).abs());
        self.svg += &format!(
            "<rect x=\"{x:.1}\" y=\"{y}\" width=\"{width:.1}\" height=\"{height}\" class=\"{class}\"/>\n"
        );
    }

    fn group(&mut self, heading: &str, lines: &[Line]) {
        self.y += 2.0 * LINE;
        self.text(10.0, "head", heading);
        for (panel, cores) in ["1 core", "2 cores"].into_iter().enumerate() {
            self.text(x(panel, f64::MAX) + 16.0, "head", cores);
            for (ratio, name) in
                [(0.0625, "1/16"), (0.25, "1/4"), (1.0, "1"), (4.0, "4"), (16.0, "16")]
            {
                let (x, class) = (x(panel, ratio), if name == "1" { "even" } else { "grid" });
                self.text(x, "note middle", name);
                self.rect(class, (x - 0.5, x + 0.5), -4.0, lines.len() as f64 * LINE);
            }
        }
        for (label, verdicts) in lines {
            self.y += LINE;
            self.text(10.0, "", label);
            for (panel, verdict) in verdicts.iter().enumerate() {
                verdict.iter().for_each(|verdict| self.bar(panel, verdict));
            }
        }
    }

    fn bar(&mut self, panel: usize, verdict: &Verdict) {
        let beside = x(panel, f64::MAX) + 16.0;
        let Some(ratio) = &verdict.ratio else {
            return self.text(beside, "head loss", "a run failed");
        };
        let side = if ratio.value <= 1.0 { "win" } else { "loss" };
        let class = if ratio.is_tie() { "even" } else { side };
        self.rect(class, (x(panel, 1.0), x(panel, ratio.value)), 10.0, 11.0);
        self.text(beside, "", &ratio.to_string());
    }
}
