pub(crate) use loom::cell::UnsafeCell;
pub(crate) use loom::hint::spin_loop;
pub(crate) use loom::sync::atomic::{
    AtomicBool, AtomicPtr, AtomicU8, AtomicU16, AtomicU32, AtomicU64, AtomicUsize, Ordering, fence,
};

macro_rules! const_fn {
    ($($function:tt)*) => { $($function)* };
}
pub(crate) use const_fn;

pub(crate) fn spin_until(mut is_done: impl FnMut() -> bool) -> bool {
    is_done() || {
        spin_loop();
        false
    }
}

pub(crate) use loom::thread::yield_now as let_others_run;
