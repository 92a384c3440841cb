//! An HTTPS server with a thread for each request. It is a plain std program: one line of
//! `Cargo.toml` ports it. rustls is not ported, and need not be, since it takes any `Read + Write`.
//!
//! ```text
//! openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem \
//!     -subj /CN=localhost -addext subjectAltName=DNS:localhost
//! cargo run 8443 cert.pem key.pem
//! curl --cacert cert.pem --parallel --parallel-immediate 'https://localhost:8443/slow?[1-50]'
//! ```

use std::error::Error;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs, thread};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

const PATIENCE: Duration = Duration::from_secs(30);

fn main() -> ExitCode {
    let args: Vec<_> = env::args().skip(1).collect();
    let [port, certificate, key] = &args[..] else {
        eprintln!("usage: https_server <port> <certificate.pem> <key.pem>");
        return ExitCode::from(2);
    };
    let Err(error) = serve(port, certificate, key);
    eprintln!("https_server: {error}");
    ExitCode::FAILURE
}

fn serve(port: &str, certificate: &str, key: &str) -> Result<!, Box<dyn Error>> {
    let port: u16 = port.parse().map_err(|error| format!("port `{port}`: {error}"))?;
    let chain = CertificateDer::pem_file_iter(certificate)
        .and_then(Iterator::collect)
        .map_err(|error| format!("{certificate}: {error}"))?;
    let key = PrivateKeyDer::from_pem_file(key).map_err(|error| format!("{key}: {error}"))?;
    #[allow(
        deprecated,
        reason = "ring builds quickly; the default provider adds post-quantum keys"
    )]
    let provider = rustls::crypto::ring::default_provider();
    let config = Arc::new(
        ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)?,
    );

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
    println!("listening on {}", listener.local_addr()?);
    loop {
        let config = config.clone();
        let started = listener.accept().and_then(|(socket, peer)| {
            thread::Builder::new().spawn(move || {
                if let Err(error) = handle(socket, config) {
                    eprintln!("{peer}: {error}");
                }
            })
        });
        if let Err(error) = started {
            eprintln!("https_server: cannot take a connection: {error}");
            thread::sleep(Duration::from_millis(100));
        }
    }
}

fn handle(socket: TcpStream, config: Arc<ServerConfig>) -> Result<(), Box<dyn Error>> {
    socket.set_read_timeout(Some(PATIENCE))?;
    socket.set_write_timeout(Some(PATIENCE))?;
    let mut stream = StreamOwned::new(ServerConnection::new(config)?, socket);
    let (status, body) = answer(&mut stream)?;
    let headers = format!("Allow: GET\r\nConnection: close\r\nContent-Length: {}", body.len());
    stream.write_all(format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n{body}").as_bytes())?;
    stream.conn.send_close_notify();
    stream.flush()?;
    // Closing with part of a request unread would reset the connection, and lose the answer.
    io::copy(&mut stream.sock.take(1 << 20), &mut io::sink()).ok();
    Ok(())
}

/// Reads a request, and returns the status and body of its answer.
fn answer(stream: &mut impl Read) -> io::Result<(&'static str, String)> {
    let (mut head, mut filled) = ([0; 8192], 0);
    while filled < head.len() {
        match stream.read(&mut head[filled..])? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => filled += count,
        }
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&head[..filled]) {
            Ok(httparse::Status::Partial) => {}
            Ok(_) if request.method == Some("GET") => return page(request.path.unwrap_or("/")),
            Ok(_) => return Ok(("405 Method Not Allowed", String::new())),
            Err(error) => return Ok(("400 Bad Request", format!("{error}\n"))),
        }
    }
    Ok(("431 Request Header Fields Too Large", String::new()))
}

fn page(target: &str) -> io::Result<(&'static str, String)> {
    Ok(match target.split('?').next() {
        Some("/") => ("200 OK", "Hello from a virtual thread\n".into()),
        Some("/slow") => {
            // Stands for a call to a database.
            thread::sleep(Duration::from_secs(1));
            ("200 OK", format!("{} OS threads\n", fs::read_dir("/proc/self/task")?.count()))
        }
        _ => ("404 Not Found", String::new()),
    })
}
