use std::cell::Cell;
use std::ffi::{CString, c_void};
use std::path::Path;
use std::process::Command;
use std::{env, fs, mem, thread};

use super::arch::Modes;
use super::coroutine::{Context, suspend};
use super::error::StartError;
use super::host::Host;
use super::stack::geometry::top_len;
use super::stack::guard::mode::GuardMode;
use super::stack::pool::{reserve, stack_bytes};
use super::stack::size_class::Class;
use super::stack::slot::Entry;
use super::stack::trim::trim;
use super::start::start;
use crate::sys::mapping::page_size;

thread_local!(static LOCAL: Cell<usize> = const { Cell::new(7) });

/// Keeps a running total of its messages in a thread-local, and ends at a zero.
extern "C" fn adder(_: *const (), mut message: usize) {
    while message != 0 {
        LOCAL.set(LOCAL.get() + *Box::new(message));
        // SAFETY: this is a virtual thread.
        message = unsafe { suspend(LOCAL.get()) };
    }
}

#[inline(never)]
fn step(host: &Host, context: &mut Context, message: usize) -> Option<usize> {
    // SAFETY: the context is mounted only here, and the tests resume no finished one.
    unsafe {
        host.mount(context);
        let answer = host.resume(context, message);
        host.unmount();
        answer
    }
}

/// Runs `body` in a process of its own for each kind of guard.
fn with_each_guard(body: fn(&Host)) {
    for mode in ["auto", "mprotect"] {
        test_support::isolated(&[("GUARD", mode)], || {
            let rotates = env::var("GUARD").unwrap() == "mprotect";
            match start(if rotates { GuardMode::Mprotect } else { GuardMode::Auto }, || None) {
                Err(StartError::Unsupported(why)) if why.starts_with("glibc 2.28 ") => return,
                outcome => outcome.unwrap(),
            };
            body(&Host::new(Default::default()));
        });
    }
}

fn bind(host: &Host, entry: Entry, argument: *const ()) -> Context {
    host.bind(reserve(1).unwrap(), Modes::initial(Modes::has_keys()), entry, argument)
}

fn adders(host: &Host, count: usize) -> Vec<Context> {
    (0..count).map(|_| bind(host, adder, std::ptr::null())).collect()
}

#[test]
fn thread_locals_follow_a_context_between_hosts_and_start_fresh() {
    with_each_guard(|host| {
        for _wave in 0..2 {
            let mut contexts = adders(host, 9000);
            for (index, context) in contexts.iter_mut().enumerate() {
                assert_eq!(step(host, context, index + 1), Some(index + 8));
            }
            let elsewhere = || {
                let host = Host::new(Default::default());
                for (index, context) in contexts.iter_mut().enumerate() {
                    assert_eq!(step(&host, context, 1), Some(index + 9));
                }
            };
            thread::scope(|scope| scope.spawn(elsewhere).join().unwrap());
            for mut context in contexts {
                assert_eq!(step(host, &mut context, 0), None);
                host.recycle(context);
            }
        }
        assert_eq!(LOCAL.get(), 7);
    });
}

#[test]
fn trimming_releases_only_idle_slots() {
    with_each_guard(|host| {
        for _wave in 0..2 {
            let mut contexts = adders(host, 2000);
            let mut survivor = contexts.swap_remove(1000);
            step(host, &mut survivor, 1);
            for mut context in contexts {
                step(host, &mut context, 0);
                host.recycle(context);
            }
            host.release_cache();
            let before = stack_bytes();
            assert!(trim());
            assert_eq!(stack_bytes(), before, "slots get one period of grace");
            test_support::eventually("all is trimmed", || !trim());
            assert!(stack_bytes() <= 2 * top_len());
            assert_eq!(step(host, &mut survivor, 1), Some(9));
        }
    });
}

#[test]
fn a_class_holds_its_size() {
    with_each_guard(|_| {
        let room = |size| Some(Class::holding(size)?.stride() - page_size() - top_len());
        let pages = |count: usize| count * page_size();
        let least = if cfg!(target_arch = "aarch64") { 128 << 10 } else { 64 << 10 };
        assert_eq!([0, 1, least, 2 << 20].map(room), [least, least, least, 2 << 20].map(Some));
        assert!((600..616).all(|count| room(pages(count) - 1) == Some(pages(count))));
        assert_eq!([616, 600].map(pages).map(room), [1024, 600].map(pages).map(Some));
        assert_eq!(room(usize::MAX), None);
    });
}

/// Builds and loads a library whose function counts up from 42 in a thread-local.
fn load_counter(folder: &Path, name: &str, model: &str) -> (*mut c_void, extern "C" fn() -> usize) {
    let (source, library) = (folder.join("a.cpp"), folder.join(name));
    let text = "static thread_local long n = 41; extern \"C\" long next() { return ++n; }";
    fs::write(&source, text).unwrap();
    let mut compile = Command::new(env::var("TEST_SUPPORT_CXX").unwrap_or("c++".to_owned()));
    compile.args(["-shared", "-fPIC", &format!("-ftls-model={model}"), "-o"]);
    test_support::run(compile.arg(&library).arg(&source)).assert_success();
    // SAFETY: the library has no constructors, and that is the function's type.
    unsafe {
        let handle = libc::dlopen(c_path(&library).as_ptr(), libc::RTLD_NOW);
        assert!(!handle.is_null());
        (handle, mem::transmute_copy(&libc::dlsym(handle, c"next".as_ptr())))
    }
}

fn c_path(path: &Path) -> CString {
    CString::new(path.as_os_str().as_encoded_bytes()).unwrap()
}

/// Runs a thread that calls `next` once, and returns the answer.
fn first_count(host: &Host, next: extern "C" fn() -> usize) -> usize {
    extern "C" fn call(next: *const (), _: usize) {
        // SAFETY: this is a virtual thread, which was bound with such a function.
        unsafe { suspend(mem::transmute::<*const (), extern "C" fn() -> usize>(next)()) };
    }
    let mut context = bind(host, call, next as *const ());
    let count = step(host, &mut context, 0).unwrap();
    assert_eq!(step(host, &mut context, 0), None);
    host.recycle(context);
    count
}

#[test]
fn threads_that_use_late_libraries_end_without_the_loader_s_lock() {
    with_each_guard(|host| {
        let folder = tempfile::tempdir().unwrap();
        let load = |name, model| load_counter(folder.path(), name, model);
        // One that has come and gone leaves its values in the surplus.
        let (gone, next) = load("gone.so", "initial-exec");
        assert_eq!([(); 3].map(|()| first_count(host, next)), [42; 3]);
        let counters = [load("a.so", "initial-exec").1, load("b.so", "global-dynamic").1];
        let (last, next) = load("last.so", "initial-exec");
        assert_eq!(first_count(host, next), 42);
        // SAFETY: nothing of theirs is in use.
        assert_eq!([gone, last].map(|handle| unsafe { libc::dlclose(handle) }), [0; 2]);
        let count = || assert_eq!(counters.map(|next| first_count(host, next)), [42; 2]);
        (0..2).for_each(|_| count());

        // The loader holds its locks while it waits to read a library from a pipe.
        let pipe = folder.path().join("pipe");
        let name = c_path(&pipe);
        // SAFETY: the name is a C string.
        assert_eq!(unsafe { libc::mkfifo(name.as_ptr(), 0o600) }, 0);
        thread::scope(|scope| {
            // SAFETY: the file turns out to be empty.
            let load = || unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW) }.is_null();
            scope.spawn(move || assert!(load()));
            let _writer = fs::File::options().write(true).open(&pipe).unwrap();
            (0..1000).for_each(|_| count());
        });
    });
}
