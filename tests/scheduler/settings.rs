//! Settings, from the environment and from the builder.

use std::io::ErrorKind;

use test_support::{in_subprocess, isolated};
use vstd::runtime::{self, Backend, Builder, Threads};
use vstd::thread;

use crate::has_virtual_threads;

/// What a process with these variables says of its runtime, and of its first spawn.
fn report(vars: &[(&str, &str)]) -> String {
    let unset = ["VSTD_PARALLELISM", "VSTD_BACKEND", "VSTD_THREADS", "VSTD_STACK_GUARD"];
    let vars = [&unset.map(|name| (name, "")), vars].concat();
    let outcome = in_subprocess(&vars, || {
        let spawned = thread::Builder::new().spawn(thread::is_virtual);
        match (spawned, runtime::info()) {
            (Ok(thread), Ok(info)) => println!("{info}; virtual: {}", thread.join().unwrap()),
            (Err(error), Err(_)) => println!("{:?}: {error}", error.kind()),
            other => panic!("spawn and info disagree: {other:?}"),
        }
    });
    outcome.assert_success();
    outcome.stdout.lines().last().unwrap().to_owned()
}

#[test]
fn case_spaces_and_empty_values_do_not_matter() {
    let plain = report(&[]);
    assert_eq!(
        report(&[("VSTD_BACKEND", " Auto "), ("VSTD_THREADS", "\t"), ("VSTD_PARALLELISM", " ")]),
        plain
    );
    assert_eq!(
        report(&[("VSTD_THREADS", "OS\r\n")]),
        "OS threads (OS threads were asked for); virtual: false"
    );
    if plain.ends_with("virtual: true") {
        let cores = thread::available_parallelism().unwrap();
        assert!(plain.contains(&format!("parallelism {cores} ")), "{plain}");
        assert_eq!(
            report(&[
                ("VSTD_BACKEND", " EPOLL"),
                ("VSTD_PARALLELISM", "3 "),
                ("VSTD_THREADS", "Virtual")
            ]),
            "virtual threads on epoll, parallelism 3 (epoll was asked for); virtual: true"
        );
    }
}

#[test]
fn a_bad_value_names_its_variable() {
    for (name, value, expected) in [
        ("VSTD_PARALLELISM", "0", "a whole number from 1 to 1024"),
        ("VSTD_PARALLELISM", "many", "a whole number from 1 to 1024"),
        ("VSTD_PARALLELISM", "99999999999999999999999", "a whole number from 1 to 1024"),
        ("VSTD_MAX_CARRIERS", "-1", "a whole number from 1 to 1000000"),
        ("VSTD_BACKEND", "kqueue", "one of auto, uring, io_uring, epoll"),
        ("VSTD_THREADS", "green", "one of auto, virtual, os"),
        ("VSTD_STACK_GUARD", "none", "one of auto, madvise, mprotect"),
    ] {
        assert_eq!(
            report(&[(name, value)]),
            format!("InvalidInput: {name} is `{value}`, but must be {expected}")
        );
    }
    assert_eq!(
        report(&[("VSTD_PARALLELISM", "4"), ("VSTD_MAX_CARRIERS", "2")]),
        "InvalidInput: VSTD_MAX_CARRIERS is 2, but VSTD_PARALLELISM needs 4"
    );
}

#[test]
fn a_forced_choice_is_had_or_refused_by_name() {
    let plain = report(&[]);
    if plain.starts_with("OS threads") {
        let forced = report(&[("VSTD_THREADS", "virtual")]);
        assert!(forced.starts_with("Unsupported: VSTD_THREADS=virtual, but "), "{forced}");
    } else {
        let expected = match plain.starts_with("virtual threads on io_uring") {
            true => "virtual threads on io_uring",
            false => "Unsupported: VSTD_BACKEND=uring, but io_uring is not available: ",
        };
        let forced = report(&[("VSTD_BACKEND", "uring")]);
        assert!(forced.starts_with(expected), "{forced}");
    }
}

#[test]
fn the_builder_wins_over_the_environment_and_starts_only_once() {
    isolated(&[("VSTD_PARALLELISM", "7"), ("VSTD_MAX_CARRIERS", "9")], || {
        assert_eq!(
            Builder::new().parallelism(0).start().unwrap_err().kind(),
            ErrorKind::InvalidInput
        );
        let info = Builder::new().parallelism(3).backend(Backend::Epoll).start().unwrap();
        assert_eq!((info.parallelism, info.max_carriers), (3, 9));
        assert_eq!(info.threads == Threads::Virtual, has_virtual_threads());
        assert_eq!(info.backend, has_virtual_threads().then_some(Backend::Epoll));
        assert_eq!(Builder::new().start().unwrap_err().kind(), ErrorKind::AlreadyExists);
    });
}

#[test]
fn a_first_spawn_without_descriptors_runs_and_later_ones_are_virtual() {
    isolated(&[("VSTD_THREADS", "")], || {
        let limit = libc::rlimit { rlim_cur: 64, rlim_max: 64 };
        // SAFETY: `limit` outlives the call.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) }, 0);
        let hoard: Vec<_> = std::iter::from_fn(|| std::fs::File::open("/dev/null").ok()).collect();
        assert!(!has_virtual_threads());
        drop(hoard);
        assert_eq!(has_virtual_threads(), runtime::info().unwrap().threads == Threads::Virtual);
    });
}
