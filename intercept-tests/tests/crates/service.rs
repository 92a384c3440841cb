//! A service as its users have it, against a PostgreSQL that `.ci/steps/intercept` starts.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Barrier};
use std::thread;

use r2d2_postgres::PostgresConnectionManager;
use test_support::{eventually, os_threads};

use crate::with_virtual_threads;

/// Answers `/N` with N squared, by way of the database, once it has called `on_arrival`.
fn serve(on_arrival: impl Fn() + Clone + Send + 'static) -> SocketAddr {
    let settings = std::env::var("TEST_POSTGRES").expect("run .ci/steps/intercept");
    let manager = PostgresConnectionManager::new(settings.parse().unwrap(), postgres::NoTls);
    let pool =
        r2d2::Pool::builder().connection_timeout(test_support::DEADLINE).build(manager).unwrap();
    let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
    let address = server.server_addr().to_ip().unwrap();
    thread::spawn(move || {
        for request in server.incoming_requests() {
            let (pool, on_arrival) = (pool.clone(), on_arrival.clone());
            thread::spawn(move || {
                let number: i64 = request.url()[1..].parse().unwrap();
                on_arrival();
                let row =
                    pool.get().unwrap().query_one("SELECT $1::int8 * $1", &[&number]).unwrap();
                request.respond(tiny_http::Response::from_string(row.get::<_, i64>(0).to_string()))
            });
        }
    });
    address
}

fn ask(mut connection: &TcpStream, number: usize) {
    connection
        .write_all(format!("GET /{number} HTTP/1.1\r\nHost: localhost\r\n\r\n").as_bytes())
        .unwrap();
    let (mut reply, square) = (BufReader::new(connection), (number * number).to_string());
    let head: Vec<_> =
        reply.by_ref().lines().map(Result::unwrap).take_while(|it| !it.is_empty()).collect();
    assert!(head.contains(&format!("Content-Length: {}", square.len())), "{head:?}");
    assert_eq!(std::io::read_to_string(reply.take(square.len() as u64)).unwrap(), square);
}

#[test]
fn tiny_http_and_postgres_hold_five_thousand_connections() {
    const CONNECTIONS: usize = 5000;
    static ARRIVED: AtomicUsize = AtomicUsize::new(0);
    static COUNTED: Barrier = Barrier::new(CONNECTIONS + 1);
    with_virtual_threads(&[], || {
        let address = serve(|| {
            if (CONNECTIONS..2 * CONNECTIONS).contains(&ARRIVED.fetch_add(1, SeqCst)) {
                COUNTED.wait();
            }
        });
        // One at a time: tiny_http can leave a connection without a thread if several come at once.
        let connect = |number| TcpStream::connect(address).inspect(|it| ask(it, number)).unwrap();
        let connections: Vec<_> = (0..CONNECTIONS).map(connect).collect();
        thread::scope(|scope| {
            for (number, connection) in connections.iter().enumerate() {
                scope.spawn(move || ask(connection, CONNECTIONS + number));
            }
            eventually("every request is in the server", || {
                ARRIVED.load(SeqCst) == 2 * CONNECTIONS
            });
            eventually("there are fewer than 30 OS threads", || os_threads() < 30);
            COUNTED.wait();
        });
    });
}

#[test]
fn reqwests_blocking_client_unmounts() {
    const REQUESTS: usize = 1000;
    with_virtual_threads(&[], || {
        let (arrived, counted) =
            (Arc::new(AtomicUsize::new(0)), Arc::new(Barrier::new(REQUESTS + 1)));
        let shared = (arrived.clone(), counted.clone());
        let address = serve(move || _ = (shared.0.fetch_add(1, SeqCst), shared.1.wait()));
        let client = reqwest::blocking::Client::builder().no_proxy().timeout(None).build().unwrap();
        thread::scope(|scope| {
            for number in 0..REQUESTS {
                let request = client.get(format!("http://{address}/{number}"));
                scope.spawn(move || {
                    assert_eq!(
                        request.send().unwrap().text().unwrap(),
                        (number * number).to_string()
                    )
                });
                // As above, one at a time.
                while arrived.load(SeqCst) == number {
                    thread::yield_now();
                }
            }
            eventually("there are fewer than 30 OS threads", || os_threads() < 30);
            counted.wait();
        });
    });
}
