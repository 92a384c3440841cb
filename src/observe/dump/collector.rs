//! Gathers a dump, one thread at a time.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use super::snapshot::{CarrierDump, Dump, ScopeDump, State, ThreadDump, WaitDump};
use crate::observe::identity::Identity;
use crate::observe::stack::{Stack, Symbols};
use crate::observe::stats::Stats;
use crate::rt::Reason;
use crate::rt::thread::record::Record;
use crate::rt::thread::registry;
use crate::rt::wake::family::{Family, Kind};
use crate::rt::wake::terms::Waiting;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Depth {
    /// Without stacks, or the addresses of sockets.
    #[cfg_attr(not(linux_kernel), allow(dead_code))]
    Brief,
    Full,
}

/// Keeps one copy of each distinct stack.
#[derive(Default)]
struct Stacks {
    all: HashMap<Box<[usize]>, Stack>,
    none: Stack,
    latest: Stack,
}

impl Stacks {
    fn share(&mut self, addresses: &[usize]) -> Stack {
        if addresses.is_empty() {
            return self.none.clone();
        }
        if self.latest.addresses() != addresses {
            let entry = self.all.entry(addresses.into());
            self.latest = entry.or_insert_with(|| Stack::new(addresses)).clone();
        }
        self.latest.clone()
    }
}

pub(super) struct Collector {
    pub(super) depth: Depth,
    threads: Vec<ThreadDump>,
    scopes: BTreeMap<u64, ScopeDump>,
    pub(super) carriers: Vec<CarrierDump>,
    stacks: Stacks,
}

impl Collector {
    pub(super) fn new(depth: Depth, threads: usize) -> Collector {
        Collector {
            depth,
            threads: Vec::with_capacity(threads),
            scopes: BTreeMap::new(),
            carriers: Vec::new(),
            stacks: Stacks::default(),
        }
    }

    /// Sorts the threads, and names their frames.
    pub(super) fn finish(self, stats: Stats) -> Dump {
        let Collector { mut threads, scopes, carriers, stacks, .. } = self;
        threads.sort_by_cached_key(|thread| thread.identity.id);
        let mut symbols = Symbols::default();
        for stack in stacks.all.values() {
            stack.resolve(&mut symbols);
        }
        Dump { stats, threads, scopes: scopes.into_values().collect(), carriers }
    }

    pub(super) fn add(
        &mut self,
        thread: &Record,
        state: State,
        addresses: &[usize],
    ) -> &mut ThreadDump {
        let mut family = thread.cancel.family().cloned();
        let scope = family.as_ref().map(|family| family.id);
        while let Some(unseen) = family.filter(|family| !self.scopes.contains_key(&family.id)) {
            family = unseen.parent.upgrade();
            self.scopes.insert(unseen.id, describe_scope(&unseen, family.as_ref()));
        }
        let (identity, stack) = (Identity::of(thread), self.stacks.share(addresses));
        self.threads.push(ThreadDump { identity, state, wait: None, carrier: None, scope, stack });
        self.threads.last_mut().expect("it was just added")
    }

    pub(super) fn add_platform(
        &mut self,
        thread: &registry::PlatformThread,
        state: State,
        stack: &[usize],
    ) {
        let wait = thread.waiting.map(|waiting| describe_wait(waiting, self.depth));
        let state = if wait.is_some() { State::Parked } else { state };
        self.add(&thread.thread, state, stack).wait = wait;
    }

    #[cfg(not(virtual_threads))]
    pub(super) fn add_all(&mut self) {
        let caller = crate::rt::current::with_record(|record| record.id);
        for platform in registry::platform_threads() {
            let has_stack = self.depth == Depth::Full && caller == Some(platform.thread.id);
            let stack = has_stack.then(crate::observe::stack::own::addresses).unwrap_or_default();
            self.add_platform(&platform, State::Running, &stack);
        }
    }
}

fn describe_scope(family: &Family, parent: Option<&Arc<Family>>) -> ScopeDump {
    ScopeDump {
        id: family.id,
        kind: match family.kind {
            Kind::Executor => "executor",
            Kind::Scope => "scope",
            Kind::ThreadScope => "thread scope",
        },
        name: family.name.as_deref().map(str::to_owned),
        owner: family.owner.get(),
        parent: parent.map(|parent| parent.id),
        is_cancelled: family.is_cancelled(),
    }
}

#[cfg_attr(not(linux_kernel), allow(unused_variables))]
pub(super) fn describe_wait(Waiting { wait, since }: Waiting, depth: Depth) -> WaitDump {
    let of_kind = |kind| WaitDump {
        kind,
        object: None,
        thread: None,
        descriptor: None,
        local: None,
        peer: None,
        waited: since.elapsed(),
        remaining: wait.deadline.map(|at| at.saturating_duration_since(Instant::now())),
    };
    match wait.reason {
        Reason::Sleep => of_kind("sleep"),
        Reason::Park => of_kind("park"),
        Reason::Join(thread) => WaitDump { thread: Some(thread), ..of_kind("join") },
        Reason::Object(kind, address) => WaitDump { object: Some(address), ..of_kind(kind) },
        Reason::Lock(kind, address) => WaitDump { object: Some(address), ..of_kind(kind.name) },
        #[cfg(linux_kernel)]
        Reason::Descriptor(kind, descriptor) => {
            let is_wanted = depth == Depth::Full && descriptor >= 0;
            let [local, peer] = if is_wanted { socket_addresses(descriptor) } else { [None, None] };
            WaitDump { descriptor: Some(descriptor), local, peer, ..of_kind(kind) }
        }
    }
}

/// A socket's own address, and its peer's.
#[cfg(linux_kernel)]
fn socket_addresses(descriptor: i32) -> [Option<String>; 2] {
    // SAFETY: a thread waits on the descriptor. If it has been closed since, the calls fail or
    // describe another, and change nothing.
    let descriptor = unsafe { std::os::fd::BorrowedFd::borrow_raw(descriptor) };
    let socket = socket2::SockRef::from(&descriptor);
    [socket.local_addr(), socket.peer_addr()].map(|address| {
        let address = address.ok()?;
        let path = || address.as_pathname().map(|path| path.display().to_string());
        let name = || address.as_abstract_namespace().map(|it| format!("@{}", it.escape_ascii()));
        address.as_socket().map(|address| address.to_string()).or_else(path).or_else(name)
    })
}
