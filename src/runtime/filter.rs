//! The program's choice of which threads stay OS threads.

use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

/// A thread that `std::thread` or `pthread_create` has started, as
/// [`Builder::keep_on_os_threads`](super::Builder::keep_on_os_threads) sees it.
#[derive(Clone, Copy, Debug)]
pub struct Candidate<'a> {
    name: Option<&'a str>,
    #[cfg_attr(not(all_threads), expect(dead_code))]
    routine: usize,
}

impl<'a> Candidate<'a> {
    /// Its name, if it has one yet.
    #[must_use]
    pub fn name(&self) -> Option<&'a str> {
        self.name
    }

    /// The shared library that holds its start routine, or `None` for the executable. The routine of
    /// a C++ `std::thread` is in libstdc++.
    #[must_use]
    pub fn library(&self) -> Option<PathBuf> {
        cfg_select! {
            all_threads => {
                use std::os::unix::ffi::OsStrExt;
                let path = crate::sys::modules::with_holder(self.routine, |module| {
                    PathBuf::from(std::ffi::OsStr::from_bytes(module.name().to_bytes()))
                });
                path.filter(|path| !path.as_os_str().is_empty())
            }
            _ => None,
        }
    }
}

#[derive(Clone)]
#[cfg_attr(not(all_threads), allow(dead_code))]
pub(super) struct Filter(pub(super) Arc<dyn Fn(Candidate<'_>) -> bool + Send + Sync>);

impl fmt::Debug for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Filter").finish_non_exhaustive()
    }
}

/// The filter with which the runtime was started.
pub(super) static FILTER: OnceLock<Filter> = OnceLock::new();

#[cfg(all_threads)]
pub(crate) fn keeps_on_os_thread(routine: usize, name: Option<&str>) -> bool {
    // The filter may start a thread itself.
    let ask = |it: &Filter| crate::sys::os_thread::insisting(|| it.0(Candidate { name, routine }));
    FILTER.get().is_some_and(ask)
}
