//! The threads of one executor or scope, which are cancelled and waited for together.

use std::any::Any;
use std::num::NonZero;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Weak};
use std::time::Instant;

use once_cell::race::OnceBox;

use super::cancel_token::CancelToken;
use super::wait_group::WaitGroup;
use crate::rt::resume::nudge;
use crate::rt::task::header::TaskRef;
use crate::rt::task::lock::Lock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Executor,
    /// A structured scope.
    Scope,
    /// A `thread::scope` that was opened by a thread which can be cancelled.
    ThreadScope,
}

pub(crate) struct Family {
    pub(crate) id: u64,
    pub(crate) kind: Kind,
    pub(crate) name: Option<Box<str>>,
    /// The id of the thread that opened it.
    pub(crate) owner: NonZero<u64>,
    /// The innermost family that the owner was in. Weak, so that a long line drops in steps.
    pub(crate) parent: Weak<Family>,
    /// Its own or an ancestor's, whichever is sooner. Nobody announces that it has passed: each
    /// member's waits end then by themselves.
    pub(crate) deadline: Option<Instant>,
    pub(crate) members: WaitGroup,
    pub(crate) cancellation: CancelToken<Listener>,
    cut_short: AtomicBool,
    unclaimed: Lock<Unclaimed>,
}

/// The first panic that nobody joined, until the owner collects it.
enum Unclaimed {
    Open(Option<Box<dyn Any + Send>>),
    Collected,
}

/// Who must hear of a cancellation.
#[derive(Clone)]
pub(crate) enum Listener {
    Thread(TaskRef),
    Family(Arc<Family>),
    #[cfg(linux_kernel)]
    Alarm(Arc<crate::driver::alarm::Alarm>),
}

/// Tells `listeners`, and all families below them. A loop, since nesting can be deep.
pub(crate) fn announce(listeners: impl Iterator<Item = Listener>) {
    let mut families = Vec::new();
    listeners.for_each(|listener| families.extend(listener.tell()));
    while let Some(family) = families.pop() {
        families.extend(family.cancellation.raise().filter_map(Listener::tell));
    }
}

impl Listener {
    /// Returns a family, whose own listeners are still to be told.
    fn tell(self) -> Option<Arc<Family>> {
        match self {
            Listener::Family(family) => return Some(family),
            Listener::Thread(thread) => nudge(&thread),
            #[cfg(linux_kernel)]
            Listener::Alarm(alarm) => alarm.ring_after(std::time::Duration::ZERO),
        }
        None
    }
}

impl Family {
    pub(crate) fn within(
        parent: Weak<Family>,
        owner: NonZero<u64>,
        kind: Kind,
        name: Option<String>,
        deadline: Option<Instant>,
    ) -> Arc<Family> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        Arc::new(Family {
            id: NEXT_ID.fetch_add(1, Relaxed),
            kind,
            name: name.map(String::into_boxed_str),
            owner,
            parent,
            deadline,
            members: WaitGroup::new(),
            cancellation: CancelToken::new(),
            cut_short: AtomicBool::new(false),
            unclaimed: Lock::new(Unclaimed::Open(None)),
        })
    }

    pub(crate) fn cancel(&self) {
        announce(self.cancellation.raise());
    }

    #[inline]
    pub(crate) fn is_cancelled(&self) -> bool {
        self.cancellation.is_raised() || self.is_overdue()
    }

    #[inline]
    pub(crate) fn is_overdue(&self) -> bool {
        self.deadline.is_some_and(|deadline| deadline <= Instant::now())
    }

    /// Notes that some work was given up. If the family is cancelled, which is returned, its
    /// results can no longer be taken for complete.
    pub(crate) fn note_given_up(&self) -> bool {
        let is_cancelled = self.is_cancelled();
        if is_cancelled && !self.was_cut_short() {
            self.cut_short.store(true, Relaxed);
        }
        is_cancelled
    }

    /// Whether its cancellation has had an effect. Final once the members have been waited for.
    pub(crate) fn was_cut_short(&self) -> bool {
        self.cut_short.load(Relaxed)
    }

    /// Leaves a panic that nobody joined for the owner. Hands it back if the owner has gone.
    pub(crate) fn leave_panic(&self, payload: Box<dyn Any + Send>) -> Option<Box<dyn Any + Send>> {
        match &mut *self.unclaimed.lock() {
            Unclaimed::Open(first @ None) => *first = Some(payload),
            Unclaimed::Open(Some(_)) => {}
            Unclaimed::Collected => return Some(payload),
        }
        None
    }

    /// The first panic that was left, for the owner once every member has ended.
    pub(crate) fn collect_panic(&self) -> Option<Box<dyn Any + Send>> {
        match std::mem::replace(&mut *self.unclaimed.lock(), Unclaimed::Collected) {
            Unclaimed::Open(first) => first,
            Unclaimed::Collected => None,
        }
    }
}

/// A thread's part of its record: two pointers, both null for a plain thread.
#[derive(Default)]
pub(crate) struct Membership {
    family: Option<Arc<Family>>,
    /// For cancelling this thread alone. Made by the first to need it.
    own: OnceBox<CancelToken<Listener>>,
}

impl Membership {
    #[inline]
    pub(crate) fn join_family(&mut self, family: Option<Arc<Family>>) {
        if let Some(family) = &family {
            family.members.enter();
        }
        self.family = family;
    }

    /// The executor or scope that started the thread.
    #[inline]
    pub(crate) fn family(&self) -> Option<&Arc<Family>> {
        self.family.as_ref()
    }

    /// Called once, when the thread has ended or will never start.
    #[inline]
    pub(crate) fn leave_family(&self) {
        if let Some(family) = &self.family {
            family.members.leave(false);
        }
    }

    /// Whether this thread in particular was cancelled.
    #[inline]
    pub(crate) fn is_requested(&self) -> bool {
        self.own.get().is_some_and(CancelToken::is_raised)
    }

    pub(crate) fn own(&self) -> &CancelToken<Listener> {
        self.own.get_or_init(|| Box::new(CancelToken::new()))
    }
}
