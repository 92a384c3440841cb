//! The blocking program on std.

use std as rt;

#[path = "../workloads/mod.rs"]
mod workloads;

fn main() {
    workloads::launch(harness::Job::from_args().limit_platform_threads(), workloads::run);
}
