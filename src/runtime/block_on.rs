//! Runs a future on the calling thread.

use std::pin::pin;
use std::sync::Arc;
use std::task::{self, Context, Poll};

use crate::rt::wake::waker::Event;
use crate::rt::{self, Reason, Wait, Wake, cancel};

struct Signal(Event);

impl task::Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.0.set();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0.set();
    }
}

/// Polls `future` on the calling thread until it is ready. A virtual thread unmounts while it waits.
///
/// This is no async runtime. A future that uses tokio's sockets or timers needs tokio's: spawn it there and
/// pass its handle, or call this under `Handle::enter`.
///
/// ```
/// let answer = vstd::runtime::block_on(async { vstd::thread::spawn(|| 6 * 7).await });
/// assert_eq!(answer.unwrap(), 42);
/// ```
///
/// # Cancellation
/// A cancelled task that has to wait unwinds, as in [`sleep`](crate::thread::sleep), and so drops the future.
pub fn block_on<F: IntoFuture>(future: F) -> F::Output {
    let signal = Arc::new(Signal(Event::new()));
    let (waker, mut future) = (task::Waker::from(signal.clone()), pin!(future.into_future()));
    let terms = Wait::new(Reason::Object("future", Arc::as_ptr(&signal).addr())).unwinding();
    rt::checkpoint();
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        if signal.0.is_set() {
            // A future that wakes itself means to give way.
            rt::yield_now();
            cancel::unwind_if_cancelled();
        } else if signal.0.wait(terms) == Wake::Cancelled {
            cancel::unwind();
        }
        signal.0.reset();
    }
}
