//! Checks vstd's atomic protocols with loom.
//!
//! The module tree mirrors the crate's. It has the real source files beside small stand-ins for what they import, so a
//! change to a protocol is a change to its model. Loom reports a lost wake-up as a deadlock.

#![cfg(test)]
#![allow(dead_code, unused_imports, reason = "the models use only part of each file")]

mod checks;
#[path = "../../src/concurrent/combiner.rs"]
mod combiner;
#[cfg(linux_kernel)]
mod context;
#[cfg(linux_kernel)]
mod driver;
mod rt;
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
mod stacks;
mod sync;
mod sys;

/// Explores the interleavings of `scenario` that have up to three preemptions.
fn model(scenario: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(3);
    builder.check(scenario);
}
