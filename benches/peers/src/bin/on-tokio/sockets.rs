//! The echo server, and pairs of sockets within one process.

use crate::{start, sum, total};
use harness::{Job, LOOPBACK, NEVER, stamp, stamp_of};
use tokio::io::{self, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket, UnixStream};
use tokio::time::timeout;

trait Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static {}
impl Stream for TcpStream {}
impl Stream for UnixStream {}

pub async fn serve(job: Job, handle: impl Fn(&mut [u8]) + Copy + Send + 'static) {
    let listener = TcpListener::bind(LOOPBACK).await.unwrap();
    harness::report_port(listener.local_addr());
    loop {
        let stream = listener.accept().await.unwrap().0;
        tokio::spawn(async move {
            stream.set_nodelay(true)?;
            echo::<false>(stream, job.size, handle).await
        });
    }
}

async fn limit<const TIMED: bool>(
    read: impl Future<Output = io::Result<usize>>,
) -> io::Result<usize> {
    if TIMED { timeout(NEVER, read).await? } else { read.await }
}

async fn echo<const TIMED: bool>(
    mut stream: impl Stream,
    size: usize,
    handle: impl Fn(&mut [u8]),
) -> io::Result<()> {
    let mut buffer = vec![0; size];
    while let length @ 1.. = limit::<TIMED>(stream.read(&mut buffer)).await? {
        handle(&mut buffer);
        stream.write_all(&buffer[..length]).await?;
    }
    Ok(())
}

pub async fn timed_read(job: Job, repeats: u64) -> u64 {
    let work = move || async move { round_trips::<true, _>(job, repeats, tcp_pair().await).await };
    total(start(job, work)).await
}

pub async fn unix(job: Job, repeats: u64) -> u64 {
    let work = move || round_trips::<false, _>(job, repeats, UnixStream::pair().unwrap());
    total(start(job, work)).await
}

pub async fn udp(job: Job, repeats: u64) -> u64 {
    let work = move || async move {
        let near = UdpSocket::bind(LOOPBACK).await.unwrap();
        let far = UdpSocket::bind(LOOPBACK).await.unwrap();
        near.connect(far.local_addr().unwrap()).await.unwrap();
        let [mut request, mut reply, mut buffer] = [(); 3].map(|()| vec![0; job.size]);
        let partner = tokio::spawn(async move {
            for _ in 0..repeats {
                let (length, sender) = far.recv_from(&mut buffer).await.unwrap();
                far.send_to(&buffer[..length], sender).await.unwrap();
            }
        });
        let sum = sum!(number in repeats => {
            stamp(&mut request, number);
            near.send(&request).await.unwrap();
            assert_eq!(near.recv(&mut reply).await.unwrap(), job.size);
            stamp_of(&reply)
        });
        partner.await.unwrap();
        sum
    };
    total(start(job, work)).await
}

pub async fn bulk(job: Job, repeats: u64) -> u64 {
    let (mut near, mut far) = tcp_pair().await;
    let (mut sent, mut received) = (vec![0; job.size], vec![0; job.size]);
    let writer = tokio::spawn(async move {
        for number in 1..=repeats {
            stamp(&mut sent, number);
            far.write_all(&sent).await.unwrap();
        }
    });
    let sum = sum!(_number in repeats => {
        near.read_exact(&mut received).await.unwrap();
        stamp_of(&received)
    });
    writer.await.unwrap();
    sum
}

async fn tcp_pair() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind(LOOPBACK).await.unwrap();
    let near = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    let far = listener.accept().await.unwrap().0;
    [&near, &far].iter().for_each(|stream| stream.set_nodelay(true).unwrap());
    (near, far)
}

async fn round_trips<const TIMED: bool, S: Stream>(
    job: Job,
    repeats: u64,
    (mut near, far): (S, S),
) -> u64 {
    let partner = tokio::spawn(echo::<TIMED>(far, job.size, |_| ()));
    let (mut request, mut reply) = (vec![0; job.size], vec![0; job.size]);
    let sum = sum!(number in repeats => {
        stamp(&mut request, number);
        near.write_all(&request).await.unwrap();
        limit::<TIMED>(near.read_exact(&mut reply)).await.unwrap();
        stamp_of(&reply)
    });
    drop(near);
    partner.await.unwrap().unwrap();
    sum
}
