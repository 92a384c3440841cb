use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};

use test_support::{DEADLINE, eventually, example, within_deadline};

use crate::support::threads_are_virtual;

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

#[test]
fn every_client_gets_every_line_that_was_sent_before_sigterm() {
    const SPEAKERS: usize = 10;
    const LINES: usize = 3;
    test_support::isolated(&[], || {
        let count = if threads_are_virtual() && !test_support::is_emulated() { 5000 } else { 500 };
        // SAFETY: `limit` is valid for both calls. The server inherits it.
        unsafe {
            let mut limit = std::mem::zeroed();
            libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit);
            libc::setrlimit(
                libc::RLIMIT_NOFILE,
                &libc::rlimit { rlim_cur: limit.rlim_max, ..limit },
            );
        }
        let mut server =
            Server(example("chat_server").arg("0").stdout(Stdio::piped()).spawn().unwrap());
        let announcement =
            within_deadline(|| BufReader::new(server.0.stdout.take().unwrap()).lines().next());
        let address = announcement.unwrap().unwrap().replace("listening on ", "");
        let join = |_| {
            let (mut client, mut welcome) = (TcpStream::connect(&address).unwrap(), [0; 8]);
            client.set_nodelay(true).and(client.set_read_timeout(Some(DEADLINE / 2))).unwrap();
            client.read_exact(&mut welcome).unwrap();
            client
        };
        let clients: Vec<_> = (0..count).map(join).collect();
        if count > 500 {
            let tasks = format!("/proc/{}/task", server.0.id());
            let most = 30 + 2 * vstd::runtime::info().unwrap().parallelism;
            eventually("it has few OS threads", || {
                std::fs::read_dir(&tasks).unwrap().count() < most
            });
        }

        let line = |speaker, number| format!("{speaker} says {number}");
        for (number, speaker) in
            (0..LINES).flat_map(|it| (0..SPEAKERS).map(move |speaker| (it, speaker)))
        {
            writeln!(&clients[speaker * count / SPEAKERS], "{}", line(speaker, number)).unwrap();
        }
        // SAFETY: the process is our child, and has not been reaped.
        assert_eq!(unsafe { libc::kill(server.0.id() as i32, libc::SIGTERM) }, 0);

        let mut heard = clients.into_iter().map(|client| std::io::read_to_string(client).unwrap());
        let first = heard.next().unwrap();
        assert!(heard.all(|other| other == first));
        let mut lines: Vec<_> = first.lines().collect();
        lines.sort_by_key(|line| line.split(' ').next());
        assert!(
            lines
                .into_iter()
                .eq((0..SPEAKERS).flat_map(|it| (0..LINES).map(move |number| line(it, number))))
        );
        assert!(within_deadline(|| server.0.wait()).unwrap().success());
    });
}
