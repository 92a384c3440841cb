//! What the compiler sees: auto traits, variance, drop check and `const`.

use std::cell::Cell;
use std::marker::{PhantomData, PhantomPinned};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::rc::Rc;

use super::lib::os::unix::net as unix;
use super::lib::sync::{self, mpsc};
use super::lib::{net, thread};
use super::*;

/// Whether a type implements a trait. The inherent constant hides the fallback where it applies.
macro_rules! implements {
    ($type:ty: $trait:path) => {{
        struct Probe<T: ?Sized>(PhantomData<T>);
        #[allow(dead_code)]
        trait Fallback {
            const HOLDS: bool = false;
        }
        impl<T: ?Sized> Fallback for Probe<T> {}
        #[allow(dead_code)]
        impl<T: ?Sized + $trait> Probe<T> {
            const HOLDS: bool = true;
        }
        (stringify!($trait), <Probe<$type>>::HOLDS)
    }};
}

macro_rules! see_traits {
    ($t:ident: $($type:ty),+) => {$(
        $t.see((stringify!($type), [
            implements!($type: Send),
            implements!($type: Sync),
            implements!($type: Unpin),
            implements!($type: UnwindSafe),
            implements!($type: RefUnwindSafe),
            implements!($type: Clone),
            implements!($type: Copy),
            implements!($type: Default),
            implements!($type: Eq),
            implements!($type: std::hash::Hash),
            implements!($type: std::fmt::Debug),
        ]));
    )+};
}

pub fn traits_of_plain_types(t: &Trial) {
    see_traits!(t: thread::Thread, thread::ThreadId, thread::Builder, thread::Scope<'_, '_>);
    see_traits!(t: sync::Condvar, sync::Barrier, sync::BarrierWaitResult, sync::WaitTimeoutResult);
    see_traits!(t: sync::Once, sync::OnceState);
    see_traits!(t: net::TcpStream, net::TcpListener, net::UdpSocket, net::Incoming<'_>);
    see_traits!(t: unix::UnixStream, unix::UnixListener, unix::UnixDatagram, unix::Incoming<'_>);
}

pub fn traits_of_generic_types(t: &Trial) {
    macro_rules! holding {
        ($($value:ty),+) => {$(
            see_traits!(t: thread::JoinHandle<$value>, thread::ScopedJoinHandle<'_, $value>);
            see_traits!(t: sync::Mutex<$value>, sync::MutexGuard<'_, $value>, sync::RwLock<$value>);
            see_traits!(t: sync::RwLockReadGuard<'_, $value>, sync::RwLockWriteGuard<'_, $value>);
            see_traits!(t: sync::OnceLock<$value>, sync::LazyLock<$value>, sync::LazyLock<u8, $value>);
            see_traits!(t: mpsc::Sender<$value>, mpsc::SyncSender<$value>, mpsc::Receiver<$value>);
            see_traits!(t: mpsc::Iter<'_, $value>, mpsc::TryIter<'_, $value>, mpsc::IntoIter<$value>);
        )+};
    }
    holding!(
        u8,
        Cell<u8>,
        Rc<u8>,
        PhantomPinned,
        &'static mut u8,
        std::sync::MutexGuard<'static, u8>
    );
}

/// Compiles only if these types are covariant where std's are.
#[allow(dead_code)]
fn covariance<'short, 'long: 'short>(
    read: sync::RwLockReadGuard<'long, &'long u8>,
    write: sync::RwLockWriteGuard<'long, u8>,
    guard: sync::MutexGuard<'long, u8>,
    messages: mpsc::Iter<'long, u8>,
    connections: net::Incoming<'long>,
) {
    let _read: sync::RwLockReadGuard<'short, &'short u8> = read;
    let _write: sync::RwLockWriteGuard<'short, u8> = write;
    let _guard: sync::MutexGuard<'short, u8> = guard;
    let _: mpsc::Iter<'short, u8> = messages;
    let _: net::Incoming<'short> = connections;
}

pub fn containers_may_outlive_what_they_borrow(t: &Trial) {
    let (mutex, lock, cell) = (sync::Mutex::new(""), sync::RwLock::new(""), sync::OnceLock::new());
    let dropped_first = String::from("borrowed");
    *mutex.lock().unwrap() = &dropped_first;
    *lock.write().unwrap() = &dropped_first;
    cell.set(&dropped_first).unwrap();
    t.see((&mutex, &lock, &cell));
}

pub fn constructors_are_const(t: &Trial) {
    static LOCKS: (sync::Mutex<u8>, sync::RwLock<u8>) = (sync::Mutex::new(1), sync::RwLock::new(2));
    static WAITS: (sync::Condvar, sync::Barrier) = (sync::Condvar::new(), sync::Barrier::new(1));
    static ONCES: (sync::Once, sync::OnceLock<u8>) = (sync::Once::new(), sync::OnceLock::new());
    static LAZY: sync::LazyLock<u8> = sync::LazyLock::new(|| 3);
    t.see((&LOCKS, &WAITS, &ONCES, *LAZY));
}

/// A type with no destructor can be made and discarded in a `const fn`.
pub fn locks_need_no_drop(t: &Trial) {
    t.see([
        std::mem::needs_drop::<sync::Mutex<u8>>(),
        std::mem::needs_drop::<sync::RwLock<u8>>(),
        std::mem::needs_drop::<sync::Condvar>(),
        std::mem::needs_drop::<sync::Barrier>(),
        std::mem::needs_drop::<sync::Once>(),
    ]);
}

pub fn what_never_blocks_is_stds_own(t: &Trial) {
    let _: std::sync::Arc<std::sync::atomic::AtomicU8> =
        sync::Arc::new(sync::atomic::AtomicU8::new(0));
    let _: std::sync::LockResult<u8> = sync::Mutex::new(0).into_inner();
    let _: std::os::unix::net::SocketAddr =
        unix::UnixDatagram::unbound().unwrap().local_addr().unwrap();
    let error: std::sync::mpsc::TryRecvError = mpsc::channel::<u8>().1.try_recv().unwrap_err();
    t.see(error);
}

compare!(types:
    traits_of_plain_types,
    traits_of_generic_types,
    containers_may_outlive_what_they_borrow,
    constructors_are_const,
    locks_need_no_drop,
    what_never_blocks_is_stds_own,
);
