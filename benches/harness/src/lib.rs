//! What every measured Rust program shares. The Go and Java programs follow the same protocol.
//!
//! A program is called as `PROGRAM WORKLOAD [threads=N] [size=N] [ms=N] [cores=N]`, and prints one
//! line of `key=number` pairs. Each of its `threads` carries the numbers `1..=repeats` through the
//! thing measured, so the runner knows the `sum` that must come out. A server prints its `port`.

pub mod probe;

use std::hint::black_box;
use std::task::Poll;
use std::time::{Duration, Instant};
use std::{env, fs, future, mem, process};

/// More platform threads than this could use up the machine's process ids.
pub const MAX_PLATFORM_THREADS: usize = 4_500;
/// The timeout of the timed calls, which no run reaches.
pub const NEVER: Duration = Duration::from_secs(600);
/// Where every server and socket binds.
pub const LOOPBACK: &str = "127.0.0.1:0";
/// The children of each inner thread of a spawn tree.
pub const FAN_OUT: usize = 10;
/// A reader-writer lock is written once in this many uses.
pub const WRITE_EVERY: u64 = 16;
/// What a service asks its database, and over how many connections.
pub const SQUARE: &str = "SELECT $1 * $1";
pub const POOL_SIZE: u32 = 10;
/// The variable that says how to reach that database.
pub const DATABASE: &str = "TEST_POSTGRES";
/// The most that the repeats grow from one call to the next.
const MAX_GROWTH: f64 = 30.0;

/// The arguments of one measurement.
#[derive(Clone, Copy)]
pub struct Job {
    pub workload: &'static str,
    pub threads: usize,
    /// The workload's own parameter: a capacity, a number of bytes or of milliseconds.
    pub size: usize,
    /// How long the measured run should take. With zero, the work is done once.
    pub budget: Duration,
    pub cores: usize,
}

impl Job {
    /// In a process that was started as the [`probe`], does that work and exits.
    pub fn from_args() -> Job {
        let mut args = env::args().skip(1);
        let workload = args.next().unwrap_or_else(|| usage("no workload")).leak();
        if workload == "probe" {
            probe::main(&args.collect::<Vec<_>>()).unwrap_or_else(|| usage("bad probe"));
            process::exit(0);
        }
        let mut job =
            Job { workload, threads: 1, size: 0, budget: Duration::from_secs(1), cores: 1 };
        for arg in args {
            match arg.split_once('=').map(|(key, value)| (key, value.parse())) {
                Some(("threads", Ok(value))) => job.threads = value,
                Some(("size", Ok(value))) => job.size = value,
                Some(("ms", Ok(value))) => job.budget = Duration::from_millis(value as u64),
                Some(("cores", Ok(value))) => job.cores = value,
                _ => usage(&format!("bad argument `{arg}`")),
            }
        }
        job
    }

    /// Calls `work` with more and more repeats, until one call about fills the budget, and reports
    /// that call. The earlier ones are the warm-up. A call counts only if it was sized to fill the
    /// budget, so that a hiccup in a short one cannot pass for the result.
    pub fn measure(self, mut work: impl FnMut(Job, u64) -> u64) {
        let (mut repeats, mut sized) = (1, self.budget.is_zero());
        loop {
            let start = Instant::now();
            let sum = work(self, repeats);
            let elapsed = start.elapsed();
            if sized && elapsed >= self.budget.mul_f64(0.6) {
                return report(repeats, sum, elapsed, &[]);
            }
            let growth = self.budget.div_duration_f64(elapsed);
            sized = growth <= MAX_GROWTH;
            repeats = (repeats as f64 * growth.min(MAX_GROWTH)).ceil() as u64;
        }
    }

    /// Like `measure`, after one call that does not count.
    pub fn measure_again(self, mut work: impl FnMut(Job, u64) -> u64) {
        work(self, 1);
        self.measure(work);
    }

    /// For the workloads whose `size` is in milliseconds.
    pub fn size_as_time(self) -> Duration {
        Duration::from_millis(self.size as u64)
    }

    /// For a workload that this program does not have.
    pub fn unknown(self) -> ! {
        usage(&format!("unknown workload `{}`", self.workload))
    }

    /// For a program that would run this job on platform threads.
    pub fn limit_platform_threads(self) -> Job {
        if self.threads > MAX_PLATFORM_THREADS {
            usage(&format!("more than {MAX_PLATFORM_THREADS} platform threads"));
        }
        self
    }
}

fn usage(problem: &str) -> ! {
    eprintln!("{problem}\narguments: WORKLOAD [threads=N] [size=N] [ms=N] [cores=N]");
    process::exit(2)
}

/// Prints the line that the runner reads.
pub fn report(repeats: u64, sum: u64, elapsed: Duration, more: &[(&str, u64)]) {
    let more: String = more.iter().map(|(key, value)| format!(" {key}={value}")).collect();
    println!("repeats={repeats} sum={sum} ns={}{more}", elapsed.as_nanos());
}

pub fn database() -> String {
    env::var(DATABASE).unwrap_or_else(|_| usage(&format!("{DATABASE} is not set")))
}

/// Tells the runner where a server listens.
pub fn report_port(address: std::io::Result<std::net::SocketAddr>) {
    println!("port={}", address.unwrap().port());
}

/// The time and the memory that something takes to build.
pub struct Growth {
    bytes: u64,
    start: Instant,
}

impl Growth {
    pub fn start() -> Growth {
        Growth { bytes: memory(), start: Instant::now() }
    }

    pub fn stop(self) -> (Duration, u64) {
        (self.start.elapsed(), memory().saturating_sub(self.bytes))
    }
}

fn memory() -> u64 {
    footprint("self").0
}

/// The numbers that the kernel gives under these names for a process.
fn status<const N: usize>(process: &str, names: [&str; N]) -> [u64; N] {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
    let number = |name| {
        status
            .lines()
            .find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
    };
    names.map(|name| number(name).unwrap_or(0))
}

/// A process's resident bytes with its page tables, and its OS threads.
pub fn footprint(process: &str) -> (u64, u64) {
    let [resident, tables, threads] = status(process, ["VmRSS:", "VmPTE:", "Threads:"]);
    ((resident + tables) * 1024, threads)
}

/// The most bytes that this process has had resident.
pub fn peak_memory() -> u64 {
    status("self", ["VmHWM:"])[0] * 1024
}

/// How often the process's OS threads have gone to sleep, each of which takes a wake-up to end.
pub fn wake_ups() -> u64 {
    // SAFETY: zeros are a valid `rusage`, and the call writes only to that.
    let usage = unsafe {
        let mut usage = mem::zeroed();
        assert_eq!(libc::getrusage(libc::RUSAGE_SELF, &mut usage), 0);
        usage
    };
    usage.ru_nvcsw as u64
}

fn nanos(time: Duration) -> u64 {
    time.as_nanos() as u64
}

fn percentile(times: &mut [Duration], percent: usize) -> u64 {
    nanos(*times.select_nth_unstable((times.len() * percent).div_ceil(100) - 1).1)
}

/// The 99th percentile, in nanoseconds.
pub fn p99(mut times: Vec<Duration>) -> u64 {
    percentile(&mut times, 99)
}

fn churn(steps: u64) -> u64 {
    let mut state = 1_u64;
    for _ in 0..steps {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
    }
    state
}

/// The computing of the `busy-echo` server: the first byte says how much, the second gets the answer.
pub fn compute(message: &mut [u8]) {
    message[1] = churn(u64::from(message[0]) * 256) as u8;
}

/// An amount of computing. It reads no clock, so waiting for a core does not shorten it.
#[derive(Clone, Copy)]
pub struct Effort {
    steps: u64,
}

impl Effort {
    /// As much as takes `time` on a core of its own.
    pub fn lasting(time: Duration) -> Effort {
        let sample = Effort { steps: 50_000 };
        let timed = |_| {
            let begin = Instant::now();
            sample.spend();
            begin.elapsed()
        };
        let fastest = (0..20).map(timed).min().unwrap();
        Effort { steps: (sample.steps as f64 * time.div_duration_f64(fastest)) as u64 }
    }

    pub fn spend(self) {
        black_box(churn(black_box(self.steps)));
    }
}

/// A future that wakes itself `pauses` times before it gives `number`.
pub fn ready_after(mut pauses: usize, number: u64) -> impl Future<Output = u64> {
    future::poll_fn(move |context| {
        let Some(fewer) = pauses.checked_sub(1) else { return Poll::Ready(black_box(number)) };
        pauses = fewer;
        context.waker().wake_by_ref();
        Poll::Pending
    })
}

/// Writes `number` at the front of a message.
pub fn stamp(message: &mut [u8], number: u64) {
    message[..8].copy_from_slice(&number.to_le_bytes());
}

/// The number at the front of a message.
pub fn stamp_of(message: &[u8]) -> u64 {
    u64::from_le_bytes(*message.first_chunk().unwrap())
}
