//! The symbols. They are weak, so a program's own definition wins.

use std::ffi::{CStr, c_int, c_long};

use super::call::{Call, to_kernel};
use super::{clocks, handlers, joins, mutexes, names, sandbox, scheduling, signals, target};
use crate::context::stand_in;
use crate::sys::fork;
use crate::sys::symbol::{self, Next, c_name};

const PRIO_PROCESS: c_int = libc::PRIO_PROCESS as c_int;
const IOPRIO_WHO_PROCESS: c_int = 1;

/// Gives each call its rule. `functions` are libc's, each with its system call if that takes the same
/// arguments, and with the version to pass it on to. `unless` names a layer above that defines the symbol,
/// and calls `body`. `system_calls` are seen only through `syscall`.
macro_rules! rules {
    (
        functions { $($(#[$function_cfg:meta])? $function:ident $(= $number:ident)? $(@ $version:literal)? $(unless $layer:ident)? => $rule:expr,)* }
        system_calls { $($(#[$call_cfg:meta])? $call:ident = $call_number:ident => $call_rule:expr,)* }
    ) => {
        $($(#[$function_cfg])? pub(crate) mod $function {
            use super::*;

            pub(super) static NEXT: Next = Next::new(c_name!($function))$(.of_version($version))?;
            pub(super) const NUMBER: Option<c_long> = [$(Some(libc::$number),)? None][0];

            #[inline]
            pub(crate) unsafe extern "C-unwind" fn body(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> c_long {
                // SAFETY: the program has called the function of this name.
                $rule(unsafe { Call::new(c_name!($function), Some(&NEXT), NUMBER, [a, b, c, d, e, f]) })
            }
            $(#[cfg(not($layer))])?
            stand_in!(stringify!($function), body);
        })*

        fn find_functions() {
            $($(#[$function_cfg])? $function::NEXT.address();)*
        }

        #[inline(always)]
        fn rule_for(number: c_long) -> Option<(&'static CStr, fn(Call) -> c_long)> {
            match number {
                $($(#[$call_cfg])? libc::$call_number => Some((c_name!($call), $call_rule)),)*
                $($(#[$function_cfg])? _ if Some(number) == $function::NUMBER => Some((c_name!($function), $rule)),)*
                _ => None,
            }
        }
    };
}

rules! {
    functions {
        gettid = SYS_gettid => target::own_tid,
        pthread_self => target::own_pthread,
        kill = SYS_kill => target::ask::<0>,

        sched_setaffinity = SYS_sched_setaffinity @ c"GLIBC_2.3.4" => scheduling::set,
        sched_setscheduler = SYS_sched_setscheduler => scheduling::set,
        sched_setparam = SYS_sched_setparam => scheduling::set,
        sched_setattr = SYS_sched_setattr => scheduling::set,
        setpriority = SYS_setpriority => scheduling::set_if::<PRIO_PROCESS>,
        nice => scheduling::nice,
        sched_getaffinity = SYS_sched_getaffinity @ c"GLIBC_2.3.4" => target::ask::<0>,
        sched_getscheduler = SYS_sched_getscheduler => target::ask::<0>,
        sched_getparam = SYS_sched_getparam => target::ask::<0>,
        sched_getattr = SYS_sched_getattr => target::ask::<0>,
        sched_rr_get_interval = SYS_sched_rr_get_interval => target::ask::<0>,
        getpriority = SYS_getpriority => scheduling::get_if::<PRIO_PROCESS>,
        pthread_setaffinity_np @ c"GLIBC_2.3.4" => scheduling::set_by_pthread::<{ libc::SYS_sched_setaffinity }>,
        pthread_setschedparam => scheduling::set_by_pthread::<{ libc::SYS_sched_setscheduler }>,
        pthread_setschedprio => scheduling::set_priority_by_pthread,
        pthread_getaffinity_np @ c"GLIBC_2.3.4" => scheduling::get_affinity_by_pthread,
        pthread_getschedparam => scheduling::get_policy_by_pthread,

        unshare = SYS_unshare => sandbox::confine,
        setns = SYS_setns => sandbox::confine,
        capset = SYS_capset => sandbox::capabilities::<true>,
        capget = SYS_capget => sandbox::capabilities::<false>,
        setfsuid = SYS_setfsuid => sandbox::confine_unless_asking,
        setfsgid = SYS_setfsgid => sandbox::confine_unless_asking,
        personality = SYS_personality => sandbox::confine_unless_asking,
        prctl = SYS_prctl => sandbox::prctl,
        ptrace = SYS_ptrace => sandbox::stay,
        #[cfg(target_arch = "x86_64")]
        arch_prctl = SYS_arch_prctl => sandbox::arch_prctl,
        #[cfg(target_arch = "x86_64")]
        ioperm = SYS_ioperm => sandbox::confine,
        #[cfg(target_arch = "x86_64")]
        iopl = SYS_iopl => sandbox::confine,

        pthread_sigmask => signals::set_mask,
        sigprocmask => signals::set_mask,
        sigblock => signals::change_mask,
        sigsetmask => signals::change_mask,
        sighold => signals::change_mask,
        sigrelse => signals::change_mask,
        raise => signals::raise,
        tgkill = SYS_tgkill => signals::send::<1>,
        pthread_kill @ c"GLIBC_2.34" => signals::send_by_pthread::<false>,
        pthread_sigqueue => signals::send_by_pthread::<true>,
        timer_create @ c"GLIBC_2.3.3" => signals::create_timer,
        fcntl = SYS_fcntl unless intercept => signals::control_file,
        fcntl64 unless intercept => signals::control_file,
        sigaction => handlers::set_action,
        signal => handlers::set_handler,
        bsd_signal => handlers::set_handler,
        sysv_signal => handlers::set_handler,
        __sysv_signal => handlers::set_handler,

        clock_gettime = SYS_clock_gettime => clocks::read,
        getrusage = SYS_getrusage => clocks::read_usage,
        pthread_getcpuclockid => clocks::name_clock,

        pthread_mutex_lock unless intercept => mutexes::using::<0>,
        pthread_mutex_trylock unless intercept => mutexes::using::<0>,
        pthread_mutex_timedlock unless intercept => mutexes::using::<0>,
        pthread_mutex_clocklock unless intercept => mutexes::using::<0>,
        pthread_mutex_unlock unless intercept => mutexes::using::<0>,
        pthread_mutex_consistent => mutexes::using::<0>,
        pthread_cond_wait @ c"GLIBC_2.3.2" unless intercept => mutexes::using::<1>,
        pthread_cond_timedwait @ c"GLIBC_2.3.2" unless intercept => mutexes::using::<1>,
        pthread_cond_clockwait unless intercept => mutexes::using::<1>,

        pthread_setname_np unless all_threads => names::set,
        pthread_getname_np => names::get,
        pthread_join => joins::join,
        pthread_tryjoin_np => joins::try_join,
        pthread_timedjoin_np => joins::join_by::<2>,
        pthread_clockjoin_np => joins::join_by::<3>,
        pthread_detach => joins::detach,
    }
    system_calls {
        ioprio_set = SYS_ioprio_set => scheduling::set_if::<IOPRIO_WHO_PROCESS>,
        ioprio_get = SYS_ioprio_get => scheduling::get_if::<IOPRIO_WHO_PROCESS>,
        set_mempolicy = SYS_set_mempolicy => sandbox::confine,
        // libc's functions of these names change every thread.
        setuid = SYS_setuid => sandbox::confine,
        setgid = SYS_setgid => sandbox::confine,
        setreuid = SYS_setreuid => sandbox::confine,
        setregid = SYS_setregid => sandbox::confine,
        setresuid = SYS_setresuid => sandbox::confine,
        setresgid = SYS_setresgid => sandbox::confine,
        setgroups = SYS_setgroups => sandbox::confine,
        seccomp = SYS_seccomp => sandbox::seccomp,
        landlock_restrict_self = SYS_landlock_restrict_self => sandbox::confine,
        keyctl = SYS_keyctl => sandbox::keyctl,
        set_robust_list = SYS_set_robust_list => sandbox::stay,
        rseq = SYS_rseq => sandbox::stay,
        io_uring_setup = SYS_io_uring_setup => sandbox::use_ring,
        io_uring_enter = SYS_io_uring_enter => sandbox::use_ring,
        perf_event_open = SYS_perf_event_open => target::tie::<1>,
        process_vm_readv = SYS_process_vm_readv => target::ask::<0>,
        prlimit = SYS_prlimit64 => target::ask::<0>,
        sigprocmask = SYS_rt_sigprocmask => signals::set_mask,
        sigaltstack = SYS_sigaltstack => signals::set_stack,
        tkill = SYS_tkill => signals::send::<0>,
        rt_tgsigqueueinfo = SYS_rt_tgsigqueueinfo => signals::send::<1>,
        timer_create = SYS_timer_create => signals::create_timer,
    }
}

#[cfg(not(intercept))]
stand_in!("syscall", syscall);

/// Variadic in C. Both supported ABIs pass integers to it as they do to this, and libc's own reads
/// all six however many were given.
///
/// # Safety
/// As for that.
#[inline]
pub(crate) unsafe extern "C-unwind" fn syscall(
    number: c_long,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> c_long {
    #[inline(never)]
    unsafe extern "C-unwind" fn by_rule(
        number: c_long,
        a: usize,
        b: usize,
        c: usize,
        d: usize,
        e: usize,
        f: usize,
    ) -> c_long {
        rule_for(number).map_or(-1, |(name, rule)| {
            // SAFETY: the program has made this system call.
            rule(unsafe { Call::new(name, None, Some(number), [a, b, c, d, e, f]) })
        })
    }
    // A caller that passes an `int` leaves the upper half undefined.
    let number = c_long::from(number as c_int);
    // SAFETY: the caller's promise.
    unsafe {
        if number != libc::SYS_futex && rule_for(number).is_some() {
            return by_rule(number, a, b, c, d, e, f);
        }
        to_kernel(number, [a, b, c, d, e, f])
    }
}

// A signal handler could look nothing up. Code that runs earlier still finds what it needs on the way.
fork::before_main!(PREPARE, || {
    symbol::SYSCALL.address();
    crate::sys::os_thread::CLOCK_OF.address();
    symbol::are_ours_first();
    find_functions();
});

pub(crate) fn keep_linked() {
    std::hint::black_box(&PREPARE);
}
