//! Takes the stacks of threads that are on an OS thread, asleep or not.

use std::collections::HashMap;
use std::os::unix::fs::FileExt;
use std::thread;
use std::time::{Duration, Instant};

use super::masks::MaskWatch;
use super::own_memory::OwnMemory;
use super::sample::{Purpose, Sampling};
use super::unwind::{Position, Unwinder};
use crate::rt::thread::registry;
use crate::sys::procfs::OsThread;

const PAGE: usize = 4096;

/// A thread, and the OS thread that it was seen on.
#[derive(Clone, Copy)]
pub(in crate::observe) struct Target {
    pub os_id: u32,
    /// Absent if it has no record.
    pub thread: Option<u64>,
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

/// Reads this process's memory through the kernel, so that a bad address is only an error.
pub(in crate::observe) struct Reader {
    file: Option<OwnMemory>,
    pages: HashMap<usize, Option<Box<[u8; PAGE]>>>,
}

impl Reader {
    pub(in crate::observe) fn open() -> Reader {
        Reader { file: OwnMemory::open(), pages: HashMap::new() }
    }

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
    pub(in crate::observe) fn unwind_sleeper(
        &mut self,
        os_id: u32,
        unwinder: &mut Unwinder,
    ) -> Option<Vec<usize>> {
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
    let mut reader = Reader::open();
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

    let mut pending: HashMap<_, _> = (targets.iter().zip(&mut sightings))
        .filter(|(_, seen)| seen.addresses.is_empty())
        .filter(|(target, _)| target.thread.is_some() || Sampling::suits_strangers())
        .map(|(target, seen)| (target.os_id, (target, seen)))
        .collect();
    let Some(sampling) = Sampling::start(Purpose::Dump, pending.len()) else { return sightings };
    let mut unasked: Vec<_> = pending.keys().map(|&os_id| (os_id, MaskWatch::default())).collect();
    let (mut timers, mut deadline) = (Vec::new(), None);
    while !pending.is_empty() && deadline.is_none_or(|deadline| Instant::now() < deadline) {
        unasked.retain_mut(|(os_id, mask)| {
            match pending.get(os_id).map_or(Some(false), |_| mask.is_open(*os_id)) {
                Some(true) => timers.extend(sampling.ask(*os_id, Duration::ZERO, Duration::ZERO)),
                Some(false) => _ = pending.remove(os_id),
                None => return true,
            }
            false
        });
        deadline.get_or_insert_with(|| Instant::now() + patience);
        thread::sleep(Duration::from_micros(500));
        sampling.collect(unwinder, |sample| {
            if let Some((target, sighting)) = pending.remove(&sample.os_id) {
                let is_theirs = sample.thread == target.thread;
                let addresses = if is_theirs { sample.addresses.to_vec() } else { Vec::new() };
                *sighting = Sighting { is_asleep: false, addresses };
            }
        });
        pending.retain(|_, (target, sighting)| {
            asleep(target, unwinder).map(|seen| **sighting = seen).is_none()
        });
    }
    sightings
}
