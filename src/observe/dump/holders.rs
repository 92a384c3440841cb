//! Works out which thread has left its mark on a lock.

use std::collections::HashMap;

use super::snapshot::ThreadDump;
use crate::rt::Holder;
use crate::rt::task::header::take_ids;

/// The id of the thread behind each of `marks`, where there is no doubt.
pub(super) fn identify(
    marks: impl Iterator<Item = Holder>,
    threads: &[ThreadDump],
) -> HashMap<Holder, u64> {
    let mut bearers: HashMap<_, _> = marks.map(|mark| (mark, Vec::new())).collect();
    for thread in threads {
        let id = thread.identity.id;
        let by_id = (!thread.identity.is_foreign()).then(|| Holder::with_id(id));
        for mark in by_id.into_iter().chain(thread.os_id.map(Holder::with_os_id)) {
            bearers.entry(mark).and_modify(|bearers| bearers.push(id));
        }
    }
    let next_id = take_ids(0).get();
    let identify = |(mark, bearers): (Holder, Vec<u64>)| match bearers[..] {
        // It has ended, or has started since the threads were listed.
        [] => Some((mark, mark.only_id_below(next_id)?)),
        [id] => Some((mark, id)),
        _ => None,
    };
    bearers.into_iter().filter_map(identify).collect()
}
