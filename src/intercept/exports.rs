//! The symbols. The linker prefers these to libc's, and exports them to shared libraries.

#![allow(clippy::undocumented_unsafe_blocks, reason = "each passes on its caller's promises")]

use std::ffi::{c_char, c_int, c_long, c_uint, c_void};
use std::ptr;

use libc::{
    addrinfo, clockid_t, epoll_event, fd_set, hostent, iovec, mmsghdr, msghdr, nfds_t, off_t,
    pid_t, pollfd, sigset_t, sockaddr, socklen_t, timespec, timeval,
};

use super::descriptor::{closing, opened};
use super::export::export;
use super::file_locks::{self, Request};
use super::original::originals;
use super::slices::total_len;
use super::{
    can_unmount, children, connection, files, futex, hand_over, locks, message, pause, poll, pool,
    read_write, with_errno,
};
use crate::driver::transfer::Direction::{Read, Write};
use crate::per_thread::exports as below;
use crate::rt::{
    self,
    task::pin::{self, Guest},
};
use crate::sys::symbol::Next;

/// `=> outcome` is what a caller that can unmount gets, and `, else wrapper` then calls the original.
/// `{ body }` is run for every caller.
macro_rules! replace {
    ($(fn $name:ident($($arg:ident: $type:ty),* $(,)?) -> $returned:ty
        $(=> $outcome:expr $(, else $wrapper:expr)?;)? $($body:block)?)*) => {
        #[allow(dead_code, reason = "not every replacement calls its original here")]
        mod original {
            use super::*;
            originals! { $(fn $name($($arg: $type),*) -> $returned;)* }
        }

        $(export! {
            fn $name($($arg: $type),*) -> $returned {
                replace!(@ $name($($arg: $type),*) -> $returned, $(=> $outcome $(, $wrapper)?)? $($body)?)
            }
        })*
    };
    (@ $name:ident $arguments:tt -> $returned:ty, => $outcome:expr) => {
        replace!(@ $name $arguments -> $returned, => $outcome, at_once)
    };
    // Both branches are tail calls. A return that follows a system call is mispredicted.
    (@ $name:ident($($arg:ident: $type:ty),*) -> $returned:ty, => $outcome:expr, $wrapper:expr) => {{
        #[inline(never)]
        unsafe extern "C-unwind" fn unmounting($($arg: $type),*) -> $returned {
            match with_errno(move || unsafe { $outcome }) {
                Some(returned) => returned as $returned,
                None => unsafe { $wrapper(|| original::$name($($arg),*)) },
            }
        }
        if can_unmount() { unmounting($($arg),*) } else { original::$name($($arg),*) }
    }};
    (@ $name:ident $arguments:tt -> $returned:ty, $body:block) => { $body };
}

replace! {
    fn nanosleep(time: *const timespec, left: *mut timespec) -> c_int
        => pause::for_nanos(*time.as_ref()?, left.as_mut());
    fn clock_nanosleep(clock: clockid_t, flags: c_int, time: *const timespec, left: *mut timespec)
        -> c_int => pause::on_clock(clock, flags, *time.as_ref()?, left.as_mut());
    fn usleep(micros: c_uint) -> c_int => pause::for_micros(micros);
    fn sleep(seconds: c_uint) -> c_uint => pause::for_seconds(seconds);
    fn sched_yield() -> c_int => pause::give_way();

    fn read(fd: c_int, start: *mut c_void, len: usize) -> isize
        => read_write::transfer(fd, Read, &slice(start, len), 1),
        else |call| files::read(fd, None, || len, call);
    fn __read_chk(fd: c_int, start: *mut c_void, len: usize, room: usize) -> isize
        => read_write::transfer(fd, Read, &slice(start, within(len, room)?), 1),
        else |call| files::read(fd, None, || len, call);
    fn write(fd: c_int, start: *const c_void, len: usize) -> isize
        => read_write::transfer(fd, Write, &slice(start, len), 1);
    fn readv(fd: c_int, slices: *const iovec, count: c_int) -> isize
        => read_write::transfer(fd, Read, slices, count),
        else |call| files::read(fd, None, || len_of(slices, count), call);
    fn writev(fd: c_int, slices: *const iovec, count: c_int) -> isize
        => read_write::transfer(fd, Write, slices, count);
    fn preadv2(fd: c_int, slices: *const iovec, count: c_int, at: off_t, flags: c_int) -> isize
        => read_write::transfer(unless_positioned(fd, at, flags)?, Read, slices, count);
    fn preadv64v2(fd: c_int, slices: *const iovec, count: c_int, at: off_t, flags: c_int) -> isize
        => read_write::transfer(unless_positioned(fd, at, flags)?, Read, slices, count);
    fn pwritev2(fd: c_int, slices: *const iovec, count: c_int, at: off_t, flags: c_int) -> isize
        => read_write::transfer(unless_positioned(fd, at, flags)?, Write, slices, count);
    fn pwritev64v2(fd: c_int, slices: *const iovec, count: c_int, at: off_t, flags: c_int) -> isize
        => read_write::transfer(unless_positioned(fd, at, flags)?, Write, slices, count);

    fn pread(fd: c_int, start: *mut c_void, len: usize, at: off_t) -> isize
        => None, else |call| files::read(fd, Some(at), || len, call);
    fn pread64(fd: c_int, start: *mut c_void, len: usize, at: off_t) -> isize
        => None, else |call| files::read(fd, Some(at), || len, call);
    fn preadv(fd: c_int, slices: *const iovec, count: c_int, at: off_t) -> isize
        => None, else |call| files::read(fd, Some(at), || len_of(slices, count), call);
    fn preadv64(fd: c_int, slices: *const iovec, count: c_int, at: off_t) -> isize
        => None, else |call| files::read(fd, Some(at), || len_of(slices, count), call);
    fn fsync(fd: c_int) -> c_int => None, else pool::run;
    fn fdatasync(fd: c_int) -> c_int => None, else pool::run;
    fn syncfs(fd: c_int) -> c_int => None, else pool::run;
    fn flock(fd: c_int, operation: c_int) -> c_int {
        let call = |more| original::flock(fd, operation | more);
        match operation {
            libc::LOCK_SH | libc::LOCK_EX => rt::bind::pthread_cancel::ignoring(|| {
                file_locks::lock(fd, Request::Whole(operation), || call(libc::LOCK_NB), || call(0))
            }),
            _ => call(0),
        }
    }
    fn lockf(fd: c_int, command: c_int, len: off_t) -> c_int { lock_from_here(fd, command, len) }
    fn lockf64(fd: c_int, command: c_int, len: off_t) -> c_int { lock_from_here(fd, command, len) }

    fn recv(fd: c_int, start: *mut c_void, len: usize, flags: c_int) -> isize
        => message::receive_from(fd, slice(start, len), flags, ptr::null_mut(), ptr::null_mut());
    fn __recv_chk(fd: c_int, start: *mut c_void, len: usize, room: usize, flags: c_int) -> isize
        => message::receive_from(
            fd, slice(start, within(len, room)?), flags, ptr::null_mut(), ptr::null_mut(),
        );
    fn recvfrom(
        fd: c_int, start: *mut c_void, len: usize, flags: c_int,
        peer: *mut sockaddr, peer_len: *mut socklen_t,
    ) -> isize => message::receive_from(fd, slice(start, len), flags, peer, peer_len);
    fn __recvfrom_chk(
        fd: c_int, start: *mut c_void, len: usize, room: usize, flags: c_int,
        peer: *mut sockaddr, peer_len: *mut socklen_t,
    ) -> isize => message::receive_from(fd, slice(start, within(len, room)?), flags, peer, peer_len);
    fn recvmsg(fd: c_int, header: *mut msghdr, flags: c_int) -> isize
        => message::receive(fd, header.as_mut()?, flags);
    fn recvmmsg(fd: c_int, headers: *mut mmsghdr, count: c_uint, flags: c_int, time: *mut timespec)
        -> c_int => message::receive_many(fd, headers, count, flags, !time.is_null());
    fn send(fd: c_int, start: *const c_void, len: usize, flags: c_int) -> isize
        => message::send_to(fd, slice(start, len), flags, ptr::null(), 0);
    fn sendto(
        fd: c_int, start: *const c_void, len: usize, flags: c_int,
        peer: *const sockaddr, peer_len: socklen_t,
    ) -> isize => message::send_to(fd, slice(start, len), flags, peer, peer_len);
    fn sendmsg(fd: c_int, header: *const msghdr, flags: c_int) -> isize
        => message::send(fd, header.as_ref()?, flags);
    fn sendmmsg(fd: c_int, headers: *mut mmsghdr, count: c_uint, flags: c_int) -> c_int
        => message::send_many(fd, headers, count, flags);

    fn connect(fd: c_int, peer: *const sockaddr, peer_len: socklen_t) -> c_int
        => connection::connect(fd, peer, peer_len);
    fn accept(fd: c_int, peer: *mut sockaddr, peer_len: *mut socklen_t) -> c_int
        => connection::accept(fd, |fd| original::accept(fd, peer, peer_len));
    fn accept4(fd: c_int, peer: *mut sockaddr, peer_len: *mut socklen_t, flags: c_int) -> c_int
        => connection::accept(
            connection::with_valid_flags(fd, flags)?,
            |fd| original::accept4(fd, peer, peer_len, flags),
        );

    fn poll(entries: *mut pollfd, count: nfds_t, millis: c_int) -> c_int
        => poll::poll(entries, count, poll::in_millis(millis)?);
    fn __poll_chk(entries: *mut pollfd, count: nfds_t, millis: c_int, room: usize) -> c_int
        => poll::poll(entries, entries_within(count, room)?, poll::in_millis(millis)?);
    fn ppoll(entries: *mut pollfd, count: nfds_t, time: *const timespec, mask: *const sigset_t)
        -> c_int => poll::poll(entries, count, poll::unmasked(mask, poll::in_timespec(time))?);
    fn __ppoll_chk(
        entries: *mut pollfd, count: nfds_t, time: *const timespec, mask: *const sigset_t,
        room: usize,
    ) -> c_int => poll::poll(
        entries, entries_within(count, room)?, poll::unmasked(mask, poll::in_timespec(time))?,
    );
    fn select(count: c_int, read: *mut fd_set, write: *mut fd_set, except: *mut fd_set,
        time: *mut timeval) -> c_int => poll::select(count, [read, write, except], time.as_mut());
    fn pselect(
        count: c_int, read: *mut fd_set, write: *mut fd_set, except: *mut fd_set,
        time: *const timespec, mask: *const sigset_t,
    ) -> c_int => poll::select_until(
        count, [read, write, except], poll::unmasked(mask, poll::in_timespec(time))?,
    );
    fn epoll_wait(fd: c_int, events: *mut epoll_event, room: c_int, millis: c_int) -> c_int
        => poll::epoll(fd, events, room, poll::in_millis(millis)?);
    fn epoll_pwait(
        fd: c_int, events: *mut epoll_event, room: c_int, millis: c_int, mask: *const sigset_t,
    ) -> c_int => poll::epoll(fd, events, room, poll::unmasked(mask, poll::in_millis(millis))?);
    fn epoll_pwait2(
        fd: c_int, events: *mut epoll_event, room: c_int, time: *const timespec,
        mask: *const sigset_t,
    ) -> c_int => poll::epoll(fd, events, room, poll::unmasked(mask, poll::in_timespec(time))?);
    fn epoll_ctl(epoll: c_int, operation: c_int, fd: c_int, event: *mut epoll_event) -> c_int {
        poll::control_epoll(epoll, operation, || original::epoll_ctl(epoll, operation, fd, event))
    }

    fn getaddrinfo(
        host: *const c_char, service: *const c_char, hints: *const addrinfo,
        found: *mut *mut addrinfo,
    ) -> c_int => None, else |call| look_up(connection::is_name(host), call);
    fn getnameinfo(
        address: *const sockaddr, len: socklen_t, host: *mut c_char, host_room: socklen_t,
        service: *mut c_char, service_room: socklen_t, flags: c_int,
    ) -> c_int => None, else |call| look_up(!host.is_null() && flags & libc::NI_NUMERICHOST == 0, call);
    fn gethostbyname(host: *const c_char) -> *mut hostent => None, else |call| look_up(connection::is_name(host), call);
    fn gethostbyname_r(
        host: *const c_char, entry: *mut hostent, buffer: *mut c_char, room: usize,
        found: *mut *mut hostent, error: *mut c_int,
    ) -> c_int => None, else |call| look_up(connection::is_name(host), call);
    fn gethostbyname2_r(
        host: *const c_char, family: c_int, entry: *mut hostent, buffer: *mut c_char, room: usize,
        found: *mut *mut hostent, error: *mut c_int,
    ) -> c_int => None, else |call| look_up(connection::is_name(host), call);

    fn wait(status: *mut c_int) -> pid_t => hand_over();
    fn waitpid(child: pid_t, status: *mut c_int, options: c_int) -> pid_t
        => children::wait(child, status, options, ptr::null_mut());
    fn wait4(child: pid_t, status: *mut c_int, options: c_int, usage: *mut libc::rusage) -> pid_t
        => children::wait(child, status, options, usage);
    fn waitid(kind: libc::idtype_t, id: libc::id_t, info: *mut libc::siginfo_t, options: c_int)
        -> c_int => children::wait_by_id(kind, id, info, options);
    fn system(command: *const c_char) -> c_int => hand_over();
    fn pclose(stream: *mut libc::FILE) -> c_int => hand_over();

    fn close(fd: c_int) -> c_int {
        closing(fd);
        original::close(fd)
    }
    fn dup2(from: c_int, to: c_int) -> c_int {
        closing(to);
        opened(original::dup2(from, to))
    }
    fn dup3(from: c_int, to: c_int, flags: c_int) -> c_int {
        closing(to);
        opened(original::dup3(from, to, flags))
    }
    fn socket(domain: c_int, kind: c_int, protocol: c_int) -> c_int {
        opened(original::socket(domain, kind, protocol))
    }
    fn socketpair(domain: c_int, kind: c_int, protocol: c_int, ends: *mut [c_int; 2]) -> c_int {
        opened_pair(original::socketpair(domain, kind, protocol, ends), ends)
    }
    fn pipe(ends: *mut [c_int; 2]) -> c_int { opened_pair(original::pipe(ends), ends) }
    fn pipe2(ends: *mut [c_int; 2], flags: c_int) -> c_int {
        opened_pair(original::pipe2(ends, flags), ends)
    }
}

// Variadic in C. Both supported ABIs pass integers to it as they do to this, and libc's own reads
// all six however many were given.
export! {
    fn syscall(number: c_long, a: c_long, b: c_long, c: c_long, d: c_long, e: c_long, f: c_long)
        -> c_long
    {
        // A caller that passes an `int` leaves the upper half undefined.
        match c_long::from(number as c_int) {
            libc::SYS_futex => return futex::call(a as _, b as _, c as _, d as _, e as _, f as _),
            libc::SYS_close => closing(a as c_int),
            _ => {}
        }
        below::syscall(number, a as _, b as _, c as _, d as _, e as _, f as _)
    }
}

/// Defines `fcntl`, which is variadic in C as `syscall` is, under each of its names.
macro_rules! fcntl {
    ($($name:ident),*) => {$(export! {
        fn $name(fd: c_int, command: c_int, argument: usize) -> c_int {
            let call = |command: c_int| below::$name::body(fd as _, command as _, argument, 0, 0, 0) as c_int;
            let attempt = match command {
                libc::F_SETLKW if argument != 0 => libc::F_SETLK,
                libc::F_OFD_SETLKW if argument != 0 => libc::F_OFD_SETLK,
                _ => return call(command),
            };
            let range = &*ptr::with_exposed_provenance::<libc::flock>(argument);
            let range = [range.l_type.into(), range.l_whence.into(), range.l_start, range.l_len];
            file_locks::lock(fd, Request::Range(command, range), || call(attempt), || call(command))
        }
    })*};
}
fcntl!(fcntl, fcntl64);

static VFORK: Next = Next::new(c"vfork");

/// It returns twice on one stack, so no frame may lie between it and its caller.
#[unsafe(no_mangle)]
#[unsafe(naked)]
unsafe extern "C" fn vfork() -> pid_t {
    extern "C" fn before() -> *mut c_void {
        if !rt::is_pinned() {
            pin::replace_guest(Some(Guest::ChildOf(std::process::id())));
        }
        VFORK.address().expect("every libc has `vfork`")
    }
    std::arch::naked_asm!(crate::context::detour!(), sym before)
}

/// Finds the originals before `main`, since a signal handler could not. Code that runs earlier
/// still, such as another library's constructor, finds those it needs on the way.
#[used]
#[unsafe(link_section = ".init_array")]
static PREPARE: extern "C" fn() = {
    extern "C" fn prepare() {
        for symbol in [original::ALL, super::original::ALL, &[&VFORK]].into_iter().flatten() {
            symbol.address();
        }
        locks::prepare();
    }
    prepare
};

fn slice(start: *const c_void, len: usize) -> iovec {
    iovec { iov_base: start.cast_mut(), iov_len: len }
}

/// An overflow is left to the original, which reports it and aborts.
fn within(len: usize, room: usize) -> Option<usize> {
    (len <= room).then_some(len)
}

fn entries_within(count: nfds_t, room: usize) -> Option<nfds_t> {
    within(count as usize, room / size_of::<pollfd>()).map(|_| count)
}

/// With these arguments, `preadv2` is `readv`.
fn unless_positioned(fd: c_int, at: off_t, flags: c_int) -> Option<c_int> {
    (at == -1 && flags == 0).then_some(fd)
}

#[inline(always)]
fn at_once<R>(call: impl FnOnce() -> R) -> R {
    call()
}

/// A lookup is sure to block, so other threads need not wait for the monitor to notice.
fn look_up<R>(is_needed: bool, call: impl FnOnce() -> R) -> R {
    pool::run_if(is_needed, || {
        if is_needed {
            crate::sys::errno::keeping(rt::sched::release_processor);
        }
        call()
    })
}

unsafe fn len_of(slices: *const iovec, count: c_int) -> usize {
    let is_valid = !slices.is_null() && (1..=libc::UIO_MAXIOV).contains(&count);
    if is_valid {
        total_len(unsafe { std::slice::from_raw_parts(slices, count as usize) })
    } else {
        0
    }
}

unsafe fn lock_from_here(fd: c_int, command: c_int, len: off_t) -> c_int {
    let call = |command| unsafe { original::lockf(fd, command, len) };
    if command != libc::F_LOCK {
        return call(command);
    }
    let request =
        Request::Range(libc::F_SETLKW, [libc::F_WRLCK.into(), libc::SEEK_CUR.into(), 0, len]);
    file_locks::lock(fd, request, || call(libc::F_TLOCK), || call(command))
}

unsafe fn opened_pair(returned: c_int, ends: *const [c_int; 2]) -> c_int {
    if returned == 0 {
        for end in unsafe { *ends } {
            opened(end);
        }
    }
    returned
}
