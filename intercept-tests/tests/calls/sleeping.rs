use std::time::{Duration, Instant};
use std::{ptr, thread};

use intercept_tests::{Kind, MOMENT, after_waiting, on_both_kinds, on_one_carrier, outcome};
use libc::{CLOCK_BOOTTIME, CLOCK_MONOTONIC, CLOCK_REALTIME, timespec};

fn sleep_on(clock: libc::clockid_t, flags: i32, mut time: Duration) {
    if flags == libc::TIMER_ABSTIME {
        let mut now = timespec { tv_sec: 0, tv_nsec: 0 };
        unsafe { libc::clock_gettime(clock, &mut now) };
        time += Duration::new(now.tv_sec as _, now.tv_nsec as _);
    }
    let time = timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos().into() };
    assert_eq!(unsafe { libc::clock_nanosleep(clock, flags, &time, ptr::null_mut()) }, 0);
}

const SLEEPS: [fn(Duration); 9] = [
    thread::sleep,
    |time| assert_eq!(unsafe { libc::usleep(time.as_micros() as _) }, 0),
    |time| assert_eq!(unsafe { libc::sleep(time.as_secs_f32().ceil() as _) }, 0),
    |time| assert_eq!(unsafe { libc::poll(ptr::null_mut(), 0, time.as_millis() as _) }, 0),
    |time| sleep_on(CLOCK_MONOTONIC, libc::TIMER_ABSTIME, time),
    |time| sleep_on(CLOCK_REALTIME, libc::TIMER_ABSTIME, time),
    |time| sleep_on(CLOCK_REALTIME, 0, time),
    |time| sleep_on(CLOCK_BOOTTIME, 0, time),
    |time| {
        let time = timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos().into() };
        assert_eq!(unsafe { libc::nanosleep(&time, ptr::null_mut()) }, 0);
    },
];

#[test]
fn every_sleep_unmounts_and_lasts() {
    on_one_carrier(|| {
        let endless =
            SLEEPS.map(|sleep| Kind::Virtual.spawn(move || sleep(Duration::from_secs(3600))));
        for sleep in SLEEPS {
            let start = Instant::now();
            sleep(MOMENT);
            assert!(start.elapsed() >= MOMENT);
        }
        assert!(endless.iter().all(|thread| !thread.is_finished()));
    });
}

#[test]
fn errno_is_set_by_a_failure_alone() {
    on_both_kinds(|_| unsafe {
        let invalid = timespec { tv_sec: 0, tv_nsec: 1_000_000_000 };
        assert_eq!(outcome(libc::nanosleep(&invalid, ptr::null_mut())), Err(libc::EINVAL));
        assert_eq!(outcome(libc::nanosleep(ptr::null(), ptr::null_mut())), Err(libc::EFAULT));
        assert_eq!(
            libc::clock_nanosleep(CLOCK_MONOTONIC, 0, &invalid, ptr::null_mut()),
            libc::EINVAL
        );
        after_waiting(|| thread::sleep(MOMENT));
        assert_eq!(outcome(-1), Err(libc::EFAULT));
    });
}
