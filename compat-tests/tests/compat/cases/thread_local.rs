use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::io;
use std::rc::Rc;

use super::lib::sync::{Arc, Mutex, mpsc};
use super::lib::{thread, thread_local};
use super::*;

type Action = OnDrop<Box<dyn FnMut()>>;

thread_local! {
    static FIRST: RefCell<Option<Action>> = const { RefCell::new(None) };
    static SECOND: RefCell<Option<Action>> = const { RefCell::new(None) };
}

fn action(run: impl FnMut() + 'static) -> Option<Action> {
    Some(OnDrop(Box::new(run)))
}

/// Runs `body` on a new thread, and notes what was sent by the time that `join` returns.
#[track_caller]
fn see_events(t: &Trial, body: impl FnOnce(mpsc::Sender<String>) + Send + 'static) {
    let (events, seen) = mpsc::channel();
    let end = builder(t).name("owner".into()).spawn(|| body(events)).unwrap().join();
    t.see((end.is_ok(), seen.try_iter().collect::<Vec<_>>()));
}

pub fn each_thread_starts_afresh_and_keeps_its_own(t: &Trial) {
    thread_local! {
        static PLAIN: Cell<usize> = const { Cell::new(77) };
        static LAZY: Rc<Cell<usize>> = Rc::default();
    }
    let visit = |index| {
        let found = (PLAIN.replace(index), LAZY.with(|lazy| lazy.replace(index)));
        soon(|| (found, PLAIN.get(), LAZY.with(|lazy| lazy.get())))
    };
    for _ in 0..2 {
        t.see(t.crowd(8, visit, || ()));
    }
}

pub fn errno_is_kept_across_a_yield(t: &Trial) {
    let visit = |index| {
        // SAFETY: the pointer is to this thread's `errno`.
        unsafe { *libc::__errno_location() = index as i32 + 1 };
        thread::yield_now();
        io::Error::last_os_error().raw_os_error()
    };
    t.see(t.crowd(8, visit, || ()));
}

pub fn destructors_run_after_captures_and_before_join_returns(t: &Trial) {
    for panics in [false, true] {
        see_events(t, move |events| {
            let event = |name: &'static str| {
                let events = events.clone();
                action(move || events.send(format!("{name} {}", thread::panicking())).unwrap())
            };
            FIRST.set(event("first"));
            SECOND.set(event("second"));
            let _local = event("local");
            if panics {
                unwind();
            }
        });
    }
}

pub fn a_destructor_may_block(t: &Trial) {
    see_events(t, |events| {
        FIRST.set(action(move || {
            thread::sleep(MOMENT);
            thread::park_timeout(MOMENT);
            let lock = Arc::new(Mutex::new(0));
            let (held, shared) = (lock.lock().unwrap(), lock.clone());
            let (reply, replies) = mpsc::sync_channel(0);
            let helper = thread::spawn(move || reply.send(*shared.lock().unwrap()));
            soon(|| drop(held));
            events.send(format!("{:?} {:?}", replies.recv(), helper.join())).unwrap();
        }));
    });
}

pub fn a_destructor_knows_its_thread(t: &Trial) {
    see_events(t, |events| {
        let id = Rc::new(Cell::new(None));
        let later = id.clone();
        // Registered before the first `current()`, and so run after whatever that registers.
        FIRST.set(action(move || {
            let me = thread::current();
            events.send(format!("{:?} {}", me.name(), later.get() == Some(me.id()))).unwrap();
        }));
        id.set(Some(thread::current().id()));
    });
}

pub fn a_destructor_on_a_thread_of_std_may_block(t: &Trial) {
    let (events, seen) = mpsc::channel();
    let body = move || {
        FIRST.set(action(move || {
            thread::current().unpark();
            thread::park();
            let waited = mpsc::channel::<()>().1.recv_timeout(MOMENT);
            events.send((waited, thread::spawn(|| soon(|| 1)).join().ok())).unwrap();
        }));
        thread::park_timeout(MOMENT);
    };
    std::thread::spawn(body).join().unwrap();
    t.see(seen.try_recv());
}

pub fn a_destructor_may_start_another_local(t: &Trial) {
    see_events(t, |events| {
        FIRST.set(action(move || {
            events.send(format!("{:?}", FIRST.try_with(|_| ()))).unwrap();
            let events = events.clone();
            SECOND.set(action(move || events.send("second".into()).unwrap()));
        }));
    });
}

pub fn pthread_keys_are_destroyed(t: &Trial) {
    unsafe extern "C" fn destroy(value: *mut c_void) {
        // SAFETY: the key's only value is the box below.
        let events = unsafe { Box::from_raw(value.cast::<mpsc::Sender<String>>()) };
        soon(|| events.send("destroyed".into()).unwrap());
    }
    let mut key = 0;
    // SAFETY: `key` is writable.
    assert_eq!(unsafe { libc::pthread_key_create(&mut key, Some(destroy)) }, 0);
    see_events(t, move |events| {
        // SAFETY: the key is live, and `destroy` takes the box back.
        unsafe { libc::pthread_setspecific(key, Box::into_raw(Box::new(events)).cast()) };
    });
    // SAFETY: the key is live.
    t.see(t.elsewhere(|| unsafe { libc::pthread_getspecific(key) }.is_null()));
    // SAFETY: no thread uses the key any more.
    unsafe { libc::pthread_key_delete(key) };
}

compare!(thread_local:
    each_thread_starts_afresh_and_keeps_its_own,
    errno_is_kept_across_a_yield,
    destructors_run_after_captures_and_before_join_returns,
    a_destructor_may_block,
    a_destructor_knows_its_thread,
    a_destructor_on_a_thread_of_std_may_block,
    a_destructor_may_start_another_local,
    pthread_keys_are_destroyed,
);
