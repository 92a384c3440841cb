//! A profile, as the process has sent it.

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::text::plain;

#[derive(Deserialize)]
pub struct Samples {
    version: u32,
    pub duration_us: u64,
    pub rows: Vec<Row>,
    frames: Vec<Frame>,
}

#[derive(Deserialize)]
pub struct Row {
    pub time_us: u64,
    name: Option<String>,
    spawned_at: Option<String>,
    wait: Option<String>,
    stack: Vec<usize>,
}

#[derive(Deserialize)]
struct Frame {
    address: String,
    function: Option<String>,
}

impl Samples {
    pub fn parse(json: &str) -> Result<Samples> {
        let samples: Samples = serde_json::from_str(json)?;
        ensure!(samples.version <= crate::FORMAT_VERSION, "its format is {}", samples.version);
        let mut indices = samples.rows.iter().flat_map(|row| &row.stack);
        ensure!(indices.all(|&index| index < samples.frames.len()), "it lacks a frame");
        Ok(samples)
    }

    /// From the root up: the spawn site, the thread's name, the functions, and the kind of wait.
    pub fn labels(&self, row: &Row) -> impl Iterator<Item = String> {
        let site = row.spawned_at.as_ref().map(|place| format!("spawned at {place}"));
        let name = row.name.as_ref().map(|name| format!("{name:?}"));
        let frames = row.stack.iter().rev().map(|&index| &self.frames[index]);
        let functions = frames.map(|it| it.function.as_ref().unwrap_or(&it.address).clone());
        let end = match &row.wait {
            Some(kind) => Some(format!("[{kind}]")),
            None => row.stack.is_empty().then(|| "[no stack]".to_owned()),
        };
        site.into_iter().chain(name).chain(functions).chain(end).map(|label| plain(&label))
    }
}
