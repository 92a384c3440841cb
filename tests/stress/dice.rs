//! The random choices of one thread.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use vstd::thread::{self, Builder, JoinHandle, Scope, ScopedJoinHandle};

pub struct Dice(RefCell<fastrand::Rng>);

impl Dice {
    pub fn new(seed: u64) -> Dice {
        Dice(RefCell::new(fastrand::Rng::with_seed(seed)))
    }

    /// Dice for another thread.
    pub fn fork(&self) -> Dice {
        Dice::new(self.0.borrow_mut().u64(..))
    }

    pub fn below(&self, bound: usize) -> usize {
        self.0.borrow_mut().usize(..bound)
    }

    pub fn one_in(&self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    pub fn pick<T: Copy>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    pub fn bytes(&self, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        self.0.borrow_mut().fill(&mut bytes);
        bytes
    }

    /// From a microsecond to two milliseconds, so that timeouts race what they wait for.
    pub fn moment(&self) -> Duration {
        Duration::from_micros(1 + self.below(2 << self.below(11)) as u64)
    }

    /// Does nothing, or unmounts, or holds the carrier in one of the ways that user code does.
    pub fn dawdle(&self) {
        // Now and then, long enough for the monitor to replace a carrier that computes.
        let length = if self.one_in(200) { Duration::from_millis(15) } else { self.moment() };
        match self.below(64) {
            0..12 => thread::yield_now(),
            12..16 => thread::sleep(length),
            16 => std::thread::sleep(length),
            17 => vstd::runtime::blocking(|| std::thread::sleep(length)),
            18 => {
                let start = Instant::now();
                while start.elapsed() < length {}
            }
            _ => {}
        }
    }

    fn builder(&self) -> Builder {
        match self.below(12) {
            0 => Builder::new().platform(),
            1 => Builder::new().stack_size((128 << 10) << self.below(6)),
            _ => Builder::new(),
        }
    }

    /// Spawns a thread of any kind.
    pub fn spawn<T: Send + 'static>(
        &self,
        body: impl FnOnce(&Dice) -> T + Send + 'static,
    ) -> JoinHandle<T> {
        let dice = self.fork();
        self.builder().spawn(move || body(&dice)).unwrap()
    }

    pub fn spawn_in<'scope, T: Send + 'scope>(
        &self,
        scope: &'scope Scope<'scope, '_>,
        body: impl FnOnce(&Dice) -> T + Send + 'scope,
    ) -> ScopedJoinHandle<'scope, T> {
        let dice = self.fork();
        self.builder().spawn_scoped(scope, move || body(&dice)).unwrap()
    }

    /// Runs `body` on `count` threads, each with its index, and returns their results.
    pub fn crowd<T: Send>(&self, count: usize, body: impl Fn(&Dice, usize) -> T + Sync) -> Vec<T> {
        let body = &body;
        thread::scope(|scope| {
            let threads =
                (0..count).map(|index| self.spawn_in(scope, move |dice| body(dice, index)));
            Vec::from_iter(threads).into_iter().map(|thread| thread.join().unwrap()).collect()
        })
    }
}

/// A value whose clones are counted, so that one that leaks or drops twice shows.
#[derive(Clone, Debug, Default)]
pub struct Token(Arc<()>);

impl Token {
    #[track_caller]
    pub fn assert_last(&self) {
        assert_eq!(Arc::strong_count(&self.0), 1, "values leaked");
    }
}

/// Panics without calling the hook, which is kept for real failures.
pub fn unwind() -> ! {
    std::panic::resume_unwind(Box::new("on purpose"))
}
