//! Crates that keep something for each thread, among more threads than they were made for.

use std::cell::Cell;
use std::sync::Arc;

use crate::{all_alive, with_virtual_threads};

#[test]
fn tracing_keeps_its_spans_and_its_output() {
    const THREADS: usize = 100_000;
    let outcome = with_virtual_threads(&[], || {
        tracing_subscriber::fmt()
            .without_time()
            .with_target(false)
            .with_writer(std::io::stderr)
            .init();
        all_alive(THREADS, |index, meet| {
            let _request = tracing::info_span!("request", index).entered();
            let _query = tracing::info_span!("query").entered();
            meet();
            tracing::info!("done with {index}");
        });
    });
    let mut lines: Vec<_> = outcome.stderr.lines().collect();
    lines.sort_by_key(|line| (line.len(), *line));
    let expected = (0..THREADS)
        .map(|index| format!(" INFO request{{index={index}}}:query: done with {index}"));
    assert!(
        lines.iter().copied().eq(expected),
        "{} lines, such as {:?}",
        lines.len(),
        lines.first()
    );
}

#[test]
fn env_logger_writes_each_line() {
    let outcome = with_virtual_threads(&[("RUST_LOG", "info")], || {
        env_logger::init();
        all_alive(20_000, |index, meet| (log::info!("line {index}"), meet()).0);
    });
    assert_eq!(outcome.stderr.lines().filter(|line| line.contains("] line ")).count(), 20_000);
}

#[test]
fn thread_local_has_a_value_for_each() {
    with_virtual_threads(&[], || {
        let values = thread_local::ThreadLocal::<Cell<usize>>::new();
        all_alive(100_000, |index, meet| {
            values.get_or_default().set(index);
            meet();
            assert_eq!(values.get().unwrap().get(), index);
        });
        assert_eq!(values.into_iter().count(), 100_000);
    });
}

#[test]
fn arc_swap_and_crossbeam_epoch_have_no_limit() {
    with_virtual_threads(&[], || {
        let (swap, freed) = (arc_swap::ArcSwap::from_pointee(0), Arc::new(()));
        all_alive(10_000, |index, meet| {
            let (before, held) = (swap.load(), freed.clone());
            crossbeam_epoch::pin().defer(move || drop(held));
            meet();
            if index == 0 {
                swap.store(Arc::new(1));
            }
            meet();
            assert_eq!((**before, **swap.load()), (0, 1));
        });
        test_support::eventually("the garbage is freed", || {
            (0..100).for_each(|_| crossbeam_epoch::pin().flush());
            Arc::strong_count(&freed) == 1
        });
    });
}
