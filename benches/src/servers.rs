//! Loads servers in turn. What a request costs can change by a third from one second to the next,
//! so servers that fit side by side are all started, and get their load in short slices.

use crate::client::{Client, Load, Tally};
use crate::contender::Program;
use crate::process::{self, Process, Reading};
use crate::row::Row;
use anyhow::{Context, Result};
use nix::sched::CpuSet;
use std::time::{Duration, Instant};
use std::{panic, thread};

/// Over all the servers that are up at once.
const MOST_CONNECTIONS: usize = 5000;
const SLICES: u32 = 10;

struct Server {
    /// First, so that the connections are reset before the process ends.
    client: Client,
    process: Process,
    client_cores: CpuSet,
    tally: Tally,
    cpu: Duration,
    elapsed: Duration,
    /// The largest that was seen under load.
    footprint: (u64, u64),
}

/// How many runs make a round. Servers that do not fit side by side need more for the same certainty.
pub fn runs_per_round(row: &Row) -> usize {
    if row.load.is_some() && 2 * row.threads > MOST_CONNECTIONS && row.load != Some(Load::Http) {
        3
    } else {
        1
    }
}

/// A service's idle threads would count against the machine's limit, and time out between its slices.
fn side_by_side(row: &Row) -> usize {
    if row.load == Some(Load::Http) { 1 } else { (MOST_CONNECTIONS / row.threads).max(1) }
}

pub fn measure(row: &Row, load: Load, all: &[Program], limit: Duration) -> Vec<Result<Reading>> {
    let measure_together = |programs: &[Program]| {
        let slices = if programs.len() > 1 { SLICES } else { 1 };
        let mut servers: Vec<_> =
            programs.iter().map(|&it| Server::start(row, load, it, limit)).collect();
        for _ in 0..slices {
            let serve = |server: Result<Server>| server?.serve(row.budget / slices);
            servers = servers.into_iter().map(serve).collect();
        }
        servers.into_iter().map(|server| server.map(Server::into_reading))
    };
    all.chunks(side_by_side(row)).flat_map(measure_together).collect()
}

fn on_cores<R: Send>(cores: &CpuSet, work: impl FnOnce() -> Result<R> + Send) -> Result<R> {
    let confined = || process::confine_to(cores).map_err(Into::into).and_then(|()| work());
    thread::scope(|scope| scope.spawn(confined).join()).unwrap_or_else(|p| panic::resume_unwind(p))
}

impl Server {
    /// A server that has a single core gets its client on another.
    fn start(row: &Row, load: Load, program: Program, limit: Duration) -> Result<Server> {
        let cores = process::cores(0..row.cores)?;
        let client_cores = if row.cores == 1 { process::cores(1..2)? } else { cores };
        let (mut process, output) = Process::start(program.command(row), cores, limit)?;
        let port = u16::try_from(*process.read(&output)?.get("port").context("no port")?)?;
        let client = on_cores(&client_cores, || {
            let mut client = Client::connect(port, load, row.threads, row.size, process.deadline)?;
            client.run(program.contender.warm_up(row).max(row.budget / 6), || ())?;
            Ok(client)
        })?;
        let (tally, cpu, elapsed, footprint) = Default::default();
        Ok(Server { client, process, client_cores, tally, cpu, elapsed, footprint })
    }

    fn serve(mut self, time: Duration) -> Result<Server> {
        on_cores(&self.client_cores, || {
            let (cpu, start) = (self.process.cpu_time()?, Instant::now());
            let Tally { latencies, heavy } = self
                .client
                .run(time, || self.footprint = self.footprint.max(self.process.footprint()))?;
            self.elapsed += start.elapsed();
            self.cpu += self.process.cpu_time()? - cpu;
            self.tally.latencies.extend(latencies);
            self.tally.heavy += heavy;
            Ok(())
        })?;
        Ok(self)
    }

    fn into_reading(self) -> Reading {
        let numbers = [
            ("ns", self.elapsed.as_nanos() as u64),
            ("cpu", self.cpu.as_nanos() as u64),
            ("requests", self.tally.latencies.len() as u64),
            ("heavy", self.tally.heavy),
            ("bytes", self.footprint.0),
            ("os_threads", self.footprint.1),
            ("p99", harness::p99(self.tally.latencies)),
        ];
        numbers.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
    }
}
