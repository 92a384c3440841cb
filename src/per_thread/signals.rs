//! Signal masks, and signals that are aimed at one thread.

use std::ffi::{c_int, c_long};
use std::process;

use super::call::{Call, as_pthread_function, error_number};
use super::target::{self, Target};
use crate::context::{self, pthread};
use crate::rt::bind::pthread_cancel::in_call;
use crate::rt::sched;
use crate::sys::signal_mask::Mask;

/// `pthread_sigmask`, `sigprocmask` and their system call.
#[inline(always)]
pub(super) fn set_mask(call: Call) -> c_long {
    if call.words[1] == 0 {
        return call.pass();
    }
    let result = call.pass();
    if result as c_int == 0 {
        let blocked = match call.int(0) {
            libc::SIG_UNBLOCK => Mask(0),
            _ if call.words[1] == call.words[2] => Mask::ALL,
            // SAFETY: the call has just read this set.
            _ => Mask(unsafe { call.pointer::<u64>(1).read_unaligned() }),
        };
        blocked.note_blocked();
        in_call(|| sched::note_mask_change(blocked));
    }
    result
}

/// The older functions that change the mask.
pub(super) fn change_mask(call: Call) -> c_long {
    let result = call.pass();
    Mask::ALL.note_blocked();
    in_call(|| sched::note_mask_change(Mask::ALL));
    result
}

pub(super) fn set_stack(call: Call) -> c_long {
    // SAFETY: the program's arguments are passed on.
    unsafe { context::set_signal_stack(call.pointer(0), call.pointer(1)) }.into()
}

pub(super) fn raise(call: Call) -> c_long {
    sched::note_own_signal();
    call.pass()
}

/// The OS thread to send `signal` to. Another thread has to be on one, for its handler to run.
fn receiver(call: &Call, target: &Target, signal: c_int) -> Option<u32> {
    match target {
        Target::Other(_) if signal != 0 => return target.bind(call.name),
        Target::Other(_) => {}
        Target::Caller(_) => sched::note_own_signal(),
    }
    target.likeness()
}

/// For a call whose argument `AT` is a tid, with the signal next.
#[inline(always)]
pub(super) fn send<const AT: usize>(call: Call) -> c_long {
    if !pthread::is_invented(call.int(AT)) {
        return call.pass();
    }
    target::aim(call, AT, |target| receiver(&call, target, call.int(AT + 1)))
}

/// `pthread_kill`, and with `IS_QUEUED`, `pthread_sigqueue`.
#[inline(always)]
pub(super) fn send_by_pthread<const IS_QUEUED: bool>(call: Call) -> c_long {
    /// The start of a `siginfo_t`, and room for the rest.
    #[repr(C)]
    struct Queued {
        numbers: [c_int; 4],
        sender: [u32; 2],
        value: [usize; 13],
    }

    let Some(target) = Target::of_pthread(&call) else { return call.pass() };
    let signal = call.int(1);
    // glibc keeps two for itself.
    if !(0..=64).contains(&signal) || (32..libc::SIGRTMIN()).contains(&signal) {
        return libc::EINVAL.into();
    }
    let number = if IS_QUEUED { libc::SYS_rt_tgsigqueueinfo } else { libc::SYS_tgkill };
    let Some(os_id) = receiver(&call, &target, signal) else { return 0 };
    // SAFETY: `info` has the kernel's layout, and outlives the call.
    let sent = unsafe {
        let sender = [process::id(), if IS_QUEUED { libc::getuid() } else { 0 }];
        let info =
            Queued { numbers: [signal, 0, libc::SI_QUEUE, 0], sender, value: [call.words[2]; _] };
        let info = (&raw const info).expose_provenance();
        as_pthread_function(number, [sender[0] as usize, os_id as usize, signal as usize, info])
    };
    // A thread that has ended has nothing left to interrupt.
    if sent == Err(libc::ESRCH) { 0 } else { error_number(sent) }
}

/// A timer can count its creator's CPU time, and can signal one thread.
pub(super) fn create_timer(call: Call) -> c_long {
    if call.int(0) == libc::CLOCK_THREAD_CPUTIME_ID {
        call.bind_caller();
    }
    // SAFETY: the program has passed an event, or null.
    let event = unsafe { call.pointer::<libc::sigevent>(1).as_ref() };
    let Some(mut event) = event.filter(|it| it.sigev_notify == libc::SIGEV_THREAD_ID).copied()
    else {
        return call.pass();
    };
    bind_receiver(&call, &mut event.sigev_notify_thread_id);
    call.with(1, (&raw const event).expose_provenance()).pass()
}

/// `fcntl`, which can have a descriptor signal one thread.
#[inline(always)]
pub(super) fn control_file(call: Call) -> c_long {
    const F_SETOWN_EX: c_int = 15;

    #[cold]
    #[inline(never)]
    fn set_owner(call: Call) -> c_long {
        // SAFETY: the program has passed a kind of owner and its id, or null.
        let Some(&(mut owner)) = (unsafe { call.pointer::<[c_int; 2]>(2).as_ref() }) else {
            return call.pass();
        };
        bind_receiver(&call, &mut owner[1]);
        call.with(2, (&raw const owner).expose_provenance()).pass()
    }
    if call.int(1) == F_SETOWN_EX { set_owner(call) } else { call.pass() }
}

fn bind_receiver(call: &Call, tid: &mut libc::pid_t) {
    let target = pthread::is_invented(*tid).then(|| Target::with_tid(*tid)).flatten();
    *tid = target.and_then(|it| it.bind(call.name)).map_or(*tid, |os_id| os_id as libc::pid_t);
}
