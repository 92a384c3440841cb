use std::array;

use loom::sync::Arc;
use loom::sync::atomic::AtomicU64;
use loom::thread;

use crate::model;

#[path = "../../../src/context/tls/tid_runs.rs"]
mod tid_runs;

/// So few that the circle comes round while others are taking and freeing.
type Runs = tid_runs::Runs<3, 1>;

fn runs() -> Arc<Runs> {
    Arc::new(Runs { next: AtomicU64::new(0), taken: array::from_fn(|_| AtomicU64::new(0)) })
}

#[test]
fn no_two_slots_end_up_with_one_run_and_no_run_is_lost() {
    model(|| {
        let runs = runs();
        let kept = runs.take().unwrap();
        let trade = |runs: Arc<Runs>| {
            move || {
                runs.free(runs.take()?);
                runs.take()
            }
        };
        let other = thread::spawn(trade(runs.clone()));
        let traded = [trade(runs.clone())(), other.join().unwrap()];
        let rest = std::iter::from_fn(|| runs.take());
        let mut all: Vec<_> = traded.into_iter().flatten().chain([kept]).chain(rest).collect();
        all.sort_unstable();
        assert_eq!(all, [0, 1, 2]);
    });
}

#[test]
fn a_freed_run_comes_back_only_after_the_others() {
    model(|| {
        let runs = runs();
        let first = runs.take().unwrap();
        let theirs = runs.clone();
        let other = thread::spawn(move || theirs.take());
        runs.free(first);
        assert!(![runs.take(), other.join().unwrap()].contains(&Some(first)));
        assert_eq!(runs.take(), Some(first));
    });
}
