//! `vstd show`: prints a dump that was saved as JSON. Fields are shown under their own keys, so
//! none is left out, whichever release wrote them.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::FORMAT_VERSION;
use crate::text::{self, plain, span};

type Fields = Map<String, Value>;

#[derive(Deserialize)]
struct Header {
    format: String,
    version: u32,
}

#[derive(Deserialize)]
struct Dump {
    #[serde(default)]
    deadlocks: Vec<Vec<u64>>,
    stats: Fields,
    threads: Vec<Thread>,
    stacks: Vec<Vec<Frame>>,
    scopes: Vec<Fields>,
    carriers: Vec<Fields>,
}

#[derive(Deserialize)]
struct Thread {
    id: u64,
    name: Option<String>,
    wait: Option<Fields>,
    stack: Option<usize>,
    #[serde(flatten)]
    rest: Fields,
}

#[derive(Deserialize)]
struct Frame {
    address: String,
    function: Option<String>,
    file: Option<String>,
    line: Option<u32>,
}

/// Those that apply, as "key value, key value".
fn listed(fields: &Fields) -> String {
    let show = |(key, value): (&String, &Value)| match (key.strip_suffix("_us"), value) {
        (_, Value::Null) => None,
        (Some(key), Value::Number(time)) => Some(format!("{key} {}", span(time.as_f64()?))),
        (_, Value::String(text)) => Some(format!("{key} {text}")),
        _ => Some(format!("{key} {value}")),
    };
    plain(&fields.iter().filter_map(show).collect::<Vec<_>>().join(", "))
}

fn read(file: &Path) -> Result<Dump> {
    let json = fs::read(file).with_context(|| format!("cannot read {file:?}"))?;
    let advice = || format!("{file:?} is not a dump from `vstd dump --format json`");
    let Header { format, version } = serde_json::from_slice(&json).with_context(advice)?;
    ensure!(format == "vstd-dump", advice());
    ensure!(
        version <= FORMAT_VERSION,
        "{file:?} has format {version}, which this command is too old for: install a newer one"
    );
    serde_json::from_slice(&json).with_context(advice)
}

pub fn run(file: &Path) -> Result<()> {
    let dump = read(file)?;
    let mut out = BufWriter::new(io::stdout().lock());
    for cycle in &dump.deadlocks {
        let ids = cycle.iter().chain(cycle.first()).map(|&id| text::thread(id, None));
        writeln!(out, "deadlock: {}", ids.collect::<Vec<_>>().join(" waits for "))?;
    }
    writeln!(out, "{}", listed(&dump.stats))?;
    for Thread { id, name, wait, stack, rest } in &dump.threads {
        writeln!(out, "\n{}: {}", text::thread(*id, name.as_deref()), listed(rest))?;
        wait.iter().try_for_each(|wait| writeln!(out, "  wait: {}", listed(wait)))?;
        let Some(stack) = *stack else { continue };
        let frames =
            dump.stacks.get(stack).with_context(|| format!("there is no stack {stack}"))?;
        for Frame { address, function, file, line } in frames {
            let place = file.as_ref().zip(*line).map(|(file, line)| format!(" ({file}:{line})"));
            let call = function.as_ref().unwrap_or(address);
            writeln!(out, "    at {}{}", plain(call), plain(&place.unwrap_or_default()))?;
        }
    }
    writeln!(out)?;
    dump.scopes.iter().try_for_each(|it| writeln!(out, "scope: {}", listed(it)))?;
    dump.carriers.iter().try_for_each(|it| writeln!(out, "carrier: {}", listed(it)))?;
    Ok(out.flush()?)
}
