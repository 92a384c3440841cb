//! Shares a busy carrier's turns between sockets and the threads that are queued anyway.
//!
//! A *round* lasts until the threads that were queued at its start have had a turn. In each, polls
//! admit as many threads as were queued for other reasons. The rest of a backlog stays in the
//! kernel: one queue that every carrier serves in order, and that takes no room in the cache.

use std::mem;

use super::run_queue::Glance;

const MOST_AT_ONCE: usize = 256;

#[derive(Default)]
pub(super) struct Round {
    last_look: Glance,
    turns_left: usize,
    quota: usize,
    admitted: usize,
}

impl Round {
    /// For a carrier that ran out of work lately, and so has just polled.
    pub(super) fn after_nap(queue: Glance) -> Round {
        Round { last_look: queue, turns_left: queue.len, quota: 0, admitted: queue.len }
    }

    /// How many events a poll may take now, if any. Every round has room for some.
    pub(super) fn share(&mut self, queue: Glance) -> Option<usize> {
        let turns = queue.threads_run_since(mem::replace(&mut self.last_look, queue));
        // Threads that were stolen take no turn here.
        self.turns_left = self.turns_left.saturating_sub(turns).min(queue.len);
        if self.turns_left == 0 {
            self.turns_left = queue.len;
            self.quota = queue.len.saturating_sub(mem::take(&mut self.admitted)).max(1);
        }
        (self.admitted < self.quota).then(|| (self.quota - self.admitted).min(MOST_AT_ONCE))
    }

    pub(super) fn admit(&mut self, sockets: usize) {
        self.admitted += sockets;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;
    use std::iter;

    use super::*;

    const TURNS: usize = 100_000;
    const EVENTS_IN_A_CALL: usize = 64;

    /// Serves an endless backlog of sockets beside threads that only yield, with a chance to poll
    /// after every `interval` turns. Returns the sockets' turns, and the longest queue.
    fn serve(yielders: usize, interval: usize) -> (usize, usize) {
        let mut is_socket: VecDeque<_> = iter::repeat_n(false, yielders).collect();
        let (mut round, mut served, mut longest) = (Round::default(), 0, 0);
        for turn in 0..TURNS {
            let queue = Glance { len: is_socket.len(), turn: 2 * turn as u64 };
            if (turn % interval == 0 || queue.len == 0)
                && let Some(share) = round.share(queue)
            {
                let sockets = share.next_multiple_of(EVENTS_IN_A_CALL);
                is_socket.extend(iter::repeat_n(true, sockets));
                round.admit(sockets);
            }
            longest = longest.max(is_socket.len());
            if is_socket.pop_front().unwrap() { served += 1 } else { is_socket.push_back(false) }
        }
        (served, longest)
    }

    #[test]
    fn a_backlog_stays_in_the_kernel_however_often_polls_are_due() {
        for interval in [1, 7, 50, 128] {
            let (_, longest) = serve(0, interval);
            assert!(longest <= 2 * EVENTS_IN_A_CALL, "{longest} queued at interval {interval}");
        }
    }

    #[test]
    fn sockets_and_other_threads_get_like_shares() {
        for (yielders, interval) in [(100, 10), (1000, 10), (1000, 128), (5000, 50)] {
            let (served, _) = serve(yielders, interval);
            assert!((TURNS / 3..2 * TURNS / 3).contains(&served), "{served} beside {yielders}");
        }
    }

    #[test]
    fn a_round_does_not_wait_for_threads_that_were_stolen() {
        let mut round = Round::after_nap(Glance { len: 1000, turn: 0 });
        assert_eq!(round.share(Glance { len: 1, turn: 0 }), None);
        assert!(round.share(Glance { len: 1, turn: 2 }).is_some());
    }
}
