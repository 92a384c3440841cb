//! Executors, cancellation, structured scopes and scoped values.

mod cancellation;
#[cfg(target_os = "linux")]
mod chat;
mod examples;
mod executor;
mod futures;
mod handles;
mod hooks;
mod locks;
mod races;
mod scopes;
mod select;
#[cfg(target_os = "linux")]
mod select_descriptors;
mod sockets;
mod support;
mod values;
