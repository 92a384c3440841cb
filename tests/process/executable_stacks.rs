//! Stacks are executable exactly when `PT_GNU_STACK` asks for it.

use std::path::Path;
use std::process::Command;
use std::{env, fs, hint, ptr};

use tempfile::TempPath;
use test_support::{is_emulated, isolated};
use vstd::sync::Barrier;
use vstd::thread::{self, Builder};

use crate::libraries::{Library, compile};
use crate::support::{Crowd, change_carrier, on_thread};

fn build_library() -> TempPath {
    compile(include_str!("nested.c"), &["-xc", "-Wl,-z,execstack"])
}

fn stack_is_executable() -> bool {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let here = ptr::from_ref(hint::black_box(&maps)).addr();
    let access = maps.lines().find_map(|line| {
        let mut fields = line.split([' ', '-']);
        let [start, end] = [(); 2].map(|()| usize::from_str_radix(fields.next().unwrap(), 16));
        (start.unwrap()..end.unwrap()).contains(&here).then(|| fields.next().unwrap())
    });
    access.unwrap() == "rwxp"
}

/// Newer versions of glibc refuse to load the library, and then no stack may be executable.
fn check(library: &Result<Library, String>) {
    extern "C" fn pause() {
        thread::yield_now();
    }
    match library {
        Ok(library) => {
            // SAFETY: as declared in the library.
            let add: extern "C" fn(i64, i64, extern "C" fn()) -> i64 =
                unsafe { library.function(c"add_after") };
            assert_eq!(add(40, 2, pause), 42);
        }
        Err(error) => assert!(error.contains("executable stack"), "{error}"),
    }
    // Only now, since vstd learns of a `dlopen` when a stack first runs code.
    assert_eq!(stack_is_executable(), library.is_ok());
}

fn check_new_threads(library: &Result<Library, String>) {
    thread::scope(|scope| {
        for size in [128 << 10, 2 << 20, 9 << 20].repeat(10) {
            Builder::new().stack_size(size).spawn_scoped(scope, || check(library)).unwrap();
        }
    });
}

/// qemu has its own ideas of what is executable.
fn with_each_guard(vars: &[(&str, &str)], body: fn()) {
    if !is_emulated() {
        for guard in ["auto", "mprotect"] {
            isolated(&[vars, &[("VSTD_STACK_GUARD", guard)]].concat(), body);
        }
    }
}

#[test]
fn stacks_are_not_executable_unless_something_asks() {
    with_each_guard(&[], || {
        assert!(!on_thread(stack_is_executable));
        Library::open(&Library::build("global-dynamic")).unwrap();
        assert!(!on_thread(stack_is_executable));
    });
}

#[test]
fn nested_functions_work_in_a_preloaded_library() {
    let built = env::var_os("NESTED").is_none().then(build_library);
    let path = built.as_ref().map_or("", |path| path.to_str().unwrap());
    with_each_guard(&[("LD_PRELOAD", path), ("NESTED", path)], || {
        check_new_threads(&Library::open(Path::new(&env::var_os("NESTED").unwrap())));
    });
}

#[test]
fn a_library_loaded_later_makes_old_idle_and_new_stacks_executable() {
    with_each_guard(&[], || {
        let (path, gate, library) = (build_library(), Barrier::new(6), std::sync::OnceLock::new());
        drop(Crowd::of(20, Builder::new));
        thread::scope(|scope| {
            for _ in 0..5 {
                scope.spawn(|| {
                    gate.wait();
                    gate.wait();
                    check(library.wait());
                });
            }
            scope.spawn(|| {
                gate.wait();
                library.get_or_init(|| Library::open(&path));
                gate.wait();
                check(library.wait());
                change_carrier();
                check(library.wait());
            });
        });
        check_new_threads(library.wait());
    });
}

/// Does to an ELF file what linking with `-z execstack` would have.
fn ask_for_an_executable_stack(elf: &mut [u8]) {
    let start = usize::from_ne_bytes(elf[32..40].try_into().unwrap());
    let mut headers = elf[start..].chunks_mut(size_of::<libc::Elf64_Phdr>());
    let header = headers.find(|it| it.starts_with(&libc::PT_GNU_STACK.to_ne_bytes())).unwrap();
    header[4] |= libc::PF_X as u8;
}

#[test]
fn nested_functions_work_in_a_program_that_asks_for_it() {
    if is_emulated() {
        return;
    }
    isolated(&[], || {
        if env::var_os("ASKED").is_some() {
            assert!(on_thread(stack_is_executable));
            return check_new_threads(&Library::open(&build_library()));
        }
        let (program, folder) = (env::args_os().next().unwrap(), tempfile::tempdir().unwrap());
        let (copy, mut elf) = (folder.path().join("copy"), fs::read(&program).unwrap());
        ask_for_an_executable_stack(&mut elf);
        fs::write(&copy, elf).unwrap();
        fs::set_permissions(&copy, fs::metadata(&program).unwrap().permissions()).unwrap();
        let again = test_support::this_test_again();
        let words = [again.get_program()].into_iter().chain(again.get_args());
        let mut words = words.map(|word| if word == program { copy.as_os_str() } else { word });
        let mut command = Command::new(words.next().unwrap());
        test_support::run(command.args(words).env("ASKED", "1")).assert_success();
    });
}
