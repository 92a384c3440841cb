//! What needs a whole program: its start, its end, and the way that it was linked.

use std::ffi::CString;

use test_support::{example, example_path, in_subprocess, run};

use crate::{OS, VIRTUAL};

fn output_of(case: &str, settings: &[(&str, &str)]) -> String {
    let outcome = run(example("program").arg(case).envs(settings.iter().copied()));
    outcome.assert_success();
    assert_eq!(outcome.stderr, "");
    outcome.stdout
}

#[test]
fn a_thread_from_before_main_leaves_the_settings_to_main() {
    assert_eq!(output_of("early", &VIRTUAL), "early: false, later: true, parallelism: 3\n");
}

#[test]
fn a_filter_keeps_threads_on_os_threads() {
    assert_eq!(output_of("filter", &VIRTUAL), "audio mixer: false, worker: true\n");
}

#[test]
fn an_allocator_can_start_a_thread_with_its_lock_held() {
    assert_eq!(output_of("allocator", &VIRTUAL), "tended, later: true\n");
}

#[test]
fn the_process_ends_with_its_last_thread() {
    for settings in [&OS[..], &VIRTUAL] {
        for case in ["exit", "cancel"] {
            assert_eq!(output_of(case, settings), "spawned\nbound\nplatform\nat exit\n");
        }
    }
}

#[test]
fn a_bad_setting_is_named() {
    let outcome = run(example("program").arg("spawn").env("VSTD_PARALLELISM", "many"));
    assert!(
        !outcome.status.success() && outcome.stderr.contains("VSTD_PARALLELISM"),
        "{outcome:?}"
    );
}

#[test]
fn a_library_that_is_loaded_later_says_that_the_feature_has_no_effect() {
    let load = || {
        let path = CString::new(example_path("libplugin.so").into_os_string().into_encoded_bytes())
            .unwrap();
        assert!(!unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW) }.is_null());
    };
    let [on, off] = [&VIRTUAL[..], &OS].map(|settings| in_subprocess(settings, load));
    assert!(on.status.success() && on.stderr.contains("`all-threads` has no effect"), "{on:?}");
    assert!(off.status.success() && off.stderr.is_empty(), "{off:?}");
}

#[test]
fn nor_has_it_in_a_library_that_is_loaded_first() {
    let mut sort = std::process::Command::new("sh");
    sort.args([
        "-c",
        "seq 300000 | LD_PRELOAD=$0 sort --parallel=4 --buffer-size=100M -rn | tail -1",
    ]);
    let outcome = run(sort.arg(example_path("libplugin.so")).env_remove("VSTD_THREADS"));
    assert!(outcome.stdout == "1\n" && outcome.stderr.contains("has no effect"), "{outcome:?}");
}
