use std::assert_matches;
use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use test_support::{eventually, within_deadline};
use vstd::concurrent::{Executor, Task, TaskError};
use vstd::thread;

/// A timeout that is meant to pass.
pub const BRIEF: Duration = Duration::from_millis(10);
/// A timeout that is not.
pub const AGES: Duration = Duration::from_secs(3600);

pub type Outcome<T = ()> = Result<T, TaskError>;

pub fn forever<T>() -> T {
    thread::sleep(AGES);
    unreachable!("the test has timed out by now")
}

/// Runs `body` on an OS thread that vstd did not start, and then on one of vstd's.
pub fn on_both_kinds(body: impl Fn() + Sync) {
    within_deadline(|| {
        body();
        thread::scope(|scope| drop(scope.spawn(&body)));
    });
}

pub fn threads_are_virtual() -> bool {
    thread::spawn(thread::is_virtual).join().unwrap()
}

/// Counts events, among them the drops of its guards.
#[derive(Clone, Default)]
pub struct Counter(Arc<AtomicUsize>);

pub struct CountsDrop(Counter);

impl Counter {
    pub fn add(&self) {
        self.0.fetch_add(1, SeqCst);
    }

    pub fn get(&self) -> usize {
        self.0.load(SeqCst)
    }

    pub fn guard(&self) -> CountsDrop {
        CountsDrop(self.clone())
    }

    #[track_caller]
    pub fn reaches(&self, count: usize) {
        eventually(&format!("the count reaches {count}"), || self.get() >= count);
    }
}

impl Drop for CountsDrop {
    fn drop(&mut self) {
        self.0.add();
    }
}

pub struct OnDrop<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

/// Submits `f` and returns once it has started, and has most likely blocked.
pub fn started<T: Send + 'static>(
    executor: &Executor,
    f: impl FnOnce() -> T + Send + 'static,
) -> Task<T> {
    let starts = Counter::default();
    let start = starts.guard();
    let task = executor.submit(move || {
        drop(start);
        f()
    });
    starts.reaches(1);
    thread::sleep(BRIEF);
    task
}

/// Cancels a task that blocks in `f`, and checks that its destructors have run by the join.
pub fn cancelled_in<T: Send + 'static>(f: impl FnOnce() -> T + Send + 'static) -> Outcome<T> {
    within_deadline(|| {
        let (executor, drops) = (Executor::new(), Counter::default());
        let guard = drops.guard();
        let task = started(&executor, move || {
            let _guard = guard;
            f()
        });
        assert!(!task.is_finished(), "the task did not block");
        task.cancel();
        let outcome = task.join();
        assert_eq!(drops.get(), 1);
        outcome
    })
}

#[track_caller]
pub fn assert_cancelled<T: Debug>(outcome: Outcome<T>) {
    assert_matches!(outcome, Err(TaskError::Cancelled));
}

#[track_caller]
pub fn assert_timed_out<T: Debug>(outcome: Outcome<T>) {
    assert_matches!(outcome, Err(TaskError::TimedOut));
}

#[track_caller]
pub fn assert_panicked<T: Debug>(outcome: Outcome<T>, message: &str) {
    match outcome {
        Err(TaskError::Panicked(panic)) => assert_eq!(panic.message(), Some(message)),
        other => panic!("expected a panic, not {other:?}"),
    }
}

/// The message with which `f` panics.
pub fn panic_of<R>(f: impl FnOnce() -> R) -> String {
    let payload = std::panic::catch_unwind(std::panic::AssertUnwindSafe(f)).err().expect("a panic");
    let text = payload.downcast_ref::<&str>().map(|text| text.to_string());
    text.unwrap_or_else(|| *payload.downcast().unwrap())
}

pub mod heap {
    use std::alloc::{GlobalAlloc, Layout, System};
    use std::cell::Cell;
    use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

    struct Counting;

    #[global_allocator]
    static ALLOCATOR: Counting = Counting;
    static LIVE_BYTES: AtomicIsize = AtomicIsize::new(0);
    thread_local!(static OWN_ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

    // SAFETY: every call goes to the system's allocator unchanged.
    unsafe impl GlobalAlloc for Counting {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            LIVE_BYTES.fetch_add(layout.size().cast_signed(), Relaxed);
            OWN_ALLOCATIONS.set(OWN_ALLOCATIONS.get() + 1);
            // SAFETY: the caller's promise.
            unsafe { System.alloc(layout) }
        }

        unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
            LIVE_BYTES.fetch_sub(layout.size().cast_signed(), Relaxed);
            // SAFETY: the caller's promise.
            unsafe { System.dealloc(block, layout) }
        }
    }

    pub fn live_bytes() -> isize {
        LIVE_BYTES.load(Relaxed)
    }

    /// How many allocations the calling thread has made.
    pub fn own_allocations() -> usize {
        OWN_ALLOCATIONS.get()
    }
}
