//! Each intercepted call gives what the kernel's does, and unmounts. These need no server.

mod cancellation;
mod descriptors;
mod dumps;
mod files;
mod futex;
mod linking;
mod locks;
mod nesting;
mod overhead;
mod pipes;
mod polling;
mod processes;
#[path = "../../../tests/process/raw_child.rs"]
mod raw_child;
mod raw_children;
mod signals;
mod sleeping;
mod sockets;
