//! Virtual threads as a drop-in for std.
//!
//! Write `vstd::` for `std::`, and [`thread::spawn`] starts a virtual thread: one that frees its OS
//! thread whenever it waits, so that a million can wait at once. A program that is correct on std
//! is correct on vstd, with no `unsafe`, set-up or tuning. `docs/porting.md` lists the exceptions.
//!
//! ```
//! use vstd::io::{self, Read, Write};
//! use vstd::net::{TcpListener, TcpStream};
//! use vstd::thread;
//!
//! let listener = TcpListener::bind("127.0.0.1:0")?;
//! let mut client = TcpStream::connect(listener.local_addr()?)?;
//! thread::spawn(move || {
//!     for stream in listener.incoming().flatten() {
//!         thread::spawn(move || io::copy(&mut &stream, &mut &stream));
//!     }
//! });
//!
//! let mut echo = [0; 5];
//! client.write_all(b"hello")?;
//! client.read_exact(&mut echo)?;
//! assert_eq!(&echo, b"hello");
//! # Ok::<(), io::Error>(())
//! ```
//!
//! | Module | What it holds |
//! |---|---|
//! | [`thread`], [`net`], [`sync`], [`time`], [`os`] | std's API, in which every call that blocks unmounts a virtual thread |
//! | [`concurrent`] | An executor, structured scopes, cancellation and scoped values |
//! | [`runtime`] | Settings, thread dumps and events |
//! | all others | std's own items |
//!
//! With the feature `intercept`, the blocking calls of unmodified dependencies unmount too. With
//! `all-threads`, every thread of the program is virtual as well, whoever starts it.

pub use std::*;

#[cfg(feature = "all-threads")]
mod all_threads;
pub mod alloc;
pub mod concurrent;
#[cfg(virtual_threads)]
mod context;
mod driver;
#[cfg(intercept)]
mod intercept;
mod macros;
pub mod net;
mod observe;
pub mod os;
#[cfg(virtual_threads)]
pub mod panic;
#[cfg(virtual_threads)]
mod per_thread;
#[expect(hidden_glob_reexports, reason = "no stable program can name std's `rt`")]
mod rt;
pub mod runtime;
pub mod sync;
mod sys;
pub mod thread;
pub mod time;

#[cfg(doctest)]
#[doc = include_str!("../docs/porting.md")]
struct PortingGuide;
