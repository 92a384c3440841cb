//! Shows results to a policy one at a time, without making any subtask wait for another.
//!
//! | `judge` | Meaning | A newcomer's result |
//! |---|---|---|
//! | present | nobody is judging, and the queue is empty | is judged by the newcomer |
//! | absent | its holder will empty the queue before it puts it back | is queued |

use std::collections::VecDeque;

use crate::runtime::Lock;

pub(crate) struct Referee<J, T>(Lock<Desk<J, T>>);

struct Desk<J, T> {
    judge: Option<J>,
    queue: VecDeque<T>,
}

impl<J, T> Referee<J, T> {
    pub(crate) fn new(judge: J) -> Referee<J, T> {
        Referee(Lock::new(Desk { judge: Some(judge), queue: VecDeque::new() }))
    }

    /// Has `show` called with `result`, here or on the thread that is judging. No lock is held
    /// meanwhile, so it may block. It must not unwind.
    pub(crate) fn submit(&self, mut result: T, show: impl Fn(&mut J, T)) {
        let mut desk = self.0.lock();
        let Some(mut judge) = desk.judge.take() else { return desk.queue.push_back(result) };
        loop {
            drop(desk);
            show(&mut judge, result);
            desk = self.0.lock();
            let Some(next) = desk.queue.pop_front() else { break };
            result = next;
        }
        desk.judge = Some(judge);
    }

    /// Takes the judge, once every call to `submit` has returned.
    pub(crate) fn dismiss(&self) -> J {
        self.0.lock().judge.take().expect("nobody is judging")
    }
}
