use std::io::{BufRead, BufReader, Read, Seek, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::{Child, Stdio};

use socket2::{Domain, Socket, Type};
use test_support::{Outcome, eventually, example, isolated, run, within_deadline};

use crate::support::*;

struct Server {
    process: Child,
    address: SocketAddr,
}

impl Server {
    fn start(port: u16) -> Server {
        let mut command = example("echo_server");
        let mut process = command.arg(port.to_string()).stdout(Stdio::piped()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(process.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let address = line.trim().strip_prefix("listening on ").unwrap().parse().unwrap();
        Server { process, address }
    }

    fn count(&self, directory: &str) -> usize {
        std::fs::read_dir(format!("/proc/{}/{directory}", self.process.id())).unwrap().count()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}

fn client(args: &[&str], input: &str) -> Outcome {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input.as_bytes()).and_then(|()| file.rewind()).unwrap();
    run(example("echo_client").args(args).stdin(file))
}

#[track_caller]
fn assert_complains(outcome: &Outcome, code: i32, complaint: &str) {
    assert_eq!(outcome.status.code(), Some(code), "{outcome:?}");
    assert!(outcome.stderr.contains(complaint) && outcome.stdout.is_empty(), "{outcome:?}");
}

#[test]
fn the_server_holds_ten_thousand_connections_on_a_few_os_threads() {
    const CONNECTIONS: usize = 10_000;
    isolated_if_virtual(&[("VSTD_PARALLELISM", "2")], || {
        assert!(raise_descriptor_limit() > CONNECTIONS + 100, "raise `ulimit -Hn` to run this");
        let server = Server::start(0);
        assert!(server.address.ip().is_loopback());
        let connect = |_| TcpStream::connect(server.address).unwrap();
        let clients: Vec<_> = (0..CONNECTIONS).map(connect).collect();
        for round in 0..3 {
            let message = |id| format!("round {round}, client {id:05}");
            for (id, mut client) in clients.iter().enumerate() {
                client.write_all(message(id).as_bytes()).unwrap();
            }
            for (id, mut client) in clients.iter().enumerate() {
                let mut answer = vec![0; message(id).len()];
                client.read_exact(&mut answer).unwrap();
                assert_eq!(answer, message(id).as_bytes());
            }
        }
        eventually("the server has under 16 OS threads", || server.count("task") < 16);
        drop(clients);
        eventually("the server has closed every connection", || server.count("fd") < 32);
    });
}

#[test]
fn a_killed_servers_port_binds_again_at_once() {
    isolated(&[], || {
        let server = Server::start(0);
        let address = server.address;
        let mut client = TcpStream::connect(address).unwrap();
        client.write_all(b"x").and_then(|()| client.read_exact(&mut [0])).unwrap();
        drop(server);
        assert_eq!(Server::start(address.port()).address, address);
        assert_eq!(client.read(&mut [0]).unwrap(), 0);
    });
}

#[test]
fn the_client_prints_each_echo_and_stops_after_bye() {
    within_deadline(|| {
        let server = Server::start(0);
        let port = server.address.port().to_string();
        let outcome = client(&["localhost", &port], "héllo\n\nbye\nnever sent\n");
        outcome.assert_success();
        assert_eq!(outcome.stdout, "echo: héllo\necho: \necho: bye\n");

        let long_and_unfinished = "x".repeat(16 << 20);
        let outcome = client(&[&port], &long_and_unfinished);
        assert!(
            outcome.status.success() && outcome.stdout == format!("echo: {long_and_unfinished}\n")
        );
    });
}

#[test]
fn bad_arguments_get_a_usage_line() {
    for args in [&[][..], &["http"], &["65536"], &["localhost", "-1"], &["1", "2", "3"]] {
        assert_complains(&run(example("echo_server").args(args)), 2, "usage: echo_server");
        assert_complains(&client(args, ""), 2, "usage: echo_client");
    }
}

#[test]
fn a_port_that_cannot_be_used_gets_a_plain_error() {
    let deaf = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    deaf.bind(&SocketAddr::from(ANY_PORT).into()).unwrap();
    let port = deaf.local_addr().unwrap().as_socket().unwrap().port().to_string();
    assert_complains(&client(&[&port], ""), 1, "Connection refused");
    assert_complains(&run(example("echo_server").arg(&port)), 1, "Address already in use");
}

#[test]
fn echo_checks_thousands_of_connections_and_reports() {
    isolated_if_virtual(&[], || {
        // The example must raise the soft limit for itself, and keep within the hard one.
        let limit = libc::rlimit { rlim_cur: 256, rlim_max: 4096 };
        // SAFETY: the call is given a live `rlimit`.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) }, 0);
        let outcome = run(&mut example("echo"));
        outcome.assert_success();
        let field = |name: &str| {
            let line = outcome.stdout.lines().find_map(|line| line.strip_prefix(name));
            line.unwrap_or_else(|| panic!("no {name} in {outcome:?}")).trim()
        };
        let connections: usize = field("connections").split(',').next().unwrap().parse().unwrap();
        assert!((1500..2048).contains(&connections));
        assert!(field("requests/s").parse::<u64>().unwrap() > 0);
        assert!(field("OS threads").parse::<usize>().unwrap() < connections / 10);
        assert!(field("latency").contains("p99") && field("memory").ends_with("kB"));
        assert!(["io_uring", "epoll"].contains(&field("backend")));
    });
}
