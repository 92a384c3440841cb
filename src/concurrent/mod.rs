//! Tools for programs with many threads. std has none of them.
//!
//! | To | Use |
//! |---|---|
//! | Split one job into subtasks that end with it | [`scope`], [`first_success`], [`ScopeBuilder`] |
//! | Run independent tasks, and wait for them at the end | [`Executor`] |
//! | Wait for the first of several channels and sockets | [`select!`](crate::select!), [`Select`] |
//! | Notice or put off a cancellation | [`is_cancelled`], [`check_cancelled`], [`shield`] |
//! | Cancel from elsewhere | [`CancelHandle`] |
//! | Stop a wait that vstd cannot end | [`deadline`], [`on_cancel`] |
//! | Pass context down without parameters | [`ScopedValue`], [`InheritableLocal`] |
//!
//! ```
//! use vstd::{concurrent, io};
//!
//! let name = String::from("ada");
//! let summary = concurrent::scope(|scope| {
//!     let length = scope.fork(|| Ok(name.len()));
//!     let capitals = scope.fork(|| Ok(name.to_uppercase()));
//!     io::Result::Ok((capitals.join()?, length.join()?))
//! })?;
//! assert_eq!(summary, ("ADA".into(), 3));
//! # io::Result::Ok(())
//! ```
//!
//! # Cancellation
//! Only tasks, subtasks and the bodies of scopes can be cancelled, and it cannot be undone.
//!
//! A blocked call whose error can say so returns it, each time: a socket call's satisfies
//! [`Cancelled::caused`]. The others (`sleep`, `park`, `recv`, `Condvar::wait`,
//! `JoinHandle::join`) unwind without a message, once. If what a call waits for arrives at the same
//! moment, the call returns it instead. Waits for a lock go on. `docs/concurrency.md` lists each call.

mod cancel_handle;
mod cancellation;
mod combiner;
mod error;
mod executor;
mod hook;
mod inheritable;
mod limit;
mod nursery;
mod policy;
mod scope;
mod scoped_value;
mod select;
mod task;

pub use crate::rt::cancel::Cancelled;
pub use cancel_handle::CancelHandle;
pub use cancellation::{check_cancelled, deadline, is_cancelled, shield, sleep};
pub use error::{Panic, TaskError, TrySubmitError};
pub use executor::{Executor, ExecutorBuilder};
pub use hook::on_cancel;
pub use inheritable::InheritableLocal;
pub use policy::{FirstSuccess, Policy, PolicyScope, first_success};
pub use scope::{Scope, ScopeBuilder, Subtask, scope};
pub use scoped_value::ScopedValue;
#[doc(hidden)]
pub use select::{Case, Patience, select_among};
pub use select::{Select, Selected, Sending};
pub use task::Task;

#[cfg(doctest)]
#[doc = include_str!("../../docs/concurrency.md")]
struct Guide;
