//! What std and libc keep for each thread belongs to the virtual thread.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::rc::Rc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;
use std::{io, panic};

use test_support::{eventually, within_deadline};
use vstd::thread;

use crate::support::{change_carrier, on_thread, os_thread_id};

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

#[test]
fn a_borrowed_rc_stays_private_while_its_thread_changes_carriers() {
    thread_local!(static LOG: RefCell<Rc<Cell<usize>>> = RefCell::default());
    let run = |id: usize| {
        LOG.with_borrow_mut(|log| {
            assert_eq!(log.replace(id), 0);
            let (copy, first) = (Rc::clone(log), os_thread_id());
            thread::sleep(Duration::from_millis(1));
            let mut carriers = HashSet::from([first, os_thread_id()]);
            change_carrier();
            carriers.insert(os_thread_id());
            assert_eq!((copy.get(), Rc::strong_count(log)), (id, 2));
            assert!(carriers.len() > 1 || !thread::is_virtual());
        });
        assert_eq!(LOG.with_borrow(|log| log.get()), id);
    };
    within_deadline(|| {
        thread::scope(|scope| (1..=16).for_each(|id| drop(scope.spawn(move || run(id)))));
    });
}

#[test]
fn every_thread_starts_with_fresh_state() {
    thread_local!(static VALUE: Cell<u64> = const { Cell::new(0xfeed) });
    let run = || {
        assert_eq!(VALUE.replace(1), 0xfeed);
        // SAFETY: the locale outlives its use, and the other calls take valid arguments.
        unsafe {
            assert_eq!(libc::uselocale(std::ptr::null_mut()) as isize, -1);
            assert!(libc::dlerror().is_null());
            assert!(libc::sched_getcpu() >= 0);
            assert!(libc::dlopen(c"no such library".as_ptr(), libc::RTLD_NOW).is_null());
            libc::uselocale(libc::newlocale(
                libc::LC_ALL_MASK,
                c"C".as_ptr(),
                std::ptr::null_mut(),
            ));
        }
        std::thread::current().id()
    };
    let ids: HashSet<_> =
        within_deadline(|| on_thread(|| (0..200).map(|_| on_thread(run)).collect()));
    assert_eq!(ids.len(), 200);
}

#[test]
fn errno_survives_other_threads() {
    within_deadline(|| {
        thread::scope(|scope| {
            for code in 1000..1050 {
                scope.spawn(move || {
                    // SAFETY: the location is this thread's own.
                    unsafe { *libc::__errno_location() = code };
                    thread::yield_now();
                    // The runtime's own calls may set it, as std's may, but never to another's value.
                    let seen = io::Error::last_os_error().raw_os_error().unwrap();
                    assert!(seen == code || seen < 1000, "{code} became {seen}");
                });
            }
        });
    });
}

#[test]
fn a_destructor_that_sleeps_ends_before_join_returns() {
    static DROPS: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static SLOW: OnDrop<fn()> = OnDrop(|| {
        thread::sleep(Duration::from_millis(2));
        DROPS.fetch_add(1, SeqCst);
    }));
    within_deadline(|| {
        for round in 1..=20 {
            thread::spawn(|| SLOW.with(|_| ())).join().unwrap();
            assert_eq!(DROPS.load(SeqCst), round);
        }
    });
}

#[test]
fn parking_while_unwinding_leaves_the_others_calm() {
    static PARKED: AtomicBool = AtomicBool::new(false);
    static RELEASED: AtomicBool = AtomicBool::new(false);
    test_support::isolated(&[("VSTD_PARALLELISM", "1")], || {
        let unwinding = thread::spawn(|| {
            let _parks = OnDrop(|| {
                PARKED.store(true, SeqCst);
                while !RELEASED.load(SeqCst) {
                    thread::park();
                }
                change_carrier();
                assert!(thread::panicking());
            });
            panic::resume_unwind(Box::new(7));
        });
        eventually("it is unwinding", || PARKED.load(SeqCst));
        assert!((0..50).all(|_| !on_thread(thread::panicking)));
        RELEASED.store(true, SeqCst);
        unwinding.thread().unpark();
        assert_eq!(unwinding.join().unwrap_err().downcast_ref(), Some(&7));
    });
}

#[test]
fn a_pthread_rwlock_can_be_held_across_carriers() {
    within_deadline(|| {
        on_thread(|| {
            let mut lock = libc::PTHREAD_RWLOCK_INITIALIZER;
            // SAFETY: the lock does not move, and is unlocked by its holder.
            unsafe {
                assert_eq!(libc::pthread_rwlock_wrlock(&mut lock), 0);
                change_carrier();
                assert_eq!(libc::pthread_rwlock_wrlock(&mut lock), libc::EDEADLK);
                assert_eq!(libc::pthread_rwlock_unlock(&mut lock), 0);
                assert_eq!(libc::pthread_rwlock_trywrlock(&mut lock), 0);
            }
        });
    });
}
