//! Lets one thread leave wakers in several places, and wait for the first that fires.
//!
//! | `WAITING` | `sleeper` is | Set by | Cleared by |
//! |---|---|---|---|
//! | clear | the owner's, unless a ring has just cleared the bit | | |
//! | set | left for the next ring | the owner, if too few have rung | that ring, which fires it; the owner, to give up |
//!
//! The other bits count the rings. The owner counts the wakers that it has not got back, and keeps the
//! bell until as many have rung.

use std::cell::Cell;
use std::ptr::NonNull;

use crate::rt::task::parker::Relay;
use crate::rt::wake::terms::{Reason, Wait, Wake};
use crate::rt::wake::waker::Waker;
use crate::sys::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use crate::sys::atomic::{AtomicUsize, UnsafeCell};

const WAITING: usize = 1;
const RING: usize = 2;

#[repr(C)]
pub(crate) struct Bell<'a> {
    shared: Shared<'a>,
    issued: Cell<usize>,
}

#[repr(C)]
struct Shared<'a> {
    relay: Relay,
    state: AtomicUsize,
    sleeper: UnsafeCell<Option<Waker>>,
    on_ring: Option<&'a (dyn Fn() + Sync)>,
}

unsafe fn ring(relay: NonNull<Relay>) {
    let shared = relay.cast::<Shared<'_>>().as_ptr();
    // SAFETY: the relay heads a bell, which lives until this ring is counted, and after that for as
    // long as its owner waits for `sleeper`.
    unsafe {
        (*shared).on_ring.inspect(|on_ring| on_ring());
        let (Ok(before) | Err(before)) =
            (*shared).state.try_update(AcqRel, Relaxed, |state| Some((state & !WAITING) + RING));
        if before & WAITING != 0 {
            drop((*shared).sleeper.with_mut(|sleeper| (*sleeper).take()));
        }
    }
}

impl<'a> Bell<'a> {
    /// Lends `body` a bell, each of whose rings first calls `on_ring`.
    #[inline(always)]
    pub(crate) fn with<R>(
        on_ring: Option<&'a (dyn Fn() + Sync)>,
        body: impl FnOnce(&Bell<'a>) -> R,
    ) -> R {
        let (state, sleeper) = (AtomicUsize::new(0), UnsafeCell::new(None));
        let shared = Shared { relay: Relay::new(ring), state, sleeper, on_ring };
        body(&Bell { shared, issued: Cell::new(0) })
    }

    #[inline]
    pub(crate) fn waker(&self) -> Waker {
        self.issued.update(|issued| issued + 1);
        // SAFETY: the bell never moves, and its drop waits for this waker.
        unsafe { Waker::new(NonNull::from(&self.shared).cast()) }
    }

    #[inline]
    pub(crate) fn take_back(&self, waker: Option<Waker>) {
        if let Some(waker) = waker {
            assert!(waker.id() == (&raw const self.shared).addr(), "withdrew another's waker");
            waker.defuse();
            self.issued.update(|issued| issued - 1);
        }
    }

    #[inline]
    pub(crate) fn rings(&self) -> usize {
        self.shared.state.load(Acquire) / RING
    }

    /// Blocks until there have been more than `rings`.
    #[inline(always)]
    pub(crate) fn wait(&self, rings: usize, terms: Wait) -> Wake {
        let Shared { state, sleeper, .. } = &self.shared;
        // SAFETY: used only where the bit is clear, and no ring has cleared it.
        let exchange = |new| sleeper.with_mut(|sleeper| unsafe { sleeper.replace(new) });
        let change = |from, to| state.compare_exchange(from, to, AcqRel, Acquire).is_ok();
        let (quiet, waiting) = (rings * RING, rings * RING + WAITING);
        let publish = |waker| {
            exchange(Some(waker));
            if !change(quiet, waiting) {
                exchange(None);
            }
        };
        terms.block(publish, || change(waiting, quiet).then(|| exchange(None))?)
    }

    /// Blocks until each waker has been taken back, or has rung.
    #[inline]
    pub(crate) fn settle(&self) {
        #[cold]
        #[inline(never)]
        fn wait_for_more(bell: &Bell<'_>, rings: usize) {
            let _ =
                bell.wait(rings, Wait::new(Reason::Object("select", (&raw const *bell).addr())));
        }
        while let rings = self.rings()
            && rings != self.issued.get()
        {
            wait_for_more(self, rings);
        }
    }
}

impl Drop for Bell<'_> {
    #[inline]
    fn drop(&mut self) {
        self.settle();
    }
}
