//! What an event says.

use std::fmt;
use std::panic::Location;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use crate::observe::identity::Identity;
use crate::observe::stack::Stack;

/// How long a thread holds its carrier before that is an event, in microseconds.
pub(in crate::observe) static PINNED_THRESHOLD: AtomicU64 = AtomicU64::new(20_000);

/// The kinds of [`Event`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum EventKind {
    /// A spawned thread is about to run its closure.
    ThreadStart,
    /// A spawned thread has run its closure.
    ThreadEnd,
    /// A virtual thread has held its carrier past the threshold.
    Pinned,
    /// A thread could not be started, or a carrier for runnable threads could not.
    SubmitFailed,
}

impl EventKind {
    /// Every kind.
    pub const ALL: &[EventKind] =
        &[EventKind::ThreadStart, EventKind::ThreadEnd, EventKind::Pinned, EventKind::SubmitFailed];

    /// Its name in settings and recordings, such as `thread-start`.
    #[must_use]
    pub fn name(self) -> &'static str {
        match self {
            EventKind::ThreadStart => "thread-start",
            EventKind::ThreadEnd => "thread-end",
            EventKind::Pinned => "pinned",
            EventKind::SubmitFailed => "submit-failed",
        }
    }
}

/// Something that happened in the runtime.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Event {
    /// When it happened, or began.
    pub time: Instant,
    /// The thread that it happened to. For a failed spawn, the one that made the call.
    pub thread: Option<Identity>,
    /// The carrier that it happened on.
    pub carrier: Option<usize>,
    /// What happened.
    pub detail: Detail,
}

/// What is particular to each [`EventKind`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Detail {
    /// See [`EventKind::ThreadStart`].
    ThreadStart,
    /// See [`EventKind::ThreadEnd`].
    ThreadEnd,
    /// See [`EventKind::Pinned`].
    Pinned(Pinning),
    /// See [`EventKind::SubmitFailed`].
    SubmitFailed {
        /// The spawn that failed. Absent if it was a carrier that could not be started.
        place: Option<&'static Location<'static>>,
        /// The cause.
        error: String,
    },
}

/// A time for which one thread held a carrier.
///
/// It is reported when it ends. One that lasts for a second is also reported then, as ongoing, with
/// the same [`Event::time`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Pinning {
    /// How long it lasted, to about a tenth of the threshold.
    pub duration: Duration,
    /// Whether the thread still holds the carrier.
    pub is_ongoing: bool,
    /// What the thread was doing as it passed the threshold.
    pub activity: Activity,
    /// Where it was then. If this has no frames, the place where it was spawned is all there is.
    pub stack: Stack,
}

/// How a thread holds its carrier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Activity {
    /// Asleep in the kernel, in a call that vstd does not see.
    Blocked,
    /// Running, without a call at which it could give way.
    Computing,
}

/// How much of a pinned thread's stack is printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TraceStyle {
    /// Only the user's frames.
    Short,
    /// Those of vstd, std and the C library too.
    Full,
}

impl Event {
    /// Its kind.
    #[must_use]
    pub fn kind(&self) -> EventKind {
        match self.detail {
            Detail::ThreadStart => EventKind::ThreadStart,
            Detail::ThreadEnd => EventKind::ThreadEnd,
            Detail::Pinned(_) => EventKind::Pinned,
            Detail::SubmitFailed { .. } => EventKind::SubmitFailed,
        }
    }
}

impl fmt::Display for Activity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Activity::Blocked => "blocked",
            Activity::Computing => "computing",
        })
    }
}
