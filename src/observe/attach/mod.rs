//! Answers the `vstd` command over a Unix socket.
//!
//! By default nothing listens: the command rings a `bell`, and the process calls it back. Under
//! `VSTD_ATTACH=1` there is a `listener` instead. Either way `clients` decides whom to answer.

#[cfg(virtual_threads)]
pub(super) mod bell;
mod clients;
pub(super) mod listener;
