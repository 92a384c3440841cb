//! The runtime's settings, from the program and from the environment.

use std::{env, io, thread};

use crate::driver::Backend;

const MOST_PARALLELISM: usize = 1024;
const MOST_CARRIERS: usize = 1_000_000;
const DEFAULT_MAX_CARRIERS: usize = 10_000;

/// The kind of thread that `spawn` starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Threads {
    /// Virtual threads, on a few carriers.
    Virtual,
    /// An OS thread each, as on std.
    Os,
}

/// How a virtual thread's stack is guarded against overflow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StackGuard {
    /// With guard markers (Linux 6.13), which cost no memory mappings.
    Madvise,
    /// With protected pages, which move to the stacks that are running or ran lately.
    Mprotect,
}

/// What was asked for. `None` leaves the choice to vstd.
#[cfg_attr(not(virtual_threads), expect(dead_code))]
pub(crate) struct Settings {
    pub(crate) parallelism: usize,
    pub(crate) max_carriers: usize,
    pub(crate) backend: Option<Backend>,
    pub(crate) threads: Option<Threads>,
    pub(crate) stack_guard: Option<StackGuard>,
}

/// What the program has set, which wins over the environment.
#[derive(Clone, Debug, Default)]
pub(crate) struct Choices {
    pub(crate) parallelism: Option<usize>,
    pub(crate) max_carriers: Option<usize>,
    pub(crate) backend: Option<Backend>,
    pub(crate) threads: Option<Threads>,
    pub(crate) stack_guard: Option<StackGuard>,
}

impl Choices {
    pub(crate) fn settings(&self) -> io::Result<Settings> {
        let parallelism = count(self.parallelism, "VSTD_PARALLELISM", MOST_PARALLELISM)?;
        let max_carriers = count(self.max_carriers, "VSTD_MAX_CARRIERS", MOST_CARRIERS)?;
        let max_carriers = max_carriers.unwrap_or(DEFAULT_MAX_CARRIERS);
        let parallelism = parallelism.unwrap_or_else(|| {
            let cores = thread::available_parallelism().map_or(1, usize::from);
            cores.min(MOST_PARALLELISM).min(max_carriers)
        });
        if max_carriers < parallelism {
            return Err(invalid(format!(
                "VSTD_MAX_CARRIERS is {max_carriers}, but VSTD_PARALLELISM needs {parallelism}"
            )));
        }
        let backends =
            [("uring", Backend::Uring), ("io_uring", Backend::Uring), ("epoll", Backend::Epoll)];
        let kinds = [("virtual", Threads::Virtual), ("os", Threads::Os)];
        let guards = [("madvise", StackGuard::Madvise), ("mprotect", StackGuard::Mprotect)];
        Ok(Settings {
            parallelism,
            max_carriers,
            backend: choice(self.backend, "VSTD_BACKEND", &backends)?,
            threads: choice(self.threads, "VSTD_THREADS", &kinds)?,
            stack_guard: choice(self.stack_guard, "VSTD_STACK_GUARD", &guards)?,
        })
    }
}

/// A variable's value without surrounding spaces. Empty means unset.
fn variable(name: &str) -> Option<String> {
    let value = env::var_os(name)?.to_string_lossy().trim().to_owned();
    (!value.is_empty()).then_some(value)
}

fn invalid(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, message)
}

/// The error for a variable whose value is not `expected`.
pub(crate) fn bad_value(name: &str, value: &str, expected: &str) -> io::Error {
    invalid(format!("{name} is `{}`, but must be {expected}", value.escape_debug()))
}

fn count(given: Option<usize>, name: &str, most: usize) -> io::Result<Option<usize>> {
    let Some(text) = given.map(|count| count.to_string()).or_else(|| variable(name)) else {
        return Ok(None);
    };
    match text.parse() {
        Ok(count) if (1..=most).contains(&count) => Ok(Some(count)),
        _ => Err(bad_value(name, &text, &format!("a whole number from 1 to {most}"))),
    }
}

fn choice<T: Copy>(given: Option<T>, name: &str, words: &[(&str, T)]) -> io::Result<Option<T>> {
    let text = variable(name).filter(|text| given.is_none() && !text.eq_ignore_ascii_case("auto"));
    let Some(text) = text else { return Ok(given) };
    match words.iter().find(|(word, _)| word.eq_ignore_ascii_case(&text)) {
        Some(&(_, value)) => Ok(Some(value)),
        None => {
            let words: Vec<_> = words.iter().map(|&(word, _)| word).collect();
            Err(bad_value(name, &text, &format!("one of auto, {}", words.join(", "))))
        }
    }
}
