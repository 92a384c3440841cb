//! Where every thread is an OS thread, none is ever bound.

pub(crate) mod own {
    use crate::rt::task::header::Task;

    pub(crate) fn is_bound() -> bool {
        false
    }

    pub(crate) fn cause(_: &Task) -> Option<&'static str> {
        None
    }

    pub(crate) fn sleep_as_platform_thread(_: &Task) {}
}

pub(crate) mod interrupt {
    pub(crate) fn note_given_up(_: crate::rt::wake::terms::OnSignal) {}

    pub(crate) fn may_end(_: crate::rt::wake::terms::OnSignal) -> bool {
        false
    }

    pub(crate) fn ends_wait(_: crate::rt::wake::terms::OnSignal) -> bool {
        false
    }

    #[cfg(linux_kernel)]
    pub(crate) fn begin_call() {}
}
