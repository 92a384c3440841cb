//! Prints pinned events to stderr, once for each place.

use std::collections::HashSet;
use std::fmt::Write;
use std::io;

use super::event::{Activity, Detail, Event, EventKind, Pinning, TraceStyle};
use super::subscription::subscribe;
use crate::observe::blame::own_frames;
use crate::observe::identity::Identity;
use crate::observe::text::{Plain, span};
use crate::sys::stderr::warn;

pub(in crate::observe) fn start(style: TraceStyle) -> io::Result<()> {
    let mut places = HashSet::new();
    let print = move |event: &Event| {
        if let (Some(thread), Some(carrier), Detail::Pinned(pinning)) =
            (&event.thread, event.carrier, &event.detail)
            && places.insert(place(thread, pinning))
        {
            warn(describe(thread, carrier, pinning, style));
        }
    };
    subscribe(&[EventKind::Pinned], print).map(|subscription| subscription.detach())
}

/// The innermost call that the user's code made, or else the spawn. A computation is found
/// somewhere else each time, so its place is a whole function.
fn place(thread: &Identity, pinning: &Pinning) -> (Activity, String) {
    let place = match (pinning.activity, own_frames(&pinning.stack).first()) {
        (_, None) => format!("{:?}", thread.spawned_at),
        (Activity::Blocked, Some(call)) if call.line.is_some() => call.to_string(),
        (Activity::Blocked, Some(call)) => call.address.to_string(),
        (Activity::Computing, Some(frame)) => format!("{:?}", (&frame.function, &frame.file)),
    };
    (pinning.activity, place)
}

fn describe(thread: &Identity, carrier: usize, pinning: &Pinning, style: TraceStyle) -> String {
    let Pinning { duration, is_ongoing, activity, stack } = pinning;
    let (verb, duration) = (if *is_ongoing { "has pinned" } else { "pinned" }, span(*duration));
    let mut text = format!("thread {thread} {verb} carrier {carrier} for {duration}, {activity}");
    let is_full = style == TraceStyle::Full;
    for frame in if is_full { stack.frames().iter().collect() } else { own_frames(stack) } {
        let _ = write!(text, "\n    at {frame}");
    }
    if let Some(place) = thread.spawned_at {
        let _ = write!(text, "\n    spawned at {}", Plain(&place.to_string()));
    }
    text
}
