//! Adds samples up.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::panic::Location;
use std::time::Duration;

use super::report::ProfileRow;
use crate::observe::stack::{Stack, Symbols};
use crate::rt::thread::record::Record;

/// With more names than this, a spawn site's threads are taken together.
const MOST_NAMES: usize = 16;

/// Ways to shorten a name, each of which makes more names alike.
const FOLDS: [fn(&str) -> String; 2] = [without_numbers, |_| "*".to_owned()];

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Who {
    pub name: Option<String>,
    pub spawned_at: Option<&'static Location<'static>>,
}

impl Who {
    pub(super) fn of(thread: &Record) -> Who {
        Who { name: thread.name().map(str::to_owned), spawned_at: thread.spawned_at }
    }
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    who: Who,
    wait: Option<&'static str>,
    stack: usize,
}

#[derive(Default)]
pub(super) struct Tally {
    /// Each distinct stack, and its number.
    stacks: HashMap<Box<[usize]>, usize>,
    times: HashMap<Key, Duration>,
}

impl Tally {
    pub(super) fn add(
        &mut self,
        who: Who,
        wait: Option<&'static str>,
        addresses: &[usize],
        time: Duration,
    ) {
        let next = self.stacks.len();
        let stack = self.stacks.get(addresses).copied().unwrap_or_else(|| {
            self.stacks.insert(addresses.into(), next);
            next
        });
        *self.times.entry(Key { who, wait, stack }).or_default() += time;
    }

    /// Names the frames.
    pub(super) fn into_rows(mut self) -> Vec<ProfileRow> {
        FOLDS.into_iter().for_each(|fold| self.fold_names(fold));
        let (mut stacks, mut symbols) = (HashMap::new(), Symbols::default());
        for (addresses, number) in self.stacks {
            stacks.entry(number).or_insert(Stack::new(&addresses)).resolve(&mut symbols);
        }
        let row = |(Key { who: Who { name, spawned_at }, wait, stack }, time)| {
            let stack: &Stack = &stacks[&stack];
            ProfileRow { time, name, spawned_at, wait, stack: stack.clone() }
        };
        let mut rows: Vec<_> = self.times.into_iter().map(row).collect();
        rows.sort_by_key(|row| Reverse(row.time));
        rows
    }

    /// A name for each request would otherwise split a flame graph into slivers.
    fn fold_names(&mut self, fold: fn(&str) -> String) {
        let mut names = HashMap::<_, HashSet<_>>::new();
        for Key { who, .. } in self.times.keys() {
            names.entry(who.spawned_at).or_default().insert(&who.name);
        }
        let crowded = names.into_iter().filter(|(_, names)| names.len() > MOST_NAMES);
        let crowded: HashSet<_> = crowded.map(|(site, _)| site).collect();
        for (mut key, time) in std::mem::take(&mut self.times) {
            if crowded.contains(&key.who.spawned_at) {
                key.who.name = key.who.name.as_deref().map(fold);
            }
            *self.times.entry(key).or_default() += time;
        }
    }
}

fn without_numbers(name: &str) -> String {
    let mut short = String::new();
    for character in name.chars() {
        if !character.is_ascii_digit() {
            short.push(character);
        } else if !short.ends_with('*') {
            short.push('*');
        }
    }
    short
}
