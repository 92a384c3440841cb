//! What the runtime knows about one thread.
//!
//! A spawned thread's record heads the one allocation that also holds its closure and result.

use std::num::NonZero;
use std::ops::Deref;
use std::panic::Location;
use std::ptr::NonNull;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::rt::task::current;
use crate::rt::task::header::{self, Methods, Task, TaskRef};
use crate::rt::wake::family::Membership;
use crate::rt::wake::wait_group::WaitGroup;
use crate::rt::wake::waker::Event;
use crate::sys::system_box::SystemBox;

/// Every task heads one of these.
#[repr(C)]
pub(crate) struct Record {
    task: Task,
    /// Set once the thread's destructors have run.
    pub(crate) finished: Event,
    /// The token of `thread::park`.
    pub(crate) unparked: Event,
    pub(crate) cancel: Membership,
    /// The address of the group that waits for its closure, or zero.
    group: AtomicUsize,
    pub(crate) name: Option<SystemBox<str>>,
    /// Absent if vstd did not start the thread.
    pub(crate) spawned_at: Option<&'static Location<'static>>,
    /// The address of its start routine, or zero unless `pthread_create` has made it virtual.
    #[cfg(all_threads)]
    pub(crate) routine: usize,
    /// The first name of such a thread. std names one only once it has started.
    #[cfg(all_threads)]
    pub(crate) late_name: std::sync::OnceLock<SystemBox<str>>,
}

impl Record {
    /// A record to which the caller holds `references` references.
    #[inline]
    pub(crate) fn new(
        id: NonZero<u64>,
        is_virtual: bool,
        references: u32,
        methods: &'static Methods,
    ) -> Record {
        Record {
            task: Task::new(id, is_virtual, references, methods),
            finished: Event::new(),
            unparked: Event::new(),
            cancel: Membership::default(),
            group: AtomicUsize::new(0),
            name: None,
            spawned_at: None,
            #[cfg(all_threads)]
            routine: 0,
            #[cfg(all_threads)]
            late_name: std::sync::OnceLock::new(),
        }
    }

    /// The name from its spawn, or else the first that it was given.
    pub(crate) fn name(&self) -> Option<&str> {
        #[cfg(all_threads)]
        if let Some(name) = self.late_name.get() {
            return Some(name);
        }
        self.name.as_deref()
    }

    /// Tells observers which `thread::scope`, if any, cannot end before the thread goes on.
    #[inline]
    pub(crate) fn show_group(&self, group: Option<*const WaitGroup>) {
        self.group.store(group.map_or(0, |group| group.addr()), Relaxed);
    }

    /// The addresses of the groups that count the thread, if it has not finished.
    pub(crate) fn wait_groups(&self) -> impl Iterator<Item = usize> {
        let of_family = self.cancel.family().map(|family| (&raw const family.members).addr());
        of_family.into_iter().chain(Some(self.group.load(Relaxed)).filter(|&group| group != 0))
    }

    /// Called once, after the thread's destructors.
    #[inline]
    pub(crate) fn finish(&self) {
        self.finished.set();
        self.cancel.leave_family();
    }
}

impl Deref for Record {
    type Target = Task;

    #[inline]
    fn deref(&self) -> &Task {
        &self.task
    }
}

/// Calls `f` with the caller's record, without making one for a thread that has none yet.
#[inline]
pub(crate) fn with_current<R>(f: impl FnOnce(&Record) -> R) -> Option<R> {
    // SAFETY: the thread holds a reference to its task for as long as the pointer is set.
    current::pointer().map(|task| f(unsafe { task.cast().as_ref() }))
}

/// Keeps a [`Record`] alive.
#[derive(Clone)]
pub(crate) struct ThreadRef(pub(crate) TaskRef);

impl ThreadRef {
    /// The record of an OS thread that vstd did not start.
    pub(crate) fn adopted(id: Option<NonZero<u64>>, name: Option<&str>) -> ThreadRef {
        static METHODS: Methods = Methods {
            run: |_| unreachable!("an adopted thread is running already"),
            // SAFETY: the record was boxed below.
            free: |task| drop(unsafe { SystemBox::from_raw(task.cast::<Record>()) }),
        };
        let id = id.unwrap_or_else(|| header::take_ids(1));
        let record =
            Record { name: name.map(SystemBox::from), ..Record::new(id, false, 1, &METHODS) };
        // SAFETY: it was made with this one reference.
        ThreadRef(unsafe { TaskRef::from_raw(SystemBox::new(record).into_raw().cast()) })
    }

    #[inline]
    pub(crate) fn as_raw(&self) -> NonNull<Task> {
        self.0.as_raw()
    }
}

impl Deref for ThreadRef {
    type Target = Record;

    #[inline]
    fn deref(&self) -> &Record {
        // SAFETY: this reference keeps the task alive, and the pointer covers its record.
        unsafe { self.0.as_raw().cast().as_ref() }
    }
}
