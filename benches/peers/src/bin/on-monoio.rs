//! The echo server on monoio's io_uring driver.

use harness::Job;
use monoio::io::{AsyncReadRent, AsyncWriteRentExt};
use monoio::net::{TcpListener, TcpStream};
use monoio::{IoUringDriver, RuntimeBuilder};
use std::io;

fn main() -> io::Result<()> {
    let job = Job::from_args();
    if job.workload != "echo" {
        job.unknown();
    }
    RuntimeBuilder::<IoUringDriver>::new().with_entries(4096).build()?.block_on(async {
        let listener = TcpListener::bind(harness::LOOPBACK)?;
        harness::report_port(listener.local_addr());
        loop {
            monoio::spawn(echo(listener.accept().await?.0, job.size));
        }
    })
}

async fn echo(mut stream: TcpStream, size: usize) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut buffer = Vec::with_capacity(size);
    loop {
        let (read, filled) = stream.read(buffer).await;
        if read? == 0 {
            return Ok(());
        }
        let written;
        (written, buffer) = stream.write_all(filled).await;
        written?;
    }
}
