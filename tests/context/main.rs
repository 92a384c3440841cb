//! A virtual thread's own stack and thread-locals, and what they cost.
#![cfg(virtual_threads)]

mod dead_pages;
mod guards;
mod identity;
mod limits;
mod memory;
mod quotas;
mod registers;
mod signal_stack;
mod stack;
mod support;
mod walks;
