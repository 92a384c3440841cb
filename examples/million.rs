//! Parks a million threads at once, and shows what they cost.
//!
//! ```text
//! cargo run --release --example million [count] [stack size in KiB]
//! ```

use vstd::process::ExitCode;
use vstd::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use vstd::time::{Duration, Instant};
use vstd::{env, fs, thread};

static STARTED: AtomicUsize = AtomicUsize::new(0);
static RELEASED: AtomicBool = AtomicBool::new(false);

fn main() -> ExitCode {
    let numbers: Result<Vec<usize>, _> = env::args().skip(1).map(|word| word.parse()).collect();
    let outcome = match numbers.as_deref() {
        Ok([]) => run(1_000_000, None),
        Ok(&[count]) if count > 0 => run(count, None),
        Ok(&[count, kib]) if count > 0 => run(count, Some(kib.saturating_mul(1024))),
        _ => Err("usage: million [count] [stack size in KiB]".to_owned()),
    };
    if let Err(message) = outcome {
        eprintln!("{message}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn run(count: usize, stack_size: Option<usize>) -> Result<(), String> {
    if count > 1000 && !thread::spawn(thread::is_virtual).join().unwrap() {
        return Err("threads are OS threads here, so ask for 1000 or fewer".to_owned());
    }
    let baseline = memory_used();
    let grown = || memory_used().saturating_sub(baseline);
    let available = kilobytes("/proc/meminfo", "MemAvailable:").map(|kib| kib * 1024);
    let mut threads = Vec::new();

    while threads.len() < count {
        let batch = count.div_ceil(10).min(count - threads.len()).min(100_000);
        let start = Instant::now();
        for _ in 0..batch {
            let failure = |error| format!("thread {} failed to start: {error}", threads.len() + 1);
            threads.push(spawn_parked(stack_size).map_err(failure)?);
        }
        while STARTED.load(SeqCst) < threads.len() {
            thread::sleep(Duration::from_micros(100));
        }
        let each = start.elapsed().as_secs_f64() * 1e6 / batch as f64;
        let (parked, bytes) = (threads.len(), grown());
        println!(
            "{parked:>9} parked  {each:5.1} µs each  {:>6} MB  {:>6} bytes each",
            bytes / 1_000_000,
            bytes / parked
        );
        // A small sample overstates the cost, since it includes the runtime's own.
        if parked >= 10_000
            && let Some(fit) = available.and_then(|available| available.checked_div(bytes / parked))
            && fit < count
        {
            return Err(format!("there is memory for about {fit} threads; pass a smaller count"));
        }
    }

    let (start, peak) = (Instant::now(), grown());
    RELEASED.store(true, SeqCst);
    threads.iter().for_each(|handle| handle.thread().unpark());
    threads.into_iter().for_each(|handle| handle.join().unwrap());
    println!("woken and joined in {:.2?}", start.elapsed());

    let start = Instant::now();
    while grown() > peak / 100 + 2_000_000 && start.elapsed() < Duration::from_secs(20) {
        thread::sleep(Duration::from_millis(100));
    }
    println!("{} MB still held after {:.1?}", grown() / 1_000_000, start.elapsed());
    Ok(())
}

fn spawn_parked(stack_size: Option<usize>) -> vstd::io::Result<thread::JoinHandle<()>> {
    let builder = stack_size
        .map_or_else(thread::Builder::new, |size| thread::Builder::new().stack_size(size));
    builder.spawn(|| {
        STARTED.fetch_add(1, SeqCst);
        while !RELEASED.load(SeqCst) {
            thread::park();
        }
    })
}

/// Resident memory and page tables, or zero where there is no `/proc`.
fn memory_used() -> usize {
    let bytes = |field| kilobytes("/proc/self/status", field).unwrap_or(0) * 1024;
    bytes("VmRSS:") + bytes("VmPTE:")
}

fn kilobytes(file: &str, field: &str) -> Option<usize> {
    fs::read_to_string(file).ok()?.split_once(field)?.1.split_whitespace().next()?.parse().ok()
}
