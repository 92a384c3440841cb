#[path = "../../../../src/rt/task/binding.rs"]
pub(crate) mod binding;
#[path = "../../../../src/rt/task/header.rs"]
pub(crate) mod header;
#[path = "../../../../src/rt/task/holder.rs"]
pub(crate) mod holder;
pub(crate) mod lock;
#[path = "../../../../src/rt/task/parker.rs"]
pub(crate) mod parker;
pub(crate) mod runnable;

pub(crate) mod cost {
    pub(crate) enum Cost {
        Lock,
        Scan,
        Wake,
    }

    impl Cost {
        pub(crate) fn note(self) {}
    }
}

/// The real one cannot be a static under loom. `checks::census` includes it.
pub(crate) mod hold {
    pub(crate) struct Inspectors;

    impl Inspectors {
        pub(crate) const fn new() -> Inspectors {
            Inspectors
        }
    }
}

/// The caller as the real blocker sees it: a platform thread, with a record or without.
pub(crate) mod current {
    use std::cell::Cell;
    use std::ptr::NonNull;

    use super::header::Task;

    loom::thread_local!(pub(crate) static TASK: Cell<Option<NonNull<Task>>> = Cell::new(None));

    pub(crate) fn pointer() -> Option<NonNull<Task>> {
        TASK.with(Cell::get)
    }

    pub(crate) fn with<R>(_: impl FnOnce(&Task) -> R) -> Option<R> {
        None
    }

    pub(crate) fn is_virtual() -> bool {
        false
    }
}

pub(crate) mod pin {
    pub(crate) struct Pin;

    impl Pin {
        pub(crate) fn new() -> Pin {
            Pin
        }
    }

    pub(crate) fn can_unmount() -> bool {
        false
    }

    pub(crate) fn is_pinned() -> bool {
        false
    }

    pub(crate) fn pinned<R>(f: impl FnOnce() -> R) -> R {
        f()
    }
}
