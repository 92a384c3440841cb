//! A service that is slow for a reason that no error shows. `vstd profile --waiting <pid>` finds it.
//!
//! It serves its own clients on loopback, for as many seconds as its argument says, or a minute.

use vstd::collections::HashMap;
use vstd::io::{self, BufRead, BufReader, Write};
use vstd::net::{SocketAddr, TcpListener, TcpStream};
use vstd::sync::{LazyLock, Mutex};
use vstd::time::Duration;
use vstd::{env, process, thread};

static PRICES: LazyLock<Mutex<HashMap<String, usize>>> = LazyLock::new(Mutex::default);

fn ask_database(item: &str) -> usize {
    thread::sleep(Duration::from_millis(20));
    item.len()
}

fn price(item: String) -> usize {
    let mut prices = PRICES.lock().unwrap();
    *prices.entry(item).or_insert_with_key(|item| ask_database(item))
}

fn serve(mut stream: &TcpStream) -> io::Result<()> {
    for item in BufReader::new(stream).lines() {
        stream.write_all(format!("{}\n", price(item?)).as_bytes())?;
    }
    Ok(())
}

/// Sends all its questions at once, and reads no answer.
fn be_a_client(address: SocketAddr, number: usize) -> io::Result<TcpStream> {
    let mut stream = TcpStream::connect(address)?;
    let items: String = (0..500).map(|item| format!("item {number}-{item}\n")).collect();
    stream.write_all(items.as_bytes()).map(|()| stream)
}

fn main() -> io::Result<()> {
    let seconds = env::args().nth(1).map_or(Ok(60), |it| it.parse()).map_err(io::Error::other)?;
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let mut clients = Vec::new();
    for number in 0..50 {
        clients.push(be_a_client(listener.local_addr()?, number)?);
        let (stream, _) = listener.accept()?;
        thread::Builder::new().name(format!("request-{number}")).spawn(move || serve(&stream))?;
    }
    println!("serving; run `vstd profile --waiting {}`", process::id());
    thread::sleep(Duration::from_secs(seconds));
    Ok(())
}
