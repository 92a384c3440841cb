use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Barrier, mpsc};
use std::thread::{self, Builder};

use test_support::{in_subprocess, isolated, os_threads};
use vstd::thread::is_virtual;

use crate::{VIRTUAL, expects_virtual, off_and_on};

#[test]
fn a_thread_is_virtual_and_is_stds_in_every_other_way() {
    const NAME: &str = "a name that is longer than the kernel's";
    static DROPS: AtomicUsize = AtomicUsize::new(0);
    struct Counted;
    impl Drop for Counted {
        fn drop(&mut self) {
            DROPS.fetch_add(1, SeqCst);
        }
    }
    thread_local!(static LOCAL: Cell<Option<Counted>> = const { Cell::new(None) });
    off_and_on(|| {
        let body = || {
            LOCAL.set(Some(Counted));
            thread::park();
            assert_eq!(vstd::thread::current().name(), Some(NAME));
            (is_virtual(), thread::current())
        };
        let handle = Builder::new().name(NAME.into()).spawn(body).unwrap();
        let id = handle.thread().id();
        handle.thread().unpark();
        let (was_virtual, own) = handle.join().unwrap();
        assert_eq!((was_virtual, own.id(), own.name()), (expects_virtual(), id, Some(NAME)));
        assert_eq!(DROPS.load(SeqCst), 1);
        assert!(thread::spawn(|| panic!("on purpose")).join().is_err());
        assert!(
            !vstd::thread::Builder::new().platform().spawn(is_virtual).unwrap().join().unwrap()
        );
    });
}

#[test]
fn a_hundred_thousand_need_few_os_threads() {
    const THREADS: usize = 100_000;
    isolated(&VIRTUAL, || {
        assert!(thread::spawn(is_virtual).join().unwrap());
        let barrier = Barrier::new(THREADS + 1);
        thread::scope(|scope| {
            for _ in 0..THREADS {
                scope.spawn(|| (barrier.wait(), barrier.wait()));
            }
            barrier.wait();
            test_support::eventually("there are few OS threads", || os_threads() < 30);
            barrier.wait();
        });
    });
}

#[test]
fn a_dump_has_the_whole_name() {
    isolated(&VIRTUAL, || {
        let (name, (tell, told)) = ("worker for the second shard", mpsc::channel());
        Builder::new().name(name.into()).spawn(move || (tell.send(()), thread::park())).unwrap();
        told.recv().unwrap();
        let dump = vstd::runtime::dump();
        assert!(dump.threads.iter().any(|it| it.identity.name.as_deref() == Some(name)), "{dump}");
    });
}

#[test]
fn an_overflow_names_its_thread() {
    fn descend(depth: usize) -> usize {
        if std::hint::black_box(depth) == usize::MAX {
            0
        } else {
            1 + std::hint::black_box(descend(depth + 1))
        }
    }
    let outcome = in_subprocess(&VIRTUAL, || {
        Builder::new().name("diver".into()).spawn(|| descend(0)).unwrap().join().unwrap();
    });
    assert!(
        outcome.stderr.contains("thread 'diver'") && outcome.stderr.contains("overflowed"),
        "{outcome:?}"
    );
}

#[test]
fn the_test_runner_captures_what_a_thread_prints() {
    if std::env::var_os("PRINTS").is_some() {
        assert!(thread::spawn(|| (println!("from the thread"), is_virtual()).1).join().unwrap());
        return;
    }
    let run = |more: &[&str]| {
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        again.args(["--exact", thread::current().name().unwrap()]).args(more);
        let outcome = test_support::run(again.envs(VIRTUAL).env("PRINTS", "1"));
        outcome.assert_success();
        outcome.stdout.contains("from the thread")
    };
    assert_eq!([run(&[]), run(&["--show-output"])], [false, true]);
}

#[test]
fn a_parked_thread_gives_back_its_dead_pages() {
    #[inline(never)]
    fn use_stack() -> usize {
        std::hint::black_box(&[std::hint::black_box(1_u8); 256 << 10]).as_ptr().addr()
    }
    isolated(&VIRTUAL, || {
        // SAFETY: the name is a C string.
        if unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"_dl_find_object".as_ptr()) }.is_null() {
            return;
        }
        let is_resident = |address: usize| {
            let (page, mut flag) = (address.next_multiple_of(64 << 10), 0);
            // SAFETY: the call writes one flag, for one page.
            assert_eq!(unsafe { libc::mincore(page as _, 1, &mut flag) }, 0);
            flag & 1 != 0
        };
        let (sender, used) = mpsc::sync_channel(0);
        let thread = thread::spawn(move || {
            let address = use_stack();
            assert!(is_resident(address));
            (0..2).for_each(|_| sender.send(address).unwrap());
        });
        let address = used.recv().unwrap();
        test_support::eventually("the page is gone", || !is_resident(address));
        used.recv().unwrap();
        thread.join().unwrap();
    });
}
