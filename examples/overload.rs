//! A server that takes 8 clients at a time, and tells the others so at once instead of leaving them
//! in a queue. 20 clients arrive together, and one more after they have gone.

use vstd::concurrent::{Cancelled, Executor};
use vstd::io::{self, BufRead, BufReader, Write};
use vstd::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use vstd::sync::Arc;
use vstd::thread;
use vstd::time::Duration;

const LIMIT: usize = 8;
const CLIENTS: usize = 20;

fn main() -> io::Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let address = listener.local_addr()?;
    let background = Executor::new();
    let server = background.submit(move || serve(&listener));

    let rush = (0..CLIENTS).map(|_| visit(address)).collect::<io::Result<Vec<_>>>()?;
    let served = rush.iter().flatten().count();
    println!("{served} served, {} refused", CLIENTS - served);

    drop(rush);
    while visit(address)?.is_none() {
        thread::sleep(Duration::from_millis(10));
    }
    println!("served again after the rush");

    server.cancel();
    server.join()?
}

/// Runs until it is cancelled.
fn serve(listener: &TcpListener) -> io::Result<()> {
    let sessions = Executor::builder().name("session").limit(LIMIT).build();
    loop {
        let connection = match listener.accept() {
            Ok((connection, _)) => Arc::new(connection),
            Err(error) if Cancelled::caused(&error) => break,
            Err(error) => return Err(error),
        };
        let for_session = connection.clone();
        if let Err(refusal) = sessions.try_submit(move || session(&for_session)) {
            // A client that has gone already needs no answer.
            let _ = refuse(&connection, &refusal.to_string());
        }
    }
    sessions.cancel();
    vstd::concurrent::shield(|| Ok(sessions.close()?))
}

/// Greets the client, and echoes until it leaves.
fn session(connection: &TcpStream) -> io::Result<u64> {
    let (mut reader, mut writer) = (connection, connection);
    writer.write_all(b"welcome\n")?;
    io::copy(&mut reader, &mut writer)
}

fn refuse(mut connection: &TcpStream, reason: &str) -> io::Result<()> {
    connection.write_all(format!("busy: {reason}\n").as_bytes())?;
    connection.shutdown(Shutdown::Write)
}

/// The connection, if the server took it.
fn visit(address: SocketAddr) -> io::Result<Option<TcpStream>> {
    let connection = TcpStream::connect(address)?;
    let mut greeting = String::new();
    BufReader::new(&connection).read_line(&mut greeting)?;
    match greeting.split(':').next() {
        Some("welcome\n") => Ok(Some(connection)),
        Some("busy") => Ok(None),
        _ => Err(io::Error::other(format!("the server said {greeting:?}"))),
    }
}
