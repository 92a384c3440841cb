use std::collections::VecDeque;

use super::table;
use super::tree::{Link, Request, Tree, Waiter, WaiterRef};

fn mix(n: u64) -> u64 {
    n.wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

fn refer(waiter: &Waiter) -> WaiterRef {
    // SAFETY: each test has one thread, and its waiters stay put until it ends.
    unsafe { WaiterRef::new(waiter) }
}

fn depth(link: &Link) -> usize {
    link.get().map_or(0, |node| 1 + node.get().children.iter().map(depth).max().unwrap())
}

#[test]
fn behaves_as_a_deque_for_each_key() {
    const KEYS: usize = 150;
    let key = |index: usize| mix((index % KEYS) as u64);
    let waiters: Vec<_> = (0..400).map(|n| Waiter::new(key(n), Request::Nothing)).collect();
    let mut expected = vec![VecDeque::new(); KEYS];
    let mut tree = Tree::new();
    let mut random = 1;
    for _ in 0..5_000 {
        random = mix(random ^ (random >> 29));
        let index = (random >> 32) as usize % waiters.len();
        let (waiter, line) = (refer(&waiters[index]), &mut expected[index % KEYS]);
        let place = line.iter().position(|&queued| queued == waiter);
        assert_eq!(tree.remove(waiter), place.is_some());
        if let Some(place) = place {
            line.remove(place);
            assert_eq!(waiter.get().others_remain.get(), !line.is_empty());
        } else {
            let at_front = random >> 62 == 0;
            tree.insert(waiter, at_front);
            line.insert(if at_front { 0 } else { line.len() }, waiter);
        }
        if random >> 20 & 31 == 0 {
            let mut removed = VecDeque::new();
            let ends = tree.remove_all(key(index), |waiter| removed.push_back(refer(waiter)));
            assert!(ends == line.front().copied().zip(line.back().copied()));
            assert!(removed == std::mem::take(line));
        }
        for (index, line) in expected.iter().enumerate() {
            assert!(tree.first(key(index)) == line.front().copied());
        }
    }
}

#[test]
#[cfg_attr(miri, ignore = "too slow")]
fn a_million_addresses_make_shallow_trees() {
    // Packed words, heap objects, pages, and one address in each of many stacks.
    for stride in [4, 48, 4 << 10, 2 << 20] {
        let places = (0..1_000_000).map(|n: usize| table::find(n.wrapping_mul(stride)));
        let here = places.filter(|place| std::ptr::eq(place.0, table::find(0).0));
        let waiters: Vec<_> = here.map(|(_, key)| Waiter::new(key, Request::Nothing)).collect();
        let mut tree = Tree::new();
        waiters.iter().for_each(|waiter| tree.insert(refer(waiter), false));
        let (count, depth) = (waiters.len(), depth(&tree.root));
        assert!(count < 300 && depth <= 8, "stride {stride}: {count} keys, {depth} levels");
    }
}
