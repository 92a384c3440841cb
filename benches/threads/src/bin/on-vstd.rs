//! The blocking program on vstd.

use vstd as rt;

#[path = "../bridges.rs"]
mod bridges;
#[path = "../selects.rs"]
mod selects;
#[path = "../toolkit.rs"]
mod toolkit;
#[path = "../workloads/mod.rs"]
mod workloads;

mod selecting {
    pub use vstd::sync::mpsc::sync_channel as bounded;
    pub use vstd::{select, thread};
}

fn main() {
    let job = harness::Job::from_args();
    let is_virtual = vstd::thread::spawn(vstd::thread::is_virtual).join().unwrap();
    assert!(is_virtual, "vstd fell back to platform threads");
    workloads::launch(job, toolkit::run);
}
