//! Calls [`end_platform`](super::current::end_platform) as an OS thread exits, after its other
//! destructors, which may still park or ask who they are. Also sees to the exit of the process.

#[cfg(virtual_threads)]
crate::context::stand_in!("exit", exit_shielded);

/// `exit` runs the caller's thread-local destructors, and then the process's handlers, on top of
/// whatever task called it. A cancellation of that task must not reach them.
#[cfg(virtual_threads)]
extern "C" fn exit_shielded(status: libc::c_int) -> ! {
    static REAL: crate::context::Hidden = crate::context::Hidden::new(c"exit");
    // SAFETY: that is its type, and the caller asked for this call.
    super::cancel::shield(|| unsafe {
        REAL.get::<unsafe extern "C" fn(libc::c_int) -> !>().expect("libc has `exit`")(status)
    })
}

#[cfg(linux_kernel)]
pub(super) fn arm() {
    use std::ffi::c_void;
    use std::ptr;
    use std::sync::LazyLock;

    /// POSIX promises four rounds of key destructors. Without glibc, std runs its own in the first.
    const ROUNDS_TO_WAIT: usize = 2;

    static KEY: LazyLock<Option<libc::pthread_key_t>> = LazyLock::new(|| {
        let mut key = 0;
        // SAFETY: `key` is valid for the write, and the destructor accepts any value.
        (unsafe { libc::pthread_key_create(&mut key, Some(count_down)) } == 0).then_some(key)
    });

    fn call_after(rounds: usize) {
        if let Some(key) = *KEY {
            // SAFETY: the key is never deleted, and its value is only a number.
            unsafe { libc::pthread_setspecific(key, ptr::without_provenance(rounds)) };
        } else {
            arm_thread_local();
        }
    }

    extern "C" fn count_down(rounds: *mut c_void) {
        match rounds.addr() {
            1 => super::current::end_platform(),
            rounds => call_after(rounds - 1),
        }
    }

    call_after(ROUNDS_TO_WAIT);
}

#[cfg(not(linux_kernel))]
pub(super) use arm_thread_local as arm;

/// The portable way, whose place among the other destructors is not specified.
pub(super) fn arm_thread_local() {
    struct Hook;

    impl Drop for Hook {
        fn drop(&mut self) {
            super::current::end_platform();
        }
    }

    thread_local!(static HOOK: Hook = const { Hook });
    let _ = HOOK.try_with(|_| ());
}
