//! Tells the user when the way that vstd was linked leaves the feature with no effect. No spawn
//! reaches vstd then, so this happens when it is loaded.

use std::env;

use crate::sys::{fork, stderr};

fork::before_main!(NOTICE, || {
    let wants_os_threads =
        || env::var("VSTD_THREADS").is_ok_and(|kind| kind.trim().eq_ignore_ascii_case("os"));
    if let Some(why) = obstacle().filter(|_| !wants_os_threads()) {
        stderr::warn(format_args!("`all-threads` has no effect, since {why}"));
    }
});

pub(super) fn obstacle() -> Option<&'static str> {
    cfg_select! {
        // A shared library exports `pthread_create`, but none of the weak definitions.
        all_threads => (!crate::sys::symbol::is_ours(c"pthread_join"))
            .then_some("vstd is in a shared library, or the program defines pthread_join"),
        not(target_env = "gnu") => Some("the program does not use glibc"),
        target_feature = "crt-static" => Some("the program is linked statically"),
        _ => Some("this architecture has no virtual threads"),
    }
}
