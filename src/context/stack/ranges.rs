//! A set of numbers, kept as runs.

use std::collections::BTreeMap;
use std::ops::Range;

/// Maps the end of each run to its start.
#[derive(Default)]
pub struct Ranges(BTreeMap<usize, usize>);

impl Ranges {
    pub const fn new() -> Self {
        Self(BTreeMap::new())
    }

    /// Adds numbers that are not yet in the set.
    pub fn insert(&mut self, range: Range<usize>) {
        let start = self.0.remove(&range.start).unwrap_or(range.start);
        match self.0.range_mut(range.end..).next() {
            Some((_, next_start)) if *next_start == range.end => *next_start = start,
            _ => drop(self.0.insert(range.end, start)),
        }
    }

    /// Removes the lowest `len` numbers, which must all be in one run, and returns the first.
    pub fn take(&mut self, len: usize) -> Option<usize> {
        let mut run = self.0.first_entry()?;
        let start = *run.get();
        *run.get_mut() += len;
        if run.get() == run.key() {
            run.remove();
        }
        Some(start)
    }

    pub fn runs(&self) -> impl Iterator<Item = Range<usize>> {
        self.0.iter().map(|(&end, &start)| start..end)
    }

    /// Removes numbers that are all in the set.
    pub fn remove(&mut self, range: Range<usize>) {
        let (&end, start) = self.0.range_mut(range.end..).next().expect("a run that holds them");
        let start = std::mem::replace(start, range.end);
        if end == range.end {
            self.0.remove(&end);
        }
        if start < range.start {
            self.0.insert(range.start, start);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn ranges_agree_with_a_plain_set() {
        let (mut ranges, mut plain) = (Ranges::new(), BTreeSet::new());
        for step in 0..10_000usize {
            let number = step * step / 7 % 41;
            if step % 5 == 0 {
                assert_eq!(ranges.take(1), plain.pop_first());
            } else if plain.insert(number) {
                ranges.insert(number..number + 1);
            } else {
                plain.remove(&number);
                ranges.remove(number..number + 1);
            }
            assert!(ranges.runs().flatten().eq(plain.iter().copied()));
        }
    }
}
