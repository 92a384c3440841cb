#[cfg(linux_kernel)]
#[path = "../../../../src/rt/io/gate.rs"]
pub(crate) mod gate;
#[path = "../../../../src/rt/io/readiness.rs"]
pub(crate) mod readiness;

mod backoff {
    use crate::rt::{Wait, Wake};

    #[derive(Default)]
    pub(crate) struct Backoff {
        has_paused: bool,
    }

    impl Backoff {
        pub(crate) fn pause(&mut self, _: Wait) -> Wake {
            // Two waiters can yield to each other any number of times, which shows nothing new.
            if std::mem::replace(&mut self.has_paused, true) {
                loom::skip_branch();
            }
            loom::thread::yield_now();
            Wake::Woken
        }
    }
}
