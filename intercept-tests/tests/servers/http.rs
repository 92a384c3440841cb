use std::time::{Duration, Instant};

use intercept_tests::Kind;
use vstd::io::{BufRead, BufReader, Write};
use vstd::net::{SocketAddr, TcpListener};
use vstd::sync::Barrier;
use vstd::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use vstd::thread::{self, JoinHandle};

use crate::{Census, on_two_processors};

/// Answers `count` requests with their paths, 100 ms after it has called `on_arrival` for each.
pub fn serve(count: usize, on_arrival: fn()) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for stream in listener.incoming().take(count) {
            let stream = stream.unwrap();
            thread::spawn(move || {
                let lines = BufReader::new(&stream).lines().map(Result::unwrap);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let path = head[0].split(' ').nth(1).unwrap();
                on_arrival();
                thread::sleep(Duration::from_millis(100));
                let length = path.len();
                let answer = format!(
                    "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{path}"
                );
                (&stream).write_all(answer.as_bytes()).unwrap();
            });
        }
    });
    address
}

pub fn get(server: SocketAddr, index: usize) {
    let settings =
        ureq::Agent::config_builder().proxy(None).input_buffer_size(4096).output_buffer_size(4096);
    let mut answer =
        settings.build().new_agent().get(format!("http://{server}/{index}")).call().unwrap();
    assert_eq!(answer.body_mut().read_to_string().unwrap(), format!("/{index}"));
}

fn start_requests(kind: Kind, count: usize, on_arrival: fn()) -> Vec<JoinHandle<()>> {
    // One listener's backlog would overflow, and then TCP's retries would set the time.
    const LISTENERS: usize = 4;
    let servers = [(); LISTENERS].map(|()| serve(count / LISTENERS, on_arrival));
    (0..count).map(|index| kind.spawn(move || get(servers[index % LISTENERS], index))).collect()
}

#[test]
fn five_thousand_requests_are_in_flight_at_once() {
    const REQUESTS: usize = 5000;
    static ARRIVED: AtomicUsize = AtomicUsize::new(0);
    static COUNTED: Barrier = Barrier::new(REQUESTS + 1);
    on_two_processors(|| {
        let threads = start_requests(Kind::Virtual, REQUESTS, || {
            ARRIVED.fetch_add(1, SeqCst);
            COUNTED.wait();
        });
        let mut census = Census::default();
        census.once(|| ARRIVED.load(SeqCst) == REQUESTS);
        COUNTED.wait();
        census.join("ureq", threads);
    });
}

#[test]
#[ignore = "a measurement"]
fn time_beside_os_threads() {
    on_two_processors(|| {
        for (kind, count) in [(Kind::Virtual, 5000), (Kind::Virtual, 3000), (Kind::Platform, 3000)]
        {
            let mut times = [(); 3].map(|()| {
                let start = Instant::now();
                start_requests(kind, count, || ())
                    .into_iter()
                    .for_each(|thread| thread.join().unwrap());
                start.elapsed()
            });
            times.sort();
            eprintln!(
                "ureq: {count} requests on {kind:?} threads take {} ms",
                times[1].as_millis()
            );
        }
    });
}
