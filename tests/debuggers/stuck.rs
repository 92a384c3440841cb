//! Threads in each state, to try debug/vstd_gdb.py on. It prints its id, and ends with its input.

use vstd::hint::black_box;
use vstd::io::{self, Read};
use vstd::sync::atomic::{AtomicBool, Ordering::SeqCst};
use vstd::sync::mpsc;
use vstd::{process, runtime, thread};

static IS_KEPT: AtomicBool = AtomicBool::new(false);

#[inline(never)]
fn wait_for_orders(orders: &mpsc::Receiver<u32>) {
    black_box(orders.recv().ok());
}

#[inline(never)]
fn run_the_shop(orders: mpsc::Receiver<u32>) {
    wait_for_orders(&orders);
    black_box(());
}

#[inline(never)]
fn keep_the_carrier() {
    // Once one has not had its turn by then, it never will.
    while named("apprentice").spawn(|| ()).unwrap().is_finished() {}
    IS_KEPT.store(true, SeqCst);
    loop {
        black_box(());
    }
}

fn named(name: &str) -> thread::Builder {
    thread::Builder::new().name(name.to_owned())
}

fn main() -> io::Result<()> {
    runtime::Builder::new().parallelism(1).max_carriers(1).start()?;
    let wait_until = |condition: fn(runtime::diagnostics::Stats) -> bool| {
        while !condition(runtime::stats()) {
            thread::yield_now();
        }
    };
    named("gone").spawn(|| ())?.join().unwrap();
    let (_customer, orders) = mpsc::channel();
    named("shop").spawn(|| run_the_shop(orders))?;
    named("\x1b[2J\"sign\"").spawn(thread::park)?;
    let dozer = named("dozer").spawn(thread::park)?;
    (0..1000).for_each(|_| _ = thread::spawn(thread::park));
    wait_until(|stats| stats.parked == 1003);

    named("hog").spawn(keep_the_carrier)?;
    wait_until(|_| IS_KEPT.load(SeqCst));
    dozer.thread().unpark();
    named("latecomer").spawn(|| ())?;
    println!("{}", process::id());
    io::stdin().read_to_end(&mut Vec::new()).map(drop)
}
