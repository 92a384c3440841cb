//! Where every thread is an OS thread, none has a carrier.

pub(crate) fn is_mounted() -> bool {
    false
}

pub(crate) fn wait_in_runtime<R>(f: impl FnOnce() -> R) -> R {
    f()
}
