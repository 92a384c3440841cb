//! A select whose operations are known only at run time.

use std::fmt;
#[cfg(linux_kernel)]
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use super::case::{Case, Selected, Sending};
use super::choose::{Patience, select_among};
use crate::sync::mpsc::Receiver;

/// Like [`select!`](crate::select!), for operations that are known only at run time.
///
/// Each operation gets the next number, from zero. It stays until it is removed, so one `Select` serves a loop.
///
/// ```
/// use vstd::concurrent::Select;
/// use vstd::sync::mpsc;
///
/// let (senders, receivers): (Vec<_>, Vec<_>) = (0..10).map(|_| mpsc::channel()).unzip();
/// senders[7].send("seven").unwrap();
///
/// let mut select = Select::new();
/// for receiver in &receivers {
///     select.recv(receiver);
/// }
/// let selected = select.select();
/// let index = selected.index();
/// assert_eq!((index, selected.recv(&receivers[index])), (7, Ok("seven")));
/// ```
#[derive(Clone, Default)]
pub struct Select<'a> {
    cases: Vec<Case<'a>>,
    added: usize,
}

impl<'a> Select<'a> {
    /// A select with no operations.
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a receive, and returns its number. It is ready once there is a message, or no sender.
    pub fn recv<T>(&mut self, receiver: &'a Receiver<T>) -> usize {
        self.add(Case::recv(self.added, receiver))
    }

    /// Adds a send, and returns its number. It is ready once there is room, or no receiver.
    pub fn send<T>(&mut self, sender: &'a impl Sending<T>) -> usize {
        self.add(sender.case_in_select(self.added))
    }

    /// Adds a descriptor, and returns its number. It is ready once a read or an accept would not wait.
    #[cfg(linux_kernel)]
    pub fn readable(&mut self, source: &'a (impl AsFd + ?Sized)) -> usize {
        self.add(Case::readable(self.added, source))
    }

    /// Adds a descriptor, and returns its number. It is ready once a write would take some bytes, or fail.
    #[cfg(linux_kernel)]
    pub fn writable(&mut self, sink: &'a (impl AsFd + ?Sized)) -> usize {
        self.add(Case::writable(self.added, sink))
    }

    /// Removes an operation, such as one on a channel that has closed. The others keep their numbers.
    ///
    /// # Panics
    /// If no operation has that number.
    #[track_caller]
    pub fn remove(&mut self, index: usize) {
        let Some(position) = self.cases.iter().position(|case| case.index == index) else {
            panic!("the select has no operation {index}")
        };
        self.cases.swap_remove(position);
    }

    /// Whether it has no operations.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.cases.is_empty()
    }

    /// Waits until an operation is ready, and chooses one at random of those that are.
    ///
    /// # Panics
    /// If there are no operations.
    #[track_caller]
    pub fn select(&mut self) -> Selected<'a> {
        assert!(!self.is_empty(), "a select with no operations would wait for ever");
        select_among(&mut self.cases, Patience::Endless).expect("it waits for as long as it takes")
    }

    /// Like [`select`](Self::select), but does not wait.
    pub fn try_select(&mut self) -> Option<Selected<'a>> {
        select_among(&mut self.cases, Patience::None)
    }

    /// Like [`select`](Self::select), but gives up after `timeout`.
    pub fn select_timeout(&mut self, timeout: Duration) -> Option<Selected<'a>> {
        select_among(&mut self.cases, Patience::For(timeout))
    }

    /// Like [`select`](Self::select), but gives up at `deadline`.
    pub fn select_deadline(&mut self, deadline: Instant) -> Option<Selected<'a>> {
        select_among(&mut self.cases, Patience::Until(deadline))
    }

    fn add(&mut self, case: Case<'a>) -> usize {
        self.cases.push(case);
        self.added += 1;
        case.index
    }
}

impl fmt::Debug for Select<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Select").field("operations", &self.cases.len()).finish_non_exhaustive()
    }
}
