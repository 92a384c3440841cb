//! A profile's top rows, as text.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt::{self, Display, Formatter};
use std::hash::Hash;
use std::time::Duration;

use super::report::{Measure, Profile, ProfileRow};
use crate::observe::stack::Frame;
use crate::observe::text::{Plain, span};

const LISTED_ROWS: usize = 10;
const LISTED_FRAMES: usize = 4;

/// The innermost of the user's frames, or of any if none is the user's.
fn telling_frames(row: &ProfileRow) -> impl Iterator<Item = &Frame> {
    let frames = row.stack.frames();
    let has_users = frames.iter().any(|frame| frame.is_user);
    frames.iter().filter(move |frame| frame.is_user == has_users).take(LISTED_FRAMES)
}

impl Profile {
    /// Takes the rows with the same `key` together, and has `describe` name each lot by its longest row.
    fn write_table<'a, K: Hash + Eq>(
        &'a self,
        f: &mut Formatter<'_>,
        heading: &str,
        key: impl Fn(&'a ProfileRow) -> K,
        describe: impl Fn(&mut Formatter<'_>, &ProfileRow) -> fmt::Result,
    ) -> fmt::Result {
        let mut lots = HashMap::new();
        for (index, row) in self.rows.iter().enumerate() {
            lots.entry(key(row)).or_insert((Duration::ZERO, index)).0 += row.time;
        }
        let mut lots: Vec<_> = lots.into_values().collect();
        lots.sort_by_key(|&(time, first)| (Reverse(time), first));

        writeln!(f, "\nby {heading}")?;
        let total = self.total();
        let is_notable = |lot: &&(Duration, usize)| lot.0 >= total / 2000;
        let listed = lots.iter().take(LISTED_ROWS).take_while(is_notable).count();
        for &(time, first) in &lots[..listed] {
            let share = 100.0 * time.div_duration_f64(total);
            write!(f, "{share:6.1}% {:>14}  ", span(time).to_string())?;
            describe(f, &self.rows[first])?;
            writeln!(f)?;
        }
        match lots.len() - listed {
            0 => Ok(()),
            rest => writeln!(f, "{:24}and {rest} more", ""),
        }
    }

    fn write_stacks(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let key = |row| {
            // A function computes on many lines, and the row shows a busy one.
            let place = |(depth, frame): (usize, &Frame)| match &frame.function {
                Some(_) if depth == 0 && self.measure == Measure::Cpu => {
                    (frame.function.clone(), 0)
                }
                _ => (frame.function.clone(), frame.line.map_or(frame.address, |it| it as usize)),
            };
            let places: Vec<_> = telling_frames(row).enumerate().map(place).collect();
            let name = row.name.as_ref().filter(|_| places.is_empty());
            (row.wait, places, name)
        };
        self.write_table(f, "stack", key, |f, row| {
            row.wait.map_or(Ok(()), |kind| write!(f, "{kind} in "))?;
            let mut frames = telling_frames(row);
            match (frames.next(), &row.name) {
                (Some(frame), _) => frame.fmt(f)?,
                (None, Some(name)) => write!(f, "{name:?} (no stack)")?,
                (None, None) => f.write_str("an unnamed thread (no stack)")?,
            }
            frames.try_for_each(|frame| write!(f, "\n{:26}from {frame}", ""))
        })
    }
}

impl Display for Profile {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (measure, unit) = match self.measure {
            Measure::Cpu => ("CPU", "cores"),
            Measure::Waiting => ("waiting", "threads"),
        };
        let (total, duration) = (self.total(), self.duration);
        write!(f, "vstd profile: {} of {measure} time in {}", span(total), span(duration))?;
        if total.is_zero() {
            return writeln!(f);
        }
        writeln!(f, ", or {:.1} {unit} on average", total.div_duration_f64(duration))?;

        self.write_stacks(f)?;
        self.write_table(
            f,
            "thread name",
            |row| &row.name,
            |f, row| match &row.name {
                Some(name) => write!(f, "{name:?}"),
                None => f.write_str("(no name)"),
            },
        )?;
        self.write_table(
            f,
            "spawn site",
            |row| row.spawned_at,
            |f, row| match row.spawned_at {
                Some(place) => Plain(&place.to_string()).fmt(f),
                None => f.write_str("(not spawned by vstd)"),
            },
        )
    }
}
