//! The floor of the echo rows: one loop over an io_uring, with no runtime.

use harness::Job;
use io_uring::{IoUring, cqueue, opcode, squeue, types::Fd};
use socket2::SockRef;
use std::io;
use std::net::TcpListener;
use std::ops::Range;
use std::os::fd::AsRawFd;

/// A request's `user_data` is its descriptor, or this for a close.
const CLOSE: u64 = u64::MAX;
/// `IORING_RECVSEND_POLL_FIRST`: right after a reply, a receive would find nothing.
const POLL_FIRST: u16 = 1;

/// Each connection has one request in flight: a send while bytes are unsent, otherwise a receive.
struct Connection {
    buffer: Vec<u8>,
    unsent: Range<usize>,
}

impl Connection {
    fn receive(&mut self, fd: i32, flags: u16) -> squeue::Entry {
        let receive = opcode::Recv::new(Fd(fd), self.buffer.as_mut_ptr(), self.buffer.len() as u32);
        receive.ioprio(flags).build().user_data(fd as u64)
    }

    /// The request that follows one that ended with `result`.
    fn advance(&mut self, fd: i32, result: i32) -> squeue::Entry {
        if result <= 0 {
            self.unsent = 0..0;
            return opcode::Close::new(Fd(fd)).build().user_data(CLOSE);
        } else if self.unsent.is_empty() {
            self.unsent = 0..result as usize;
        } else {
            self.unsent.start += result as usize;
        }
        match &self.buffer[self.unsent.clone()] {
            [] => self.receive(fd, POLL_FIRST),
            unsent => opcode::Send::new(Fd(fd), unsent.as_ptr(), unsent.len() as u32)
                .build()
                .user_data(fd as u64),
        }
    }
}

fn main() -> io::Result<()> {
    let job = Job::from_args();
    if job.workload != "echo" {
        job.unknown();
    }
    let listener = TcpListener::bind(harness::LOOPBACK)?;
    // Accepted sockets inherit the option.
    SockRef::from(&listener).set_tcp_nodelay(true)?;
    let listening = listener.as_raw_fd() as u64;
    let accept = opcode::AcceptMulti::new(Fd(listener.as_raw_fd())).build().user_data(listening);

    // Never freed, since requests in flight point into them.
    let connections: &mut Vec<Connection> = Box::leak(Box::default());
    let mut ring: IoUring =
        IoUring::builder().setup_single_issuer().setup_defer_taskrun().build(8192)?;
    let mut requests = vec![accept.clone()];
    harness::report_port(listener.local_addr());
    loop {
        // SAFETY: the buffers are never freed or resized, and none is touched while in flight.
        unsafe { ring.submission().push_multiple(&requests) }.map_err(io::Error::other)?;
        requests.clear();
        ring.submit_and_wait(1)?;
        for completion in ring.completion() {
            let (source, result) = (completion.user_data(), completion.result());
            if source == listening {
                let fd = usize::try_from(result).or(Err(io::Error::from_raw_os_error(-result)))?;
                while connections.len() <= fd {
                    connections.push(Connection { buffer: vec![0; job.size], unsent: 0..0 });
                }
                requests.push(connections[fd].receive(result, 0));
                if !cqueue::more(completion.flags()) {
                    requests.push(accept.clone());
                }
            } else if source != CLOSE {
                requests.push(connections[source as usize].advance(source as i32, result));
            }
        }
    }
}
