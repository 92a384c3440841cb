//! Random sequences of operations, which `cases/sequence.rs` plays on both builds.
//!
//! The seed is fixed; set `PROPTEST_RNG_SEED` and `PROPTEST_CASES` to explore. A failure is shrunk
//! to a short script.

use std::fmt::Debug;
use std::net::Shutdown;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::harness::{Trial, compare};

/// An operation, and how it is played.
#[derive(Clone, Copy, Debug)]
pub struct Step<Op> {
    pub op: Op,
    /// Which end of a pair, or which of several handles.
    pub target: usize,
    /// A number of bytes, or a message.
    pub size: usize,
    /// Whether another thread plays it, where the operation allows.
    pub elsewhere: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum ChannelOp {
    Send,
    TryRecv,
    RecvTimeout,
    Recv,
    Drain,
    CloneSender,
    DropSender,
    DropReceiver,
}

#[derive(Clone, Copy, Debug)]
pub enum LockOp {
    Lock,
    Read,
    Write,
    Wait,
    Downgrade,
    Release,
    Unwind,
    ClearPoison,
}

#[derive(Clone, Copy, Debug)]
pub enum SocketOp {
    Write,
    WriteVectored,
    Read,
    ReadVectored,
    Peek,
    Nonblocking(bool),
    Timeout(Option<u64>),
    Shutdown(Shutdown),
    /// Goes on with a clone of the socket.
    Clone,
    /// Goes on with a socket made from the descriptor.
    Adopt,
}

/// Scripts made of the given operations, each with its weight.
fn scripts<Op: Copy + Debug + 'static>(
    ops: &[(usize, Op)],
) -> impl Strategy<Value = Vec<Step<Op>>> {
    let ops: Vec<Op> = ops.iter().flat_map(|&(weight, op)| [op].repeat(weight)).collect();
    let size = prop_oneof![0..3_usize, 0..300_usize];
    let step = (select(ops), 0..6_usize, size, prop::bool::weighted(0.1));
    vec(step.prop_map(|(op, target, size, elsewhere)| Step { op, target, size, elsewhere }), 1..50)
}

type Player<Op> = fn(&Trial, &[Step<Op>]);

fn check<Op: Debug + Sync>(
    scripts: impl Strategy<Value = Vec<Step<Op>>>,
    [on_std, on_vstd]: [Player<Op>; 2],
) {
    let mut config = Config { failure_persistence: None, ..Config::default() };
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = 24;
    }
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    let outcome = TestRunner::new(config).run(&scripts, |script| {
        compare(&|trial| on_std(trial, &script), &|trial| on_vstd(trial, &script));
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

macro_rules! properties {
    ($($player:ident: $ops:expr),+ $(,)?) => {$(
        #[test]
        fn $player() {
            use crate::{on_std, on_vstd};
            let players = [on_std::cases::sequence::$player, on_vstd::cases::sequence::$player];
            check(scripts($ops), players);
        }
    )+};
}

const CHANNEL_OPS: &[(usize, ChannelOp)] = &[
    (24, ChannelOp::Send),
    (6, ChannelOp::TryRecv),
    (6, ChannelOp::RecvTimeout),
    (6, ChannelOp::Recv),
    (2, ChannelOp::Drain),
    (4, ChannelOp::CloneSender),
    (3, ChannelOp::DropSender),
    (1, ChannelOp::DropReceiver),
];

const LOCK_OPS: &[(usize, LockOp)] = &[
    (2, LockOp::Lock),
    (2, LockOp::Read),
    (2, LockOp::Write),
    (1, LockOp::Wait),
    (1, LockOp::Downgrade),
    (4, LockOp::Release),
    (2, LockOp::Unwind),
    (1, LockOp::ClearPoison),
];

const SOCKET_OPS: &[(usize, SocketOp)] = &[
    (16, SocketOp::Write),
    (8, SocketOp::WriteVectored),
    (10, SocketOp::Read),
    (6, SocketOp::ReadVectored),
    (6, SocketOp::Peek),
    (8, SocketOp::Nonblocking(true)),
    (3, SocketOp::Nonblocking(false)),
    (2, SocketOp::Timeout(Some(1))),
    (1, SocketOp::Timeout(Some(0))),
    (1, SocketOp::Timeout(None)),
    (1, SocketOp::Shutdown(Shutdown::Read)),
    (1, SocketOp::Shutdown(Shutdown::Write)),
    (3, SocketOp::Clone),
    (3, SocketOp::Adopt),
];

properties!(
    channels: CHANNEL_OPS,
    locks: LOCK_OPS,
    tcp_streams: SOCKET_OPS,
    unix_streams: SOCKET_OPS,
    udp_sockets: SOCKET_OPS,
    unix_datagrams: SOCKET_OPS,
);
