//! Each binary has a different global allocator. They are separate programs because an allocator's
//! thread-locals cost memory in every thread merely by being linked.

use vstd::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use vstd::sync::mpsc;
use vstd::time::Duration;
use vstd::{fs, thread};

/// Prints the bytes that each of `threads` parked threads costs, and exercises the allocator.
pub fn run(threads: usize) {
    println!("{}", bytes_per_parked_thread(threads));
    (0..20).for_each(|_| pass_buffers_around());
}

fn bytes_per_parked_thread(count: usize) -> usize {
    assert!(thread::spawn(thread::is_virtual).join().unwrap());
    let before = memory_used();
    let (started, released) = (AtomicUsize::new(0), AtomicBool::new(false));
    let allocate_and_park = || {
        for size in [16, 100, 1000, 5000] {
            drop(vstd::hint::black_box(vec![1u8; size]));
        }
        started.fetch_add(1, SeqCst);
        while !released.load(SeqCst) {
            thread::park();
        }
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..count).map(|_| scope.spawn(allocate_and_park)).collect();
        while started.load(SeqCst) < count {
            thread::sleep(Duration::from_millis(1));
        }
        let grown = memory_used() - before;
        released.store(true, SeqCst);
        threads.iter().for_each(|handle| handle.thread().unpark());
        grown / count
    })
}

/// Memory is allocated, grown and freed by different threads, some of which have ended by then.
fn pass_buffers_around() {
    let (sender, receiver) = mpsc::channel::<(u8, Vec<u8>)>();
    let checker = thread::spawn(move || {
        receiver.iter().inspect(|(fill, bytes)| assert!(bytes.iter().all(|b| b == fill))).count()
    });
    for fill in 0..=255 {
        let sender = sender.clone();
        thread::spawn(move || {
            for size in [1, 24, 300, 4000, 70_000] {
                let mut bytes = vec![0; size];
                assert!(bytes.iter().all(|&byte| byte == 0));
                bytes.fill(fill);
                thread::sleep(Duration::from_micros(50));
                bytes.resize(size * 2, fill);
                sender.send((fill, bytes)).unwrap();
            }
        });
    }
    drop(sender);
    assert_eq!(checker.join().unwrap(), 256 * 5);
}

fn memory_used() -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let kilobytes = |field| -> usize {
        status.split_once(field).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    };
    (kilobytes("RssAnon:") + kilobytes("VmPTE:")) * 1024
}
