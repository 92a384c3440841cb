//! The symbols. The linker prefers these to libc's, and exports them to shared libraries.
//!
//! Callers in Rust, std among them, declare these as `extern "C"`, and the definitions must agree.
//! Yet `pthread_cancel` unwinds through them, which an `extern "C"` body is free to turn into an
//! abort. So each symbol is a bare jump: it leaves no frame, and is as opaque to LTO as libc's own.
//! The body behind it is `C-unwind`, holds nothing to drop, and lets no panic out.

#![allow(clippy::undocumented_unsafe_blocks, reason = "each passes on its caller's promises")]

use std::ffi::{c_char, c_int, c_long, c_uint, c_void};
use std::ptr;

use libc::{
    addrinfo, clockid_t, epoll_event, fd_set, hostent, iovec, mmsghdr, msghdr, nfds_t, off_t,
    pid_t, pollfd, sigset_t, sockaddr, socklen_t, timespec, timeval,
};

use super::descriptor::{closing, opened};
use super::original::originals;
use super::{
    can_unmount, connection, futex, hand_over, message, pause, poll, read_write, with_errno,
};
use crate::driver::transfer::Direction::{Read, Write};
use crate::rt::{
    self,
    task::pin::{self, Guest},
};
use crate::sys::symbol::Next;

/// Defines the symbol `$name`, and its body.
macro_rules! export {
    (fn $name:ident($($arg:ident: $type:ty),*) -> $returned:ty $body:block) => {
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn $name($($arg: $type),*) -> $returned {
            #[allow(unused_unsafe)]
            unsafe extern "C-unwind" fn body($($arg: $type),*) -> $returned {
                unsafe { $body }
            }
            std::arch::naked_asm!(crate::context::jump!(), sym body)
        }
    };
}

/// `=> outcome` is what a caller that can unmount gets. `{ body }` is run for every caller.
macro_rules! replace {
    ($(fn $name:ident($($arg:ident: $type:ty),* $(,)?) -> $returned:ty
        $(=> $outcome:expr;)? $($body:block)?)*) => {
        #[allow(dead_code, reason = "not every replacement calls its original here")]
        mod original {
            use super::*;
            originals! { $(fn $name($($arg: $type),*) -> $returned;)* }
        }

        $(export! {
            fn $name($($arg: $type),*) -> $returned {
                replace!(@ $name($($arg: $type),*) -> $returned, $(=> $outcome)? $($body)?)
            }
        })*
    };
    // Both branches are tail calls. A return that follows a system call is mispredicted.
    (@ $name:ident($($arg:ident: $type:ty),*) -> $returned:ty, => $outcome:expr) => {{
        #[inline(never)]
        unsafe extern "C-unwind" fn unmounting($($arg: $type),*) -> $returned {
            let mut returned = 0;
            if with_errno(move || unsafe { $outcome }, &mut returned) {
                return returned as $returned;
            }
            unsafe { original::$name($($arg),*) }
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
        => read_write::transfer(fd, Read, &slice(start, len), 1);
    fn __read_chk(fd: c_int, start: *mut c_void, len: usize, room: usize) -> isize
        => read_write::transfer(fd, Read, &slice(start, within(len, room)?), 1);
    fn write(fd: c_int, start: *const c_void, len: usize) -> isize
        => read_write::transfer(fd, Write, &slice(start, len), 1);
    fn readv(fd: c_int, slices: *const iovec, count: c_int) -> isize
        => read_write::transfer(fd, Read, slices, count);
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
    ) -> c_int => connection::look_up(host);
    fn getnameinfo(
        address: *const sockaddr, len: socklen_t, host: *mut c_char, host_room: socklen_t,
        service: *mut c_char, service_room: socklen_t, flags: c_int,
    ) -> c_int => hand_over_if(!host.is_null() && flags & libc::NI_NUMERICHOST == 0);
    fn gethostbyname(host: *const c_char) -> *mut hostent => connection::look_up(host);
    fn gethostbyname_r(
        host: *const c_char, entry: *mut hostent, buffer: *mut c_char, room: usize,
        found: *mut *mut hostent, error: *mut c_int,
    ) -> c_int => connection::look_up(host);
    fn gethostbyname2_r(
        host: *const c_char, family: c_int, entry: *mut hostent, buffer: *mut c_char, room: usize,
        found: *mut *mut hostent, error: *mut c_int,
    ) -> c_int => connection::look_up(host);

    fn wait(status: *mut c_int) -> pid_t => hand_over();
    fn waitpid(child: pid_t, status: *mut c_int, options: c_int) -> pid_t
        => hand_over_if(options & libc::WNOHANG == 0);
    fn wait4(child: pid_t, status: *mut c_int, options: c_int, usage: *mut libc::rusage) -> pid_t
        => hand_over_if(options & libc::WNOHANG == 0);
    fn waitid(kind: libc::idtype_t, id: libc::id_t, info: *mut libc::siginfo_t, options: c_int)
        -> c_int => hand_over_if(options & libc::WNOHANG == 0);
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
        crate::per_thread::syscall(number, a as _, b as _, c as _, d as _, e as _, f as _)
    }
}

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

fn hand_over_if(blocks: bool) -> super::Outcome {
    if blocks { hand_over() } else { None }
}

unsafe fn opened_pair(returned: c_int, ends: *const [c_int; 2]) -> c_int {
    if returned == 0 {
        for end in unsafe { *ends } {
            opened(end);
        }
    }
    returned
}
