use test_support::{example, run};

use crate::support::threads_are_virtual;

fn output_of(name: &str) -> String {
    let outcome = run(&mut example(name));
    outcome.assert_success();
    outcome.stdout
}

#[test]
fn hello_prints_the_thread_and_its_carrier_twice() {
    let place = if threads_are_virtual() { " on carrier " } else { " on an OS thread" };
    let output = output_of("hello");
    assert_eq!(output.lines().count(), 2, "{output}");
    for (line, when) in output.lines().zip(["before", "after"]) {
        assert!(
            line.starts_with(when) && line.contains("greeter") && line.contains(place),
            "{line}"
        );
    }
}

#[test]
fn many_tasks_gets_every_result() {
    if threads_are_virtual() {
        let output = output_of("many_tasks");
        assert!(output.starts_with("10000 tasks") && output.ends_with(" 50005000\n"), "{output}");
    }
}

#[test]
fn semaphore_limit_peaks_at_exactly_twenty() {
    if threads_are_virtual() {
        assert_eq!(output_of("semaphore_limit"), "served 1000 tasks, at most 20 at a time\n");
    }
}

#[test]
fn fan_out_returns_one_failure_and_cancels_the_other_call() {
    assert_eq!(
        output_of("fan_out"),
        "[request-42] the call to orders was cancelled\n\
         [request-42] failed: users: the database is down\n"
    );
}

#[test]
fn overload_refuses_exactly_those_over_the_limit() {
    assert_eq!(output_of("overload"), "8 served, 12 refused\nserved again after the rush\n");
}
