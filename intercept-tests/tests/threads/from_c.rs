use std::ffi::c_long;
use std::mem;

use crate::{expects_virtual, off_and_on};

/// Cleanup handlers are run by `longjmp` in the one build, and by the unwinder in the other.
fn check(name: &str) {
    off_and_on(|| {
        for flags in [&["-O1"][..], &["-O1", "-fexceptions"]] {
            let case = intercept_tests::from_c("threads/cases.c", flags, name);
            let case: extern "C" fn(bool) -> c_long = unsafe { mem::transmute(case) };
            assert_eq!(case(expects_virtual()), 0, "the line of cases.c, with {flags:?}");
        }
    });
}

macro_rules! cases {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            check(stringify!($name));
        }
    )*};
}

cases! {
    a_join_has_the_result_and_the_id_is_the_threads_own
    an_exit_runs_handlers_and_then_destructors
    joins_can_give_up
    detached_threads_run_and_their_ids_are_reused
    attributes_are_honoured
    names_are_inherited_and_private
    once_runs_once
    c11_threads_work
    a_cancellation_ends_each_wait
    a_cancelled_waiter_has_its_mutex
    a_cancellation_waits_until_it_is_enabled
    a_cancellation_reaches_a_thread_that_computes
    cancellations_race_with_everything
    a_forked_thread_can_start_more
    a_forked_child_takes_other_threads_for_ended
    a_cancelled_waiter_uses_nothing_up
    flock_is_no_cancellation_point
    a_handler_can_jump_out_of_a_wait_or_let_it_go_on
}
