//! Work on crates from the registry.

use crate::workloads::basic::{start, total};
use harness::{Job, LOOPBACK, POOL_SIZE, SQUARE};
use r2d2_postgres::PostgresConnectionManager;
use rayon::prelude::*;
use std::hint::black_box;
use std::thread;
use tiny_http::{Response, Server};

/// A parallel loop over `threads` items, each of which computes for `size` units.
pub fn rayon(job: Job, repeats: u64) -> u64 {
    let item = |number| {
        harness::compute(black_box(&mut [job.size as u8, 0]));
        number
    };
    (1..=repeats)
        .map(|number| (0..job.threads).into_par_iter().map(|_| item(number)).sum::<u64>())
        .sum()
}

/// One client, and so one tokio runtime, against a server in the same process.
pub fn reqwest(job: Job) {
    let server = Server::http(LOOPBACK).unwrap();
    let address = server.server_addr();
    thread::spawn(move || {
        for request in server.incoming_requests() {
            let path = Response::from_string(&request.url()[1..]);
            request.respond(path).unwrap();
        }
    });
    let client = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
    job.measure(|job, repeats| {
        let (client, address) = (client.clone(), address.clone());
        let get = move |number| {
            let reply = client.get(format!("http://{address}/{number}")).send().unwrap();
            reply.text().unwrap().parse::<u64>().unwrap()
        };
        total(start(job, move || (1..=repeats).map(get).sum()))
    });
}

/// Answers `/N` with N squared, on a thread for each request.
pub fn service() {
    let manager =
        PostgresConnectionManager::new(harness::database().parse().unwrap(), postgres::NoTls);
    let pool =
        r2d2::Pool::builder().max_size(POOL_SIZE).test_on_check_out(false).build(manager).unwrap();
    let server = Server::http(LOOPBACK).unwrap();
    harness::report_port(Ok(server.server_addr().to_ip().unwrap()));
    for request in server.incoming_requests() {
        let pool = pool.clone();
        thread::spawn(move || {
            let number: i64 = request.url()[1..].parse().unwrap();
            let rows =
                pool.get().unwrap().query_typed(SQUARE, &[(&number, postgres::types::Type::INT8)]);
            request
                .respond(Response::from_string(format!("{}.", rows.unwrap()[0].get::<_, i64>(0))))
        });
    }
}
