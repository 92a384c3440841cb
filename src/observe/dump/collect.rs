//! Takes dumps, one at a time.

use super::collector::{Collector, Depth};
use super::snapshot::Dump;
use crate::observe::stats::stats;
use crate::rt::Lock;
use crate::sys::per_process::PerProcess;

/// A thread that one dump holds would look runnable to another.
static ONE_AT_A_TIME: PerProcess<Lock<()>> = PerProcess::new();

/// Describes every thread, with its stack.
///
/// The program runs on meanwhile, so each thread is as it was at some moment during the call. No
/// carrier has to help, so it works when all are stuck. It does not start the runtime.
///
/// ```
/// use vstd::runtime::diagnostics::State;
///
/// let idler = vstd::thread::Builder::new().name("idler".into()).spawn(vstd::thread::park)?;
/// # while !vstd::runtime::dump().threads.iter().any(|it| it.state == State::Parked) {}
/// let dump = vstd::runtime::dump();
/// println!("{dump}");
///
/// let parked = dump.threads.iter().find(|thread| thread.state == State::Parked).unwrap();
/// assert_eq!(parked.identity.name.as_deref(), Some("idler"));
/// # idler.thread().unpark();
/// # Ok::<(), std::io::Error>(())
/// ```
#[must_use]
pub fn dump() -> Dump {
    collect(Depth::Full)
}

pub(super) fn collect(depth: Depth) -> Dump {
    let turn = ONE_AT_A_TIME.get().lock();
    let stats = stats();
    let mut collector = Collector::new(depth, stats.live + stats.platform_threads);
    collector.add_all();
    collector.find_causes();
    drop(turn);
    collector.finish(stats)
}

/// For another observer that holds threads, so that no dump takes them for runnable.
#[cfg(virtual_threads)]
pub(in crate::observe) fn turn_to_hold() -> crate::rt::LockGuard<'static, ()> {
    ONE_AT_A_TIME.get().lock()
}
