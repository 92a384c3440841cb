//! Starts the runtime once, falls back to OS threads where it must, and says what it chose.

use std::fmt;
use std::io;

use once_cell::sync::OnceCell;

use super::scheduler;
use super::settings::{Builder, StackGuard, Threads};
use crate::driver::Backend;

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

/// What a scheduler that has started runs on.
pub(super) struct Chosen {
    pub(super) backend: Backend,
    pub(super) stack_guard: StackGuard,
    pub(super) why: String,
}

/// Why the scheduler did not start.
pub(super) enum Refusal {
    /// This system cannot have virtual threads.
    Unsupported(String),
    /// A setting insists on something that this system lacks.
    Forced(String),
    /// The process is short of something, for now.
    Resources(io::Error),
}

enum Failure {
    Final(io::Error),
    /// An OS thread will do until the shortage has passed.
    Passing(io::Error),
}

impl From<Failure> for io::Error {
    fn from((Failure::Final(error) | Failure::Passing(error)): Failure) -> io::Error {
        error
    }
}

static INFO: OnceCell<Info> = OnceCell::new();

/// What the runtime runs on. Starts it, if nothing has yet.
///
/// ```
/// println!("{}", vstd::runtime::info()?); // virtual threads on io_uring, parallelism 8 (…)
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// # Errors
/// Fails as [`Builder::start`] does, but never because the runtime has started.
pub fn info() -> io::Result<&'static Info> {
    Ok(INFO.get_or_try_init(|| start(&Builder::new()))?)
}

/// What the runtime runs on, if it has started.
pub(crate) fn started() -> Option<&'static Info> {
    INFO.get()
}

pub(super) fn start_once(builder: &Builder) -> io::Result<&'static Info> {
    let mut is_first = false;
    let info = INFO.get_or_try_init(|| {
        is_first = true;
        start(builder)
    })?;
    if !is_first {
        let message = "the vstd runtime has started already: configure it before the first spawn";
        return Err(io::Error::new(io::ErrorKind::AlreadyExists, message));
    }
    Ok(info)
}

/// Starts the runtime if it can. It is no error if the thread at hand has to be an OS thread.
pub(super) fn start_for_spawn() -> io::Result<()> {
    match INFO.get_or_try_init(|| start(&Builder::new())) {
        Ok(_) | Err(Failure::Passing(_)) => Ok(()),
        Err(Failure::Final(error)) => Err(error),
    }
}

fn start(builder: &Builder) -> Result<Info, Failure> {
    let settings = builder.settings().map_err(Failure::Final)?;
    super::start_observers(builder).map_err(Failure::Final)?;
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
    match scheduler::start(&settings) {
        Ok(Chosen { backend, stack_guard, why }) => Ok(Info {
            threads: Threads::Virtual,
            backend: Some(backend),
            stack_guard: Some(stack_guard),
            ..on_os_threads(why)
        }),
        Err(Refusal::Forced(why)) => Err(unsupported(why)),
        Err(Refusal::Resources(error)) if must_be_virtual => Err(Failure::Final(error)),
        Err(Refusal::Resources(error)) => Err(Failure::Passing(error)),
        Err(Refusal::Unsupported(why)) if must_be_virtual => {
            Err(unsupported(format!("VSTD_THREADS=virtual, but {why}")))
        }
        Err(Refusal::Unsupported(why)) => {
            super::warn(&format!("using OS threads, since {why}"));
            Ok(on_os_threads(why))
        }
    }
}
