//! Reads a recording, one event at a time, so that its size does not matter.

use std::fmt;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use clap::ValueEnum;
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::{FORMAT_VERSION, text};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Kind {
    ThreadStart,
    ThreadEnd,
    Pinned,
    SubmitFailed,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().expect("no kind is hidden").get_name())
    }
}

/// An element of the file's array. Times are in microseconds.
#[derive(Deserialize)]
pub struct Entry {
    name: String,
    pub ts: Option<f64>,
    pub dur: Option<f64>,
    #[serde(default)]
    pub tid: u64,
    #[serde(default)]
    pub args: Arguments,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Arguments {
    version: Option<u32>,
    kinds: Vec<String>,
    count: u64,
    pub thread: Option<Thread>,
    pub activity: Option<String>,
    pub ongoing: bool,
    pub place: Option<String>,
    pub error: Option<String>,
}

#[derive(Deserialize)]
pub struct Thread {
    id: u64,
    name: Option<String>,
    pub spawned_at: Option<String>,
}

impl fmt::Display for Thread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&text::thread(self.id, self.name.as_deref()))
    }
}

/// What a recording holds besides its events.
#[derive(Default)]
pub struct Recording {
    version: Option<u32>,
    /// The kinds that were chosen when it was made.
    pub kinds: Vec<Kind>,
    pub dropped: u64,
    /// The file ends in the middle, as when the process was killed during a write.
    pub is_cut_off: bool,
}

/// Calls `visit` with each event of a kind that is known.
pub fn read(path: &Path, mut visit: impl FnMut(Kind, Entry)) -> Result<Recording> {
    let cannot_read = || format!("cannot read {path:?}");
    let mut file = BufReader::new(File::open(path).with_context(cannot_read)?);
    if file.fill_buf().with_context(cannot_read)?.starts_with("\u{feff}".as_bytes()) {
        file.consume('\u{feff}'.len_utf8());
    }

    let mut recording = Recording::default();
    let kind_named = |name: &str| Kind::from_str(name, false).ok();
    let mut take = |entry: Entry| {
        match (entry.name.as_str(), kind_named(&entry.name)) {
            ("vstd_recording", _) => {
                recording.version = entry.args.version;
                recording.kinds = entry.args.kinds.iter().filter_map(|it| kind_named(it)).collect();
                if recording.version > Some(FORMAT_VERSION) {
                    return Err("a newer format");
                }
            }
            ("dropped", _) => {
                recording.dropped = recording.dropped.saturating_add(entry.args.count)
            }
            (_, Some(_)) if entry.ts.is_none() => return Err("an event has no `ts`"),
            (_, Some(Kind::Pinned)) if entry.dur.is_none() => return Err("an event has no `dur`"),
            (_, Some(kind)) => visit(kind, entry),
            (_, None) => {}
        }
        Ok(())
    };
    let mut json = serde_json::Deserializer::from_reader(file);
    let outcome = Entries(&mut take).deserialize(&mut json).and_then(|()| json.end());

    match (recording.version, outcome) {
        (Some(version), _) if version > FORMAT_VERSION => bail!(
            "{path:?} is in format {version}, but this command reads up to {FORMAT_VERSION}; \
             install a newer one"
        ),
        (Some(_), Ok(())) => Ok(recording),
        (Some(_), Err(error)) if error.is_eof() => Ok(Recording { is_cut_off: true, ..recording }),
        (Some(_), Err(error)) => {
            bail!("{path:?} is damaged: {error}. Mend the JSON there, or record again")
        }
        (None, outcome) => Err(anyhow!(
            "{path:?} is not a vstd recording ({}). Make one by running a program with \
             VSTD_RECORD=<file>, and keep it as UTF-8",
            outcome.map_or_else(|it| it.to_string(), |()| "it has no format version".to_owned()),
        )),
    }
}

/// The array, bare or under the key `traceEvents`, which is how other tools save it.
struct Entries<'a>(&'a mut dyn FnMut(Entry) -> Result<(), &'static str>);

impl<'de> DeserializeSeed<'de> for Entries<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Entries<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array of events")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        while let Some(entry) = entries.next_element()? {
            self.0(entry).map_err(de::Error::custom)?;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while let Some(key) = fields.next_key::<String>()? {
            match key.as_str() {
                "traceEvents" => fields.next_value_seed(Entries(self.0))?,
                _ => _ = fields.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}
