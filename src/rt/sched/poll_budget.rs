//! Decides when a busy carrier polls the sockets, and for how many events.
//!
//! A *round* lasts until the threads that were queued at its start have had a turn. In each, polls
//! admit as many threads as were queued for other reasons. The rest of a backlog stays in the
//! kernel: one queue that every carrier serves in order, and that takes no room in the cache.

use std::mem;
use std::time::Instant;

use super::run_queue::{Span, distance};
use crate::rt::tuning::{MOST_EVENTS, POLL_INTERVAL, SLOW_TURN};

pub(crate) struct PollBudget {
    /// The position in the queue at which the round ends.
    end: u32,
    /// How many of its threads were queued by neither a poll nor a batch.
    others: usize,
    admitted: usize,
    writers: usize,
    polled: Instant,
    front_at_poll: u32,
}

impl PollBudget {
    /// A round that is over, with a poll due.
    pub(crate) fn new(now: Instant, queue: Span) -> PollBudget {
        let polled = now.checked_sub(POLL_INTERVAL).unwrap_or(now);
        PollBudget::after_nap(polled, Span { len: 0, ..queue })
    }

    /// For a carrier that ran out of work lately, and so has just polled.
    pub(crate) fn after_nap(polled: Instant, queue: Span) -> PollBudget {
        let admitted = queue.len.min(MOST_EVENTS);
        let others = queue.len - admitted;
        PollBudget {
            end: queue.back(),
            others,
            admitted,
            writers: 0,
            polled,
            front_at_poll: queue.front,
        }
    }

    /// If a poll is due, records it, and returns how many events are enough.
    pub(crate) fn take_poll(&mut self, now: Instant, queue: Span) -> Option<usize> {
        // The back moves up when threads are stolen.
        if distance(queue.back(), self.end) > 0 {
            self.end = queue.back();
        }
        if distance(queue.front, self.end) == 0 {
            let from_sockets = mem::take(&mut self.admitted) + mem::take(&mut self.writers);
            (self.end, self.others) = (queue.back(), queue.len.saturating_sub(from_sockets));
        }
        let (elapsed, share) =
            (now - self.polled, self.others.max(1).saturating_sub(self.admitted));
        let are_others_slow =
            self.others != 0 && elapsed >= SLOW_TURN * distance(self.front_at_poll, queue.front);
        (elapsed >= POLL_INTERVAL && (share != 0 || are_others_slow)).then(|| {
            (self.polled, self.front_at_poll) = (now, queue.front);
            share.min(MOST_EVENTS)
        })
    }

    pub(crate) fn note_events(&mut self, count: usize) {
        self.admitted += count;
    }

    /// A batch has sent this many threads to the back of the queue.
    pub(crate) fn note_writers(&mut self, count: usize) {
        self.writers += count;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;
    use std::iter;
    use std::time::Duration;

    use super::*;

    const SPELL: Duration = Duration::from_secs(2);
    const REQUEST: Duration = Duration::from_micros(10);
    const EVENTS_IN_A_CALL: usize = 64;

    /// Serves an endless backlog of sockets beside threads that compute for `work` and yield, with
    /// a chance to poll after every `interval` turns. Returns the sockets' share of the time, and
    /// the longest queue.
    fn serve(request: Duration, workers: usize, work: Duration, interval: u32) -> (f32, usize) {
        let mut is_socket: VecDeque<_> = iter::repeat_n(false, workers).collect();
        let (start, mut front) = (Instant::now(), u32::MAX - 1000);
        let mut round = PollBudget::new(start, Span { front, len: workers });
        let (mut now, mut served, mut longest) = (start, Duration::ZERO, 0);
        while now - start < SPELL {
            let queue = Span { front, len: is_socket.len() };
            if (front % interval == 0 || queue.len == 0)
                && let Some(enough) = round.take_poll(now, queue)
            {
                let sockets = enough.max(1).next_multiple_of(EVENTS_IN_A_CALL);
                is_socket.extend(iter::repeat_n(true, sockets));
                round.note_events(sockets);
            }
            longest = longest.max(is_socket.len());
            front = front.wrapping_add(1);
            if is_socket.pop_front().unwrap() {
                (now, served) = (now + request, served + request);
            } else {
                now += work;
                is_socket.push_back(false);
            }
        }
        (served.div_duration_f32(SPELL), longest)
    }

    #[test]
    fn a_backlog_stays_in_the_kernel_however_often_polls_are_due() {
        for (interval, cost) in [(1, 1), (7, 1), (50, 1), (128, 1), (1, 10), (7, 10)] {
            let (_, longest) = serve(cost * REQUEST, 0, Duration::ZERO, interval);
            assert!(longest <= 2 * EVENTS_IN_A_CALL, "{longest} queued at interval {interval}");
        }
    }

    #[test]
    fn sockets_and_other_threads_get_like_shares() {
        for (workers, interval) in [(100, 10), (1000, 10), (1000, 128), (5000, 50)] {
            let (share, _) = serve(REQUEST, workers, REQUEST, interval);
            assert!((0.3..0.7).contains(&share), "{share} beside {workers}");
        }
    }

    #[test]
    fn slow_turns_do_not_crowd_out_sockets() {
        let (share, _) = serve(REQUEST, 100, 40 * REQUEST, 3);
        assert!(share > 0.3, "{share}");
    }

    #[test]
    fn a_round_does_not_wait_for_threads_that_were_stolen() {
        let start = Instant::now();
        let (mut round, now) =
            (PollBudget::after_nap(start, Span { front: 0, len: 200 }), start + POLL_INTERVAL);
        assert_eq!(round.take_poll(now, Span { front: 10, len: 5 }), None);
        assert!(round.take_poll(now, Span { front: 15, len: 5 }).is_some());
    }
}
