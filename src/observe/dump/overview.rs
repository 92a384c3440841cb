//! What `vstd top` shows.

use super::collect::collect;
use super::collector::Depth;
use super::json::Entry;
use super::snapshot::ThreadDump;
use crate::observe::json::{Array, FORMAT_VERSION, Json, Object};

const MOST_WAITS: usize = 200;

/// The counters, the carriers and the commonest waits, as JSON. No stack is taken.
pub(in crate::observe) fn overview() -> String {
    let dump = collect(Depth::Brief);
    let waits = dump.groups(|it| Some((it.wait.as_ref()?.kind, it.identity.spawned_at)));
    let mounted = dump.threads.iter().filter(|thread| thread.carrier.is_some());
    Object(&[
        ("format", &"vstd-overview"),
        ("version", &FORMAT_VERSION),
        ("stats", &dump.stats),
        ("carriers", &Array(dump.carriers.iter())),
        ("threads", &Array(mounted.map(|thread| Entry(thread, None)))),
        ("waits", &Array(waits.iter().take(MOST_WAITS).map(|group| Crowd(group)))),
    ])
    .json()
}

/// Threads that were spawned at one place, and are in one kind of wait.
struct Crowd<'a>(&'a [&'a ThreadDump]);

impl Json for Crowd<'_> {
    fn write(&self, out: &mut String) {
        let Crowd(threads) = self;
        let waits = threads.iter().filter_map(|thread| thread.wait.as_ref());
        Object(&[
            ("count", &threads.len()),
            ("kind", &threads[0].wait.as_ref().map(|wait| wait.kind)),
            ("spawned_at", &threads[0].identity.spawned_at),
            ("longest_us", &waits.map(|wait| wait.waited).max()),
        ])
        .write(out);
    }
}
