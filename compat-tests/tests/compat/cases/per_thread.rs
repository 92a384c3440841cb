//! What the kernel keeps for each thread: scheduling, sandboxes, ids, clocks and owners of mutexes.
#![allow(
    clippy::undocumented_unsafe_blocks,
    reason = "each call has valid arguments of plain data"
)]

use std::collections::HashSet;
use std::ffi::{CStr, c_int};
use std::io::{Read, Write};
use std::{fs, io, mem, ptr};

use super::lib::os::unix::thread::JoinHandleExt;
use super::lib::sync::{Barrier, mpsc};
use super::lib::thread;
use super::*;

pub fn gettid() -> libc::pid_t {
    unsafe { libc::syscall(libc::SYS_gettid) as _ }
}

/// Gives the caller every chance to move, and others every chance to run where it was.
pub fn wait_a_while() {
    for _ in 0..3 {
        thread::yield_now();
        thread::sleep(MOMENT / 3);
    }
}

/// Notes what `read` gives on a thread that has made `change`, on its child and on its neighbours.
pub fn see_alone<T: std::fmt::Debug + Send>(
    t: &Trial,
    change: impl Fn() + Sync,
    read: impl Fn() -> T + Sync,
) {
    let changed = Barrier::new(5);
    let peer = |index| {
        if index == 0 {
            change();
        }
        changed.wait();
        wait_a_while();
        let child = || {
            thread::scope(|scope| builder(t).spawn_scoped(scope, &read).unwrap().join().unwrap())
        };
        (read(), child())
    };
    t.see(t.crowd(4, peer, || (changed.wait(), read()).1));
    t.see(t.crowd(4, |_| read(), || ()));
}

fn cores_of(tid: libc::pid_t) -> Vec<usize> {
    let mut cores = unsafe { mem::zeroed() };
    assert_eq!(unsafe { libc::sched_getaffinity(tid, size_of_val(&cores), &mut cores) }, 0);
    (0..1024).filter(|&core| unsafe { libc::CPU_ISSET(core, &cores) }).collect()
}

fn first_core() -> libc::cpu_set_t {
    let mut cores = unsafe { mem::zeroed() };
    unsafe { libc::CPU_SET(cores_of(0)[0], &mut cores) };
    cores
}

const SET_SIZE: usize = size_of::<libc::cpu_set_t>();
const PARAMETERS: libc::sched_param = unsafe { mem::zeroed() };

fn scheduling() -> impl std::fmt::Debug + Send {
    unsafe {
        let io_priority = libc::syscall(libc::SYS_ioprio_get, 1, 0);
        (
            cores_of(0),
            libc::getpriority(libc::PRIO_PROCESS, 0),
            libc::sched_getscheduler(0),
            io_priority,
        )
    }
}

pub fn scheduling_is_the_threads_own(t: &Trial) {
    let changes: [fn() -> c_int; _] = [
        || unsafe { libc::sched_setaffinity(0, SET_SIZE, &first_core()) },
        || unsafe { libc::sched_setaffinity(gettid(), SET_SIZE, &first_core()) },
        || unsafe { libc::pthread_setaffinity_np(libc::pthread_self(), SET_SIZE, &first_core()) },
        || unsafe { libc::syscall(libc::SYS_sched_setaffinity, 0, SET_SIZE, &first_core()) as _ },
        || unsafe { libc::setpriority(libc::PRIO_PROCESS, gettid() as _, 19) },
        || unsafe { libc::nice(1).min(0) },
        || unsafe { libc::sched_setscheduler(0, libc::SCHED_BATCH, &PARAMETERS) },
        || unsafe {
            libc::pthread_setschedparam(libc::pthread_self(), libc::SCHED_BATCH, &PARAMETERS)
        },
        || unsafe { libc::syscall(libc::SYS_ioprio_set, 1, 0, 3 << 13) as _ },
    ];
    for change in changes {
        see_alone(t, || assert_eq!(change(), 0), scheduling);
    }
}

pub fn memory_policy_is_the_threads_own(t: &Trial) {
    const LOCAL: c_int = 4;
    let policy = || {
        let mut mode: c_int = -1;
        (
            unsafe {
                libc::syscall(libc::SYS_get_mempolicy, &raw mut mode, 0_u64, 0_u64, 0_u64, 0_u64)
            },
            mode,
        )
    };
    see_alone(
        t,
        || _ = unsafe { libc::syscall(libc::SYS_set_mempolicy, LOCAL, 0_u64, 0_u64) },
        policy,
    );
}

pub fn another_thread_is_scheduled_by_its_handle_or_tid(t: &Trial) {
    let ((tell, told), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
    let peer = builder(t).spawn(move || {
        tell.send((gettid(), unsafe { libc::pthread_self() })).unwrap();
        released.recv().unwrap_err();
        wait_a_while();
        format!("{:?}", scheduling())
    });
    let (peer, (tid, own_id)) = (peer.unwrap(), told.recv().unwrap());
    let id = peer.as_pthread_t();
    t.see((id == own_id, cores_of(tid)));
    unsafe {
        t.see(soon(|| libc::pthread_setaffinity_np(id, SET_SIZE, &first_core())));
        t.see(libc::setpriority(libc::PRIO_PROCESS, tid as _, 19));
        t.see(libc::pthread_setschedparam(id, libc::SCHED_BATCH, &PARAMETERS));
        let (mut policy, mut parameters, mut cores) = mem::zeroed();
        t.see((libc::pthread_getschedparam(id, &mut policy, &mut parameters), policy));
        t.see((libc::pthread_getaffinity_np(id, SET_SIZE, &mut cores), libc::CPU_COUNT(&cores)));
        t.see((cores_of(tid), libc::getpriority(libc::PRIO_PROCESS, tid as _)));
    }
    t.see((scheduling(), t.elsewhere(scheduling)));
    drop(release);
    t.see(peer.join().unwrap());
}

pub fn a_pthread_id_outlasts_its_thread(t: &Trial) {
    let ended: Vec<_> = (0..20).map(|_| builder(t).spawn(|| ()).unwrap()).collect();
    while !ended.iter().all(|it| it.is_finished()) {
        wait_a_while();
    }
    let ids: HashSet<_> = ended.iter().map(|it| it.as_pthread_t()).collect();
    let (later, ()) = t.crowd(20, |_| unsafe { libc::pthread_self() }, || ());
    t.see((ids.len(), later.iter().any(|id| ids.contains(id))));
    t.see(ended.iter().all(|it| ids.contains(&it.as_pthread_t())));

    let (release, released) = mpsc::channel::<()>();
    let id = builder(t).spawn(move || _ = released.recv()).unwrap().into_pthread_t();
    unsafe {
        t.see(libc::pthread_tryjoin_np(id, ptr::null_mut()));
        t.see(libc::pthread_timedjoin_np(id, ptr::null_mut(), &mem::zeroed()));
        drop(release);
        t.see(libc::pthread_join(id, ptr::null_mut()));
        t.see(libc::pthread_detach(builder(t).spawn(|| ()).unwrap().into_pthread_t()));
    }
}

pub fn names_are_the_threads_own(t: &Trial) {
    let name = || unsafe {
        let [mut by_pthread, mut by_prctl] = [[0; 16]; 2];
        assert_eq!(libc::pthread_getname_np(libc::pthread_self(), by_pthread.as_mut_ptr(), 16), 0);
        assert_eq!(libc::prctl(libc::PR_GET_NAME, by_prctl.as_mut_ptr()), 0);
        [by_pthread, by_prctl].map(|name| CStr::from_ptr(name.as_ptr()).to_owned())
    };
    let rename = move || unsafe {
        let given = name();
        let too_long = libc::pthread_setname_np(libc::pthread_self(), c"sixteen letters.".as_ptr());
        libc::prctl(libc::PR_SET_NAME, c"another name that is long".as_ptr());
        wait_a_while();
        (given, too_long, name())
    };
    for _ in 0..2 {
        t.see(builder(t).name("given".into()).spawn(rename).unwrap().join().unwrap());
    }
}

pub fn credentials_and_namespaces_are_the_threads_own(t: &Trial) {
    let is_in_dev = || std::env::current_dir().unwrap() == std::path::Path::new("/dev");
    let move_alone = || {
        assert_eq!(unsafe { libc::unshare(libc::CLONE_FS) }, 0);
        std::env::set_current_dir("/dev").unwrap();
    };
    see_alone(t, move_alone, is_in_dev);
    let status = || {
        let status = fs::read_to_string("/proc/thread-self/status").unwrap();
        let is_wanted =
            |line: &&str| ["Uid", "CapEff", "NoNewPrivs"].iter().any(|it| line.starts_with(it));
        let slack = unsafe { libc::prctl(libc::PR_GET_TIMERSLACK) };
        (status.lines().filter(is_wanted).collect::<String>(), slack)
    };
    // Without privileges some of these fail, on std too.
    let changes: [fn() -> libc::c_long; _] = [
        || unsafe { libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_u64, 0_u64, 0_u64, 0_u64).into() },
        || unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, 12_345_u64).into() },
        || unsafe { libc::setfsuid(1234).into() },
        || unsafe { libc::syscall(libc::SYS_setresuid, -1, 1234, -1) },
        || unsafe { libc::syscall(libc::SYS_capset, &mut [0x2008_0522, gettid()], &[0_u32; 6]) },
    ];
    for change in changes {
        see_alone(t, || _ = change(), status);
    }
}

pub fn popular_crates_set_a_threads_scheduling(t: &Trial) {
    use thread_priority::{ThreadPriority, set_current_thread_priority};
    see_alone(
        t,
        || assert!(core_affinity::set_for_current(core_affinity::get_core_ids().unwrap()[0])),
        scheduling,
    );
    see_alone(t, || set_current_thread_priority(ThreadPriority::Min).unwrap(), scheduling);
}

fn filter(
    calls: &[libc::c_long],
    listed: seccompiler::SeccompAction,
    others: seccompiler::SeccompAction,
) {
    let rules = calls.iter().map(|&call| (call, Vec::new())).collect();
    let filter = seccompiler::SeccompFilter::new(
        rules,
        others,
        listed,
        std::env::consts::ARCH.try_into().unwrap(),
    );
    seccompiler::apply_filter(&seccompiler::BpfProgram::try_from(filter.unwrap()).unwrap())
        .unwrap();
}

pub fn a_seccomp_filter_confines_its_thread_alone(t: &Trial) {
    use seccompiler::SeccompAction::{Allow, Errno};
    // Among enough others that the writes would be batched.
    let write = || {
        let (listener, address) = tcp::listen();
        let mut stream = lib::net::TcpStream::connect(address).unwrap();
        let written = (0..20).map(|_| stream.write(b"x").map_err(|it| it.kind())).last();
        drop(stream);
        (written, listener.accept().unwrap().0.read_to_end(&mut Vec::new()).unwrap())
    };
    see_alone(t, || filter(&[libc::SYS_sendto], Errno(libc::EPERM as u32), Allow), write);
}

pub fn a_thread_ends_under_a_filter_that_allows_little_else(t: &Trial) {
    use libc::*;
    use seccompiler::SeccompAction::{Allow, KillProcess};
    let allowed = [
        SYS_futex,
        SYS_write,
        SYS_sigaltstack,
        SYS_munmap,
        SYS_madvise,
        SYS_rt_sigprocmask,
        SYS_exit,
        SYS_mprotect,
        SYS_mmap,
        SYS_sched_yield,
    ];
    for _ in 0..10 {
        t.see(t.elsewhere(|| (filter(&allowed, Allow, KillProcess), "confined")));
    }
    wait_a_while();
}

pub fn landlock_confines_its_thread_alone(t: &Trial) {
    use landlock::{AccessFs, Ruleset, RulesetAttr};
    // On a kernel without Landlock this confines nobody.
    let confine = || {
        let rules = Ruleset::default().handle_access(AccessFs::ReadDir).unwrap();
        t.see(rules.create().unwrap().restrict_self().unwrap().ruleset);
    };
    see_alone(t, confine, || fs::read_dir("/").map(drop).map_err(|it: io::Error| it.kind()));
}

pub fn tids_are_distinct_and_stable(t: &Trial) {
    let all_alive = Barrier::new(50);
    let tid_throughout = |_| {
        let tid = gettid();
        all_alive.wait();
        wait_a_while();
        let is_alive = unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), tid, 0) } == 0;
        (tid == gettid() && is_alive).then_some(tid)
    };
    let (tids, own) = t.crowd(50, tid_throughout, gettid);
    t.see(tids.into_iter().flatten().chain([own]).collect::<HashSet<_>>().len());
}

fn time_on(clock: libc::clockid_t) -> Duration {
    let mut time = unsafe { mem::zeroed() };
    assert_eq!(unsafe { libc::clock_gettime(clock, &mut time) }, 0);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

fn cpu_time() -> Duration {
    time_on(libc::CLOCK_THREAD_CPUTIME_ID)
}

fn used_time() -> Duration {
    let mut usage = unsafe { mem::zeroed() };
    assert_eq!(unsafe { libc::getrusage(libc::RUSAGE_THREAD, &mut usage) }, 0);
    let times = [usage.ru_utime, usage.ru_stime];
    times.iter().map(|it| Duration::new(it.tv_sec as u64, it.tv_usec as u32 * 1000)).sum()
}

const WORK: Duration = Duration::from_millis(40);

pub fn cpu_time_is_the_threads_own(t: &Trial) {
    for read in [cpu_time, used_time] {
        let done = Barrier::new(4);
        let peer = |index| {
            let mut last = read();
            while index < 2 && last < WORK {
                thread::yield_now();
                let now = read();
                assert!(mem::replace(&mut last, now) <= now);
            }
            done.wait();
            (last <= read(), read() >= WORK, read() < WORK * 3 / 2)
        };
        t.see(t.crowd(4, peer, || ()));
    }
}

pub fn a_threads_clock_is_read_by_another(t: &Trial) {
    t.crowd(2, |_| while cpu_time() < WORK {}, || ());
    let ((tell, told), (order, orders)) = (mpsc::channel(), mpsc::channel());
    let work = move || {
        for () in orders {
            while cpu_time() < WORK {}
            tell.send(()).unwrap();
        }
    };
    let (peer, mut clock) = (builder(t).spawn(work).unwrap(), 0);
    t.see(unsafe { libc::pthread_getcpuclockid(peer.as_pthread_t(), &mut clock) });
    t.see(time_on(clock) < WORK / 2);
    order.send(()).map(|()| told.recv().unwrap()).unwrap();
    t.see((WORK..WORK * 3 / 2).contains(&time_on(clock)));
}

type Setting = (unsafe extern "C" fn(*mut libc::pthread_mutexattr_t, c_int) -> c_int, c_int);

const INHERITING: Setting = (libc::pthread_mutexattr_setprotocol, libc::PTHREAD_PRIO_INHERIT);
const ROBUST: Setting = (libc::pthread_mutexattr_setrobust, libc::PTHREAD_MUTEX_ROBUST);
const SHARED: Setting = (libc::pthread_mutexattr_setpshared, libc::PTHREAD_PROCESS_SHARED);
const RECURSIVE: Setting = (libc::pthread_mutexattr_settype, libc::PTHREAD_MUTEX_RECURSIVE);

/// The address of a mutex in memory that children share.
fn mutex(settings: &[Setting]) -> usize {
    unsafe {
        let flags = libc::MAP_SHARED | libc::MAP_ANONYMOUS;
        let mutex =
            libc::mmap(ptr::null_mut(), 4096, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
        let mut attributes = mem::zeroed();
        libc::pthread_mutexattr_init(&mut attributes);
        settings.iter().for_each(|&(set, value)| assert_eq!(set(&mut attributes, value), 0));
        assert_eq!(libc::pthread_mutex_init(mutex.cast(), &attributes), 0);
        mutex.expose_provenance()
    }
}

pub fn mutexes_whose_owner_the_kernel_knows_work(t: &Trial) {
    for settings in [&[INHERITING][..], &[ROBUST, SHARED], &[INHERITING, ROBUST]] {
        let (outer, inner) = (mutex(&[RECURSIVE]), mutex(settings));
        let contend = |_| unsafe {
            let held = libc::pthread_mutex_trylock(outer as _) == 0;
            let locked = libc::pthread_mutex_lock(inner as _);
            wait_a_while();
            let unlocked = libc::pthread_mutex_unlock(inner as _);
            (locked, unlocked, if held { libc::pthread_mutex_unlock(outer as _) } else { 0 })
        };
        t.see(t.crowd(4, contend, || ()));
    }
}

pub fn the_end_of_a_robust_mutexs_owner_is_reported(t: &Trial) {
    for settings in [&[ROBUST, SHARED], &[INHERITING, ROBUST]] {
        let (mutex, is_held) = (mutex(settings), Barrier::new(2));
        let lock = || unsafe { libc::pthread_mutex_lock(mutex as _) };
        let recover = || unsafe {
            [libc::pthread_mutex_consistent(mutex as _), libc::pthread_mutex_unlock(mutex as _)]
        };
        t.see((t.elsewhere(lock), lock(), recover()));
        let hold_to_the_end = || (lock(), is_held.wait(), wait_a_while()).0;
        t.see(t.both(hold_to_the_end, || (is_held.wait(), (lock(), recover())).1));
    }
}

compare!(per_thread with compare_processes:
    scheduling_is_the_threads_own,
    memory_policy_is_the_threads_own,
    another_thread_is_scheduled_by_its_handle_or_tid,
    a_pthread_id_outlasts_its_thread,
    names_are_the_threads_own,
    credentials_and_namespaces_are_the_threads_own,
    popular_crates_set_a_threads_scheduling,
    a_seccomp_filter_confines_its_thread_alone,
    a_thread_ends_under_a_filter_that_allows_little_else,
    landlock_confines_its_thread_alone,
    tids_are_distinct_and_stable,
    cpu_time_is_the_threads_own,
    a_threads_clock_is_read_by_another,
    mutexes_whose_owner_the_kernel_knows_work,
    the_end_of_a_robust_mutexs_owner_is_reported,
);
