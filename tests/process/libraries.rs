//! Libraries that are loaded while virtual threads run, and libc's own lookups.

use std::ffi::{CStr, CString, c_void};
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{env, mem};

use tempfile::{NamedTempFile, TempPath};
use test_support::{eventually, isolated, within_deadline};
use vstd::net::ToSocketAddrs;
use vstd::thread;

use crate::support::{change_carrier, on_thread};

/// Makes a shared library of `source`, which is C++ unless `flags` say otherwise.
pub fn compile(source: &str, flags: &[&str]) -> TempPath {
    let mut file = NamedTempFile::with_suffix(".cpp").unwrap();
    file.write_all(source.as_bytes()).unwrap();
    let library = NamedTempFile::with_suffix(".so").unwrap().into_temp_path();
    let mut compile = Command::new(env::var("TEST_SUPPORT_CXX").unwrap_or("c++".to_owned()));
    compile.args(["-shared", "-fPIC"]).args(flags).arg("-o");
    test_support::run(compile.arg(&library).arg(file.path())).assert_success();
    library
}

pub struct Library(usize);

impl Library {
    pub fn build(tls_model: &str) -> TempPath {
        compile(include_str!("library.cpp"), &[&format!("-ftls-model={tls_model}")])
    }

    pub fn open(path: &Path) -> Result<Self, String> {
        let path = CString::new(path.as_os_str().as_encoded_bytes()).unwrap();
        // SAFETY: the tests' libraries can be loaded at any time.
        unsafe {
            let handle = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_GLOBAL);
            if handle.is_null() {
                return Err(CStr::from_ptr(libc::dlerror()).to_string_lossy().into_owned());
            }
            Ok(Self(handle as usize))
        }
    }

    fn load(tls_model: &str) -> Self {
        Self::open(&Self::build(tls_model)).unwrap()
    }

    /// Nothing of the library's may be in use.
    pub unsafe fn close(self) {
        // SAFETY: the caller's promise.
        assert_eq!(unsafe { libc::dlclose(self.0 as *mut c_void) }, 0);
    }

    /// `F` must be the function's type.
    pub unsafe fn function<F>(&self, name: &CStr) -> F {
        // SAFETY: the caller's promise.
        unsafe { mem::transmute_copy(&libc::dlsym(self.0 as *mut c_void, name.as_ptr())) }
    }

    pub fn assert_counts_from_its_initial_value(&self) {
        // SAFETY: as declared in the library.
        let next: extern "C" fn() -> i64 = unsafe { self.function(c"next_count") };
        assert_eq!(next(), 42);
        thread::sleep(Duration::from_millis(1));
        assert_eq!(next(), 43);
    }
}

fn with_each_tls_model(body: fn(&str)) {
    for model in ["initial-exec", "global-dynamic"] {
        isolated(&[("TLS_MODEL", model)], || body(&env::var("TLS_MODEL").unwrap()));
    }
}

#[test]
fn a_library_s_thread_locals_reach_old_new_and_reused_threads() {
    with_each_tls_model(|model| {
        let (library, started) = (OnceLock::<Library>::new(), AtomicUsize::new(0));
        thread::scope(|scope| {
            for _ in 0..100 {
                scope.spawn(|| {
                    started.fetch_add(1, SeqCst);
                    while library.get().is_none() {
                        thread::sleep(Duration::from_millis(5));
                    }
                    library.wait().assert_counts_from_its_initial_value();
                });
            }
            eventually("all have started", || started.load(SeqCst) == 100);
            on_thread(|| {
                library.get_or_init(|| Library::load(model)).assert_counts_from_its_initial_value()
            });
        });
        thread::scope(|scope| {
            for _ in 0..300 {
                scope.spawn(|| library.wait().assert_counts_from_its_initial_value());
            }
        });
    });
}

#[test]
fn a_library_loaded_before_the_first_spawn_works_and_can_be_replaced() {
    with_each_tls_model(|model| {
        for _ in 0..2 {
            let library = Library::load(model);
            (0..20).for_each(|_| on_thread(|| library.assert_counts_from_its_initial_value()));
            // SAFETY: nothing of the library's is in use.
            on_thread(|| unsafe { library.close() });
        }
    });
}

#[test]
fn cpp_destructors_and_exceptions_belong_to_the_virtual_thread() {
    static FAREWELLS: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn farewell() {
        thread::sleep(Duration::from_millis(1));
        FAREWELLS.fetch_add(1, SeqCst);
    }
    extern "C" fn pause() {
        change_carrier();
    }
    isolated(&[], || {
        let library = Library::load("global-dynamic");
        // SAFETY: as declared in the library.
        let (at_exit, rethrow): (
            extern "C" fn(extern "C" fn()),
            extern "C" fn(i64, extern "C" fn()) -> i64,
        ) = unsafe { (library.function(c"at_thread_exit"), library.function(c"rethrow_after")) };
        let spawn = |value| {
            thread::spawn(move || {
                at_exit(farewell);
                assert_eq!(rethrow(value, pause), value);
            })
        };
        for round in 1..=2 {
            let threads: Vec<_> = (0..10).map(spawn).collect();
            threads.into_iter().for_each(|thread| thread.join().unwrap());
            assert_eq!(FAREWELLS.load(SeqCst), round * 10);
        }
    });
}

#[test]
fn many_threads_look_up_a_name_at_once() {
    let look_up = |port| {
        for _ in 0..5 {
            let found: Vec<_> = ("localhost", port).to_socket_addrs().unwrap().collect();
            assert!(!found.is_empty());
            assert!(found.iter().all(|at| at.ip().is_loopback() && at.port() == port));
            thread::yield_now();
        }
    };
    within_deadline(|| {
        thread::scope(|scope| (1..=100).for_each(|port| drop(scope.spawn(move || look_up(port)))));
    });
}

#[test]
fn each_thread_has_its_own_resolver_state() {
    unsafe extern "C" {
        safe fn __res_state() -> usize;
    }
    within_deadline(|| {
        on_thread(|| {
            let own = __res_state();
            assert_ne!(own, on_thread(|| __res_state()));
            change_carrier();
            assert_eq!(own, __res_state());
        });
    });
}
