//! Checks that vstd behaves as std does.
//!
//! `cases/` is compiled twice, with `lib` standing for std and then for vstd. A case notes what it
//! observes, and passes if every build, on every kind of thread, notes what std does on its own
//! threads. To add one, write a function there and name it in the file's `compare!` list.
#![cfg(target_os = "linux")]
#![allow(clippy::duplicate_mod)]

mod doc_examples;
mod harness;
mod scripts;

#[path = "."]
mod on_std {
    use std as lib;

    /// std has one kind of thread.
    fn builder(_: &crate::harness::Trial) -> lib::thread::Builder {
        lib::thread::Builder::new()
    }

    /// The other build declares the tests, each of which runs both.
    macro_rules! compare {
        ($($ignored:tt)*) => {};
    }

    pub mod cases;
}

#[path = "."]
mod on_vstd {
    use vstd as lib;

    fn builder(trial: &crate::harness::Trial) -> lib::thread::Builder {
        trial.peers.builder()
    }

    macro_rules! compare {
        ($file:ident with $check:ident: $($case:ident),+ $(,)?) => {
            mod same {
                $(#[test]
                fn $case() {
                    crate::harness::$check(&crate::on_std::cases::$file::$case, &super::$case);
                })+
            }
        };
        ($file:ident: $($case:ident),+ $(,)?) => {
            compare!($file with compare: $($case),+);
        };
    }

    pub mod cases;
}
