//! Executors, cancellation, structured scopes and scoped values.

mod cancellation;
mod examples;
mod executor;
mod handles;
mod hooks;
mod locks;
mod races;
mod scopes;
mod sockets;
mod support;
mod values;
