//! A spawned thread's closure and result, which share one allocation with its record.
//!
//! The thread and its handle each set their own bit of `progress`. Whichever comes second drops a
//! result that nobody took, and then tells the thread's group.
//!
//! | Bits | The closure | The result |
//! |---|---|---|
//! | none, or `ABANDONED` | the thread's | the thread's, to write |
//! | `RETURNED` | gone | the handle's |
//! | both | gone | the second setter's, to drop |

use std::alloc::Layout;
use std::marker::PhantomData;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::num::NonZero;
use std::panic::{self, AssertUnwindSafe};
use std::ptr::NonNull;
use std::sync::Arc;
use std::{hint, process, thread};

use crate::rt::sched;
use crate::rt::task::header::{Methods, Task, TaskRef};
use crate::rt::thread::inherit::Heritage;
use crate::rt::thread::record::{Record, ThreadRef};
use crate::rt::wake::wait_group::WaitGroup;
use crate::sys::atomic::Ordering::{AcqRel, Acquire};
use crate::sys::atomic::{AtomicU8, UnsafeCell};
use crate::sys::stderr;
use crate::sys::system_box::{self, SystemBox};

const RETURNED: u8 = 1;
const ABANDONED: u8 = 2;

#[repr(C)]
struct Packet<T> {
    record: Record,
    progress: AtomicU8,
    outcome: UnsafeCell<ManuallyDrop<Outcome<T>>>,
}

struct Outcome<T> {
    result: Option<thread::Result<T>>,
    group: Option<Arc<WaitGroup>>,
}

#[repr(C)]
struct Allocation<F, T> {
    packet: Packet<T>,
    heritage: Option<Heritage>,
    closure: MaybeUninit<F>,
}

impl<F: FnOnce() -> T, T> Allocation<F, T> {
    const METHODS: &Methods = &Methods { run: Self::run, free: Self::free };
    const PLATFORM_METHODS: &Methods = &Methods { run: Self::run, free: Self::free_platform };

    unsafe fn run(record: NonNull<Task>) {
        let this = record.cast::<Self>().as_ptr();
        // SAFETY: the record heads a `Self`, whose heritage only the thread touches.
        if let Some(heritage) = unsafe { (*this).heritage.take() } {
            heritage.adopt();
        }
        // SAFETY: the record heads a `Self`, and the thread runs once, so the closure is there.
        let call = || __rust_begin_short_backtrace(unsafe { (*this).closure.assume_init_read() });
        let result = panic::catch_unwind(AssertUnwindSafe(call));
        // SAFETY: the thread's reference keeps the packet alive, and `RETURNED` is not yet set.
        unsafe {
            let packet = &(*this).packet;
            packet.outcome.with_mut(|outcome| (&mut *outcome).result = Some(result));
            packet.record.show_group(None);
            packet.leave(RETURNED);
        }
    }

    unsafe fn free(record: NonNull<Task>) {
        // SAFETY: the record heads a boxed `Self`, whose drop touches neither an `F` nor a `T`.
        unsafe {
            sched::end_lease(record.as_ref());
            record.cast::<Self>().drop_in_place();
            if !sched::keep_memory(record.cast(), Layout::new::<Self>()) {
                drop(Box::from_raw(record.cast::<MaybeUninit<Self>>().as_ptr()));
            }
        }
    }

    unsafe fn free_platform(record: NonNull<Task>) {
        // SAFETY: as above.
        drop(unsafe { SystemBox::from_raw(record.cast::<Self>()) });
    }
}

/// std's short backtraces end at a frame with this name.
#[inline(never)]
fn __rust_begin_short_backtrace<T>(closure: impl FnOnce() -> T) -> T {
    let value = closure();
    hint::black_box(());
    value
}

impl<T> Packet<T> {
    /// # Safety
    /// Each of the two sides calls this once, and leaves the outcome alone afterwards.
    #[inline]
    unsafe fn leave(&self, side: u8) {
        if self.progress.load(Acquire) != 0 || self.progress.fetch_or(side, AcqRel) != 0 {
            // SAFETY: the other side has left, so the outcome is ours.
            let take = |outcome: *mut _| unsafe { ManuallyDrop::take(&mut *outcome) };
            let Outcome { result, group } = self.outcome.with_mut(take);
            let unseen_panic = matches!(result, Some(Err(_)));
            if panic::catch_unwind(AssertUnwindSafe(|| drop(result))).is_err() {
                stderr::print("fatal runtime error: thread result panicked on drop, aborting\n");
                process::abort();
            }
            if let Some(group) = group {
                group.leave(unseen_panic);
            }
        }
    }
}

/// The claim to a thread's result.
pub(crate) struct Claim<T> {
    thread: ThreadRef,
    /// Invariant, as std's handles are.
    result: PhantomData<fn(T) -> T>,
}

/// A thread that nothing has run yet. Dropping it drops the closure.
pub(crate) struct Unstarted {
    thread: ThreadRef,
    discard: unsafe fn(NonNull<Task>),
}

/// Allocates a thread. `describe` fills in its record, in place.
///
/// # Safety
/// Whatever `F` and `T` borrow must outlive the thread, and the claim.
#[inline]
pub(crate) unsafe fn allocate<F, T>(
    id: NonZero<u64>,
    is_virtual: bool,
    describe: impl FnOnce(&mut Record),
    group: Option<Arc<WaitGroup>>,
    closure: F,
) -> (Unstarted, Claim<T>)
where
    F: FnOnce() -> T + Send,
    T: Send,
{
    let layout = Layout::new::<Allocation<F, T>>();
    let (memory, methods) = if is_virtual {
        let fresh = || NonNull::from(Box::leak(Box::<Allocation<F, T>>::new_uninit())).cast();
        (sched::take_memory(layout).unwrap_or_else(fresh), Allocation::<F, T>::METHODS)
    } else {
        (system_box::allocate(layout), Allocation::<F, T>::PLATFORM_METHODS)
    };
    let members = group.as_ref().map(Arc::as_ptr);
    // Built in one place, so that it is written straight to the memory.
    let allocation = Allocation::<F, T> {
        heritage: Heritage::of_caller(),
        packet: Packet {
            record: Record::new(id, is_virtual, 2, methods),
            progress: AtomicU8::new(0),
            outcome: UnsafeCell::new(ManuallyDrop::new(Outcome { result: None, group })),
        },
        closure: MaybeUninit::new(closure),
    };
    // SAFETY: the memory has this layout, and is from the allocator that `methods` frees it with.
    let record = unsafe {
        memory.cast().write(allocation);
        describe(memory.cast().as_mut());
        memory.cast::<Record>().as_ref().show_group(members);
        memory.cast()
    };
    // SAFETY: the record was made with two references.
    let (thread, claimed) =
        unsafe { (ThreadRef(TaskRef::from_raw(record)), ThreadRef(TaskRef::from_raw(record))) };
    let discard = |record: NonNull<Task>| {
        let this = record.cast::<Allocation<F, T>>().as_ptr();
        // SAFETY: the thread will never run, so its closure and its side of the packet are ours.
        unsafe {
            let closure = ((*this).closure.assume_init_read(), (*this).heritage.take());
            let dropped = panic::catch_unwind(AssertUnwindSafe(|| drop(closure)));
            (*this).packet.leave(RETURNED);
            (*this).packet.record.cancel.leave_family();
            dropped.unwrap_or_else(|payload| panic::resume_unwind(payload));
        }
    };
    (Unstarted { thread, discard }, Claim { thread: claimed, result: PhantomData })
}

impl Unstarted {
    /// The thread's own reference. Its holder must call `methods.run` exactly once.
    #[inline]
    pub(crate) fn into_thread(self) -> ThreadRef {
        // SAFETY: `self` is never dropped, so its reference moves to the result.
        unsafe { ThreadRef(TaskRef::from_raw(ManuallyDrop::new(self).thread.as_raw())) }
    }
}

impl Drop for Unstarted {
    fn drop(&mut self) {
        // SAFETY: `allocate` paired this function with this record, which has not run.
        unsafe { (self.discard)(self.thread.as_raw()) }
    }
}

impl<T> Claim<T> {
    fn packet(&self) -> &Packet<T> {
        // SAFETY: the record heads a `Packet<T>`, which the reference keeps alive.
        unsafe { self.thread.as_raw().cast().as_ref() }
    }

    pub(crate) fn thread(&self) -> &ThreadRef {
        &self.thread
    }

    pub(crate) fn has_returned(&self) -> bool {
        self.packet().progress.load(Acquire) == RETURNED
    }

    /// The result, if the closure has returned.
    #[inline]
    pub(crate) fn take_result(&mut self) -> Option<thread::Result<T>> {
        // SAFETY: once `RETURNED` is set the result is the handle's, until it leaves.
        let take = || self.packet().outcome.with_mut(|it| unsafe { &mut *it }.result.take());
        self.has_returned().then(take).flatten()
    }
}

impl<T> Drop for Claim<T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: this is the handle's one call.
        unsafe { self.packet().leave(ABANDONED) }
    }
}
