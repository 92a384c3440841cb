#[path = "../../../../../src/rt/wait/queue/held.rs"]
mod held;
#[path = "../../../../../src/rt/wait/queue/line.rs"]
mod line;
mod table;
#[path = "../../../../../src/rt/wait/queue/tree.rs"]
mod tree;

pub(crate) use held::{Held, Seat, lend};
pub(crate) use line::{Entry, Outcome, Queue, lock, wait, wait_as, wake};
pub(crate) use tree::Request;
