//! What C knows a virtual thread by: its `pthread_t`, its invented tid and its name.
//!
//! The `pthread_t` is the address of the thread's descriptor, as for any pthread. Such an id must
//! outlast its thread, until the join. So a slot whose id has been given out is *leased*: it is kept
//! from its next thread for as long as its *tenant*, the thread's record, lives.

use std::ptr::{self, NonNull};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::coroutine::Context;
use super::host::Host;
use super::signals;
use super::stack::pool::{self, Reservation};
use super::stack::slot::Slot;
use super::stack::{registry, scarcity, trim};
use super::tls::block::Block;
use super::tls::layout::{self, layout};
use super::tls::tid;
use crate::sys::fork;
use crate::sys::os_thread::{self, Name};

/// The kernel's name for the thread that started the runtime, which unnamed threads would inherit.
static STARTERS_NAME: OnceLock<Name> = OnceLock::new();

pub(super) fn note_starters_name() {
    STARTERS_NAME.get_or_init(os_thread::name);
}

/// The slot of a thread that began as a virtual one, and is alive or has a lease.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Pthread(pub(super) Slot);

impl Pthread {
    /// `None` on an OS thread's own stack, and in a forked child. Async-signal-safe.
    #[inline]
    pub fn current() -> Option<Self> {
        layout::learnt().and_then(Slot::current).map(Self)
    }

    /// `None` for an OS thread.
    ///
    /// # Safety
    /// `id` is valid for as long as the result is used.
    #[inline]
    pub unsafe fn from_id(id: libc::pthread_t) -> Option<Self> {
        let layout = layout::learnt()?;
        let descriptor = Block(ptr::with_exposed_provenance_mut(id as usize));
        // SAFETY: the caller's promise.
        unsafe { Slot::owning(Block(descriptor.at(-layout.descriptor)), layout) }.map(Self)
    }

    pub fn id(self) -> libc::pthread_t {
        self.0.block.at::<u8>(layout().descriptor).expose_provenance() as libc::pthread_t
    }

    pub fn is_caller(self) -> bool {
        self.0.block == Block::current()
    }

    /// Whether this is a child that was forked by another thread. glibc takes such threads for ended.
    pub fn was_left_behind(self) -> bool {
        fork::is_child() && super::forked::survivor() != self.0.address()
    }

    /// The id by which glibc's locks know the thread, while it lives.
    pub fn invented_tid(self) -> libc::pid_t {
        // SAFETY: the slot is mapped.
        unsafe { self.0.block.at::<libc::pid_t>(layout().tid).read_volatile() }
    }

    /// The kernel's id for the OS thread under the caller, which this is.
    pub fn carriers_os_id(self) -> u32 {
        // SAFETY: that OS thread is alive.
        unsafe { *self.0.carrier.get().at(layout().tid) }
    }

    /// What the thread's context is or was bound with.
    pub fn argument(self) -> Option<NonNull<()>> {
        NonNull::new(self.0.argument.load(Acquire))
            .or_else(|| NonNull::new(self.0.lease.tenant.load(Acquire)))
    }

    /// Spends `stack` on a slot for `tenant`. `host` is that of the caller's carrier.
    pub fn lease(stack: Reservation, host: Option<&Host>, tenant: NonNull<()>) -> Self {
        let slot = take_slot(stack, host);
        slot.lease.tenant.store(tenant.as_ptr(), Release);
        Self(slot)
    }

    /// Ends the lease. `host` is that of the caller's carrier.
    ///
    /// # Safety
    /// The slot is leased, its thread has ended and is mounted nowhere, and its id is no longer valid.
    pub unsafe fn release(self, host: Option<&Host>) {
        let (slot, class) = (self.0, self.0.class);
        slot.lease.tenant.store(ptr::null_mut(), Relaxed);
        slot.lease.result.store(0, Relaxed);
        // A child has its parent's pools, whose locks may have been held at the fork.
        if !fork::is_child() && !host.is_some_and(|host| host.keep(slot)) {
            pool::give_slots(class, [slot].into_iter());
            if scarcity::is_on() {
                trim::release_surplus(class);
            }
        }
    }

    /// Gives up the duty to join or detach, or takes it. Says whether it was on offer before.
    pub fn set_joinable(self, is_joinable: bool) -> bool {
        self.0.is_joinable.swap(is_joinable, AcqRel)
    }

    /// What a join of a leased thread delivers.
    pub fn result(self) -> usize {
        self.0.lease.result.load(Relaxed)
    }

    #[cfg(all_threads)]
    pub fn set_result(self, result: usize) {
        self.0.lease.result.store(result, Relaxed);
    }

    /// The name that the kernel would have for the thread, if it was spawned with the name `given`.
    pub fn name(self, given: Option<&str>) -> Name {
        let [low, high] = self.0.name.each_ref().map(|half| u128::from(half.load(Relaxed)));
        let mut name = (high << 64 | low).to_le_bytes();
        if std::mem::take(&mut name[15]) != 0 {
            return name;
        }
        let given = given.map(|name| os_thread::padded(name.as_bytes()));
        given.or_else(|| STARTERS_NAME.get().copied()).unwrap_or_default()
    }

    /// Two threads that rename a third at once may leave half of each name.
    pub fn rename(self, mut name: Name) {
        name[15] = 1;
        let name = u128::from_le_bytes(name);
        self.0.name[0].store(name as u64, Relaxed);
        self.0.name[1].store((name >> 64) as u64, Relaxed);
    }

    #[inline(always)]
    pub fn into_raw(self) -> *mut () {
        ptr::with_exposed_provenance_mut(self.0.address())
    }

    /// # Safety
    /// `raw` is null or came from [`Self::into_raw`], and the thread is alive or has a lease.
    pub unsafe fn from_raw(raw: *mut ()) -> Option<Self> {
        // SAFETY: the caller's promise.
        NonNull::new(raw).map(|header| Self(unsafe { Slot::with_header(header.cast()) }))
    }
}

fn take_slot(stack: Reservation, host: Option<&Host>) -> Slot {
    let class = stack.into_credit();
    host.map_or_else(|| pool::take_slots(class, 1)[0], |host| host.take_slot(class, || ()))
}

impl Context {
    /// Like [`Host::bind`], but ahead of the first turn. `host` is that of the caller's carrier.
    #[cfg(all_threads)]
    pub fn ahead(
        (stack, modes): (Reservation, super::arch::Modes),
        host: Option<&Host>,
        entry: super::stack::slot::Entry,
        argument: *const (),
    ) -> Self {
        // SAFETY: it has just been taken.
        unsafe { Self::in_slot(take_slot(stack, host), modes, entry, argument) }
    }

    #[inline(always)]
    pub fn pthread(&self) -> Pthread {
        Pthread(self.0)
    }
}

/// The name that the kernel would have for the caller, if that began as a virtual thread.
pub(crate) fn own_name() -> Option<Name> {
    Pthread::current().map(|own| own.name(signals::name_of_current()))
}

pub(crate) fn is_invented(tid: libc::pid_t) -> bool {
    tid >= tid::FIRST as libc::pid_t
}

/// What the context with the id `tid` was bound with, unless it has been recycled.
pub(crate) fn argument_with_tid(tid: libc::pid_t) -> Option<NonNull<()>> {
    // An id changes only while its slot has no argument.
    let has_id = |slot| Pthread(slot).invented_tid() == tid;
    registry::find(|slot| {
        let argument = has_id(slot).then(|| slot.argument.load(Acquire))?;
        NonNull::new(argument).filter(|_| has_id(slot))
    })
}
