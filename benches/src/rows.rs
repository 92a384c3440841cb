//! Every row, with its targets.

use crate::client::Load;
use crate::contender::Contender::{self, *};
use crate::outcome::number;
use crate::row::Baseline::{Best, Limit, Peer};
use crate::row::Metric::*;
use crate::row::{Goal, Row};

const RUNTIMES: &[Contender] = &[Vstd, Tokio, TokioCurrent, Go, Java];
const TOKIO: &[Contender] = &[Tokio, TokioCurrent];
const TOKIO_AND_GO: &[Contender] = &[Tokio, TokioCurrent, Go];
const BACKENDS: &[Contender] = &[VstdUring, VstdEpoll];

/// The groups, each with its heading in the chart.
pub const GROUPS: [(&str, &str); 10] = [
    ("scheduler", "Scheduler"),
    ("echo", "Echo server"),
    ("scale", "Threads that stay alive"),
    ("stalls", "Threads that hold their carrier"),
    ("crowds", "Among threads that compute"),
    ("resources", "Memory and wake-ups"),
    ("calls", "Other calls"),
    ("toolkit", "Semaphore, subtasks and select"),
    ("bridges", "Binding, futures and hooks"),
    ("unported", "Unmodified programs"),
];

pub fn all() -> Vec<Row> {
    let groups: [_; GROUPS.len()] = [
        scheduler(),
        echo(),
        scale(),
        stalls(),
        crowds(),
        resources(),
        calls(),
        toolkit(),
        bridges(),
        unported(),
    ];
    let mut all = Vec::new();
    for ((group, _), rows) in GROUPS.into_iter().zip(groups) {
        for row in rows {
            let contenders = row.contenders.iter().copied().filter(|c| c.can_run(&row)).collect();
            all.push(aim(Row { group, contenders, ..row }));
        }
    }
    all
}

/// The target and the ceiling against the best peer, for rows whose families set none.
const AIMS: [(&str, &[usize], f64, f64); 12] = [
    ("scheduler/sleepers", &[1], 1.0, 3.0),
    ("scheduler/sleepers", &[2], 1.0, 1.2),
    ("calls/main-spawn/100", &[1, 2], 0.5, 1.0),
    ("calls/main-send/1", &[2], 0.8, 1.1),
    ("calls/main-send/100", &[2], 0.8, 1.1),
    ("calls/rwlock/100", &[2], 0.5, 1.0),
    ("calls/bulk/1KiB", &[1, 2], 0.8, 1.05),
    ("calls/once-race", &[1, 2], 0.8, 1.05),
    ("calls/barrier/2", &[1, 2], 0.8, 1.05),
    ("calls/barrier/100", &[1, 2], 0.8, 1.05),
    ("toolkit/semaphore/contended", &[1, 2], 0.5, 0.9),
    ("toolkit/cancel-unwind", &[2], 1.5, 3.0),
];

fn aim(mut row: Row) -> Row {
    let found = AIMS.iter().find(|aim| aim.0 == row.path() && aim.1.contains(&row.cores));
    if let Some(&(.., target, ceiling)) = found {
        row.figures[0].goals[0] = best().target(target).ceiling(ceiling, Best);
    }
    row
}

fn on_one_and_two_cores(rows: impl IntoIterator<Item = Row>) -> Vec<Row> {
    rows.into_iter().flat_map(|row| [row.clone().on(1), row.on(2)]).collect()
}

fn best() -> Goal {
    Goal::new(Vstd, Best)
}

/// A target in the figure's own unit.
fn at_most(limit: f64) -> [Goal; 1] {
    [Goal::new(Vstd, Limit(limit)).target(1.0)]
}

fn against(peer: Contender, ratio: f64) -> [Goal; 1] {
    [Goal::new(Vstd, Peer(peer)).target(ratio)]
}

fn scheduler() -> Vec<Row> {
    let goal = |target, ceiling| [best().target(target).ceiling(ceiling, Best)];
    let row = |workload, title, threads, size| {
        Row::new(workload, "", title, threads, size).with(RUNTIMES).with(&[
            VstdIntercept,
            Std,
            May,
            MaySteal,
        ])
    };
    on_one_and_two_cores([
        row("yield", "Yield among 100 threads", 100, 0).ms(100).figure(Time, goal(0.5, 0.9)),
        row("ping-pong", "Channel round trip", 1, 0).ms(100).figure(Time, goal(0.5, 0.9)),
        row("tree", "Spawn tree, a million leaves", 1_000_000, 0).figure(Total, goal(0.5, 0.9)),
        row("spawn", "Spawn and join, in batches of 100", 100, 0)
            .ms(100)
            .figure(Time, goal(0.5, 1.1)),
        row("bounded", "100 producers, one channel of 1,024", 100, 1024)
            .ms(100)
            .figure(Time, goal(0.8, 1.1)),
        row("mutex", "Mutex among 1,000 threads", 1000, 0).ms(100).figure(Time, goal(0.8, 1.1)),
        row("mutex-yield", "Mutex among 100, held across a yield", 100, 0)
            .ms(100)
            .figure(Time, goal(0.8, 1.1)),
        row("sleepers", "10,000 sleepers of 100 ms, first wave", 10_000, 100)
            .figure(Overrun, [best()]),
        row("sleepers-again", "10,000 sleepers of 100 ms, second wave", 10_000, 100)
            .figure(Overrun, goal(0.8, 1.1)),
    ])
}

fn echo() -> Vec<Row> {
    let row = |workload, variant, title, connections, size, load| {
        let row = Row::new(workload, variant, title, connections, size).with(BACKENDS);
        let row = row.with(&[VstdIntercept, Std, Tokio, TokioCurrent, May, MaySteal, Go, Java]);
        Row { load: Some(load), ..row.ms(if connections > 1000 { 400 } else { 250 }) }
    };
    let beat_tokio =
        |subject| Goal::new(subject, Peer(Tokio)).target(0.9).ceiling(1.05, Peer(Tokio));
    let near_floor =
        |subject| Goal::new(subject, Peer(BareUring)).target(1.05).ceiling(1.0, Peer(Tokio));
    let beat_go = Goal::new(Vstd, Peer(Go)).target(0.8).ceiling(1.1, Peer(Go));
    let cases = [
        ("64B-100", "64 B, 100 connections", 100, 64, Load::Steady),
        ("64B-5000", "64 B, 5,000 connections", 5000, 64, Load::Steady),
        ("16KiB-100", "16 KiB, 100 connections", 100, 16 << 10, Load::Steady),
        ("16KiB-5000", "16 KiB, 5,000 connections", 5000, 16 << 10, Load::Steady),
        ("single", "64 B, one connection", 1, 64, Load::Steady),
        ("churn", "64 B, a connection per request", 32, 64, Load::Churn),
    ];
    let mut rows = on_one_and_two_cores(cases.map(|(variant, title, connections, size, load)| {
        let many = connections >= 100;
        let cpu = if size > 64 {
            let bounded = near_floor(VstdUring).ceiling(1.12, Peer(BareUring));
            vec![bounded, beat_tokio(VstdEpoll), near_floor(VstdIntercept)]
        } else if many {
            vec![near_floor(VstdUring), beat_tokio(VstdEpoll), near_floor(VstdIntercept)]
        } else {
            vec![beat_tokio(Vstd)]
        };
        row("echo", variant, title, connections, size, load)
            .with(&[Monoio, BareUring])
            .figure(Cpu, cpu)
            .figure(Rate, [])
            .figure(P99, if connections == 5000 { vec![beat_go] } else { vec![] })
    }));
    let uneven = row("busy-echo", "uneven", "Uneven connections", 100, 64, Load::Uneven);
    rows.push(uneven.on(2).figure(Heavy, [best()]).figure(Rate, []).figure(P99, [best()]));
    rows
}

fn scale() -> Vec<Row> {
    let row = |variant, title, threads| Row::new("live", variant, title, threads, 0).with(RUNTIMES);
    let beat_may = Goal::new(Vstd, Peer(May)).target(0.3).ceiling(0.6, Peer(May));
    let parked = [Goal::new(Vstd, Limit(9000.0)).target(1.0).ceiling(1.0, Limit(11_500.0)), best()];
    let mut rows = on_one_and_two_cores([
        row("10k", "10,000 threads", 10_000)
            .with(&[May])
            .figure(Time, [beat_may])
            .figure(Bytes, []),
        row("100k", "100,000 threads", 100_000).figure(Time, [best()]).figure(Bytes, parked),
    ]);
    rows.extend([
        Row { once: true, ..row("1M", "1,000,000 threads", 1_000_000).on(2) }
            .figure(Time, [best()])
            .figure(Bytes, parked),
        Row::new("live", "small-stacks", "100,000 threads, 64 KiB stacks", 100_000, 64 << 10)
            .on(2)
            .with(&[Vstd])
            .figure(Time, [])
            .figure(Bytes, at_most(9000.0)),
    ]);
    let switches = [("20k", 20_000, 1.2), ("100k", 100_000, 3.0)];
    rows.extend(on_one_and_two_cores(switches.map(|(variant, threads, target)| {
        let title = format!("Yield among {} threads", number(threads as f64));
        let as_default = Goal::new(VstdMprotect, Peer(Vstd)).target(target);
        Row::new("live-yield", variant, &title, threads, 10)
            .with(&[Vstd, VstdMprotect])
            .figure(Time, [as_default])
    })));
    rows
}

fn stalls() -> Vec<Row> {
    let spinners = |variant, title, threads| {
        Row::new("spinners", variant, title, threads, 0).ms(400).with(&[Vstd, Std])
    };
    let per_core = |cores| {
        let row = spinners("per-core", "Wake delay beside a spinner per core", cores);
        row.on(cores).with(&[Go]).figure(P99, against(Go, 0.1))
    };
    let foreign = |workload, title, vstd: &[Contender]| {
        let row = Row::new(workload, "", title, 200, 0).ms(200).with(vstd).with(&[Std]);
        row.figure(Time, against(Std, 2.0))
    };
    let mut rows = vec![per_core(1), per_core(2)];
    rows.extend(on_one_and_two_cores([
        spinners("100", "Wake delay beside 100 spinners", 100).figure(P99, against(Std, 3.0)),
        foreign("foreign", "200 threads in short foreign waits", &[Vstd]),
        foreign("foreign-channel", "The same, with a channel send between", &[Vstd]),
        foreign("foreign-socket", "The same, with a socket write between", BACKENDS),
    ]));
    rows
}

fn crowds() -> Vec<Row> {
    let probed = |workload, title| Row::new(workload, "", title, 64, 5).ms(1000).with(&[Vstd, Std]);
    let mut rows = on_one_and_two_cores([
        probed("first-echo", "First echo, while 64 threads compute 5 ms and sleep 1 ms")
            .with(&[Go])
            .figure(Median, at_most(10.0))
            .figure(P99, against(Go, 0.2))
            .figure(LongestRound, []),
        // A write that waited for another thread's whole turn took 5 ms.
        probed("lone-write", "A one-byte write in that load")
            .figure(Median, [])
            .figure(P99, at_most(5.0))
            .figure(CallP99, at_most(5.0)),
    ]);
    rows.extend([1, 2].map(|cores| {
        let row = Row::new("compute", "", "200 threads that each compute 20 ms", 200, 20);
        Row { once: true, ..row.on(cores).with(&[Vstd, Std]) }
            .figure(OsThreadCount, at_most(8.0 * cores as f64))
            .figure(Total, [best()])
    }));
    rows
}

fn resources() -> Vec<Row> {
    let row = |workload, title, threads, size| {
        Row::new(workload, "", title, threads, size).with(&[Vstd, Std]).on(2)
    };
    let after_5_s = |row: Row| Row { once: true, ..row.ms(5000) };
    let idle = row("deep-then-idle", "1,000 idle threads after 1,000 deep ones", 1000, 512 << 10);
    let parked = row("deep-then-parked", "Parked after using 64 KiB of stack", 2000, 64 << 10);
    let pins = row("short-pins", "Waves of 1,000 threads that pin for 20 ms", 1000, 0);
    let ticker = row("ticker", "A ticker, every 10 ms", 1, 10);
    let mut rows = vec![
        after_5_s(idle).figure(Resident, at_most(30.0)),
        after_5_s(parked).figure(Bytes, at_most(14_000.0)),
        pins.ms(500).figure(Resident, against(Std, 1.0)),
    ];
    rows.extend(on_one_and_two_cores([ticker.ms(300).figure(WakeUps, at_most(1.5))]));
    rows
}

/// Each call on a small and a large input, on virtual threads and on platform threads.
fn calls() -> Vec<Row> {
    let as_std = Goal::new(VstdPlatform, Peer(Std)).target(1.1);
    let row = |workload, variant: &str, title: &str, threads, size| {
        let row = Row::new(workload, variant, title, threads, size).ms(30);
        row.with(&[Std, VstdPlatform]).figure(Time, [best(), as_std])
    };
    let mut rows = Vec::new();
    let mut add = |workload, title: &str, counts: &[usize], size, others: &[&[Contender]]| {
        for &count in counts {
            let variant = if counts.len() > 1 { count.to_string() } else { String::new() };
            let row = row(workload, &variant, &title.replace('#', &variant), count, size);
            rows.push(row.with(&others.concat()));
        }
    };
    let (vstd, go): (&[_], &[_]) = (&[Vstd], &[Go]);
    add("mutex", "Mutex, threads: #", &[1, 8], 0, &[vstd, go]);
    add("rwlock", "RwLock, threads: #", &[1, 100], 0, &[vstd, TOKIO_AND_GO]);
    add("condvar", "Condvar mailbox, producers: #", &[1, 100], 0, &[vstd, go]);
    add("barrier", "Barrier, threads: #", &[2, 100], 0, &[vstd, TOKIO]);
    add("once-done", "Once, already done", &[1], 0, &[vstd, go]);
    add("once-race", "OnceLock, raced by 100 threads", &[100], 0, &[vstd, TOKIO_AND_GO]);
    add("park", "Round trip by park and unpark", &[1], 0, &[vstd]);
    add(
        "unbounded",
        "Unbounded channel, producers: #",
        &[1, 100],
        0,
        &[vstd, TOKIO, &[May, MaySteal]],
    );
    add("bounded", "Rendezvous channel, producers: #", &[1, 100], 0, &[vstd, go]);
    add("timed-recv", "Round trip by recv_timeout, pairs: #", &[1, 50], 0, &[vstd, TOKIO]);
    add("scope", "Scope, threads: #", &[2, 100], 0, &[vstd, TOKIO_AND_GO]);
    add("thread-local", "Thread with a thread-local destructor", &[100], 0, &[vstd]);
    let sockets = &[BACKENDS, TOKIO_AND_GO];
    add("timed-read", "TCP round trip with a timeout, pairs: #", &[1, 50], 64, sockets);
    add("udp", "UDP round trip, pairs: #", &[1, 50], 64, sockets);
    add("unix", "Unix socket round trip, pairs: #", &[1, 50], 64, sockets);
    add("main-spawn", "Spawn and join from main, batch: #", &[1, 100], 0, &[vstd, &[Tokio]]);
    add("main-send", "Send from main, receivers: #", &[1, 100], 0, &[vstd, &[Tokio]]);
    add("main-ping-pong", "Channel round trip from main", &[1], 0, &[vstd, &[Tokio]]);
    for (variant, title, size) in [
        ("1KiB", "TCP stream, per write of 1 KiB", 1 << 10),
        ("1MiB", "TCP stream, per write of 1 MiB", 1 << 20),
    ] {
        rows.push(row("bulk", variant, title, 1, size).with(&sockets.concat()));
    }
    rows.push(
        row("bounded", "buffered", "Channel of 64, 4 producers", 4, 64)
            .with(vstd)
            .with(TOKIO_AND_GO),
    );
    on_one_and_two_cores(rows)
}

fn toolkit() -> Vec<Row> {
    let as_tokio = [Goal::new(Vstd, Peer(Tokio)).target(1.0)];
    let row = |workload, variant: &str, title: &str, threads, size| {
        Row::new(workload, variant, title, threads, size).with(&[Vstd]).with(TOKIO)
    };
    let timed = [
        row("semaphore", "free", "Semaphore, uncontended", 1, 1),
        row("semaphore", "contended", "Semaphore of 20 among 1,000 threads", 1000, 20),
        row("executor", "", "Executor against JoinSet, 100 tasks", 100, 0),
        row("structured", "", "Structured scope against JoinSet, 100 subtasks", 100, 0),
    ];
    let cancelled = [("1k", 1000), ("10k", 10_000), ("100k", 100_000)].map(|(variant, count)| {
        let title = format!("Cancel {} sleeping subtasks, each", number(count as f64));
        row("cancel", variant, &title, count, 0).on(2).figure(Time, [best()])
    });
    let mut rows = on_one_and_two_cores(timed.map(|row| row.ms(60).figure(Time, as_tokio)));
    let select = |workload, variant, title, threads, size| {
        let goals = [against(Crossbeam, 0.5), against(Go, 1.0), against(Tokio, 1.0)].concat();
        row(workload, variant, title, threads, size)
            .with(&[Crossbeam, Go])
            .ms(60)
            .figure(Time, goals)
    };
    rows.extend(on_one_and_two_cores([
        select("select", "1", "Select over two channels of 1", 2, 1),
        select("select", "1024", "Select over two channels of 1,024", 2, 1024),
        select("select-wait", "", "Round trip by select", 1, 0),
    ]));
    rows.extend(cancelled);
    let unwound = row("cancel-unwind", "", "Cancel 10,000 by unwinding, each", 10_000, 0);
    rows.push(unwound.on(2).figure(Time, [best()]));
    rows
}

fn bridges() -> Vec<Row> {
    let row = |workload, variant, title, threads, size, peers: &[Contender]| {
        let row = Row::new(workload, variant, title, threads, size).with(&[Vstd]).with(peers);
        row.figure(Time, [best()])
    };
    let timed = [
        row("bind", "1", "Spawn, bind and join, singly", 1, 0, &[Std]),
        row("bind", "100", "The same, in batches of 100", 100, 0, &[Std]),
        row("block-on", "ready", "block_on a future that is ready", 1, 0, TOKIO),
        row("block-on", "pending", "block_on one that wakes itself 100 times", 1, 100, TOKIO),
        row("await", "1", "Spawn and await, singly", 1, 0, TOKIO),
        row("await", "1000", "The same, in batches of 1,000", 1000, 0, TOKIO),
        row("on-cancel", "1", "on_cancel with no cancellation, one subtask", 1, 0, &[]),
        row("on-cancel", "1000", "The same, 1,000 subtasks", 1000, 0, &[]),
    ];
    let mut rows = on_one_and_two_cores(timed.map(|row| row.ms(30)));
    rows.extend([
        row("cancel-hook", "100", "Cancel 100 subtasks with hooks, each", 100, 0, TOKIO).on(2),
        row("cancel-hook", "10k", "Cancel 10,000 with hooks, each", 10_000, 0, TOKIO).on(2),
    ]);
    rows
}

fn unported() -> Vec<Row> {
    let of_os = |ratio| Goal::new(AllThreads, Peer(OsThreads)).target(ratio);
    let row = |workload, variant, title, threads, size| {
        Row::new(workload, variant, title, threads, size).with(&[AllThreads, OsThreads])
    };
    let timed = [
        (row("spawn", "", "std's spawn and join, in batches of 100", 100, 0), 0.05),
        (row("main-spawn", "", "The same from main, singly", 1, 0), 0.05),
        (row("ping-pong", "", "Round trip on std's channel", 1, 0), 0.2),
        (row("c-queue", "4", "C: 4 producers and 4 consumers, a queue of 16", 4, 16), 0.33),
        (row("c-queue", "100", "C: 100 producers and 100 consumers", 100, 16), 0.33),
        (row("rayon", "fine", "rayon, 64 items of half a microsecond", 64, 1), 1.05),
        (row("rayon", "coarse", "rayon, 1,000 items of 50 microseconds", 1000, 100), 1.05),
        (row("reqwest", "", "reqwest::blocking, a request", 1, 0), 1.05),
    ];
    let mut rows =
        on_one_and_two_cores(timed.map(|(row, ratio)| row.ms(200).figure(Time, [of_os(ratio)])));
    let few_os_threads = Goal::new(AllThreads, Limit(30.0)).target(1.0);
    for (workload, wait) in [
        ("child-wait", "wait for a child"),
        ("file-lock", "wait for a file's lock"),
        ("pthread-mutex", "wait for a pthread mutex"),
    ] {
        rows.extend([20, 2000].map(|threads| {
            let title = format!("{} threads {wait}", number(threads as f64));
            let row = Row::new(workload, &threads.to_string(), &title, threads, 0);
            // Starting the children takes seconds.
            Row { once: workload == "child-wait" && threads > 20, ..row }
                .with(&[AllThreads, OsThreads])
                .on(2)
                .ms(50)
                .figure(Time, [Goal::new(AllThreads, Peer(OsThreads))])
                .figure(OsThreadCount, [few_os_threads])
        }));
    }
    for (variant, connections) in [("2000", 2000), ("5000", 5000)] {
        let title = format!("HTTP over PostgreSQL, {} connections", number(connections as f64));
        let row = Row::new("service", variant, &title, connections, 512)
            .with(&[AllThreads, OsThreads, Axum]);
        let of_axum = Goal::new(AllThreads, Peer(Axum));
        let row = Row { load: Some(Load::Http), ..row.on(2).ms(1500) }
            .figure(Cpu, [of_os(0.6), of_axum])
            .figure(Memory, [of_os(0.5)])
            .figure(P99, [of_os(1.0)])
            .figure(OsThreadCount, [few_os_threads]);
        rows.push(row);
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_aim_names_a_row() {
        let rows = all();
        for (path, cores, target, _) in AIMS {
            let aimed = rows.iter().filter(|row| row.path() == path && cores.contains(&row.cores));
            let targets: Vec<_> = aimed.map(|row| row.figures[0].goals[0].target).collect();
            assert_eq!(targets, vec![Some(target); cores.len()], "{path}");
        }
    }
}
