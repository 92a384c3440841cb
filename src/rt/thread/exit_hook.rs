//! Calls a function as an OS thread exits, after its other destructors, which may still park or ask
//! who they are.

use std::sync::OnceLock;

static AT_EXIT: OnceLock<fn()> = OnceLock::new();

/// `at_exit` is the same at every call.
pub(crate) fn arm(at_exit: fn()) {
    AT_EXIT.get_or_init(|| at_exit);
    #[cfg(linux_kernel)]
    arm_key();
    #[cfg(not(linux_kernel))]
    arm_thread_local();
}

fn call() {
    AT_EXIT.get().inspect(|at_exit| at_exit());
}

#[cfg(linux_kernel)]
fn arm_key() {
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
            1 => call(),
            rounds => call_after(rounds - 1),
        }
    }

    call_after(ROUNDS_TO_WAIT);
}

/// The portable way, whose place among the other destructors is not specified.
fn arm_thread_local() {
    struct Hook;

    impl Drop for Hook {
        fn drop(&mut self) {
            call();
        }
    }

    thread_local!(static HOOK: Hook = const { Hook });
    let _ = HOOK.try_with(|_| ());
}
