//! A chat server with one thread for each client, which waits for its socket and its inbox at once.
//!
//! `cargo run --release --example chat_server 7000`, then `nc localhost 7000` a few times. On SIGTERM
//! or Ctrl-C it takes what each client has sent so far, delivers all of it, and exits.

#[cfg(not(target_os = "linux"))]
fn main() {
    eprintln!("chat_server: a select waits for sockets only on Linux");
}

#[cfg(target_os = "linux")]
fn main() -> vstd::process::ExitCode {
    use vstd::process::ExitCode;

    let Some(port) = vstd::env::args().nth(1).and_then(|port| port.parse().ok()) else {
        eprintln!("usage: chat_server <port>  (0 to 65535; 0 picks a free one)");
        return ExitCode::from(2);
    };
    let report = |error| eprintln!("chat_server: cannot serve on port {port}: {error}");
    chat::serve(port).map_err(report).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

#[cfg(target_os = "linux")]
mod chat {
    use signal_hook::consts::{SIGINT, SIGTERM};
    use vstd::io::{self, Read, Write};
    use vstd::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
    use vstd::sync::Arc;
    use vstd::sync::mpsc::{self, Receiver, SyncSender};
    use vstd::time::{Duration, Instant};
    use vstd::{mem, select, thread};

    /// A client that takes no bytes for this long is dropped, and so is one that is this many posts behind.
    const PATIENCE: Duration = Duration::from_secs(10);
    const LONGEST_INBOX: usize = 1 << 14;
    const LONGEST_LINE: usize = 4096;

    #[derive(Clone)]
    enum Post {
        Lines(Arc<[u8]>),
        Closing,
    }

    enum Order {
        Admit(SyncSender<Post>),
        Broadcast(Post),
    }

    pub fn serve(port: u16) -> io::Result<()> {
        let (signals, notifier) = std::os::unix::net::UnixStream::pair()?;
        for signal in [SIGINT, SIGTERM] {
            signal_hook::low_level::pipe::register(signal, notifier.try_clone()?)?;
        }
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        listener.set_nonblocking(true)?;
        println!("listening on {}", listener.local_addr()?);

        let (hub, orders) = mpsc::sync_channel(1024);
        thread::scope(|scope| {
            scope.spawn(|| run_hub(orders));
            let admit = |(stream, _)| {
                let ((to_inbox, inbox), own_hub) = (mpsc::sync_channel(LONGEST_INBOX), hub.clone());
                hub.send(Order::Admit(to_inbox)).expect("the hub outlasts its senders");
                thread::Builder::new().spawn_scoped(scope, move || talk(stream, inbox, own_hub))
            };
            loop {
                select! {
                    readable(signals) => break,
                    readable(listener) => match listener.accept().and_then(admit) {
                        Err(error) if error.kind() != io::ErrorKind::WouldBlock => {
                            // Most likely out of descriptors, which lasts until some connection ends.
                            eprintln!("chat_server: cannot take a connection: {error}");
                            thread::sleep(Duration::from_millis(100));
                        }
                        _ => {}
                    },
                }
            }
            drop(listener);
            hub.send(Order::Broadcast(Post::Closing)).expect("the hub outlasts its senders");
            drop(hub);
        });
        Ok(())
    }

    /// Ends, and so closes every inbox, once no client can say anything more.
    fn run_hub(orders: Receiver<Order>) {
        let mut inboxes = Vec::new();
        for order in orders {
            match order {
                Order::Admit(inbox) => inboxes.push(inbox),
                Order::Broadcast(post) => {
                    inboxes.retain(|inbox| inbox.try_send(post.clone()).is_ok())
                }
            }
        }
    }

    fn talk(
        mut stream: TcpStream,
        inbox: Receiver<Post>,
        hub: SyncSender<Order>,
    ) -> io::Result<()> {
        stream.set_write_timeout(Some(PATIENCE))?;
        stream.write_all(b"welcome\n")?;
        let mut unfinished = Vec::new();
        loop {
            select! {
                readable(stream) => if !listen(&stream, &mut unfinished, &hub)? {
                    return Ok(());
                },
                recv(inbox) -> post => match post {
                    Ok(Post::Lines(lines)) => stream.write_all(&lines)?,
                    _ => break,
                },
            }
        }

        let end = Instant::now() + PATIENCE;
        let has_sent_more = || select! { readable(stream) => true, default => false };
        while Instant::now() < end && has_sent_more() && listen(&stream, &mut unfinished, &hub)? {}
        drop(hub);
        for post in inbox {
            if let Post::Lines(lines) = post {
                stream.write_all(&lines)?;
            }
        }
        // Closing with bytes unread would reset the connection, and could destroy the last lines.
        stream.shutdown(Shutdown::Write)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        io::copy(&mut stream.take(1 << 20), &mut io::sink()).map(drop)
    }

    /// Reads once, and broadcasts the lines that are now whole. False once the client has left.
    fn listen(
        mut stream: &TcpStream,
        unfinished: &mut Vec<u8>,
        hub: &SyncSender<Order>,
    ) -> io::Result<bool> {
        let mut buffer = [0; 1024];
        let len = stream.read(&mut buffer)?;
        unfinished.extend(&buffer[..len]);
        if let Some(last) = unfinished.iter().rposition(|&byte| byte == b'\n') {
            let rest = unfinished.split_off(last + 1);
            let lines = Post::Lines(mem::replace(unfinished, rest).into());
            hub.send(Order::Broadcast(lines)).expect("the hub outlasts its senders");
        }
        Ok(len > 0 && unfinished.len() <= LONGEST_LINE)
    }
}
