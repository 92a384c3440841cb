//! Remembers the carriers that lost their processors for computing, and judges whether they will return.

use std::collections::VecDeque;
use std::time::Instant;

use crate::rt::task::lock::Lock;
use crate::rt::tuning::{BRIEF_COMPUTATION, DISPLACED_PER_PROCESSOR, ROUNDS_FOR_EXTRAS};

pub(crate) struct Spinners {
    parallelism: usize,
    displaced: Lock<Displaced>,
}

#[derive(Default)]
struct Displaced {
    /// Since one last came back.
    suspects: Vec<usize>,
    /// The oldest first.
    recent: VecDeque<(usize, Instant)>,
}

impl Spinners {
    pub(crate) fn new(parallelism: usize) -> Spinners {
        Spinners { parallelism, displaced: Lock::default() }
    }

    /// How many times over every processor has been lost to a spinner that has not come back.
    pub(crate) fn rounds(&self) -> usize {
        self.displaced.lock().suspects.len() / self.parallelism
    }

    pub(crate) fn seem_endless(&self) -> bool {
        self.rounds() >= ROUNDS_FOR_EXTRAS
    }

    /// Whether enough threads compute without a processor that may well end soon.
    pub(crate) fn fill_the_cores(&self, now: Instant) -> bool {
        let mut displaced = self.displaced.lock();
        displaced.forget_old(now);
        let recent = displaced.recent.len();
        drop(displaced);
        recent >= DISPLACED_PER_PROCESSOR * self.parallelism && !self.seem_endless()
    }

    /// Lists `carrier` if `displace` succeeds, before it can come back.
    pub(crate) fn add(
        &self,
        carrier: usize,
        now: Instant,
        displace: impl FnOnce() -> bool,
    ) -> bool {
        let mut displaced = self.displaced.lock();
        let is_displaced = displace();
        if is_displaced {
            displaced.forget_old(now);
            displaced.suspects.push(carrier);
            displaced.recent.push_back((carrier, now));
        }
        is_displaced
    }

    /// A computation that ends was no endless spin, so the next one gets a full slice again.
    pub(crate) fn note_return(&self, carrier: usize) {
        let mut displaced = self.displaced.lock();
        displaced.recent.retain(|&(id, _)| id != carrier);
        if displaced.suspects.contains(&carrier) {
            displaced.suspects.clear();
        }
    }
}

impl Displaced {
    fn forget_old(&mut self, now: Instant) {
        while self.recent.pop_front_if(|(_, since)| now - *since >= BRIEF_COMPUTATION).is_some() {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brief_computations_are_limited_and_endless_ones_only_delayed() {
        let (spinners, start) = (Spinners::new(2), Instant::now());
        let displace_while_allowed = |ids: std::ops::Range<usize>, now| {
            let displace =
                |&id: &usize| !spinners.fill_the_cores(now) && spinners.add(id, now, || true);
            ids.take_while(displace).count()
        };
        assert_eq!(displace_while_allowed(0..100, start), 4);
        spinners.note_return(1);
        assert_eq!(displace_while_allowed(100..200, start), 1);
        assert_eq!(displace_while_allowed(200..300, start + BRIEF_COMPUTATION), 4);
        assert_eq!(displace_while_allowed(300..400, start + 2 * BRIEF_COMPUTATION), 100);
    }
}
