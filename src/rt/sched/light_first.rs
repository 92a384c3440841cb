//! Lets threads that use little CPU go ahead of those that use much, as the kernel would.
//!
//! After a long turn the carrier is *alert*, until all who were queued then have had their turn. Each
//! time a heavy thread is at the front, the light one that has waited longest passes it. Light threads
//! may pass for as long as the latest heavy turn took, so heavy ones keep half of the time.

use std::cell::Cell;
use std::time::Duration;

use super::run_queue::{Key, Queued, RunQueue, distance};
use crate::rt::tuning::{LONGEST_SLICE, SEARCHED_FOR_LIGHT, SWITCHES_BETWEEN_MAINTENANCE};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Weight {
    Light,
    /// It has yet to start, and counts as light unless its like has just turned out heavy.
    Unknown,
    Heavy,
}

/// The turns since the last plan.
#[derive(Clone, Copy)]
pub(crate) struct Turns {
    pub(crate) elapsed: Duration,
    pub(crate) were_long: bool,
    /// The back of the queue as they ended.
    pub(crate) back: u32,
}

struct Alert {
    until: u32,
    /// No thread before this position may pass.
    searched_to: u32,
    /// Before this position, unknown threads count as heavy.
    doubted_to: u32,
    credit: Duration,
    /// The position of the heavy thread that the last plan let run, if it did.
    heavy_at: Option<u32>,
    was_unknown_next: bool,
    /// The front at the last plan, and how many turns that allowed.
    latest: (u32, u32),
}

#[derive(Default)]
pub(crate) struct LightFirst(Option<Alert>);

impl LightFirst {
    #[inline]
    pub(crate) fn is_needed_after(&self, turns: Turns) -> bool {
        turns.were_long || self.0.is_some()
    }

    /// Puts the right thread at the front, and returns how many may run before the next plan.
    pub(crate) fn plan<T: Queued>(
        &mut self,
        queue: &RunQueue<T>,
        owner: &Key,
        turns: Turns,
        weigh: impl Fn(&T) -> Weight,
    ) -> u32 {
        let span = queue.span(owner);
        let alert = self.0.get_or_insert(Alert {
            until: span.front,
            searched_to: span.front,
            doubted_to: span.front,
            credit: Duration::ZERO,
            heavy_at: Some(span.front.wrapping_sub(1)),
            was_unknown_next: true,
            latest: (span.front, 0),
        });
        alert.credit = match alert.heavy_at.take() {
            Some(at) if at != span.front => alert.credit.max(turns.elapsed.min(LONGEST_SLICE)),
            _ => alert.credit.saturating_sub(turns.elapsed),
        };
        // The back moves up when threads are stolen.
        for mark in [&mut alert.searched_to, &mut alert.doubted_to] {
            *mark = mark.wrapping_sub(distance(turns.back, *mark));
        }
        if turns.were_long {
            alert.until = span.back();
            if alert.was_unknown_next {
                alert.doubted_to = turns.back;
            }
        } else if span.len == 0 || distance(span.front, alert.until) == 0 {
            self.0 = None;
            return SWITCHES_BETWEEN_MAINTENANCE;
        }

        let (doubted_to, last_weighed) = (alert.doubted_to, Cell::new(Weight::Heavy));
        let is_light = |position, thread: &T| {
            last_weighed.set(weigh(thread));
            match last_weighed.get() {
                Weight::Unknown => distance(position, doubted_to) == 0,
                weight => weight == Weight::Light,
            }
        };
        // Among long turns each is timed alone, which tells whose they are.
        let most = if turns.were_long { 1 } else { SWITCHES_BETWEEN_MAINTENANCE };
        let (Ok(end) | Err(end)) = queue.find(owner, span.front, most, |at, it| !is_light(at, it));
        let light_at_front = distance(span.front, end);
        if light_at_front == 0 {
            alert.heavy_at = Some(span.front);
            if !alert.credit.is_zero() {
                alert.searched_to =
                    match queue.find(owner, alert.searched_to, SEARCHED_FOR_LIGHT, is_light) {
                        Ok(passer) => {
                            queue.move_to_front(owner, passer);
                            for mark in [&mut alert.until, &mut alert.doubted_to] {
                                *mark = mark.wrapping_add(u32::from(distance(passer, *mark) == 0));
                            }
                            alert.heavy_at = None;
                            passer.wrapping_add(1)
                        }
                        Err(end) => end,
                    };
            }
        }
        alert.was_unknown_next = alert.heavy_at.is_none() && last_weighed.get() == Weight::Unknown;
        // Threads that each run next keep the front waiting, and need ever fewer plans.
        let is_chain = !turns.were_long && alert.latest.0 == span.front;
        let in_chain = if is_chain { (2 * alert.latest.1).min(most) } else { 0 };
        alert.latest = (span.front, light_at_front.max(in_chain).max(1));
        alert.latest.1
    }
}

#[cfg(test)]
mod tests {
    use super::super::run_queue::{End, Place};
    use super::*;

    const LONG: Duration = Duration::from_millis(5);
    const SHORT: Duration = Duration::from_micros(10);

    #[derive(Clone, Copy)]
    struct Thread {
        name: char,
        weight: Weight,
        turn: Duration,
    }

    impl Queued for Thread {
        fn set_position(&mut self, _: u32) {}
    }

    const HOG: Thread = Thread { name: 'H', weight: Weight::Heavy, turn: LONG };
    const NEW_HOG: Thread = Thread { name: 'N', weight: Weight::Unknown, turn: LONG };

    fn light(name: char) -> Thread {
        Thread { name, weight: Weight::Light, turn: SHORT }
    }

    /// The order of `count` turns that follow a long one. `wake` gives the arrivals after each.
    fn order(
        queued: &[Thread],
        count: usize,
        mut wake: impl FnMut(usize, char) -> Vec<(Thread, Place)>,
    ) -> String {
        let (queue, key, mut policy) = (RunQueue::new(), Key::new(1), LightFirst::default());
        queue.transfer(0, key.id);
        queue.append(&key, &mut queued.to_vec());
        let mut latest = HOG;
        let mut turn = |index| {
            let back = queue.span(&key).back();
            for (thread, place) in wake(index, latest.name) {
                assert!(queue.push(&key, thread, place).is_ok());
            }
            let turns = Turns { elapsed: latest.turn, were_long: latest.turn == LONG, back };
            policy.plan(&queue, &key, turns, |it| it.weight);
            latest = queue.pop(&key).unwrap();
            latest.name
        };
        (0..count).map(&mut turn).collect()
    }

    #[test]
    fn light_threads_pass_in_their_order_and_so_do_those_that_they_start() {
        let spawned = Thread { weight: Weight::Unknown, ..light('c') };
        let wake = |_, after| if after == 'a' { vec![(spawned, Place::Back)] } else { vec![] };
        assert_eq!(order(&[HOG, HOG, light('a'), HOG, light('b')], 6, wake), "abcHHH");
    }

    #[test]
    fn a_light_thread_passes_from_where_a_stolen_one_was() {
        let (queue, key, mut policy) = (RunQueue::new(), Key::new(1), LightFirst::default());
        queue.transfer(0, key.id);
        let mut next_after = |mut arrivals| {
            let turns = Turns { elapsed: LONG, were_long: true, back: queue.span(&key).back() };
            queue.append(&key, &mut arrivals);
            policy.plan(&queue, &key, turns, |it: &Thread| it.weight);
            queue.pop(&key).unwrap().name
        };
        assert_eq!(next_after(vec![HOG; 9]), 'H');
        queue.steal(4, End::Back, &mut Vec::with_capacity(4));
        assert_eq!(next_after(vec![light('a')]), 'a');
    }

    #[test]
    fn a_chain_of_short_turns_before_a_heavy_thread_soon_needs_few_plans() {
        let (queue, key, mut policy) = (RunQueue::new(), Key::new(1), LightFirst::default());
        queue.transfer(0, key.id);
        queue.append(&key, &mut vec![HOG]);
        let plan = |were_long| {
            policy.plan(&queue, &key, Turns { elapsed: SHORT, were_long, back: 1 }, |it| it.weight)
        };
        assert_eq!(std::array::from_fn(|it| it == 0).map(plan), [1, 2, 4, 8, 16, 32, 64, 128, 128]);
    }

    #[test]
    fn a_burst_of_new_threads_that_compute_holds_up_no_later_arrival() {
        let later = Thread { weight: Weight::Unknown, ..light('a') };
        let wake = |index, _| match index {
            0 => vec![(NEW_HOG, Place::Back); 9],
            3 => vec![(later, Place::Back)],
            _ => vec![],
        };
        assert_eq!(order(&[HOG; 3], 6, wake), "NHHaHN");
    }

    #[test]
    fn heavy_threads_keep_half_of_the_time_among_light_ones_that_never_stop() {
        let again = |_, after| if after == 'a' { vec![(light('a'), Place::Back)] } else { vec![] };
        let mut queued = vec![HOG; 20];
        queued.push(light('a'));
        assert_eq!(order(&queued, 5010, again).matches('H').count(), 10);
    }

    #[test]
    fn heavy_threads_advance_among_passers_that_turn_out_heavy() {
        let wake = |_, _| vec![(Thread { weight: Weight::Light, ..NEW_HOG }, Place::Back)];
        assert_eq!(order(&[HOG; 9], 6, wake), "NHNHNH");
    }
}
