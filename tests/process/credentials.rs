//! glibc changes ids by signalling every thread, and waiting for each to answer.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::{fs, hint};

use test_support::{eventually, is_emulated, isolated};
use vstd::thread::{self, Builder};

use crate::support::{Crowd, on_thread};

/// Makes every call of the family without changing anything.
fn keep_ids() {
    // SAFETY: the arguments are valid.
    unsafe {
        let (user, group) = (libc::getuid(), libc::getgid());
        let results = [
            libc::setuid(user),
            libc::seteuid(user),
            libc::setreuid(user, user),
            libc::setresuid(user, user, user),
            libc::setgid(group),
            libc::setegid(group),
            libc::setregid(group, group),
            libc::setresgid(group, group, group),
        ];
        assert_eq!(results, [0; 8]);
        // These need privilege, but signal every thread either way.
        let expected = libc::setgroups(1, &group);
        assert_eq!(libc::initgroups(c"root".as_ptr(), group), expected);
    }
}

fn beside_a_spinner(body: impl FnOnce()) {
    static SPINNING: AtomicBool = AtomicBool::new(false);
    let _parked = Crowd::of(50, Builder::new);
    let spinner = thread::spawn(|| {
        SPINNING.store(true, SeqCst);
        while SPINNING.load(SeqCst) {
            hint::spin_loop();
        }
    });
    eventually("it spins", || SPINNING.load(SeqCst));
    body();
    SPINNING.store(false, SeqCst);
    spinner.join().unwrap();
}

#[test]
fn the_setuid_family_returns_on_any_thread() {
    isolated(&[], || {
        beside_a_spinner(|| {
            keep_ids();
            on_thread(keep_ids);
        });
    });
}

#[test]
fn dropping_privilege_on_a_virtual_thread_reaches_every_os_thread() {
    const NOBODY: u32 = 65534;
    // SAFETY: no preconditions.
    if unsafe { libc::geteuid() } != 0 || is_emulated() {
        return;
    }
    isolated(&[], || {
        beside_a_spinner(|| {
            // SAFETY: no preconditions.
            on_thread(|| assert_eq!(unsafe { libc::setuid(NOBODY) }, 0));
            let dropped = format!("Uid:\t{NOBODY}\t{NOBODY}\t{NOBODY}\t{NOBODY}\n");
            // glibc passes over a thread that is exiting.
            eventually("no thread is root", || {
                let tasks = fs::read_dir("/proc/self/task").unwrap();
                tasks
                    .filter_map(|task| fs::read_to_string(task.ok()?.path().join("status")).ok())
                    .all(|status| status.contains(&dropped))
            });
        });
    });
}
