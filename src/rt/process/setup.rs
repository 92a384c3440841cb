//! Starts the runtime once, falls back to OS threads where it must, and says what it chose.

use std::fmt;
use std::io;

use once_cell::sync::OnceCell;

use super::outcome::{Chosen, Refusal};
use super::settings::{Choices, StackGuard, Threads};
use super::start;
use crate::driver::Backend;
use crate::sys::stderr::warn;

/// What the runtime chose when it started, and why.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Info {
    /// The kind of thread that `spawn` starts.
    pub threads: Threads,
    /// What carries the I/O of virtual threads, if there are any.
    pub backend: Option<Backend>,
    /// What guards the stacks of virtual threads, if there are any.
    pub stack_guard: Option<StackGuard>,
    /// How many virtual threads run at once.
    pub parallelism: usize,
    /// How many carriers there may be.
    pub max_carriers: usize,
    /// Why it is this backend, or why threads are OS threads.
    pub reason: String,
}

impl fmt::Display for Info {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Info { parallelism, reason, .. } = self;
        match self.backend {
            Some(backend) => {
                write!(f, "virtual threads on {backend}, parallelism {parallelism} ({reason})")
            }
            None => write!(f, "OS threads ({reason})"),
        }
    }
}

enum Failure {
    Final(io::Error),
    /// An OS thread will do until the shortage has passed.
    #[cfg_attr(not(virtual_threads), expect(dead_code))]
    Passing(io::Error),
}

impl From<Failure> for io::Error {
    fn from((Failure::Final(error) | Failure::Passing(error)): Failure) -> io::Error {
        error
    }
}

static INFO: OnceCell<Info> = OnceCell::new();

/// `before` starts whatever else must run from the first thread on, here and below.
pub(crate) fn info(before: impl FnOnce() -> io::Result<()>) -> io::Result<&'static Info> {
    Ok(INFO.get_or_try_init(|| start(&Choices::default(), before))?)
}

/// What the runtime runs on, if it has started.
pub(crate) fn started() -> Option<&'static Info> {
    INFO.get()
}

pub(crate) fn start_once(
    choices: &Choices,
    before: impl FnOnce() -> io::Result<()>,
) -> io::Result<&'static Info> {
    let mut is_first = false;
    let info = INFO.get_or_try_init(|| {
        is_first = true;
        start(choices, before)
    })?;
    if !is_first {
        let message = "the vstd runtime has started already: configure it before the first spawn";
        return Err(io::Error::new(io::ErrorKind::AlreadyExists, message));
    }
    Ok(info)
}

/// Starts the runtime if it can. It is no error if the thread at hand has to be an OS thread.
pub(crate) fn start_for_spawn(before: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    match INFO.get_or_try_init(|| start(&Choices::default(), before)) {
        Ok(_) | Err(Failure::Passing(_)) => Ok(()),
        Err(Failure::Final(error)) => Err(error),
    }
}

fn start(choices: &Choices, before: impl FnOnce() -> io::Result<()>) -> Result<Info, Failure> {
    let settings = choices.settings().map_err(Failure::Final)?;
    before().map_err(Failure::Final)?;
    let on_os_threads = |reason| Info {
        threads: Threads::Os,
        backend: None,
        stack_guard: None,
        parallelism: settings.parallelism,
        max_carriers: settings.max_carriers,
        reason,
    };
    let unsupported = |why| Failure::Final(io::Error::new(io::ErrorKind::Unsupported, why));
    if settings.threads == Some(Threads::Os) {
        return Ok(on_os_threads("OS threads were asked for".to_owned()));
    }
    let must_be_virtual = settings.threads.is_some();
    match start::start(&settings) {
        Ok(Chosen { backend, stack_guard, why }) => Ok(Info {
            threads: Threads::Virtual,
            backend: Some(backend),
            stack_guard: Some(stack_guard),
            ..on_os_threads(why)
        }),
        #[cfg(virtual_threads)]
        Err(Refusal::Forced(why)) => Err(unsupported(why)),
        #[cfg(virtual_threads)]
        Err(Refusal::Resources(error)) if must_be_virtual => Err(Failure::Final(error)),
        #[cfg(virtual_threads)]
        Err(Refusal::Resources(error)) => Err(Failure::Passing(error)),
        Err(Refusal::Unsupported(why)) if must_be_virtual => {
            Err(unsupported(format!("VSTD_THREADS=virtual, but {why}")))
        }
        Err(Refusal::Unsupported(why)) => {
            warn(format_args!("using OS threads, since {why}"));
            Ok(on_os_threads(why))
        }
    }
}
