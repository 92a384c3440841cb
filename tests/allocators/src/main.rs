//! Checks mimalloc and jemalloc as the global allocator, plain and in `PerCarrier`.
//!
//! Runs itself once for each, and prints the bytes that a parked thread costs.

use vstd::alloc::{GlobalAlloc, Layout, PerCarrier, System};
use vstd::ffi::{CStr, c_char};
use vstd::process::Command;
use vstd::sync::{Barrier, mpsc};
use vstd::time::Duration;
use vstd::{env, fs, process, thread};

use mimalloc::MiMalloc;
use tikv_jemallocator::Jemalloc;

/// Each with the number of threads to measure.
const ALLOCATORS: [(&str, &(dyn GlobalAlloc + Sync), usize); 6] = [
    ("system", &System, 50_000),
    ("PerCarrier(system)", &PerCarrier(System), 50_000),
    ("PerCarrier(mimalloc)", &PerCarrier(MiMalloc), 50_000),
    ("PerCarrier(jemalloc)", &PerCarrier(Jemalloc), 50_000),
    ("mimalloc", &MiMalloc, 2000),
    ("jemalloc", &Jemalloc, 2000),
];

/// The entry that `ALLOCATOR` names, found without allocating.
fn chosen() -> Option<(&'static str, &'static (dyn GlobalAlloc + Sync), usize)> {
    unsafe extern "C" {
        fn getenv(name: *const c_char) -> *const c_char;
    }
    // SAFETY: this program never changes its environment.
    let name = unsafe { CStr::from_ptr(getenv(c"ALLOCATOR".as_ptr()).as_ref()?) };
    ALLOCATORS.into_iter().find(|entry| entry.0.as_bytes() == name.to_bytes())
}

struct Chosen;

fn allocator() -> &'static (dyn GlobalAlloc + Sync) {
    chosen().map_or(&System, |entry| entry.1)
}

// SAFETY: every call goes to the same allocator.
unsafe impl GlobalAlloc for Chosen {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { allocator().alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { allocator().alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { allocator().realloc(pointer, layout, size) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { allocator().dealloc(pointer, layout) }
    }
}

#[global_allocator]
static GLOBAL: Chosen = Chosen;

fn main() {
    if let Some((_, _, threads)) = chosen() {
        std::thread::spawn(|| {
            thread::sleep(Duration::from_secs(120));
            eprintln!("HANG");
            process::abort();
        });
        println!("{}", bytes_per_parked_thread(threads));
        return (0..20).for_each(|_| pass_buffers_around());
    }
    let costs = ALLOCATORS.map(|(name, ..)| {
        let output =
            Command::new(env::current_exe().unwrap()).env("ALLOCATOR", name).output().unwrap();
        assert!(output.status.success(), "{name}: {output:?}");
        let bytes: usize = String::from_utf8(output.stdout).unwrap().trim().parse().unwrap();
        println!("{name:<22} {bytes:>7} bytes per parked thread");
        (name, bytes)
    });
    for (name, bytes) in costs.into_iter().filter(|(name, _)| name.starts_with("PerCarrier")) {
        assert!(bytes <= costs[0].1 + 1000, "{name} costs over 1 KB more than the system's");
    }
}

fn bytes_per_parked_thread(count: usize) -> usize {
    assert!(thread::spawn(thread::is_virtual).join().unwrap());
    let (before, barrier) = (memory_used(), Barrier::new(count + 1));
    thread::scope(|scope| {
        for _ in 0..count {
            scope.spawn(|| {
                for size in [16, 100, 1000, 5000] {
                    drop(vstd::hint::black_box(vec![1u8; size]));
                }
                barrier.wait();
                barrier.wait();
            });
        }
        barrier.wait();
        let grown = memory_used() - before;
        barrier.wait();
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
