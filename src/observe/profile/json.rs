//! A profile as JSON.

use std::collections::HashMap;

use super::report::{Measure, Profile, ProfileRow};
use crate::observe::json::{Array, FORMAT_VERSION, Json, Object};

impl Profile {
    /// The profile as one JSON object, in which rows refer to frames that they share.
    #[must_use]
    pub fn to_json(&self) -> String {
        let (mut indices, mut frames, mut rows) = (HashMap::new(), Vec::new(), Vec::new());
        for row in &self.rows {
            let stack = row.stack.frames().iter().map(|frame| {
                *indices.entry((frame.address, &frame.function, frame.line)).or_insert_with(|| {
                    frames.push(frame);
                    frames.len() - 1
                })
            });
            rows.push(Entry(row, stack.collect()));
        }
        let measure = match self.measure {
            Measure::Cpu => "cpu",
            Measure::Waiting => "waiting",
        };
        Object(&[
            ("format", &"vstd-profile"),
            ("version", &FORMAT_VERSION),
            ("measure", &measure),
            ("duration_us", &self.duration),
            ("rows", &Array(rows.iter())),
            ("frames", &Array(frames.iter())),
        ])
        .json()
    }
}

/// A row, and the indices of its frames.
struct Entry<'a>(&'a ProfileRow, Vec<usize>);

impl Json for Entry<'_> {
    fn write(&self, out: &mut String) {
        let Entry(row, stack) = self;
        Object(&[
            ("time_us", &row.time),
            ("name", &row.name),
            ("spawned_at", &row.spawned_at),
            ("wait", &row.wait),
            ("stack", &Array(stack.iter())),
        ])
        .write(out);
    }
}
