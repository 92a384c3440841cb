//! What libc's functions would be without vstd, for the modules that implement their replacements.

use std::ffi::{c_int, c_uint};

use libc::{
    epoll_event, fd_set, iovec, mmsghdr, msghdr, nfds_t, off_t, pid_t, pollfd, sockaddr, socklen_t,
    timespec, timeval,
};

/// Defines functions that call the originals of their names, and `ALL`, to find them early.
/// `= version` chooses among a name's definitions.
macro_rules! originals {
    ($(fn $name:ident($($arg:ident: $type:ty),*) -> $returned:ty $(= $version:literal)?;)*) => {
        #[allow(non_upper_case_globals)]
        mod symbol {
            use $crate::sys::symbol::{Next, c_name};
            $(pub(super) static $name: Next = Next::new(c_name!($name))$(.of_version($version))?;)*
        }

        pub(super) static ALL: &[&$crate::sys::symbol::Next] = &[$(&symbol::$name),*];

        $(#[inline]
        #[allow(clippy::too_many_arguments)]
        pub(super) unsafe fn $name($($arg: $type),*) -> $returned {
            type Function = unsafe extern "C-unwind" fn($($type),*) -> $returned;
            let Some(at) = symbol::$name.address() else {
                return $crate::intercept::original::missing() as $returned;
            };
            // SAFETY: that is the function's type, and the caller makes its promises.
            unsafe { std::mem::transmute::<*mut std::ffi::c_void, Function>(at)($($arg),*) }
        })*
    };
}
pub(super) use originals;

originals! {
    fn readv(fd: c_int, slices: *const iovec, count: c_int) -> isize;
    fn writev(fd: c_int, slices: *const iovec, count: c_int) -> isize;
    fn preadv2(fd: c_int, slices: *const iovec, count: c_int, at: off_t, flags: c_int) -> isize;
    fn pwritev2(fd: c_int, slices: *const iovec, count: c_int, at: off_t, flags: c_int) -> isize;
    fn recvmsg(fd: c_int, header: *mut msghdr, flags: c_int) -> isize;
    fn recvmmsg(fd: c_int, headers: *mut mmsghdr, count: c_uint, flags: c_int, time: *mut timespec)
        -> c_int;
    fn sendmsg(fd: c_int, header: *const msghdr, flags: c_int) -> isize;
    fn sendmmsg(fd: c_int, headers: *mut mmsghdr, count: c_uint, flags: c_int) -> c_int;
    fn connect(fd: c_int, peer: *const sockaddr, peer_len: socklen_t) -> c_int;
    fn poll(entries: *mut pollfd, count: nfds_t, millis: c_int) -> c_int;
    fn select(count: c_int, read: *mut fd_set, write: *mut fd_set, except: *mut fd_set, time: *mut timeval)
        -> c_int;
    fn wait4(child: pid_t, status: *mut c_int, options: c_int, usage: *mut libc::rusage) -> pid_t;
    fn waitid(kind: libc::idtype_t, id: libc::id_t, info: *mut libc::siginfo_t, options: c_int) -> c_int;
    fn epoll_wait(fd: c_int, events: *mut epoll_event, room: c_int, millis: c_int) -> c_int;
}

/// The result of a function that this libc is too old to have.
#[cold]
pub(super) fn missing() -> isize {
    crate::sys::errno::set(libc::ENOSYS);
    -1
}
