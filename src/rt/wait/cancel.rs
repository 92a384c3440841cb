//! Asks threads to stop waiting.
//!
//! A thread can be cancelled only inside a *region*: the closure of a task, or the body of a
//! scope. The innermost region alone counts, since a cancellation is pushed down to the families
//! opened within it. A shield is the absence of a region. Thread-local destructors run outside all
//! regions, so they are never cancelled.
//!
//! A region starts to listen only when it first blocks, so a task that never does takes no lock.

use std::any::Any;
use std::cell::{Cell, OnceCell};
use std::sync::{Arc, Weak};
use std::time::Instant;
use std::{error, fmt, io, iter, panic, ptr, thread};

#[cfg(linux_kernel)]
use crate::driver::alarm::Alarm;
use crate::rt::resume::nudge;
use crate::rt::thread::current;
use crate::rt::thread::record::ThreadRef;
use crate::rt::wake::cancel_token::Listening;
use crate::rt::wake::family::{self, Family, Kind, Listener, Membership};
use crate::rt::wake::terms::OnCancel;

const CAN_UNWIND: bool = cfg!(panic = "unwind");

/// The calling task or scope was asked to stop.
///
/// This is the error of [`check_cancelled`](crate::concurrent::check_cancelled), the cause inside
/// the [`io::Error`] of a cancelled socket call, and the payload with which `sleep` unwinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cancelled;

impl Cancelled {
    /// Whether `error` reports a cancellation, from vstd or from an intercepted libc call.
    ///
    /// ```
    /// use vstd::concurrent::Cancelled;
    /// use vstd::io;
    ///
    /// assert!(Cancelled::caused(&io::Error::from(Cancelled)));
    /// assert!(!Cancelled::caused(&io::ErrorKind::TimedOut.into()));
    /// ```
    #[must_use]
    pub fn caused(error: &io::Error) -> bool {
        #[cfg(linux_kernel)]
        if error.raw_os_error() == Some(libc::ECANCELED) {
            return true;
        }
        error.get_ref().is_some_and(|cause| cause.is::<Cancelled>())
    }
}

impl fmt::Display for Cancelled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the task was cancelled")
    }
}

impl error::Error for Cancelled {}

impl From<Cancelled> for io::Error {
    /// The kind is `Other`. It is never `Interrupted`, which callers retry.
    fn from(cancelled: Cancelled) -> io::Error {
        io::Error::other(cancelled)
    }
}

struct Region<'a> {
    family: &'a Arc<Family>,
    /// Present in a task's outermost region.
    thread: Option<&'a Membership>,
    has_unwound: Cell<bool>,
    waiter: OnceCell<Option<Listening<'a, Listener>>>,
    #[cfg(linux_kernel)]
    alarm: OnceCell<(Arc<Alarm>, Link<'a>)>,
}

/// Keeps a listener on everything that can cancel a region.
type Link<'a> = [Option<Listening<'a, Listener>>; 2];

thread_local!(static REGION: Cell<*const ()> = const { Cell::new(ptr::null()) });

#[inline]
fn with_region<R>(f: impl for<'a> FnOnce(&Region<'a>) -> R) -> Option<R> {
    // SAFETY: `run_in` keeps the pointer set only while it borrows the region, on this thread.
    unsafe { REGION.get().cast::<Region<'_>>().as_ref() }.map(f)
}

#[inline]
fn run_in<R>(region: Option<&Region<'_>>, f: impl FnOnce() -> R) -> R {
    struct Restore(*const ());

    impl Drop for Restore {
        #[inline]
        fn drop(&mut self) {
            REGION.set(self.0);
        }
    }

    let _outer = Restore(REGION.replace(region.map_or(ptr::null(), ptr::from_ref).cast()));
    f()
}

impl<'a> Region<'a> {
    #[inline]
    fn new(family: &'a Arc<Family>, thread: Option<&'a Membership>) -> Region<'a> {
        Region {
            family,
            thread,
            has_unwound: Cell::new(false),
            waiter: OnceCell::new(),
            #[cfg(linux_kernel)]
            alarm: OnceCell::new(),
        }
    }

    #[inline]
    fn is_cancelled(&self) -> bool {
        self.thread.is_some_and(Membership::is_requested) || self.family.is_cancelled()
    }

    /// Whether a cancellation may end a wait of this kind.
    fn allows(&self, kind: OnCancel) -> bool {
        !thread::panicking()
            && match kind {
                OnCancel::KeepWaiting => false,
                OnCancel::ReturnError | OnCancel::Ask => true,
                OnCancel::Unwind => CAN_UNWIND && !self.has_unwound.get(),
                OnCancel::UnwindOrReturn => !self.has_unwound.get(),
            }
    }

    /// Has `listener` told of this region's cancellation, at once if it has happened.
    fn link(&self, listener: Listener) -> Link<'a> {
        [Some(&self.family.cancellation), self.thread.map(Membership::own)].map(|token| {
            let attempt = token?.listen(listener.clone());
            attempt.map_err(|late| family::announce(iter::once(late))).ok()
        })
    }
}

/// Runs the closure of a thread, so that it can be cancelled if it has a family.
#[inline]
pub(crate) fn run_task<R>(f: impl FnOnce() -> R) -> R {
    current::with_own_record(|record| {
        let region = record.cancel.family().map(|family| Region::new(family, Some(&record.cancel)));
        run_in(region.as_ref(), f)
    })
}

/// Runs the body of a scope, so that it is cancelled with `family`.
pub(crate) fn run_body<R>(family: &Arc<Family>, f: impl FnOnce() -> R) -> R {
    run_in(Some(&Region::new(family, None)), f)
}

/// Runs `f` out of the reach of cancellation.
#[inline]
pub(crate) fn shield<R>(f: impl FnOnce() -> R) -> R {
    run_in(None, f)
}

impl Family {
    /// A family that the calling thread owns.
    pub(crate) fn new(kind: Kind, name: Option<String>, deadline: Option<Instant>) -> Arc<Family> {
        let owner = current::with_own_record(|record| record.id);
        Family::within(innermost_family(), owner, kind, name, deadline)
    }

    /// Whether the calling thread is a member, or works for one.
    pub(crate) fn includes_caller(&self) -> bool {
        let innermost = innermost_family().upgrade();
        let parent = |family: &Arc<Family>| {
            family.parent.upgrade().filter(|_| family.kind != Kind::Executor)
        };
        std::iter::successors(innermost, parent).any(|family| family.id == self.id)
    }
}

/// Calls `f` with a new family, which is cancelled if the caller is meanwhile.
pub(crate) fn with_child_family<R>(
    kind: Kind,
    name: Option<String>,
    deadline: Option<Instant>,
    f: impl FnOnce(&Arc<Family>) -> R,
) -> R {
    let inherited = self::deadline(OnCancel::ReturnError);
    let family = Family::new(kind, name, sooner(deadline, inherited));
    if !is_cancellable() {
        return f(&family);
    }
    let linked = with_region(|region| {
        let _link = region.link(Listener::Family(family.clone()));
        let result = f(&family);
        if family.was_cut_short() {
            region.family.note_given_up();
        }
        result
    });
    linked.expect("a cancellable thread is in a region")
}

pub(crate) fn sooner(a: Option<Instant>, b: Option<Instant>) -> Option<Instant> {
    a.into_iter().chain(b).min()
}

/// The scope whose body the caller is in, or else the family that started it.
pub(crate) fn innermost_family() -> Weak<Family> {
    with_region(|region| Arc::downgrade(region.family))
        .or_else(|| current::with_record(|record| record.cancel.family().map(Arc::downgrade))?)
        .unwrap_or_default()
}

/// Whether whatever cancels the caller's family also cancels `thread`.
#[inline]
pub(crate) fn shares_fate_with(thread: &ThreadRef) -> bool {
    let same = |region: &Region<'_>| {
        region.thread.is_none()
            && thread.cancel.family().is_some_and(|family| Arc::ptr_eq(family, region.family))
    };
    with_region(same).unwrap_or(false)
}

/// Cancels one task, and the scopes that it has open.
pub(crate) fn request(thread: &ThreadRef) {
    family::announce(thread.cancel.own().raise());
    nudge(&thread.0);
}

/// Whether the caller should give up a wait of this kind. If not, it is nudged when it should.
#[inline]
pub(crate) fn ends_wait(kind: OnCancel) -> bool {
    #[inline(never)]
    fn listen_and_check(region: &Region<'_>, kind: OnCancel) -> bool {
        let listen =
            || region.family.cancellation.listen(Listener::Thread(current::thread().0)).ok();
        region.allows(kind) && {
            region.waiter.get_or_init(listen);
            region.is_cancelled()
        }
    }
    with_region(|region| listen_and_check(region, kind)).unwrap_or(false)
}

/// When a scope's deadline will end the caller's wait of this kind.
#[inline]
pub(crate) fn deadline(kind: OnCancel) -> Option<Instant> {
    with_region(|region| region.family.deadline.filter(|_| region.allows(kind))).flatten()
}

/// False if no cancellation can end the caller's wait of this kind. Cheaper than asking the region.
#[inline]
pub(crate) fn may_end(kind: OnCancel) -> bool {
    kind != OnCancel::KeepWaiting && !REGION.get().is_null()
}

/// Whether a cancellation could end a wait that the caller begins now.
#[inline]
pub(crate) fn is_cancellable() -> bool {
    with_region(|region| region.allows(OnCancel::ReturnError)).unwrap_or(false)
}

/// Whether the caller has been cancelled, and is not shielded. If so it is taken to give up.
#[inline]
pub(crate) fn is_requested() -> bool {
    with_region(|region| region.is_cancelled()).unwrap_or(false) && {
        note_given_up();
        true
    }
}

#[cold]
pub(crate) fn note_given_up() {
    with_region(|region| region.family.note_given_up());
}

/// Whether a call that can return an error should report a cancellation now.
#[inline]
#[cfg(linux_kernel)]
pub(crate) fn is_pending() -> bool {
    is_cancellable() && is_requested()
}

/// Whether the caller is unwinding after a cancellation: by [`unwind`], or by unwrapping the
/// error of a cancelled call.
pub(crate) fn is_unwinding() -> bool {
    thread::panicking() && is_requested()
}

/// The error with which an I/O call reports a cancellation.
#[cfg(linux_kernel)]
pub(crate) fn error() -> io::Error {
    Cancelled.into()
}

/// Ends the caller's work after an unwinding wait was cancelled.
///
/// The unwinder reads the tables of each frame twice, which is most of what a cancellation costs.
/// So this and its like have no frame of their own.
#[inline(always)]
pub(crate) fn unwind() -> ! {
    panic::resume_unwind(begin_unwinding())
}

/// Like [`unwind`], as the last step of a function. That can then jump here, and so leave no frame
/// either, which the compiler never does for a call that it knows will not return.
#[inline(always)]
pub(crate) fn unwind_as_last_step() {
    static RESUME: fn(Payload) -> ! = panic::resume_unwind;
    // SAFETY: `!` and `()` both have size 0 and alignment 1, so the two signatures are compatible.
    let resume = unsafe { (&raw const RESUME).cast::<fn(Payload)>().read_volatile() };
    resume(begin_unwinding());
}

type Payload = Box<dyn Any + Send>;

#[cold]
#[inline(never)]
fn begin_unwinding() -> Payload {
    with_region(|region| region.has_unwound.set(true));
    Box::new(Cancelled)
}

/// Like [`unwind`], but returns in a build that cannot unwind.
#[inline(always)]
pub(crate) fn unwind_or_return() {
    if CAN_UNWIND { unwind() } else { drop(begin_unwinding()) }
}

/// Unwinds if the caller has been cancelled and may do so.
#[inline(always)]
pub(crate) fn unwind_if_cancelled() {
    fn is_due() -> bool {
        with_region(|region| region.allows(OnCancel::Unwind)) == Some(true) && is_requested()
    }
    if is_due() {
        unwind();
    }
}

/// A descriptor that becomes readable when the caller is cancelled, for one wait of an OS thread.
/// Get it, then check [`is_pending`], then poll.
#[cfg(linux_kernel)]
pub(crate) fn descriptor() -> io::Result<Arc<Alarm>> {
    let of_region = |region: &Region<'_>| {
        if let Some((alarm, _)) = region.alarm.get() {
            return Ok(alarm.clone());
        }
        let alarm = Arc::new(Alarm::new()?);
        if let Some(deadline) = region.family.deadline {
            alarm.ring_after(deadline.saturating_duration_since(Instant::now()));
        }
        region.alarm.get_or_init(|| (alarm.clone(), region.link(Listener::Alarm(alarm.clone()))));
        Ok(alarm)
    };
    with_region(of_region).unwrap_or_else(|| Alarm::new().map(Arc::new))
}
