#[path = "../../../../../src/rt/wait/queue/held.rs"]
mod held;
#[path = "../../../../../src/rt/wait/queue/line.rs"]
mod line;
#[path = "../../../../../src/rt/os_only/prefetch.rs"]
mod prefetch;
mod table;
#[path = "../../../../../src/rt/wait/queue/tree.rs"]
mod tree;

pub(crate) use held::{Held, Seat, lend};
pub(crate) use line::{Entry, Outcome, Queue, lock, wait, wait_as, wake};
pub(crate) use tree::Request;
