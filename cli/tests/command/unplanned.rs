//! Attaching to a process that was started without `VSTD_ATTACH`.

use std::ffi::c_int;
use std::fs;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::time::Duration;

use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, setrlimit};
use test_support::{eventually, within_deadline};

use crate::*;

/// A subject must not start its runtime by asking.
fn calls_back() -> bool {
    std::env::var_os(SUBJECT_MARKER).is_some() || has_virtual_threads()
}

impl Subject {
    fn assert_runs(&mut self) {
        assert_eq!(self.child.try_wait().unwrap(), None);
    }
}

#[test]
fn many_commands_are_answered_and_nothing_is_left_open() {
    if !calls_back() {
        return;
    }
    let subject = Subject::start(&[]);
    let has_socket = || {
        let files = fs::read_dir(format!("/proc/{}/fd", subject.pid)).unwrap().flatten();
        let inherited = |file: &fs::DirEntry| file.file_name() == "2";
        let mut names =
            files.filter(|it| !inherited(it)).filter_map(|file| fs::read_link(file.path()).ok());
        names.any(|name| name.to_string_lossy().starts_with("socket:"))
    };
    assert!(!has_socket());
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| {
                assert!(output_of(&["dump", &subject.pid]).contains("wait_for_the_lock"))
            });
        }
    });
    eventually("it has hung up", || !has_socket());
    assert!(output_of(&["top", &subject.pid]).contains("mutex"));
}

extern "C" fn object(_: c_int) {
    process::abort();
}

#[test]
fn no_handler_runs_and_no_timed_call_fails() {
    if !calls_back() {
        return;
    }
    let mut subject = Subject::after(&[], || {
        for signal in 1..=libc::SIGRTMAX() {
            // SAFETY: the handler only aborts. Some signals cannot be handled.
            unsafe { libc::signal(signal, object as *const () as libc::sighandler_t) };
        }
        // SAFETY: no preconditions.
        unsafe { libc::signal(libc::SIGABRT, libc::SIG_DFL) };
        let wait = || {
            let (mut stream, _peer) = std::os::unix::net::UnixStream::pair().unwrap();
            stream.set_read_timeout(Some(Duration::from_millis(2))).unwrap();
            while stream.read(&mut [0]).unwrap_err().kind() == std::io::ErrorKind::WouldBlock {}
            process::abort();
        };
        std::thread::spawn(wait);
        thread::Builder::new().name("waiter".into()).spawn(wait).unwrap();
    });
    for _ in 0..5 {
        assert!(output_of(&["dump", &subject.pid]).contains("\"waiter\""));
    }
    subject.assert_runs();
}

#[test]
fn a_signal_still_ends_the_process() {
    if !calls_back() {
        return;
    }
    for signal in [Signal::QUIT, Signal::USR1, Signal::USR2, Signal::IO, Signal::PROF] {
        let mut subject = Subject::after(&[], || {
            setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) }).unwrap();
            // SAFETY: no preconditions. A shell has its background jobs ignore this one.
            unsafe { libc::signal(libc::SIGQUIT, libc::SIG_DFL) };
            thread::spawn(thread::park);
        });
        output_of(&["dump", &subject.pid]);
        kill_process(Pid::from_child(&subject.child), signal).unwrap();
        let _open = subject.child.stdin.take();
        let status = within_deadline(|| subject.child.wait().unwrap());
        assert_eq!(status.signal(), Some(signal.as_raw()));
    }
}

#[test]
fn another_program_is_left_alone_though_it_has_a_bell() {
    if !calls_back() {
        return;
    }
    let subject = Subject::start(&[]);
    let files =
        fs::read_dir(format!("/proc/{}/fd", subject.pid)).unwrap().map(|it| it.unwrap().path());
    let is_bell =
        |it: &_| fs::read_link(it).is_ok_and(|it| it.to_string_lossy().contains("vstd-attach"));
    let bell = fs::File::open(files.into_iter().find(is_bell).unwrap()).unwrap();
    // As a forked child has its parent's.
    for input in [Stdio::null(), bell.into()] {
        let child = Command::new("sleep").arg("200").stdin(input).spawn().unwrap();
        let mut other = Subject { pid: child.id().to_string(), child };
        for command in ["dump", "top", "profile"] {
            assert_fails(&[command, &other.pid], "does not accept attach");
        }
        other.assert_runs();
    }
}

#[test]
fn a_process_that_may_write_no_file_still_starts() {
    if !calls_back() {
        return;
    }
    let mut subject = Subject::after(&[], || {
        setrlimit(Resource::Fsize, Rlimit { current: Some(0), maximum: Some(0) }).unwrap();
        thread::spawn(thread::park);
    });
    assert_fails(&["dump", &subject.pid], "does not accept attach");
    subject.assert_runs();
}

/// Ends the process as soon as any thread makes that call.
fn forbid(call: libc::c_long) {
    let step = |code: u32, k: u32, jf| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ, call as u32, 1),
        step(libc::BPF_RET, libc::SECCOMP_RET_KILL_PROCESS, 0),
        step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let filter = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    let (mode, flags) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_TSYNC);
    // SAFETY: the filter outlives the call.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_u64, 0_u64, 0_u64, 0_u64), 0);
        assert_eq!(libc::syscall(libc::SYS_seccomp, mode, flags, &raw const filter), 0);
    }
}

#[test]
fn a_process_that_has_sandboxed_itself_declines() {
    if !calls_back() {
        return;
    }
    let mut subject = Subject::after(&[], || {
        thread::spawn(|| ()).join().unwrap();
        forbid(libc::SYS_socket);
    });
    assert_fails(&["dump", &subject.pid], "seccomp");
    assert_fails(&["dump", &subject.pid], "VSTD_ATTACH=1");
    subject.assert_runs();
}

#[test]
fn a_process_whose_inherited_filter_forbids_memory_files_is_answered() {
    if !calls_back() {
        return;
    }
    let mut command = test_support::this_test_again();
    // SAFETY: it makes two system calls, and allocates only to fail.
    unsafe {
        command.pre_exec(|| {
            forbid(libc::SYS_memfd_create);
            Ok(())
        })
    };
    let subject = Subject::start_as(command, &[]);
    assert!(output_of(&["dump", &subject.pid]).contains("wait_for_the_lock"));
}

#[test]
fn os_threads_leave_no_thread_behind() {
    test_support::isolated(&[("VSTD_THREADS", "os")], || {
        let before = test_support::os_threads();
        thread::spawn(|| ()).join().unwrap();
        eventually("it has gone", || test_support::os_threads() == before);
    });
}

#[test]
#[ignore = "needs root"]
fn a_plain_user_is_answered_and_another_user_is_not() {
    if !calls_back() {
        return;
    }
    const OWNER: u32 = 60_001;
    let (_folder, [tool, program]) =
        copies_for_all([env!("CARGO_BIN_EXE_vstd").into(), std::env::current_exe().unwrap()]);
    let mut command = Command::new(program);
    command.args(test_support::this_test_again().get_args()).uid(OWNER);
    let subject = Subject::start_as(command, &[]);
    let dump_as =
        |user| test_support::run(Command::new(&tool).args(["dump", &subject.pid]).uid(user));
    for user in [OWNER, 0] {
        assert!(dump_as(user).stdout.contains("wait_for_the_lock"), "{user}");
    }
    let outcome = dump_as(OWNER + 1);
    assert!(outcome.stderr.contains("own user") && outcome.stdout.is_empty(), "{outcome:?}");
}
