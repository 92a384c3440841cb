//! Settings of the program's choice.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::time::Duration;

#[cfg(feature = "all-threads")]
use super::filter::{Candidate, FILTER, Filter};
use super::start::start_upper_layers;
use crate::driver::Backend;
use crate::observe::diagnostics::{EventKind, TraceStyle};
use crate::observe::settings::{ATTACH, RECORD, RECORD_EVENTS, THRESHOLD, TRACE, Variables};
use crate::rt::process::settings::{Choices, StackGuard, Threads};
use crate::rt::process::setup::{self, Info};

/// Starts the runtime with settings of the program's choice.
///
/// No program needs this: the runtime starts by itself at the first spawn. What is not set here
/// comes from the environment variable that each method names, or else is chosen by vstd.
///
/// ```
/// let info = vstd::runtime::Builder::new().parallelism(2).start()?;
/// assert_eq!(info.parallelism, 2);
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use = "settings take effect through `start`"]
pub struct Builder {
    choices: Choices,
    variables: Variables,
    #[cfg(feature = "all-threads")]
    filter: Option<Filter>,
}

impl Builder {
    /// A builder with nothing set.
    pub fn new() -> Builder {
        Builder::default()
    }

    /// How many virtual threads run at once, from 1 to 1,024 (`VSTD_PARALLELISM`). The default is
    /// [`available_parallelism`](std::thread::available_parallelism).
    pub fn parallelism(mut self, processors: usize) -> Builder {
        self.choices.parallelism = Some(processors);
        self
    }

    /// How many carriers there may be, counting those that are stuck in foreign calls
    /// (`VSTD_MAX_CARRIERS`). The default is 10,000.
    pub fn max_carriers(mut self, carriers: usize) -> Builder {
        self.choices.max_carriers = Some(carriers);
        self
    }

    /// Insists on one I/O backend (`VSTD_BACKEND`).
    pub fn backend(mut self, backend: Backend) -> Builder {
        self.choices.backend = Some(backend);
        self
    }

    /// Insists on one kind of thread (`VSTD_THREADS`).
    pub fn threads(mut self, threads: Threads) -> Builder {
        self.choices.threads = Some(threads);
        self
    }

    /// Under the feature `all-threads`, keeps the threads that `filter` picks on OS threads.
    ///
    /// It is asked about each thread that `std::thread` or `pthread_create` starts, and again when
    /// that thread is named, which std does before the closure runs. It must not panic.
    ///
    /// ```
    /// vstd::runtime::Builder::new()
    ///     .keep_on_os_threads(|thread| {
    ///         thread.name().is_some_and(|name| name.starts_with("audio"))
    ///             || thread.library().is_some_and(|path| path.ends_with("libjvm.so"))
    ///     })
    ///     .start()?;
    /// # Ok::<(), std::io::Error>(())
    /// ```
    #[cfg(feature = "all-threads")]
    pub fn keep_on_os_threads(
        mut self,
        filter: impl Fn(Candidate<'_>) -> bool + Send + Sync + 'static,
    ) -> Builder {
        self.filter = Some(Filter(std::sync::Arc::new(filter)));
        self
    }

    /// Insists on one kind of stack guard (`VSTD_STACK_GUARD`).
    pub fn stack_guard(mut self, guard: StackGuard) -> Builder {
        self.choices.stack_guard = Some(guard);
        self
    }

    /// Whether the `vstd` command may look into this process (`VSTD_ATTACH`). By default it may, and
    /// is called back. `true` listens for it, which also works after a change of user, and on any
    /// Linux target. Only the process's own user and root are answered.
    pub fn attach(self, accept: bool) -> Builder {
        self.with_variable(ATTACH, if accept { "1" } else { "0" })
    }

    /// Writes events to a file that Perfetto and `vstd events` open (`VSTD_RECORD`).
    pub fn record(self, file: impl AsRef<Path>) -> Builder {
        self.with_variable(RECORD, file.as_ref())
    }

    /// The kinds of event to record (`VSTD_RECORD_EVENTS`). The default is pinned and submit-failed.
    pub fn record_events(self, kinds: &[EventKind]) -> Builder {
        let names: Vec<_> = kinds.iter().map(|kind| kind.name()).chain(["none"]).collect();
        self.with_variable(RECORD_EVENTS, names.join(","))
    }

    /// Whether to print pinned events to stderr, once for each place (`VSTD_TRACE_PINNED`).
    pub fn trace_pinned(self, style: Option<TraceStyle>) -> Builder {
        self.with_variable(TRACE, style.map_or("0".to_owned(), |style| format!("{style:?}")))
    }

    /// How long a thread holds its carrier before that is an event, from 1 ms to an hour
    /// (`VSTD_PINNED_THRESHOLD`, in milliseconds). The default is 20 ms.
    pub fn pinned_threshold(self, threshold: Duration) -> Builder {
        self.with_variable(THRESHOLD, (threshold.as_micros() as f64 / 1e3).to_string())
    }

    /// Starts the runtime.
    ///
    /// # Errors
    /// | Kind | Cause |
    /// |---|---|
    /// | `InvalidInput` | A setting has a bad value |
    /// | `Unsupported` | A choice that was insisted on cannot be had here |
    /// | `AlreadyExists` | The runtime has started already |
    /// | any other | The process is out of descriptors, memory or threads |
    pub fn start(self) -> io::Result<&'static Info> {
        let info = setup::start_once(&self.choices, || start_upper_layers(&self.variables))?;
        crate::observe::settings::finish_start();
        #[cfg(feature = "all-threads")]
        if let Some(filter) = self.filter {
            FILTER.get_or_init(|| filter);
        }
        Ok(info)
    }

    fn with_variable(mut self, name: &'static str, value: impl Into<OsString>) -> Builder {
        self.variables.insert(name, value.into());
        self
    }
}
