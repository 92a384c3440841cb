//! An echo server with a thread for each connection. Only its `use` lines know about vstd.
//!
//! `cargo run --release --example echo_server 7000`, then `nc localhost 7000`.

use vstd::io::{self, Read, Write};
use vstd::net::{Ipv4Addr, TcpListener, TcpStream};
use vstd::process::ExitCode;
use vstd::time::Duration;
use vstd::{env, thread};

fn main() -> ExitCode {
    let args: Vec<_> = env::args_os().skip(1).collect();
    let port = match &args[..] {
        [port] => port.to_str().and_then(|port| port.parse().ok()),
        _ => None,
    };
    let Some(port) = port else {
        eprintln!("usage: echo_server <port>  (0 to 65535; 0 picks a free one)");
        return ExitCode::from(2);
    };
    let Err(error) = serve(port);
    eprintln!("echo_server: cannot listen on port {port}: {error}");
    ExitCode::FAILURE
}

fn serve(port: u16) -> io::Result<!> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
    println!("listening on {}", listener.local_addr()?);
    loop {
        let started = listener
            .accept()
            .and_then(|(stream, _)| thread::Builder::new().spawn(move || echo(stream)));
        if let Err(error) = started {
            // Most likely out of descriptors, which lasts until some connection ends.
            eprintln!("echo_server: cannot take a connection: {error}");
            thread::sleep(Duration::from_millis(100));
        }
    }
}

fn echo(mut stream: TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut buffer = [0; 4096];
    loop {
        match stream.read(&mut buffer)? {
            0 => return Ok(()),
            len => stream.write_all(&buffer[..len])?,
        }
    }
}
