//! Runs two threads in turn on one block, to prove that what was learnt about glibc is true.

use std::cell::Cell;
use std::ffi::c_void;
use std::hint::black_box;
use std::{io, ptr};

use super::arch::Modes;
use super::coroutine::suspend;
use super::error::StartError;
use super::host::Host;
use super::tls::block::Block;
use super::tls::destructors::run_destructors;
use super::tls::layout::layout;

const INITIAL: u32 = 0x5eed;

struct Trial {
    carrier: libc::pthread_t,
    key: libc::pthread_key_t,
    destructors: Cell<u32>,
    failure: Cell<Option<&'static str>>,
}

struct CountsDrop(Cell<*const Trial>);

impl Drop for CountsDrop {
    fn drop(&mut self) {
        // SAFETY: the trial outlives its threads.
        unsafe { count_destructor(self.0.get() as *mut c_void) };
    }
}

thread_local! {
    static PLAIN: Cell<u32> = const { Cell::new(INITIAL) };
    static DROPPED: CountsDrop = const { CountsDrop(Cell::new(ptr::null())) };
}

unsafe extern "C" fn count_destructor(trial: *mut c_void) {
    // SAFETY: the caller passes a live trial.
    unsafe { (*trial.cast::<Trial>()).destructors.update(|count| count + 1) };
}

impl Trial {
    fn check(&self, holds: bool, what: &'static str) {
        if !holds && self.failure.get().is_none() {
            self.failure.set(Some(what));
        }
    }
}

extern "C" fn examine(argument: *const (), _: usize) {
    // SAFETY: `run` passes a live trial to a virtual thread, and libc's calls get valid arguments.
    unsafe {
        let trial = &*argument.cast::<Trial>();
        let descriptor = Block::current().at::<u8>(layout().descriptor) as libc::pthread_t;
        trial.check(libc::pthread_self() == descriptor && descriptor != trial.carrier, "identity");
        trial.check(*libc::__errno_location() == 0, "errno");
        trial.check(PLAIN.replace(1) == INITIAL, "initial values");
        trial.check(libc::pthread_getspecific(trial.key).is_null(), "pthread keys");
        trial.check(libc::isalpha(black_box(b'a').into()) != 0, "character classes");
        libc::pthread_setspecific(trial.key, argument.cast());
        trial.check(DROPPED.try_with(|local| local.0.set(trial)).is_ok(), "initial values");

        let mut lock = libc::PTHREAD_RWLOCK_INITIALIZER;
        libc::pthread_rwlock_wrlock(&mut lock);
        libc::pthread_rwlock_unlock(&mut lock);
        trial.check(libc::pthread_rwlock_trywrlock(&mut lock) == 0, "lock ownership");

        let memory = black_box(libc::malloc(1));
        *libc::__errno_location() = libc::EDOM;
        suspend(0);
        trial.check(PLAIN.get() == 1 && *libc::__errno_location() == libc::EDOM, "privacy");
        libc::free(memory);
        run_destructors();
    }
}

/// Touches no thread-local, and is kept apart from code that does.
#[inline(never)]
fn run_one(host: &Host, trial: &Trial) -> io::Result<()> {
    let mut context = host.bind(
        host.reserve(0)?,
        Modes::initial(layout().has_keys),
        examine,
        ptr::from_ref(trial).cast(),
    );
    // SAFETY: the context is ours, and is resumed only while mounted and unfinished.
    unsafe {
        let mut running = true;
        while running {
            host.mount(&mut context);
            running = host.resume(&mut context, 0).is_some();
            host.unmount();
        }
    }
    host.recycle(context);
    Ok(())
}

pub(super) fn run() -> Result<(), StartError> {
    let host = Host::new(Default::default());
    // Unlike a carrier, the caller may have modes of its own.
    let has_keys = layout().has_keys;
    let modes = Modes::present(has_keys);
    let mut key = 0;
    // SAFETY: the destructor gets only the value that `examine` sets.
    let (error, carrier) = unsafe {
        (libc::pthread_key_create(&mut key, Some(count_destructor)), libc::pthread_self())
    };
    if error != 0 {
        return Err(io::Error::from_raw_os_error(error).into());
    }
    let trial = Trial { carrier, key, destructors: Cell::new(0), failure: Cell::new(None) };
    let outcome = run_one(&host, &trial).and_then(|()| run_one(&host, &trial));
    // SAFETY: the key and the modes are ours.
    unsafe {
        libc::pthread_key_delete(key);
        modes.restore(has_keys);
    }
    outcome?;
    trial.check(PLAIN.get() == INITIAL, "privacy");
    trial.check(trial.destructors.get() == 4, "destructors");
    match trial.failure.get() {
        None => Ok(()),
        Some(what) => Err(StartError::Unsupported(format!("the self-test of {what} failed"))),
    }
}
