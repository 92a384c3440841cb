//! An OS thread that a virtual one makes starts as it does on std.

use std::ffi::{CStr, CString, c_int, c_ulong, c_void};
use std::{fs, io, mem, ptr};

use test_support::{is_emulated, isolated};
use vstd::thread::Builder;

use crate::support::{change_carrier, on_thread};
use crate::thread_ids::load_plugin;

type Job<'a> = &'a mut (dyn FnMut() + Send);
type Start<R> = extern "C" fn(*mut c_void) -> R;

unsafe extern "C" {
    fn thrd_create(thread: *mut c_ulong, start: Start<c_int>, argument: *mut c_void) -> c_int;
    fn thrd_join(thread: c_ulong, result: *mut c_int) -> c_int;
}

extern "C" fn run_job<R: Default>(job: *mut c_void) -> R {
    // SAFETY: the creator passes a `Job`, and waits.
    unsafe { (*job.cast::<Job>())() };
    R::default()
}

fn with_pthread(mut job: Job, scheduling: c_int) {
    // SAFETY: the attributes are initialised first, and the job outlives the thread.
    unsafe {
        // The definition that a shared library would get.
        let create: unsafe extern "C" fn(
            &mut libc::pthread_t,
            &libc::pthread_attr_t,
            Start<*mut c_void>,
            *mut c_void,
        ) -> c_int = mem::transmute(libc::dlsym(libc::RTLD_DEFAULT, c"pthread_create".as_ptr()));
        let (mut attributes, mut thread) = (mem::zeroed(), 0);
        libc::pthread_attr_init(&mut attributes);
        assert_eq!(libc::pthread_attr_setinheritsched(&mut attributes, scheduling), 0);
        assert_eq!(create(&mut thread, &attributes, run_job, (&raw mut job).cast()), 0);
        assert_eq!(libc::pthread_join(thread, ptr::null_mut()), 0);
        libc::pthread_attr_destroy(&mut attributes);
    }
}

fn with_c11(mut job: Job) {
    let mut thread = 0;
    // SAFETY: the job outlives the thread.
    unsafe {
        assert_eq!(thrd_create(&mut thread, run_job, (&raw mut job).cast()), 0);
        assert_eq!(thrd_join(thread, ptr::null_mut()), 0);
    }
}

/// What `ask` gives on a thread from `pthread_create`, from `thrd_create`, from std and from vstd.
fn on_each_kind<R: Send>(ask: fn() -> R) -> [R; 4] {
    let makers: [fn(Job); 4] = [
        |job| with_pthread(job, libc::PTHREAD_INHERIT_SCHED),
        with_c11,
        |job| std::thread::scope(|scope| drop(scope.spawn(job))),
        |job| {
            vstd::thread::scope(|s| drop(Builder::new().platform().spawn_scoped(s, job).unwrap()))
        },
    ];
    makers.map(|make| {
        let mut answer = None;
        make(&mut || answer = Some(ask()));
        answer.unwrap()
    })
}

/// The policy according to the kernel, and to glibc.
fn policy() -> (c_int, c_int) {
    // SAFETY: the arguments are valid.
    unsafe {
        let (mut policy, mut parameters) = (-1, mem::zeroed());
        let result =
            libc::pthread_getschedparam(libc::pthread_self(), &mut policy, &mut parameters);
        (libc::sched_getscheduler(0), if result == 0 { policy } else { -result })
    }
}

#[test]
fn a_real_thread_can_have_explicit_scheduling() {
    let explicit = || {
        let mut seen = None;
        with_pthread(&mut || seen = Some(policy()), libc::PTHREAD_EXPLICIT_SCHED);
        seen.unwrap()
    };
    isolated(&[], || assert_eq!(on_thread(explicit), explicit()));
}

#[test]
fn a_real_thread_inherits_the_program_s_scheduling() {
    isolated(&[], || assert_eq!(on_thread(|| on_each_kind(policy)), [policy(); 4]));
}

#[test]
fn a_real_thread_has_restartable_sequences_if_others_do() {
    #[repr(align(32))]
    struct Area(#[expect(dead_code, reason = "for the kernel")] [u8; 32]);
    fn is_registered() -> bool {
        let area = Box::into_raw(Box::new(Area([0; 32])));
        // SAFETY: the area is never freed. The kernel refuses a thread's second one.
        let result = unsafe { libc::syscall(libc::SYS_rseq, area, 32i64, 0i64, 0i64) };
        result == -1 && io::Error::last_os_error().raw_os_error() == Some(libc::EINVAL)
    }
    isolated(&[], || {
        let expected = on_each_kind(is_registered);
        assert_eq!(on_thread(|| on_each_kind(is_registered)), expected);
    });
}

#[test]
fn a_real_thread_is_named_after_its_creator_or_else_the_process() {
    fn kernel_name() -> String {
        let mut name = [0u8; 16];
        // SAFETY: a name takes at most 16 bytes.
        assert_eq!(unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) }, 0);
        CStr::from_bytes_until_nul(&name).unwrap().to_str().unwrap().to_owned()
    }
    isolated(&[], || {
        let process = fs::read_to_string("/proc/self/comm").unwrap().trim_end().to_owned();
        let name = CString::new(process.clone()).unwrap();
        // SAFETY: the name is a C string. On std, this thread's would be inherited.
        unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) };
        let named = |name: &str| Builder::new().name(name.to_owned());
        for (builder, expected) in [
            (named("creator"), "creator"),
            (named("longer than the kernel keeps"), "longer than the"),
            (Builder::new(), &process),
        ] {
            let names = builder.spawn(|| {
                change_carrier();
                on_each_kind(kernel_name)
            });
            assert_eq!(names.unwrap().join().unwrap(), [expected; 4]);
        }
    });
}

#[test]
fn a_plugin_s_thread_can_make_one_with_explicit_scheduling_through_glibc() {
    extern "C" fn make() {
        with_pthread(&mut || (), libc::PTHREAD_EXPLICIT_SCHED);
    }
    // The examples are not built for qemu.
    if !is_emulated() {
        isolated(&[], || _ = load_plugin()(1, make));
    }
}
