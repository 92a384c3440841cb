use std::sync::Arc;
use std::time::Duration;

use vstd::sync::mpsc::{self, RecvTimeoutError, SendError, TrySendError};
use vstd::thread;

use crate::support::*;

/// A rendezvous, rings that are and are not a power of two, and a chain of blocks.
const BOUNDS: [usize; 5] = [0, 1, 3, 64, 20_001];

#[test]
fn a_bound_is_exact_on_every_lap() {
    on_both_kinds(|| {
        for bound in BOUNDS {
            let (sender, receiver) = mpsc::sync_channel(bound);
            for _ in 0..3 {
                (0..bound).for_each(|n| sender.try_send(n).unwrap());
                assert_eq!(sender.try_send(9), Err(TrySendError::Full(9)));
                assert!(receiver.try_iter().eq(0..bound));
            }
        }
    });
}

#[test]
fn a_huge_bound_reserves_nothing() {
    on_both_kinds(|| {
        for bound in [usize::MAX / 64, usize::MAX / 2, usize::MAX - 1, usize::MAX] {
            let (sender, receiver) = mpsc::sync_channel(bound);
            (0..100).for_each(|n| sender.try_send([n; 100]).unwrap());
            assert!(receiver.try_iter().map(|message| message[99]).eq(0..100));
        }
    });
}

#[test]
fn messages_keep_their_alignment_and_may_be_empty() {
    #[derive(Debug, PartialEq)]
    #[repr(align(256))]
    struct Aligned(u8);

    on_both_kinds(|| {
        let ((wide, wides), (empty, empties)) = (mpsc::channel(), mpsc::channel());
        (0..100).for_each(|n| wide.send(Aligned(n)).unwrap());
        (0..100).for_each(|_| empty.send(()).unwrap());
        assert!(wides.try_iter().eq((0..100).map(Aligned)));
        assert_eq!(empties.try_iter().count(), 100);
    });
}

#[test]
fn dropping_the_receiver_drops_the_buffer_and_frees_blocked_senders() {
    on_both_kinds(|| {
        for bound in BOUNDS {
            let token = Arc::new(());
            let (sender, receiver) = mpsc::sync_channel(bound);
            (0..bound).for_each(|_| sender.send(token.clone()).unwrap());
            thread::scope(|scope| {
                for index in 0..4 {
                    spawn_mixed(scope, index, || {
                        assert_eq!(sender.send(token.clone()), Err(SendError(token.clone())));
                    });
                }
                let_it_block();
                drop(receiver);
            });
            assert_eq!(Arc::strong_count(&token), 1);
        }
    });
}

#[test]
fn a_message_may_hold_the_last_sender_of_its_own_channel() {
    struct Letter(#[expect(dead_code)] mpsc::Sender<Letter>, #[expect(dead_code)] Arc<()>);

    on_both_kinds(|| {
        let (token, (sender, receiver)) = (Arc::new(()), mpsc::channel());
        sender.send(Letter(sender.clone(), token.clone())).unwrap();
        drop((sender, receiver));
        assert_eq!(Arc::strong_count(&token), 1);
    });
}

#[test]
fn a_destructor_that_panics_leaks_no_other_message() {
    struct Bomb(bool, #[expect(dead_code)] Arc<()>);

    impl Drop for Bomb {
        fn drop(&mut self) {
            assert!(!self.0, "boom");
        }
    }

    on_both_kinds(|| {
        let (token, (sender, receiver)) = (Arc::new(()), mpsc::channel());
        (0..50).for_each(|n| sender.send(Bomb(n == 10, token.clone())).unwrap());
        drop(sender);
        std::panic::catch_unwind(|| drop(receiver)).unwrap_err();
        assert_eq!(Arc::strong_count(&token), 1);
    });
}

#[test]
fn timeouts_run_from_zero_to_the_longest_duration() {
    on_both_kinds(|| {
        for bound in [0, 1] {
            let (sender, receiver) = mpsc::sync_channel(bound);
            for near in [Duration::ZERO, BRIEF] {
                assert_eq!(receiver.recv_timeout(near), Err(RecvTimeoutError::Timeout));
            }
            for far in [Duration::MAX, Duration::from_secs(u64::MAX / 4)] {
                thread::scope(|scope| {
                    scope.spawn(|| {
                        let_it_block();
                        sender.send(7).unwrap();
                    });
                    assert_eq!(receiver.recv_timeout(far), Ok(7));
                });
            }
        }
    });
}
