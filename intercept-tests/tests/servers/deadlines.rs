//! The recipes of docs/concurrency.md, by which a scope's deadline ends a library's wait.

use std::assert_matches;
use std::error::Error;
use std::net::TcpListener;
use std::process::Command;
use std::time::{Duration, Instant};

use vstd::concurrent::{self, ScopeBuilder, TaskError};

use crate::{on_two_processors, setting};

type Failure = Box<dyn Error + Send + Sync>;

/// `wait` would last for minutes.
fn ends_at_the_deadline(wait: impl FnOnce() -> Result<(), Failure>) {
    let deadline = Instant::now() + Duration::from_millis(300);
    let outcome = ScopeBuilder::new().deadline(deadline).all_succeed(|_| {
        let result = wait();
        concurrent::check_cancelled()?;
        result
    });
    let delay = Instant::now().checked_duration_since(deadline);
    assert_matches!(outcome.unwrap_err().downcast_ref(), Some(TaskError::TimedOut));
    assert!(delay.unwrap() < Duration::from_millis(100), "{delay:?} late");
}

fn on_a_virtual_thread(body: fn()) {
    on_two_processors(|| vstd::thread::spawn(body).join().unwrap());
}

fn time_left() -> Duration {
    concurrent::deadline().map_or(Duration::MAX, |it| it.saturating_duration_since(Instant::now()))
}

#[test]
fn a_query() {
    on_a_virtual_thread(|| {
        let mut client =
            postgres::Client::connect(&setting("TEST_POSTGRES"), postgres::NoTls).unwrap();
        let token = client.cancel_token();
        ends_at_the_deadline(|| {
            let cancel = || drop(token.cancel_query(postgres::NoTls));
            Ok(concurrent::on_cancel(cancel, || client.batch_execute("SELECT pg_sleep(100)"))?)
        });
        assert_eq!(client.query_one("SELECT 7", &[]).unwrap().get::<_, i32>(0), 7);
    });
}

#[test]
fn a_request() {
    on_a_virtual_thread(|| {
        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        let client = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
        let request = client.get(format!("http://{}/", silent.local_addr().unwrap()));
        ends_at_the_deadline(|| Ok(request.timeout(time_left()).send().map(drop)?));
    });
}

#[test]
fn a_receive() {
    on_a_virtual_thread(|| {
        let (_open, receiver) = crossbeam_channel::unbounded();
        ends_at_the_deadline(|| Ok(receiver.recv_timeout(time_left())?));
    });
}

#[test]
fn a_checkout() {
    on_a_virtual_thread(|| {
        let settings = setting("TEST_POSTGRES").parse().unwrap();
        let manager = r2d2_postgres::PostgresConnectionManager::new(settings, postgres::NoTls);
        let pool = r2d2::Pool::builder().max_size(1).build(manager).unwrap();
        let _taken = pool.get().unwrap();
        ends_at_the_deadline(|| Ok(pool.get_timeout(time_left()).map(drop)?));
    });
}

#[test]
fn a_child() {
    on_a_virtual_thread(|| {
        let child = shared_child::SharedChild::spawn(Command::new("sleep").arg("100")).unwrap();
        ends_at_the_deadline(|| {
            Ok(concurrent::on_cancel(|| drop(child.kill()), || child.wait()).map(drop)?)
        });
        assert!(child.try_wait().unwrap().is_some());
    });
}
