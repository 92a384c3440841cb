//! Two ways to hold a carrier: a sleep that vstd cannot see, and a long computation.
//!
//! Run it with `VSTD_TRACE_PINNED=short`, or with `VSTD_RECORD=trace.json`.

use vstd::time::Duration;
use vstd::{hint, io, runtime, thread};

/// Stands for a library that has not been ported.
#[inline(never)]
fn query_database() -> u64 {
    std::thread::sleep(Duration::from_millis(100));
    hint::black_box(42)
}

#[inline(never)]
fn checksum(rounds: u64) -> u64 {
    (0..rounds).fold(0, |sum: u64, round| hint::black_box(sum.rotate_left(5) ^ round))
}

fn main() -> io::Result<()> {
    let rounds = if cfg!(debug_assertions) { 20_000_000 } else { 300_000_000 };
    let named = |name: String| thread::Builder::new().name(name);
    let mut threads = vec![named("audit".to_owned()).spawn(move || checksum(rounds))?];
    for number in 0..3 {
        threads.push(named(format!("request-{number}")).spawn(query_database)?);
    }
    for thread in threads {
        thread.join().unwrap();
    }
    println!("{}", runtime::stats());
    Ok(())
}
