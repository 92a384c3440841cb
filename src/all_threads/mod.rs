//! Takes the place of `pthread_create`, so that every thread of a program is virtual.
//!
//! `per_thread` has the calls that any virtual thread's `pthread_t` is good for, joins among them.
//!
//! | | |
//! |---|---|
//! | `exports` | the symbols |
//! | `create`, `cancel`, `names`, `once` | what they do for a virtual thread |
//! | `attributes`, `readiness` | whether a thread can be virtual |
//! | `last_thread` | the end of a process whose `main` has exited alone |
//! | `notice` | what the user is told when no thread can be virtual |

#[cfg(linux_kernel)]
mod notice;

cfg_select! {
    all_threads => {
        mod attributes;
        mod cancel;
        mod create;
        mod exports;
        mod last_thread;
        mod names;
        mod once;
        mod readiness;
    }
    _ => {}
}
