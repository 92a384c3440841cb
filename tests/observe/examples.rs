//! The walks through docs/observability.md, and backtraces from inside a virtual thread.

use test_support::{example, in_subprocess, run};

use crate::*;

#[test]
fn the_deadlock_example_shows_both_locks() {
    let outcome = run(example("deadlock").env("VSTD_ATTACH", "0"));
    outcome.assert_success();
    for name in ["save", "spend"] {
        for claim in [format!("{name:?}: mutex 0x"), format!("{name:?} holds.")] {
            assert!(outcome.stdout.contains(&claim), "{}", outcome.stdout);
        }
    }
    if sees_stacks_of_os_threads() {
        assert!(outcome.stdout.contains("transfer"), "{}", outcome.stdout);
    }
}

#[test]
fn the_pinned_example_shows_its_computation() {
    let outcome = run(example("pinned").env("VSTD_TRACE_PINNED", "short"));
    outcome.assert_success();
    if has_virtual_threads() && sees_stacks_of_os_threads() {
        assert!(outcome.stderr.contains("\"audit\""), "{}", outcome.stderr);
    }
}

#[inline(never)]
fn panic_after_a_switch() {
    thread::sleep(std::time::Duration::from_millis(1));
    panic!("on purpose");
}

#[test]
fn a_panics_backtrace_is_whole() {
    let outcome = in_subprocess(&[("RUST_BACKTRACE", "1")], || {
        let body = || outer_call(panic_after_a_switch);
        assert!(spawn("named", body).join().is_err() && thread::spawn(body).join().is_err());
    });
    let backtraces: Vec<_> = outcome.stderr.split("stack backtrace:").skip(1).collect();
    assert_eq!(backtraces.len(), 2, "{}", outcome.stderr);
    for backtrace in backtraces {
        let after_panic = backtrace.split_once("panic_after_a_switch").unwrap().1;
        assert!(after_panic.contains("outer_call") && !after_panic.contains("run_thread"));
    }
}
