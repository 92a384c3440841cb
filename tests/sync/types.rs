//! What std's types allow beyond their signatures.

use std::time::Duration;

use vstd::sync::{Condvar, Mutex, Once, OnceLock, RwLock, mpsc};
use vstd::thread;

use crate::support::on_both_kinds;

#[test]
fn cells_may_outlive_what_their_contents_borrow() {
    let (cell, mutex, lock) = (OnceLock::new(), Mutex::new(None), RwLock::new(None));
    let text = String::from("dropped first");
    cell.set(&text).unwrap();
    *mutex.lock().unwrap() = Some(&text);
    *lock.write().unwrap() = Some(&text);
    assert_eq!(cell.get(), Some(&&text));
}

#[test]
fn locks_are_no_larger_than_stds() {
    assert!(size_of::<Mutex<u32>>() <= size_of::<std::sync::Mutex<u32>>());
    assert!(size_of::<RwLock<u8>>() <= size_of::<std::sync::RwLock<u8>>());
    assert!(size_of::<Condvar>() <= size_of::<std::sync::Condvar>());
    assert!(size_of::<Once>() <= size_of::<std::sync::Once>());
    assert!(size_of::<mpsc::Sender<u8>>() <= size_of::<std::sync::mpsc::Sender<u8>>());
}

macro_rules! debug_texts {
    ($sync:ident) => {{
        use $sync::sync::*;
        let (mutex, lock, lazy) = (Mutex::new(1), RwLock::new(2), LazyLock::new(|| 3));
        let ((sender, receiver), (bounded, _)) =
            (mpsc::channel::<u8>(), mpsc::sync_channel::<u8>(0));
        let mut texts = vec![format!("{mutex:?} {lock:#?} {lazy:?} {:?}", OnceLock::<u8>::new())];
        let (locked, written) = (mutex.lock().unwrap(), lock.write().unwrap());
        texts.push(format!("{mutex:?} {lock:?} {locked:03?} {written:>4} {} {lazy:?}", *lazy));
        let (condvar, barrier, once) = (Condvar::new(), Barrier::new(1), Once::new());
        texts.push(format!("{:?}", condvar.wait_timeout(locked, Duration::ZERO)));
        texts.push(format!("{condvar:?} {barrier:?} {:?} {:?}", barrier.wait(), OnceLock::from(4)));
        once.call_once_force(|state| texts.push(format!("{once:?} {state:?}")));
        texts.push(format!("{sender:?} {bounded:?} {:?}", (receiver.iter(), receiver.try_iter())));
        texts.push(format!("{:?}", receiver.into_iter()));
        texts
    }};
}

#[test]
fn debug_text_is_stds() {
    assert_eq!(debug_texts!(vstd), debug_texts!(std));
}

#[test]
fn a_condvar_accepts_the_longest_duration() {
    on_both_kinds(|| {
        let (shut, opened) = (Mutex::new(true), Condvar::new());
        thread::scope(|scope| {
            let guard = shut.lock().unwrap();
            scope.spawn(|| {
                *shut.lock().unwrap() = false;
                opened.notify_one();
            });
            let result = opened.wait_timeout_while(guard, Duration::MAX, |shut| *shut);
            assert!(!result.unwrap().1.timed_out());
        });
    });
}
