//! With the feature `all-threads`, the threads of std and of C are virtual, and behave as pthreads do.

mod from_c;
mod from_std;
mod linking;
mod waits;

const VIRTUAL: [(&str, &str); 2] = [("VSTD_THREADS", "virtual"), ("VSTD_PARALLELISM", "2")];
const OS: [(&str, &str); 1] = [("VSTD_THREADS", "os")];

/// Whether this process was told to have virtual threads.
fn expects_virtual() -> bool {
    std::env::var("VSTD_THREADS").unwrap() == "virtual"
}

/// Runs `body` with the feature turned off, which shows that glibc meets its assertions, and then on.
fn off_and_on(body: impl Fn()) {
    for settings in [&OS[..], &intercept_tests::ONE_CARRIER, &VIRTUAL] {
        test_support::isolated(settings, &body);
    }
}
