//! Takes a profile, on an OS thread.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::report::{Measure, Profile};
use crate::rt::sched::start_os_thread;
use crate::rt::wake::waker::Event;
use crate::rt::{Lock, Reason, Wait};

/// Samples every thread of the process for `duration`, while the caller waits.
///
/// Nothing is set up for it beforehand, and nothing is left running. It does not start the runtime.
///
/// ```
/// use vstd::runtime::diagnostics::Measure;
/// use vstd::time::Duration;
///
/// # if cfg!(all(target_os = "linux", target_env = "gnu")) {
/// vstd::thread::spawn(|| vstd::thread::sleep(Duration::from_secs(1)));
/// let profile = vstd::runtime::profile(Measure::Waiting, Duration::from_millis(200))?;
/// println!("{profile}");
/// # }
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// # Errors
/// | Kind | Cause |
/// |---|---|
/// | `ResourceBusy` | Another profile of CPU time is being taken |
/// | `Unsupported` | This target has no virtual threads |
/// | any other | The sampler's OS thread cannot be started |
pub fn profile(measure: Measure, duration: Duration) -> io::Result<Profile> {
    let caller = crate::rt::thread::registry::os_id().filter(|_| !crate::rt::can_unmount());
    let outcome = Arc::new((Lock::new(None), Event::new()));
    let theirs = outcome.clone();
    crate::rt::pinned(|| {
        start_os_thread("vstd-profile".into(), move || {
            let profile = take(measure, duration, caller, &|| true);
            *theirs.0.lock() = Some(profile);
            theirs.1.set();
        })
    })?;
    let _ = outcome.1.wait(Wait::new(Reason::Object("profile", Arc::as_ptr(&outcome).addr())));
    outcome.0.lock().take().expect("the sampler has ended")
}

/// For one of the runtime's own OS threads. It ends early once the profile is not wanted.
#[cfg(linux_kernel)]
pub(in crate::observe) fn take_here(
    measure: Measure,
    duration: Duration,
    is_wanted: &dyn Fn() -> bool,
) -> io::Result<Profile> {
    take(measure, duration, None, is_wanted)
}

/// The wait of the OS thread `caller` is left out.
#[cfg(virtual_threads)]
fn take(
    measure: Measure,
    duration: Duration,
    caller: Option<u32>,
    is_wanted: &dyn Fn() -> bool,
) -> io::Result<Profile> {
    let pace = super::pace::Pace::new(duration, is_wanted);
    let tally = match measure {
        Measure::Cpu => super::cpu::sample(&pace)?,
        Measure::Waiting => super::waiting::sample(&pace, caller),
    };
    Ok(Profile { measure, duration: pace.elapsed(), rows: tally.into_rows() })
}

#[cfg(not(virtual_threads))]
fn take(_: Measure, _: Duration, _: Option<u32>, _: &dyn Fn() -> bool) -> io::Result<Profile> {
    let message =
        "profiles need a target with virtual threads; here any profiler sees every thread";
    Err(io::Error::new(io::ErrorKind::Unsupported, message))
}
