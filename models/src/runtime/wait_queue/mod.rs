#[path = "../../../../src/runtime/wait_queue/queue.rs"]
mod queue;
mod table;
#[path = "../../../../src/runtime/wait_queue/tree.rs"]
mod tree;

pub(crate) use queue::{Entry, Outcome, Queue, lock, wait, wait_as, wake};
pub(crate) use tree::Request;
