//! An echo server and thousands of its clients in one process, with a thread for each end of
//! every connection. Checks every byte, and reports what it all cost.
//!
//! `cargo run --release --example echo`

use vstd::io::{self, Read, Write};
use vstd::net::{Ipv4Addr, TcpListener, TcpStream};
use vstd::process::ExitCode;
use vstd::sync::Barrier;
use vstd::time::{Duration, Instant};
use vstd::{env, fs, runtime, thread};

const MOST_CONNECTIONS: usize = 10_000;
/// For when the runtime has had to fall back to OS threads.
const MOST_CONNECTIONS_ON_OS_THREADS: usize = 200;
const REQUESTS_PER_CONNECTION: usize = 20;
const MESSAGE_LEN: usize = 64;
/// For the standard streams, the listener and the runtime.
const RESERVED_DESCRIPTORS: usize = 32;

fn main() -> ExitCode {
    if env::args_os().len() > 1 {
        eprintln!("usage: echo  (it takes no arguments)");
        return ExitCode::from(2);
    }
    if let Err(error) = run() {
        eprintln!("echo: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn run() -> io::Result<()> {
    let info = runtime::info()?;
    let count = connection_count(info)?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let address = listener.local_addr()?;
    let mut clients = Vec::with_capacity(count);
    for _ in 0..count {
        clients.push(TcpStream::connect(address)?);
        let (stream, _) = listener.accept()?;
        thread::Builder::new().spawn(move || serve(stream))?;
    }

    // The clients meet before and after their requests, so that all are alive throughout.
    let all = &Barrier::new(count + 1);
    let (results, elapsed, os_threads, memory) = thread::scope(|scope| {
        let start_client = |(id, stream)| {
            scope.spawn(move || {
                all.wait();
                let latencies = make_requests(id, stream);
                all.wait();
                latencies
            })
        };
        let clients: Vec<_> = clients.iter().enumerate().map(start_client).collect();
        all.wait();
        let start = Instant::now();
        let os_threads = process_status("Threads");
        all.wait();
        let (elapsed, memory) = (start.elapsed(), process_status("VmHWM"));
        let results = clients.into_iter().map(|client| client.join().expect("no client panics"));
        (results.collect::<io::Result<Vec<_>>>(), elapsed, os_threads, memory)
    });

    let mut latencies = results?.concat();
    latencies.sort_unstable();
    let percentile = |percent: usize| latencies[(latencies.len() - 1) * percent / 100];
    println!("connections  {count}, served and used by {} threads", 2 * count);
    println!("requests     {}, every byte checked", latencies.len());
    println!("requests/s   {:.0}", latencies.len() as f64 / elapsed.as_secs_f64());
    println!("latency      median {:.1?}, p99 {:.1?}", percentile(50), percentile(99));
    println!("OS threads   {os_threads}");
    println!("memory       {memory}");
    match info.backend {
        Some(backend) => println!("backend      {backend}"),
        None => println!("backend      none: {info}"),
    }
    Ok(())
}

fn serve(mut stream: TcpStream) -> io::Result<()> {
    let mut buffer = [0; 4 * MESSAGE_LEN];
    loop {
        match stream.read(&mut buffer)? {
            0 => return Ok(()),
            len => stream.write_all(&buffer[..len])?,
        }
    }
}

/// Returns how long each request took.
fn make_requests(id: usize, mut stream: &TcpStream) -> io::Result<Vec<Duration>> {
    let request = |number| {
        let message = format!("{:.<MESSAGE_LEN$}", format!("request {number} of client {id}"));
        let mut answer = [0; MESSAGE_LEN];
        let start = Instant::now();
        stream.write_all(message.as_bytes())?;
        stream.read_exact(&mut answer)?;
        if answer != message.as_bytes() {
            return Err(io::Error::other(format!("a wrong answer came back for {message:?}")));
        }
        Ok(start.elapsed())
    };
    (0..REQUESTS_PER_CONNECTION).map(request).collect()
}

fn connection_count(info: &runtime::Info) -> io::Result<usize> {
    let most = match info.threads {
        runtime::Threads::Virtual => MOST_CONNECTIONS,
        _ => MOST_CONNECTIONS_ON_OS_THREADS,
    };
    // Each processor may have a ring and a share of an epoll instance. Each connection has both its ends here.
    let reserved = RESERVED_DESCRIPTORS + 2 * info.parallelism;
    let limit = raise_descriptor_limit();
    match limit.saturating_sub(reserved) / 2 {
        0 => Err(io::Error::other(format!("a limit of {limit} open files is too low"))),
        count => Ok(count.min(most)),
    }
}

/// Returns the limit that is now in force.
#[cfg(target_os = "linux")]
fn raise_descriptor_limit() -> usize {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: each call is given a live `rlimit`.
    unsafe {
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit);
        libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: limit.rlim_max, ..limit });
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit);
    }
    limit.rlim_cur.try_into().unwrap_or(usize::MAX)
}

/// Returns the lowest default of any common system.
#[cfg(not(target_os = "linux"))]
fn raise_descriptor_limit() -> usize {
    256
}

fn process_status(field: &str) -> String {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    value.map_or("unknown", str::trim).to_owned()
}
