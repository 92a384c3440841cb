//! What every kind of scope does: start borrowing subtasks, and outlast them.

use std::marker::PhantomData;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::{fmt, io};

use super::Cancelled;
use super::error::TaskError;
use super::scoped_value::Bindings;
use super::task::{self, Launcher, Outcome, Task};
use crate::rt::wake::family::Family;
use crate::rt::{Lock, cancel};

/// Both lifetimes are invariant: a shorter `'scope` would let a subtask borrow a local of the body.
pub(super) type Lifetimes<'scope, 'env> = PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>;

/// What ended a scope early. The first to be recorded stands.
pub(super) enum Verdict<E> {
    Failed(E),
    /// The policy has seen enough.
    Satisfied,
}

pub(super) struct Nursery<E> {
    launcher: Launcher,
    bindings: Bindings,
    verdict: Lock<Option<Verdict<E>>>,
}

impl<E: From<TaskError> + Send> Nursery<E> {
    pub(super) fn new(family: &Arc<Family>, stack_size: Option<usize>) -> Nursery<E> {
        Nursery {
            launcher: Launcher::new(family.clone(), stack_size),
            bindings: Bindings::current(),
            verdict: Lock::new(None),
        }
    }

    /// Starts a subtask that runs `f`, and then `report` out of the reach of cancellation.
    ///
    /// # Safety
    /// This is called from the body that [`run`](Self::run) runs, or from a subtask. Whatever
    /// the closures and their results borrow outlives that call to `run`, and the handle.
    #[inline]
    #[track_caller]
    pub(super) unsafe fn fork<T, U: Send>(
        &self,
        f: impl FnOnce() -> T + Send,
        report: impl FnOnce(Outcome<T>) -> Outcome<U> + Send,
    ) -> io::Result<Task<U>> {
        // SAFETY: the bindings were made outside `run`, which outlasts this thread's closure.
        let body = move || unsafe { self.bindings.apply(|| report(task::run(f))) };
        // SAFETY: `run` waits for the family's members.
        unsafe { self.launcher.start(body) }
    }

    /// Runs the scope's body and waits for its subtasks, whatever happens. There is a value only
    /// if nothing cut the scope short.
    pub(super) fn run<R>(&self, body: impl FnOnce() -> Result<R, E>) -> Result<R, Ending<E>> {
        let family = self.family();
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
            cancel::run_body(family, body).map_err(|error| self.fail(error)).ok()
        }));
        if outcome.is_err() {
            // After the deadline this changes nothing, and the ending is still a timeout.
            family.cancel();
        }
        family.members.close();
        let unjoined = family.collect_panic();
        let value = match outcome {
            Err(payload) if !payload.is::<Cancelled>() => panic::resume_unwind(payload),
            outcome => outcome.ok().flatten(),
        };
        let verdict = self.verdict.lock().take();
        match (verdict, value) {
            (Some(verdict), _) => Err(Ending::Decided(verdict)),
            // Completion wins over a cancellation that interrupted nothing, so no value is lost.
            (None, Some(value)) if !family.was_cut_short() => match unjoined {
                Some(payload) => Err(Ending::failed(TaskError::from_payload(payload))),
                None => Ok(value),
            },
            _ if family.is_overdue() => Err(Ending::Overdue),
            _ => Err(Ending::failed(TaskError::Cancelled)),
        }
    }
}

impl<E> Nursery<E> {
    pub(super) fn family(&self) -> &Arc<Family> {
        &self.launcher.family
    }

    pub(super) fn describe(&self, mut text: fmt::DebugStruct<'_, '_>) -> fmt::Result {
        let family = self.family();
        text.field("name", &family.name)
            .field("running", &family.members.threads())
            .field("is_cancelled", &family.is_cancelled())
            .finish_non_exhaustive()
    }

    /// Ends the scope. Hands the verdict back if it has ended already: errors that follow a
    /// cancellation are its effects, and must not hide its cause.
    #[cold]
    pub(super) fn decide(&self, verdict: Verdict<E>) -> Result<(), Verdict<E>> {
        match &mut *self.verdict.lock() {
            first @ None if !self.family().note_given_up() => *first = Some(verdict),
            _ => return Err(verdict),
        }
        self.family().cancel();
        Ok(())
    }

    /// Ends the scope with `error`, or hands that back.
    pub(super) fn fail(&self, error: E) -> Option<E> {
        match self.decide(Verdict::Failed(error)) {
            Err(Verdict::Failed(late)) => Some(late),
            _ => None,
        }
    }
}

/// Why a scope did not run to its natural end.
pub(super) enum Ending<E> {
    Decided(Verdict<E>),
    Overdue,
}

impl<E: From<TaskError>> Ending<E> {
    fn failed(error: TaskError) -> Ending<E> {
        Ending::Decided(Verdict::Failed(error.into()))
    }
}
