//! `runtime::profile`.

use std::io::{ErrorKind, Read};
use std::sync::atomic::AtomicUsize;
use std::time::Duration;
use std::{fs, mem, ptr};

use test_support::{eventually, os_threads};
use vstd::runtime::diagnostics::{Measure, Profile, ProfileRow};
use vstd::runtime::profile;

use crate::*;

const BRIEFLY: Duration = Duration::from_millis(300);

static NEVER: AtomicBool = AtomicBool::new(false);

fn seconds(profile: &Profile, is_counted: impl Fn(&ProfileRow) -> bool) -> f64 {
    profile.rows.iter().filter(|row| is_counted(row)).map(|row| row.time.as_secs_f64()).sum()
}

fn seconds_of(profile: &Profile, name: &str) -> f64 {
    seconds(profile, |row| row.name.as_deref() == Some(name))
}

fn cpu_seconds() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the write.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

/// Reads the debug information first, while that has a core to itself.
fn isolated(variables: &[(&str, &str)], body: impl FnOnce()) {
    test_support::isolated(variables, || {
        let _ = vstd::runtime::dump();
        body();
    });
}

#[inline(never)]
fn count_to(end: usize) {
    (0..end).for_each(|it| _ = black_box(it));
}

#[inline(never)]
fn work_long() {
    count_to(black_box(27_000));
    black_box(());
}

#[inline(never)]
fn work_briefly() {
    count_to(black_box(3_000));
    black_box(());
}

#[test]
fn cpu_time_goes_to_the_threads_that_shared_a_carrier() {
    if !sees_stacks_of_os_threads() {
        return;
    }
    isolated(&[("VSTD_PARALLELISM", "1")], || {
        spawn("main work", || {
            loop {
                // Each lives for far less than the time between samples.
                spawn("long", work_long).join().unwrap();
                spawn("short", work_briefly).join().unwrap();
                // OS threads as short as that are never seen, so these are.
                work_long();
                work_briefly();
            }
        });
        let (mut long, mut short, mut by_name, mut all) = (0.0, 0.0, 0.0, 0.0);
        let start = cpu_seconds();
        eventually("there are 40 samples", || {
            let profile = profile(Measure::Cpu, BRIEFLY).unwrap();
            long += seconds(&profile, |row| calls(&row.stack, &["count_to", "work_long"]));
            short += seconds(&profile, |row| calls(&row.stack, &["count_to", "work_briefly"]));
            by_name += seconds_of(&profile, "long");
            all += profile.total().as_secs_f64();
            let is_astray = |row: &ProfileRow| {
                row.name.as_deref() == Some("short") && calls(&row.stack, &["work_long"])
            };
            assert_eq!(seconds(&profile, is_astray), 0.0);
            long + short > 0.4 && short > 0.0
        });
        assert!(long > short, "{long} against {short}");
        assert!(all < 1.5 * (cpu_seconds() - start), "{all} is more than was used");
        assert!(by_name > 0.0 || !has_virtual_threads());
    });
}

#[test]
fn the_waiting_time_of_a_crowd_is_estimated_from_a_few() {
    if !has_virtual_threads() {
        return;
    }
    isolated(&[], || {
        for number in 0..4000 {
            match number % 4 {
                0 => spawn("sleeper", || outer_call(|| thread::sleep(Duration::MAX))),
                _ => spawn(&format!("request-{number}"), thread::park),
            };
        }
        eventually("all wait", || vstd::runtime::stats().parked == 4000);
        let (mut sleeping, mut parked, mut duration) = (0.0, 0.0, 0.0);
        // A virtual thread may ask too, and its own wait is left out.
        let take = || spawn("asker", || profile(Measure::Waiting, 3 * BRIEFLY).unwrap()).join();
        eventually("both kinds have been seen", || {
            let profile = take().unwrap();
            let sleeps =
                |row: &ProfileRow| row.wait == Some("sleep") && calls(&row.stack, &["outer_call"]);
            assert_eq!(seconds(&profile, sleeps), seconds_of(&profile, "sleeper"));
            assert_eq!(seconds(&profile, |row| row.wait == Some("profile")), 0.0);
            sleeping += seconds_of(&profile, "sleeper");
            parked += seconds_of(&profile, "request-*");
            duration += profile.duration.as_secs_f64();
            sleeping > 0.0 && parked > 0.0
        });
        // The last round's own time stands for nothing.
        let threads = (sleeping + parked) / duration;
        assert!((1000.0..4200.0).contains(&threads), "{threads}");
    });
}

#[test]
fn sampling_interrupts_no_call_and_leaves_nothing_behind() {
    if !sees_stacks_of_os_threads() {
        return;
    }
    fn read_with_timeouts() {
        let (mut stream, _peer) = std::os::unix::net::UnixStream::pair().unwrap();
        stream.set_read_timeout(Some(Duration::from_micros(100))).unwrap();
        while stream.read(&mut [0]).unwrap_err().kind() == ErrorKind::WouldBlock {
            (0..10).for_each(|_| work_long());
        }
    }
    fn wait_for_blocked_signals() {
        let time = libc::timespec { tv_sec: 0, tv_nsec: 1_000_000 };
        // SAFETY: the set is plain data, and all outlive the calls.
        unsafe {
            let mut all = mem::zeroed();
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_BLOCK, &all, ptr::null_mut());
            HAVE_BLOCKED.store(true, Relaxed);
            (0..10).for_each(|_| work_long());
            while libc::sigtimedwait(&all, ptr::null_mut(), &time) < 0 {
                (0..10).for_each(|_| work_long());
            }
        }
    }
    static HAVE_BLOCKED: AtomicBool = AtomicBool::new(false);
    isolated(&[], || {
        let virtual_reader = spawn("reader", read_with_timeouts);
        let others = [read_with_timeouts, wait_for_blocked_signals].map(std::thread::spawn);
        eventually("the signals are blocked", || HAVE_BLOCKED.load(Relaxed));
        let caught = || {
            let status = fs::read_to_string("/proc/self/status").unwrap();
            status.lines().find(|line| line.starts_with("SigCgt")).unwrap().to_owned()
        };
        let (before, mut sampled) = (caught(), 0.0);
        eventually("the readers have been sampled 20 times", || {
            let _ = vstd::runtime::dump();
            let profile = profile(Measure::Cpu, BRIEFLY).unwrap();
            sampled += seconds(&profile, |row| calls(&row.stack, &["read_with_timeouts"]));
            sampled > 0.2
        });
        assert!(!virtual_reader.is_finished());
        assert_eq!(others.map(|it| it.is_finished()), [false; 2]);
        assert_eq!(caught(), before);
        assert_eq!(fs::read_to_string("/proc/self/timers").unwrap_or_default(), "");
    });
}

#[test]
fn a_program_that_handles_the_signal_gets_names_without_stacks() {
    static SIGNALS: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn count(_: libc::c_int) {
        SIGNALS.fetch_add(1, Relaxed);
    }
    if !sees_stacks_of_os_threads() {
        return;
    }
    isolated(&[], || {
        // SAFETY: the handler only counts.
        unsafe { libc::signal(libc::SIGURG, count as *const () as libc::sighandler_t) };
        spawn("spinner", || spin_until(&NEVER));
        eventually("the spinner shows", || {
            let profile = profile(Measure::Cpu, BRIEFLY).unwrap();
            assert!(profile.rows.iter().all(|row| row.stack.frames().is_empty()));
            seconds_of(&profile, "spinner") > 0.0
        });
        assert_eq!(SIGNALS.load(Relaxed), 0);
    });
}

#[test]
fn a_virtual_thread_that_blocks_the_signal_never_gets_it() {
    if !sees_stacks_of_os_threads() || !has_virtual_threads() {
        return;
    }
    static HAS_BLOCKED: AtomicBool = AtomicBool::new(false);
    isolated(&[("VSTD_PARALLELISM", "1")], || {
        let work_and_rest = || {
            (0..10).for_each(|_| work_long());
            thread::sleep(Duration::from_micros(500));
        };
        spawn("open", move || {
            loop {
                work_and_rest()
            }
        });
        let blocker = spawn("blocker", move || {
            let no_time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
            // SAFETY: the set is plain data, and all outlive the calls.
            unsafe {
                let mut set = mem::zeroed();
                libc::sigaddset(&mut set, libc::SIGURG);
                libc::pthread_sigmask(libc::SIG_BLOCK, &set, ptr::null_mut());
                thread::sleep(Duration::from_millis(1));
                HAS_BLOCKED.store(true, Relaxed);
                while libc::sigtimedwait(&set, ptr::null_mut(), &no_time) < 0 {
                    work_and_rest();
                }
            }
        });
        eventually("the signal is blocked", || HAS_BLOCKED.load(Relaxed));
        profile(Measure::Cpu, 3 * BRIEFLY).unwrap();
        assert!(!blocker.is_finished());
        assert_eq!(vstd::runtime::stats().bound, 0);
    });
}

#[test]
fn a_child_forked_during_a_profile_has_neither_its_handler_nor_its_parents_memory() {
    fn handles_the_signal() -> bool {
        let status = fs::read_to_string("/proc/self/status").unwrap();
        let caught = status.lines().find_map(|line| line.strip_prefix("SigCgt:\t")).unwrap();
        u64::from_str_radix(caught, 16).unwrap() & 1 << (libc::SIGURG - 1) != 0
    }
    fn has_memory_open() -> bool {
        let files = fs::read_dir("/proc/self/fd").unwrap().flatten();
        files.filter_map(|it| fs::read_link(it.path()).ok()).any(|it| it.ends_with("mem"))
    }
    if !sees_stacks_of_os_threads() {
        return;
    }
    isolated(&[], || {
        std::thread::spawn(|| profile(Measure::Cpu, Duration::MAX));
        eventually("it is under way", || handles_the_signal() && has_memory_open());
        // SAFETY: glibc lets a child allocate, and this one ends in `_exit`.
        unsafe {
            let (child, mut status) = (libc::fork(), -1);
            if child == 0 {
                libc::_exit(i32::from(handles_the_signal()) + 2 * i32::from(has_memory_open()));
            }
            assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0));
        }
    });
}

#[test]
fn a_dump_takes_stacks_during_a_profile() {
    if !sees_stacks_of_os_threads() {
        return;
    }
    isolated(&[], || {
        spawn("spinner", || spin_until(&NEVER));
        let long = || while profile(Measure::Cpu, Duration::MAX).is_err() {};
        std::thread::spawn(long);
        eventually("it is under way", || {
            profile(Measure::Cpu, Duration::ZERO)
                .is_err_and(|it| it.kind() == ErrorKind::ResourceBusy)
        });
        dump_when("the spinner has a stack", |dump| {
            named(dump, "spinner").is_some_and(|it| calls(&it.stack, &["spin_until"]))
        });
    });
}

#[test]
fn a_profile_starts_no_runtime() {
    isolated(&[], || {
        let before = os_threads();
        for measure in [Measure::Cpu, Measure::Waiting] {
            let outcome = profile(measure, Duration::from_millis(30)).map(drop);
            let expected = if cfg!(virtual_threads) { Ok(()) } else { Err(ErrorKind::Unsupported) };
            assert_eq!(outcome.map_err(|it| it.kind()), expected);
        }
        eventually("the sampler has gone", || os_threads() == before);
    });
}
