//! Channels and locks. As tokio's manual advises, a lock is std's unless it is held across an await.

use crate::{join, start, sum, total};
use harness::{Job, NEVER, WRITE_EVERY};
use std::hint::black_box;
use std::sync::Arc;
use tokio::sync::mpsc::{self, UnboundedReceiver};
use tokio::sync::{Barrier, Mutex, OnceCell, Semaphore};
use tokio::task::coop::unconstrained;
use tokio::task::yield_now;
use tokio::time::timeout;

pub async fn ping_pong(_: Job, repeats: u64) -> u64 {
    round_trips::<false>(repeats).await
}

pub async fn timed_recv(job: Job, repeats: u64) -> u64 {
    total(start(job, move || round_trips::<true>(repeats))).await
}

async fn receive<const TIMED: bool>(receiver: &mut UnboundedReceiver<u64>) -> Option<u64> {
    if TIMED { timeout(NEVER, receiver.recv()).await.unwrap() } else { receiver.recv().await }
}

async fn round_trips<const TIMED: bool>(repeats: u64) -> u64 {
    let (ping, mut pings) = mpsc::unbounded_channel();
    let (pong, mut pongs) = mpsc::unbounded_channel();
    let partner = tokio::spawn(async move {
        while let Some(number) = receive::<TIMED>(&mut pings).await {
            pong.send(number).unwrap();
        }
    });
    let sum = sum!(number in repeats => {
        ping.send(number).unwrap();
        receive::<TIMED>(&mut pongs).await.unwrap()
    });
    drop(ping);
    partner.await.unwrap();
    sum
}

pub async fn bounded(job: Job, repeats: u64) -> u64 {
    let (sender, mut receiver) = mpsc::channel(job.size);
    let producers = start(job, move || async move {
        for number in 1..=repeats {
            sender.send(number).await.unwrap();
        }
    });
    let mut sum = 0;
    while let Some(number) = receiver.recv().await {
        sum += number;
    }
    join(producers).await;
    sum
}

pub async fn select(job: Job, repeats: u64) -> u64 {
    let [(_open, mut first), (_also_open, mut second)] = [(); 2].map(|()| {
        let (sender, receiver) = mpsc::channel(job.size);
        let own = sender.clone();
        tokio::spawn(
            async move { sum!(number in repeats => own.send(number).await.map_or(0, |()| 1)) },
        );
        (sender, receiver)
    });
    sum!(_each in 2 * repeats => tokio::select! { n = first.recv() => n.unwrap(), n = second.recv() => n.unwrap() })
}

pub async fn select_wait(_: Job, repeats: u64) -> u64 {
    let [(ping, mut pings), (pong, mut pongs), (_open, mut quiet), (_also_open, mut also_quiet)] =
        [1; 4].map(mpsc::channel);
    let partner = tokio::spawn(async move {
        for _ in 0..repeats {
            tokio::select! { n = pings.recv() => pong.send(n.unwrap()).await.unwrap(), _ = quiet.recv() => unreachable!() }
        }
    });
    let sum = sum!(number in repeats => {
        ping.send(number).await.unwrap();
        tokio::select! { n = pongs.recv() => n.unwrap(), _ = also_quiet.recv() => unreachable!() }
    });
    partner.await.unwrap();
    sum
}

async fn drain(mut receiver: UnboundedReceiver<u64>) -> u64 {
    let mut sum = 0;
    while let Some(number) = receiver.recv().await {
        sum += number;
    }
    sum
}

pub async fn unbounded(job: Job, repeats: u64) -> u64 {
    let (sender, receiver) = mpsc::unbounded_channel();
    let producers =
        start(job, move || async move { (1..=repeats).for_each(|n| sender.send(n).unwrap()) });
    let sum = drain(receiver).await;
    join(producers).await;
    sum
}

pub async fn send(job: Job, repeats: u64) -> u64 {
    let (senders, receivers): (Vec<_>, Vec<_>) =
        (0..job.threads).map(|_| mpsc::unbounded_channel()).unzip();
    let consumers: Vec<_> =
        receivers.into_iter().map(drain).map(unconstrained).map(tokio::spawn).collect();
    for number in 1..=repeats {
        senders.iter().for_each(|sender| sender.send(number).unwrap());
    }
    drop(senders);
    total(consumers).await
}

pub async fn mutex(job: Job, repeats: u64) -> u64 {
    let sum = Arc::new(std::sync::Mutex::new(0));
    let shared = sum.clone();
    let work = move || async move { (1..=repeats).for_each(|n| *shared.lock().unwrap() += n) };
    join(start(job, work)).await;
    *sum.lock().unwrap()
}

pub async fn mutex_yield(job: Job, repeats: u64) -> u64 {
    let sum = Arc::new(Mutex::new(0));
    let shared = sum.clone();
    let work = move || async move {
        for number in 1..=repeats {
            let mut sum = shared.lock().await;
            yield_now().await;
            *sum += number;
        }
    };
    join(start(job, work)).await;
    *sum.lock().await
}

pub async fn rwlock(job: Job, repeats: u64) -> u64 {
    let written = Arc::new(std::sync::RwLock::new(0));
    let lock = written.clone();
    let work = move || async move {
        sum!(number in repeats => if number % WRITE_EVERY == 0 {
            *lock.write().unwrap() += number;
            0
        } else {
            black_box(*lock.read().unwrap());
            number
        })
    };
    total(start(job, work)).await + *written.read().unwrap()
}

pub async fn barrier(job: Job, repeats: u64) -> u64 {
    let barrier = Arc::new(Barrier::new(job.threads));
    let work = move || async move {
        sum!(number in repeats => number * u64::from(barrier.wait().await.is_leader()))
    };
    total(start(job, work)).await * job.threads as u64
}

pub async fn once_race(job: Job, repeats: u64) -> u64 {
    let cells: Arc<[_]> = (0..repeats).map(|_| OnceCell::new()).collect();
    let work = move || async move {
        sum!(number in repeats => {
            let initialise = || async {
                yield_now().await;
                number
            };
            *cells[number as usize - 1].get_or_init(initialise).await
        })
    };
    total(start(job, work)).await
}

/// `size` is the number of permits. When there are too few, holders yield, so that others queue.
pub async fn semaphore(job: Job, repeats: u64) -> u64 {
    let semaphore = Arc::new(Semaphore::new(job.size));
    let work = move || async move {
        sum!(number in repeats => {
            let _permit = semaphore.acquire().await.unwrap();
            if job.threads > job.size {
                yield_now().await;
            }
            number
        })
    };
    total(start(job, work)).await
}
