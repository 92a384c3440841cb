//! Sockets: what the kernel does for a blocking call, and vstd has to do for itself.

#![cfg(linux_kernel)]

mod accept;
mod cancellation;
mod crowds;
mod datagrams;
mod descriptors;
mod examples;
mod kernel_refusals;
mod streams;
mod support;
mod timeouts;
