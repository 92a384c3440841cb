//! A request calls two services at once, under a deadline. One fails, so the call to the other is
//! cancelled. The request's id reaches both calls in a scoped value.

use vstd::concurrent::{Cancelled, ScopeBuilder, ScopedValue};
use vstd::io::{self, BufRead, BufReader, Write};
use vstd::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use vstd::sync::mpsc;
use vstd::thread::{self, JoinHandle};
use vstd::time::Duration;

static REQUEST_ID: ScopedValue<str> = ScopedValue::new();

fn main() -> io::Result<()> {
    // `orders` never answers, and `users` fails once both have the request.
    let (has_request, both_have_request) = mpsc::channel();
    let (orders, orders_service) = serve_once(move |mut connection| {
        has_request.send(()).map_err(io::Error::other)?;
        io::copy(&mut connection, &mut io::sink()).map(drop)
    })?;
    let (users, users_service) = serve_once(move |mut connection| {
        both_have_request.recv().map_err(io::Error::other)?;
        writeln!(connection, "error: the database is down")
    })?;

    REQUEST_ID.bind("request-42", || match load_page(users, orders) {
        Ok(page) => log(&page),
        Err(error) => log(&format!("failed: {error}")),
    });
    [users_service, orders_service].into_iter().try_for_each(|service| service.join().unwrap())
}

fn load_page(users: SocketAddr, orders: SocketAddr) -> io::Result<String> {
    ScopeBuilder::new().timeout(Duration::from_secs(30)).all_succeed(|scope| {
        let user = scope.fork(|| call("users", users));
        let order_count = scope.fork(|| {
            let count = call("orders", orders)?;
            count.parse::<u32>().map_err(io::Error::other)
        });
        Ok(format!("{} has {} orders", user.join()?, order_count.join()?))
    })
}

fn call(service: &str, address: SocketAddr) -> io::Result<String> {
    let exchange = || {
        let mut connection = TcpStream::connect(address)?;
        REQUEST_ID.with(|id| connection.write_all(format!("{id}\n").as_bytes()))?;
        read_line(&connection)
    };
    let answer = exchange().inspect_err(|error| {
        if Cancelled::caused(error) {
            log(&format!("the call to {service} was cancelled"));
        }
    })?;
    match answer.strip_prefix("error: ") {
        Some(cause) => Err(io::Error::other(format!("{service}: {cause}"))),
        None => Ok(answer),
    }
}

fn log(message: &str) {
    REQUEST_ID.with(|id| println!("[{id}] {message}"));
}

/// Starts a service that reads one request, and leaves the answer to `answer`.
fn serve_once(
    answer: impl FnOnce(TcpStream) -> io::Result<()> + Send + 'static,
) -> io::Result<(SocketAddr, JoinHandle<io::Result<()>>)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let address = listener.local_addr()?;
    let service = thread::spawn(move || {
        let (connection, _) = listener.accept()?;
        read_line(&connection)?;
        answer(connection)
    });
    Ok((address, service))
}

fn read_line(connection: &TcpStream) -> io::Result<String> {
    BufReader::new(connection).lines().next().ok_or(io::ErrorKind::UnexpectedEof)?
}
