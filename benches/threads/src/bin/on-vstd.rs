//! The blocking program on vstd.

use vstd as rt;

#[path = "../toolkit.rs"]
mod toolkit;
#[path = "../workloads/mod.rs"]
mod workloads;

fn main() {
    let is_virtual = vstd::thread::spawn(vstd::thread::is_virtual).join().unwrap();
    assert!(is_virtual, "vstd fell back to platform threads");
    workloads::launch(harness::Job::from_args(), toolkit::run);
}
