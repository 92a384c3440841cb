//! Finds the threads that wait for each other.
//!
//! A dump sees each thread at another moment, so its waits can form a cycle that never was. Each
//! cycle is therefore looked at again, with all its threads shown to be in their waits at once.

use std::collections::HashMap;

use super::cycles;
#[cfg(virtual_threads)]
use crate::rt::inspect::inspector::{Held, Inspector};
use crate::rt::thread::record::ThreadRef;
use crate::rt::thread::shown::Glimpse;
use crate::rt::thread::{registry, unlisted};
use crate::rt::{Holder, Reason};

/// Where a thread's wait can be seen.
#[derive(Clone, Copy)]
pub(super) enum Source {
    #[cfg(virtual_threads)]
    Parked,
    Registry,
    #[cfg_attr(not(linux_kernel), allow(dead_code))]
    Unlisted(Holder),
}

/// What has to happen before a wait can end.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    /// This thread releases the lock at this address.
    Release(Holder, usize),
    /// The thread with this id ends.
    End(u64),
    /// Every member of the group at this address ends.
    Members(usize),
}

impl Need {
    /// `None` if the wait ends by itself, or any thread might end it.
    fn of(glimpse: &Glimpse) -> Option<Need> {
        let wait = &glimpse.waiting.wait;
        match wait.reason {
            _ if wait.deadline.is_some() => None,
            Reason::Lock(_, address) => Some(Need::Release(glimpse.holder?, address)),
            Reason::Join(thread) => Some(Need::End(thread)),
            Reason::Object("scope" | "executor", group) => Some(Need::Members(group)),
            _ => None,
        }
    }
}

/// A thread that waits for certain others.
pub(super) struct Waiter {
    id: u64,
    record: Option<ThreadRef>,
    source: Source,
    need: Need,
    serial: u64,
}

impl Waiter {
    pub(super) fn new(
        id: u64,
        record: Option<&ThreadRef>,
        source: Source,
        glimpse: &Glimpse,
    ) -> Option<Waiter> {
        // A thread that joins itself gets an error.
        let need = Need::of(glimpse).filter(|&need| need != Need::End(id))?;
        Some(Waiter { id, record: record.cloned(), source, need, serial: glimpse.serial })
    }

    fn groups(&self) -> impl Iterator<Item = usize> {
        self.record.iter().flat_map(|record| record.wait_groups())
    }

    fn is_unchanged(&self, glimpse: Option<Glimpse>) -> bool {
        glimpse.is_some_and(|it| it.serial == self.serial && Need::of(&it) == Some(self.need))
    }
}

/// The cycles, each from its lowest id, with every thread followed by the one that it waits for.
pub(super) fn find(waiters: &[Waiter], id_of: impl Fn(Holder) -> Option<u64>) -> Vec<Vec<u64>> {
    let mut by_id = HashMap::with_capacity(waiters.len());
    let mut members = HashMap::<_, Vec<_>>::new();
    for (index, waiter) in waiters.iter().enumerate() {
        by_id.insert(waiter.id, index);
        waiter.groups().for_each(|group| members.entry(group).or_default().push(index));
    }
    let awaited = |index: usize| {
        let (one, several) = match waiters[index].need {
            Need::Release(holder, _) => (id_of(holder), None),
            Need::End(id) => (Some(id), None),
            Need::Members(group) => (None, members.get(&group)),
        };
        one.and_then(|id| by_id.get(&id)).into_iter().chain(several.into_iter().flatten()).copied()
    };
    let suspects = cycles::disjoint(waiters.len(), awaited);
    #[cfg(virtual_threads)]
    let inspector = if suspects.is_empty() { None } else { Inspector::new() };

    let mut cycles = Vec::new();
    for suspect in suspects {
        let mut cycle: Vec<_> = suspect.into_iter().map(|index| &waiters[index]).collect();
        let lowest = (0..cycle.len()).min_by_key(|&index| cycle[index].id);
        cycle.rotate_left(lowest.unwrap_or_default());
        let exists = cfg_select! {
            virtual_threads => exists_while_held(&cycle, inspector.as_ref()),
            _ => exists(&cycle),
        };
        cycles.extend(exists.then(|| cycle.iter().map(|waiter| waiter.id).collect()));
    }
    cycles.sort_unstable();
    cycles
}

/// Keeps the cycle's parked threads parked, and looks at it. Nothing is allocated meanwhile.
#[cfg(virtual_threads)]
fn exists_while_held(cycle: &[&Waiter], inspector: Option<&Inspector>) -> bool {
    let mut held: Vec<(&Waiter, Held<'_>)> = Vec::with_capacity(cycle.len());
    for waiter in cycle.iter().filter(|waiter| matches!(waiter.source, Source::Parked)) {
        match inspector.zip(waiter.record.as_ref()).and_then(|(it, thread)| it.hold(thread)) {
            Some(thread) => held.push((waiter, thread)),
            None => return false,
        }
    }
    held.iter().all(|(waiter, thread)| waiter.is_unchanged(Some(thread.glimpse()))) && exists(cycle)
}

/// A thread that sleeps in the kernel cannot be held. But if the second round finds it in the wait
/// in which the dump found it, it could release nothing during the first.
fn exists(cycle: &[&Waiter]) -> bool {
    let waits_for = |waiter: &Waiter, next: &Waiter| {
        let is_unchanged = match waiter.source {
            #[cfg(virtual_threads)]
            Source::Parked => true,
            Source::Registry => waiter.is_unchanged(registry::glimpse(waiter.id)),
            Source::Unlisted(mark) => waiter.is_unchanged(unlisted::glimpse(mark)),
        };
        match waiter.need {
            Need::Members(group) => is_unchanged && next.groups().any(|it| it == group),
            _ => is_unchanged,
        }
    };
    let mut pairs = cycle.iter().zip(cycle.iter().cycle().skip(1)).cycle().take(2 * cycle.len());
    pairs.all(|(waiter, next)| waits_for(waiter, next))
}
