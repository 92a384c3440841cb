//! Sends each line of its input to an echo server and prints the answer, until the line `bye`.
//!
//! `cargo run --example echo_client localhost 7000`. Without a host it connects to loopback.

use vstd::io::{self, BufRead, BufReader, Write};
use vstd::net::TcpStream;
use vstd::process::ExitCode;
use vstd::{env, thread};

fn main() -> ExitCode {
    let Some((host, port)) = arguments() else {
        eprintln!("usage: echo_client [<host>] <port>  (the host is 127.0.0.1 unless given)");
        return ExitCode::from(2);
    };
    let outcome = match TcpStream::connect((host.as_str(), port)) {
        Ok(stream) => converse(&stream).map_err(|error| error.to_string()),
        Err(error) => Err(format!("cannot connect to {host} on port {port}: {error}")),
    };
    if let Err(message) = outcome {
        eprintln!("echo_client: {message}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn arguments() -> Option<(String, u16)> {
    let args = env::args_os().skip(1).map(|arg| arg.into_string().ok());
    match &args.collect::<Option<Vec<_>>>()?[..] {
        [port] => Some(("127.0.0.1".to_owned(), port.parse().ok()?)),
        [host, port] => Some((host.clone(), port.parse().ok()?)),
        _ => None,
    }
}

fn converse(mut stream: &TcpStream) -> io::Result<()> {
    let mut answers = BufReader::new(stream);
    for line in io::stdin().lock().split(b'\n') {
        let mut line = line?;
        line.push(b'\n');
        let mut answer = b"echo: ".to_vec();
        // The answer to a long line starts before the line ends, and must be read meanwhile.
        // If the write fails, so does the read.
        thread::scope(|scope| {
            scope.spawn(|| stream.write_all(&line));
            answers.read_until(b'\n', &mut answer)
        })?;
        if !answer.ends_with(b"\n") {
            return Err(io::Error::other("the server closed the connection"));
        }
        io::stdout().write_all(&answer)?;
        if line.trim_ascii() == b"bye" {
            break;
        }
    }
    Ok(())
}
