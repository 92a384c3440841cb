//! Virtual threads among the other things that a real process does.
#![cfg(virtual_threads)]

mod allocator;
mod children;
mod credentials;
mod libraries;
mod pthread;
mod signals;
#[path = "../context/support.rs"]
mod support;
