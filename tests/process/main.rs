//! Virtual threads among the other things that a real process does.
#![cfg(virtual_threads)]

mod allocator;
mod binding;
mod children;
mod credentials;
mod entry_points;
mod executable_stacks;
mod forking_thread;
mod forks;
mod libraries;
mod overhead;
mod plugin;
mod pthread;
mod raw_child;
mod real_threads;
mod signals;
#[path = "../context/support.rs"]
mod support;
mod thread_ids;
