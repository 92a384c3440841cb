//! What a dump holds.

use std::fmt;
use std::time::Duration;

use crate::observe::events::Activity;
use crate::observe::identity::Identity;
use crate::observe::stack::Stack;
use crate::observe::stats::Stats;

/// Every thread of the program.
///
/// It displays with like threads in groups, each with a count and its first few members, and
/// without the frames inside the library call that a parked or running thread is in. `{:#}`
/// leaves nothing out.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Dump {
    /// The counters as the dump began.
    pub stats: Stats,
    /// The ids of threads that wait for each other, through locks and joins. In each cycle a thread
    /// waits for the next, and the last for the first. Each cycle did exist, whole, at one moment.
    pub deadlocks: Vec<Vec<u64>>,
    /// In order of their ids.
    pub threads: Vec<ThreadDump>,
    /// The executors and scopes that have threads, and those that they are nested in.
    pub scopes: Vec<ScopeDump>,
    /// In order of their ids.
    pub carriers: Vec<CarrierDump>,
}

/// One thread in a [`Dump`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ThreadDump {
    /// Which thread it is.
    pub identity: Identity,
    /// What it is doing.
    pub state: State,
    /// What it waits on, if it is parked, or pinned in a wait for a lock.
    pub wait: Option<WaitDump>,
    /// Its number in the kernel, unless it is virtual.
    pub os_id: Option<u32>,
    /// The id of its carrier, if it is mounted.
    pub carrier: Option<usize>,
    /// The id of its executor or scope.
    pub scope: Option<u64>,
    /// Shared with the threads that have the same. A runnable thread's has no frames.
    pub stack: Stack,
}

/// What a thread is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum State {
    /// A virtual thread that is asleep on its carrier, or has computed until it lost its processor.
    Pinned(Activity),
    /// A platform thread that is asleep in the kernel.
    Blocked,
    /// On a core, or waiting for one.
    Running,
    /// A virtual thread that waits for a carrier.
    Runnable,
    /// Waiting in a call of vstd's.
    Parked,
}

/// What a parked thread waits on.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WaitDump {
    /// "sleep", "park", "join", "mutex", "channel receive", "read" and so on.
    pub kind: &'static str,
    /// The address of the lock, channel or other object.
    pub object: Option<usize>,
    /// The id of the thread that it joins.
    pub thread: Option<u64>,
    /// The id of the thread that holds the mutex or the write lock, or runs the initialiser.
    pub holder: Option<u64>,
    /// The descriptor.
    pub descriptor: Option<i32>,
    /// The socket's own address.
    pub local: Option<String>,
    /// The address of the socket's peer.
    pub peer: Option<String>,
    /// How long it has waited, to about a millisecond.
    pub waited: Duration,
    /// How long until its deadline, if it has one.
    pub remaining: Option<Duration>,
}

/// An executor or a scope in a [`Dump`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ScopeDump {
    /// Higher than its parent's.
    pub id: u64,
    /// "executor", "scope" or "thread scope".
    pub kind: &'static str,
    /// The name that its builder was given.
    pub name: Option<String>,
    /// The id of the thread that opened it.
    pub owner: u64,
    /// The id of the executor or scope that it is nested in.
    pub parent: Option<u64>,
    /// Whether it has been cancelled, or is past its deadline.
    pub is_cancelled: bool,
}

/// A carrier in a [`Dump`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CarrierDump {
    /// As [`current_carrier`](crate::runtime::current_carrier) gives it.
    pub id: usize,
    /// Its number in the kernel, as top, perf and gdb show it.
    pub os_id: u32,
    /// A carrier without a processor is pinned if it has a thread, and is a spare otherwise.
    pub has_processor: bool,
    /// The id of the thread that is mounted on it.
    pub thread: Option<u64>,
}

impl Dump {
    /// The thread with this id.
    #[must_use]
    pub fn thread(&self, id: u64) -> Option<&ThreadDump> {
        let index = self.threads.binary_search_by_key(&id, |thread| thread.identity.id);
        index.ok().map(|index| &self.threads[index])
    }
}

impl State {
    pub(super) fn name(self) -> &'static str {
        match self {
            State::Pinned(_) => "pinned",
            State::Blocked => "blocked",
            State::Running => "running",
            State::Runnable => "runnable",
            State::Parked => "parked",
        }
    }

    pub(super) fn activity(self) -> Option<Activity> {
        if let State::Pinned(activity) = self { Some(activity) } else { None }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())?;
        self.activity().map_or(Ok(()), |activity| write!(f, " ({activity})"))
    }
}
