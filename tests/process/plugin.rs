//! A library with a copy of vstd of its own. `thread_ids.rs` loads it, and has it as a module too.

use vstd::sync::Barrier;
use vstd::thread;

/// Calls `body` on each of `count` threads, which are all alive at once. Returns how many of them
/// were virtual.
#[unsafe(no_mangle)]
pub extern "C" fn run_together(count: usize, body: extern "C" fn()) -> usize {
    let together = Barrier::new(count);
    let run = || {
        body();
        together.wait();
        thread::is_virtual()
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..count).map(|_| scope.spawn(run)).collect();
        threads.into_iter().map(|thread| usize::from(thread.join().unwrap())).sum()
    })
}
