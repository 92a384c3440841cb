//! Takes the stacks of threads that are on an OS thread, asleep or not.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::thread;
use std::time::{Duration, Instant};

use super::sample::{self, Sampling};
use super::unwind::{Position, Unwinder};
use crate::rt::thread::registry;
use crate::sys::procfs::OsThread;

const PAGE: usize = 4096;

/// A thread, and the OS thread that it was seen on.
#[derive(Clone, Copy)]
pub(in crate::observe) struct Target {
    pub os_id: u32,
    pub thread: u64,
}

#[derive(Default)]
pub(in crate::observe) struct Sighting {
    pub is_asleep: bool,
    /// Empty if the stack could not be taken. If the OS thread is asleep this is its stack, whoever
    /// is mounted on it by now.
    pub addresses: Vec<usize>,
}

fn status(os_id: u32, field: &str) -> Option<String> {
    let status = OsThread::with_id(os_id).read("status")?;
    Some(status.lines().find_map(|line| line.strip_prefix(field))?.trim().to_owned())
}

/// Whether an OS thread waits for something other than a core.
pub(in crate::observe) fn is_asleep(os_id: u32) -> bool {
    status(os_id, "State:").is_some_and(|state| !state.starts_with('R'))
}

/// A blocked signal would stay pending, for the program's own `sigwait` or `ppoll` to find.
fn accepts_samples(os_id: u32) -> bool {
    let blocked = OsThread::with_id(os_id).signals("SigBlk:");
    blocked.is_some_and(|blocked| blocked & (1 << (sample::SIGNAL - 1)) == 0)
}

/// Reads this process's memory through the kernel, so that a bad address is only an error.
struct Reader {
    file: Option<File>,
    pages: HashMap<usize, Option<Box<[u8; PAGE]>>>,
}

impl Reader {
    fn word(&mut self, address: usize) -> Option<usize> {
        let mut bytes = [0; size_of::<usize>()];
        for (address, byte) in (address..address.checked_add(bytes.len())?).zip(&mut bytes) {
            let read = |&number: &usize| {
                let mut page = Box::new([0; PAGE]);
                self.file.as_ref()?.read_exact_at(&mut *page, (number * PAGE) as u64).ok()?;
                Some(page)
            };
            *byte =
                self.pages.entry(address / PAGE).or_insert_with_key(read).as_ref()?[address % PAGE];
        }
        Some(usize::from_ne_bytes(bytes))
    }

    /// The stack of an OS thread that sleeps throughout.
    fn unwind_sleeper(&mut self, os_id: u32, unwinder: &mut Unwinder) -> Option<Vec<usize>> {
        // "running", or else a line that ends with the stack and instruction pointers.
        let before = OsThread::with_id(os_id).read("syscall")?;
        let hex = |word: &str| usize::from_str_radix(word.strip_prefix("0x")?, 16).ok();
        let mut words = before.split_whitespace().rev().map(hex);
        let (instruction, stack) = (words.next()??, words.next()??);
        // After a fault, as opposed to a system call, the instruction has not been passed.
        let address = instruction + usize::from(before.starts_with("-1"));

        self.pages.clear();
        let start = Position { address, stack, frame: None, link: None };
        let addresses = unwinder.unwind(start, &mut |address| self.word(address)).to_vec();
        (OsThread::with_id(os_id).read("syscall")? == before).then_some(addresses)
    }
}

/// Looks at each of `targets`, and waits up to `patience` for those that compute to get a core.
pub(in crate::observe) fn sight(
    targets: &[Target],
    patience: Duration,
    unwinder: &mut Unwinder,
) -> Vec<Sighting> {
    let mut reader = Reader { file: File::open("/proc/self/mem").ok(), pages: HashMap::new() };
    let mut asleep = |target: &Target, unwinder: &mut Unwinder| {
        let addresses = reader.unwind_sleeper(target.os_id, unwinder);
        addresses.map(|addresses| Sighting { is_asleep: true, addresses })
    };
    let first_look = |target: &Target| {
        if Some(target.os_id) == registry::os_id() {
            return Sighting { is_asleep: false, addresses: super::own::addresses() };
        }
        let without_stack = || Sighting { is_asleep: is_asleep(target.os_id), addresses: vec![] };
        asleep(target, unwinder).unwrap_or_else(without_stack)
    };
    let mut sightings: Vec<_> = targets.iter().map(first_look).collect();

    let mut pending: Vec<_> = (targets.iter().zip(&mut sightings))
        .filter(|(target, seen)| seen.addresses.is_empty() && accepts_samples(target.os_id))
        .enumerate()
        .collect();
    let os_ids: Vec<_> = pending.iter().map(|(_, (target, _))| target.os_id).collect();
    let Some(sampling) = Sampling::start(&os_ids) else { return sightings };
    let deadline = Instant::now() + patience;
    while !pending.is_empty() && Instant::now() < deadline {
        thread::sleep(Duration::from_micros(500));
        pending.retain_mut(|(index, (target, sighting))| {
            let seen = match sampling.result(*index) {
                Some(sample) if sample.thread == Some(target.thread) => {
                    let addresses = unwinder.unwind(sample.position, &mut |at| sample.word(at));
                    Sighting { is_asleep: false, addresses: addresses.to_vec() }
                }
                Some(_) => Sighting::default(),
                None => match asleep(target, unwinder) {
                    Some(seen) => seen,
                    None => return true,
                },
            };
            **sighting = seen;
            false
        });
    }
    sightings
}
