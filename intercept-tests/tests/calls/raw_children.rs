//! A child made without `fork`'s handlers makes plain calls.

use std::io::{self, Read, Write};
use std::sync::atomic::AtomicU32;
use std::thread;

use intercept_tests::{Kind, MOMENT, ONE_CARRIER};
use libc::{FUTEX_WAIT, FUTEX_WAKE};

use crate::futex::futex;
use crate::raw_child::{IN_THE_SAME_MEMORY, WITH_A_COPY_OF_MEMORY, Way, among_bystanders};

static WORD: AtomicU32 = AtomicU32::new(0);

fn check(way: Way) {
    let sleep = || unsafe { libc::usleep(5000) == 0 };
    way.check("sleep", &sleep);

    let (reader, mut writer) = io::pipe().unwrap();
    // A parent that waits for a `vfork` holds the only carrier.
    let feeder = Kind::Platform.soon(move || writer.write_all(b"x").unwrap());
    way.check("read", &|| (&reader).read(&mut [0; 2]).is_ok_and(|len| len == 1));
    feeder.join().unwrap();

    let time_out = || futex(&AtomicU32::new(0), FUTEX_WAIT, 0, Some(MOMENT / 6));
    way.check("futex wait", &|| time_out() == Err(libc::ETIMEDOUT));

    // The parent's waiter is not in a copy of its memory.
    let most = usize::from(matches!(way, Way::GlibcClone(flags) if flags & libc::CLONE_VM != 0));
    way.check("futex wake", &|| {
        let woken = futex(&WORD, FUTEX_WAKE, 1, None);
        thread::yield_now();
        woken.is_ok_and(|woken| woken <= most) && sleep()
    });
}

fn assert_children_are_alone(ways: &[Way]) {
    let wait = || _ = futex(&WORD, FUTEX_WAIT, 0, Some(MOMENT));
    for threads in ["os", "virtual"] {
        test_support::isolated(
            &[ONE_CARRIER[1], ONE_CARRIER[2], ("VSTD_THREADS", threads)],
            || {
                among_bystanders(wait, |_| ways.iter().copied().for_each(check));
            },
        );
    }
}

#[test]
fn a_child_made_without_fork_handlers_runs_none_of_its_parent_s_threads() {
    assert_children_are_alone(WITH_A_COPY_OF_MEMORY);
}

#[test]
fn a_child_in_its_parent_s_memory_runs_none_of_its_threads() {
    assert_children_are_alone(IN_THE_SAME_MEMORY);
}
