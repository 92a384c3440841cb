//! What a profile holds.

use std::panic::Location;
use std::time::Duration;

use crate::observe::stack::Stack;

/// Which time a [`Profile`] shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Measure {
    /// Time on a core, in the program or in the kernel.
    Cpu,
    /// Time parked, asleep in the kernel, or in line for a carrier. Each thread counts, so ten that
    /// wait for a second make ten seconds.
    Waiting,
}

/// Where the threads of this process spent their time, as estimated from samples.
///
/// It displays as the top rows by stack, thread name and spawn site.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// Which time it shows.
    pub measure: Measure,
    /// For how long samples were taken.
    pub duration: Duration,
    /// The longest first.
    pub rows: Vec<ProfileRow>,
}

/// The time of threads that are alike, in one stack.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ProfileRow {
    /// An estimate.
    pub time: Duration,
    /// The threads' name. Where one spawn site has many names, `*` stands for what differs.
    pub name: Option<String>,
    /// Where they were spawned, if vstd spawned them.
    pub spawned_at: Option<&'static Location<'static>>,
    /// For waiting time, the [kind](crate::runtime::diagnostics::WaitDump::kind) of a parked
    /// thread's wait, or "blocked" in the kernel, or "runnable".
    pub wait: Option<&'static str>,
    /// It has no frames if they could not be taken, or the threads were runnable.
    pub stack: Stack,
}

impl Profile {
    /// The time of all rows.
    #[must_use]
    pub fn total(&self) -> Duration {
        self.rows.iter().map(|row| row.time).sum()
    }
}
