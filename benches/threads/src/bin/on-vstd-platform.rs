//! The blocking program with vstd's types and calls, on std's threads.

mod rt {
    pub use vstd::{net, os, sync};

    pub mod thread {
        pub use std::thread::{Builder, JoinHandle, scope, spawn};
        pub use vstd::thread::{current, park, sleep, yield_now};
    }
}

#[path = "../workloads/mod.rs"]
mod workloads;

fn main() {
    workloads::launch(harness::Job::from_args().limit_platform_threads(), workloads::run);
}
