//! Starting up.

use super::error::StartError;
use super::stack::guard::mode::{self, GuardMode};
use super::stack::guard::rotation;
use super::stack::{executable, scarcity};
use super::tls::{discover, thread_list, tid};
use super::{overrides, self_test, signals};
use crate::sys::{fork, modules};

/// Prepares the process for virtual threads, and returns the kind of guard in use.
///
/// `name_of_current` is called from a signal handler, on a thread that has overflowed its stack.
pub(crate) fn start(
    guard: GuardMode,
    name_of_current: fn() -> Option<&'static str>,
) -> Result<GuardMode, StartError> {
    fork::claim();
    let guard = mode::choose(guard)?;
    if mode::rotates() {
        rotation::review_budget();
    }
    let layout = discover::learn()?;
    scarcity::look_at_overcommit();
    executable::follow_modules();
    modules::prepare_unlocked_lookups();
    tid::open()?;
    thread_list::open(layout)?;
    self_test::run()?;
    modules::exclusively(|| signals::install(name_of_current));
    overrides::note_virtual_threads();
    Ok(guard)
}
