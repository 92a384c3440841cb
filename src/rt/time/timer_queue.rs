//! An ordered map for keys that mostly arrive in order, as the deadlines of equal timeouts do.

use std::collections::{BTreeMap, VecDeque};

use crate::rt::tuning::SMALL_TIMER_QUEUE;

pub(crate) struct TimerQueue<K, V> {
    /// Sorted. A removed value leaves a gap, but never at either end.
    in_order: VecDeque<(K, Option<V>)>,
    gaps: usize,
    rest: BTreeMap<K, V>,
}

impl<K, V> Default for TimerQueue<K, V> {
    fn default() -> Self {
        TimerQueue { in_order: VecDeque::new(), gaps: 0, rest: BTreeMap::new() }
    }
}

impl<K: Ord + Copy, V> TimerQueue<K, V> {
    /// `key` is not in use.
    #[inline]
    pub(crate) fn insert(&mut self, key: K, value: V) {
        if !self.would_be_last(key) {
            // One distant key must not keep all later ones out of the queue.
            if let Some((last, Some(displaced))) = self.in_order.pop_back() {
                self.rest.insert(last, displaced);
            }
            self.tidy();
        }
        if self.would_be_last(key) {
            self.in_order.push_back((key, Some(value)));
        } else {
            self.rest.insert(key, value);
        }
    }

    fn would_be_last(&self, key: K) -> bool {
        self.in_order.back().is_none_or(|last| last.0 < key)
    }

    pub(crate) fn remove(&mut self, key: K) -> Option<V> {
        let index = self.in_order.binary_search_by_key(&key, |entry| entry.0).ok();
        let Some(value) = index.and_then(|index| self.in_order[index].1.take()) else {
            return self.rest.remove(&key);
        };
        self.gaps += 1;
        self.tidy();
        Some(value)
    }

    pub(crate) fn first_key(&self) -> Option<K> {
        let of_queue = self.in_order.front().map(|entry| entry.0);
        of_queue.into_iter().chain(self.rest.keys().next().copied()).min()
    }

    /// Removes the first value, if `is_due` accepts its key.
    #[inline]
    pub(crate) fn pop_first_if(&mut self, is_due: impl FnOnce(K) -> bool) -> Option<V> {
        let key = self.first_key().filter(|&key| is_due(key))?;
        let is_first = |entry: &mut (K, _)| entry.0 == key;
        let value = self.in_order.pop_front_if(is_first).and_then(|entry| entry.1);
        self.tidy();
        value.or_else(|| self.rest.remove(&key))
    }

    /// Keeps the ends free of gaps, and the memory in proportion to the values.
    #[inline]
    fn tidy(&mut self) {
        let is_gap = |entry: &mut (K, Option<V>)| entry.1.is_none();
        while self
            .in_order
            .pop_front_if(is_gap)
            .or_else(|| self.in_order.pop_back_if(is_gap))
            .is_some()
        {
            self.gaps -= 1;
        }
        let values = self.in_order.len() - self.gaps;
        if self.in_order.capacity() > SMALL_TIMER_QUEUE.max(8 * values) {
            self.in_order.retain(|entry| entry.1.is_some());
            self.in_order.shrink_to(2 * values);
            self.gaps = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn behaves_like_a_tree_and_stays_small() {
        for (seed, disorder) in (0..40).zip([1, 3, 50, 5000].into_iter().cycle()) {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut queue, mut tree) = (TimerQueue::default(), BTreeMap::new());
            for step in 0..2000 {
                let key = step + random.u32(..disorder);
                let removed = *random.choice(tree.keys().collect::<Vec<_>>()).unwrap_or(&key);
                match random.u32(..if step < 1000 { 12 } else { 4 }) {
                    0 => assert_eq!(queue.remove(key), tree.remove(&key)),
                    1 => assert_eq!(queue.remove(removed), tree.remove(&removed)),
                    2 => assert_eq!(queue.pop_first_if(|_| true), tree.pop_first().map(|it| it.1)),
                    _ if tree.contains_key(&key) => {
                        assert_eq!(queue.pop_first_if(|_| false), None)
                    }
                    _ => {
                        queue.insert(key, step);
                        tree.insert(key, step);
                    }
                }
                assert_eq!(queue.first_key(), tree.keys().next().copied());
                assert!(queue.in_order.capacity() <= 2 * SMALL_TIMER_QUEUE.max(8 * tree.len()));
            }
        }
    }
}
