use std::num::NonZero;
use std::ops::Deref;
use std::rc::Rc;

use loom::cell::Cell;

use crate::rt::task::header::{Methods, Task, TaskRef};
use crate::rt::wake::wait_group::WaitGroup;

#[repr(C)]
pub(crate) struct Record {
    task: Task,
    pub(crate) cancel: Membership,
    /// Stands for the memory. Loom reports a read of it that races with the free.
    pub(crate) times_freed: Rc<Cell<u32>>,
}

impl Record {
    pub(crate) fn new(
        id: NonZero<u64>,
        is_virtual: bool,
        references: u32,
        methods: &'static Methods,
    ) -> Record {
        let task = Task::new(id, is_virtual, references, methods);
        Record { task, cancel: Membership, times_freed: Rc::default() }
    }

    pub(crate) fn show_group(&self, _: Option<*const WaitGroup>) {}
}

impl Drop for Record {
    fn drop(&mut self) {
        self.times_freed.set(self.times_freed.get() + 1);
    }
}

pub(crate) struct Membership;

impl Membership {
    pub(crate) fn leave_family(&self) {}
}

pub(crate) struct ThreadRef(pub(crate) TaskRef);

impl Deref for ThreadRef {
    type Target = TaskRef;

    fn deref(&self) -> &TaskRef {
        &self.0
    }
}

impl Drop for ThreadRef {
    fn drop(&mut self) {
        // SAFETY: the task heads a record, which this reference keeps alive.
        assert_eq!(unsafe { self.as_raw().cast::<Record>().as_ref() }.times_freed.get(), 0);
    }
}
