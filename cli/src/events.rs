//! `vstd events`: filters and summarises a recording.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;

use crate::recording::{self, Entry, Kind, Recording};
use crate::text::{plain, span};

/// How many places are shown for each kind.
const MOST_PLACES: usize = 20;

/// The events of one kind at one place.
#[derive(Default)]
struct Place {
    count: u64,
    total: f64,
    longest: f64,
    /// The thread of the longest.
    thread: String,
}

#[derive(Default)]
struct Summary {
    places: BTreeMap<Kind, BTreeMap<String, Place>>,
    /// Pinnings that may be reported again when they end, by carrier and start.
    ongoing: HashMap<(u64, u64), Entry>,
}

fn place_of(kind: Kind, entry: &Entry) -> String {
    let arguments = &entry.args;
    let spawn = arguments.thread.as_ref().and_then(|thread| thread.spawned_at.as_deref());
    let spawn = format!("spawned at {}", spawn.unwrap_or("an unknown place"));
    let activity = arguments.activity.as_deref().unwrap_or("held");
    let error = arguments.error.as_deref().unwrap_or_default();
    plain(&match (kind, &arguments.place) {
        (Kind::Pinned, Some(place)) => format!("{activity} in {place}"),
        (Kind::Pinned, None) => format!("{activity}, {spawn}"),
        (Kind::SubmitFailed, Some(place)) => format!("no thread for {place}: {error}"),
        (Kind::SubmitFailed, None) => format!("no carrier: {error}"),
        (Kind::ThreadStart | Kind::ThreadEnd, _) => spawn,
    })
}

fn thread_of(entry: &Entry) -> String {
    entry.args.thread.as_ref().map_or_else(|| "-".to_owned(), ToString::to_string)
}

fn list(out: &mut impl Write, kind: Kind, entry: &Entry) -> io::Result<()> {
    let seconds = entry.ts.unwrap_or_default() / 1e6;
    write!(out, "{seconds:11.6}  {kind:13}  {}  {}", thread_of(entry), place_of(kind, entry))?;
    let so_far = if entry.args.ongoing { " so far" } else { "" };
    entry.dur.map_or(Ok(()), |duration| write!(out, ", for {}{so_far}", span(duration)))?;
    writeln!(out)
}

impl Summary {
    fn add(&mut self, kind: Kind, entry: Entry) {
        let key = (entry.tid, entry.ts.unwrap_or_default().to_bits());
        if kind == Kind::Pinned {
            self.ongoing.remove(&key);
            if entry.args.ongoing {
                self.ongoing.insert(key, entry);
                return;
            }
        }
        self.count(kind, &entry);
    }

    fn count(&mut self, kind: Kind, entry: &Entry) {
        let place = self.places.entry(kind).or_default().entry(place_of(kind, entry)).or_default();
        let duration = entry.dur.unwrap_or_default();
        place.count += 1;
        place.total += duration;
        if duration > place.longest {
            (place.longest, place.thread) = (duration, thread_of(entry));
        }
    }

    fn write(mut self, out: &mut impl Write, kinds: &[Kind], of: &Recording) -> io::Result<()> {
        let unended = std::mem::take(&mut self.ongoing);
        unended.values().for_each(|entry| self.count(Kind::Pinned, entry));
        for &kind in kinds {
            let mut places = Vec::from_iter(self.places.remove(&kind).unwrap_or_default());
            if places.is_empty() && !of.kinds.contains(&kind) {
                writeln!(out, "{kind}: not recorded (see VSTD_RECORD_EVENTS)")?;
                continue;
            }
            write!(out, "{kind}: {}", places.iter().map(|(_, place)| place.count).sum::<u64>())?;
            if kind == Kind::Pinned && !unended.is_empty() {
                write!(out, ", of which {} had not ended", unended.len())?;
            }
            writeln!(out)?;
            places.sort_by_key(|(_, place)| Reverse((place.total as u64, place.count)));
            for (name, Place { count, total, longest, thread }) in places.iter().take(MOST_PLACES) {
                writeln!(out, "{count:8}  {name}")?;
                if kind == Kind::Pinned {
                    let (total, longest) = (span(*total), span(*longest));
                    writeln!(out, "          {total} in all, longest {longest} by {thread}")?;
                }
            }
            if places.len() > MOST_PLACES {
                writeln!(out, "          and {} more places", places.len() - MOST_PLACES)?;
            }
        }
        writeln!(out, "dropped: {}", of.dropped)
    }
}

pub fn run(file: &Path, chosen: &[Kind], is_listed: bool) -> Result<()> {
    let is_chosen = |kind: &Kind| chosen.is_empty() || chosen.contains(kind);
    let mut out = BufWriter::new(io::stdout().lock());
    let (mut summary, mut listing) = (Summary::default(), Ok(()));
    let recording = recording::read(file, |kind, entry| {
        if is_chosen(&kind) {
            if is_listed && listing.is_ok() {
                listing = list(&mut out, kind, &entry);
            }
            summary.add(kind, entry);
        }
    })?;
    listing?;
    if recording.is_cut_off {
        eprintln!("vstd: {file:?} is cut off, so these are the events up to there");
    }
    let kinds: Vec<_> = Kind::value_variants().iter().copied().filter(is_chosen).collect();
    summary.write(&mut out, &kinds, &recording)?;
    Ok(out.flush()?)
}
