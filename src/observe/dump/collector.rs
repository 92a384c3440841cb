//! Gathers a dump, one thread at a time.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use super::deadlocks::{self, Source, Waiter};
#[cfg(linux_kernel)]
use super::foreign::{self, Foreigner};
use super::holders;
use super::snapshot::{CarrierDump, Dump, ScopeDump, State, ThreadDump, WaitDump};
use crate::observe::identity::Identity;
use crate::observe::stack::{Stack, Symbols};
use crate::observe::stats::Stats;
use crate::rt::thread::record::{Record, ThreadRef};
use crate::rt::thread::registry;
use crate::rt::thread::shown::Glimpse;
use crate::rt::wake::family::{Family, Kind};
use crate::rt::wake::terms::Waiting;
use crate::rt::{Holder, Reason};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Depth {
    /// Without stacks, the addresses of sockets, holders, or threads that have no record.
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
    /// The mark on the lock that the thread at each index waits for.
    marks: Vec<(usize, Holder)>,
    waiters: Vec<Waiter>,
    deadlocks: Vec<Vec<u64>>,
}

impl Collector {
    pub(super) fn new(depth: Depth, threads: usize) -> Collector {
        Collector {
            depth,
            threads: Vec::with_capacity(threads),
            scopes: BTreeMap::new(),
            carriers: Vec::new(),
            stacks: Stacks::default(),
            marks: Vec::new(),
            waiters: Vec::new(),
            deadlocks: Vec::new(),
        }
    }

    /// Sorts the threads, and names their frames.
    pub(super) fn finish(self, stats: Stats) -> Dump {
        let Collector { mut threads, scopes, carriers, stacks, deadlocks, .. } = self;
        threads.sort_by_cached_key(|thread| thread.identity.id);
        let mut symbols = Symbols::default();
        for stack in stacks.all.values() {
            stack.resolve(&mut symbols);
        }
        Dump { stats, deadlocks, threads, scopes: scopes.into_values().collect(), carriers }
    }

    /// Names the holders of locks, and finds the deadlocks. It holds threads, as adding them does.
    pub(super) fn find_causes(&mut self) {
        let holders = holders::identify(self.marks.iter().map(|(_, mark)| *mark), &self.threads);
        let id_of = |mark| holders.get(&mark).copied();
        for (index, mark) in &self.marks {
            if let Some(wait) = &mut self.threads[*index].wait {
                wait.holder = id_of(*mark);
            }
        }
        self.deadlocks = deadlocks::find(&self.waiters, id_of);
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
        let added = self.push(Identity::of(thread), state, addresses);
        added.scope = scope;
        added
    }

    fn push(&mut self, identity: Identity, state: State, addresses: &[usize]) -> &mut ThreadDump {
        let (wait, os_id, carrier, scope) = Default::default();
        let stack = self.stacks.share(addresses);
        self.threads.push_mut(ThreadDump { identity, state, wait, os_id, carrier, scope, stack })
    }

    /// Gives the thread that was added last its wait.
    pub(super) fn add_wait(
        &mut self,
        record: Option<&ThreadRef>,
        source: Source,
        glimpse: &Glimpse,
        wait: WaitDump,
    ) {
        let index = self.threads.len() - 1;
        let thread = &mut self.threads[index];
        thread.wait = Some(wait);
        if !thread.identity.is_virtual {
            thread.state = State::Parked;
        }
        if self.depth == Depth::Full {
            self.marks.extend(glimpse.holder.map(|mark| (index, mark)));
            self.waiters.extend(Waiter::new(thread.identity.id, record, source, glimpse));
        }
    }

    /// Like [`Self::add_wait`], for a thread that shows only its waits for locks, under `mark`.
    #[cfg(linux_kernel)]
    pub(super) fn add_unlisted_wait(&mut self, record: Option<&ThreadRef>, mark: Holder) {
        if let Some(glimpse) = crate::rt::thread::unlisted::glimpse(mark) {
            let wait = describe_wait(glimpse.waiting, self.depth);
            self.add_wait(record, Source::Unlisted(mark), &glimpse, wait);
        }
    }

    pub(super) fn add_platform(
        &mut self,
        platform: &registry::PlatformThread,
        state: State,
        stack: &[usize],
    ) {
        let thread = &platform.thread;
        let added = self.add(thread, state, stack);
        added.os_id = platform.os_id;
        #[cfg(linux_kernel)]
        if thread.name().is_none() && thread.spawned_at.is_none() && !thread.began_virtual() {
            added.identity.name = platform.os_id.and_then(foreign::kernel_name);
        }
        if let Some(glimpse) = registry::glimpse(thread.id.get()) {
            let wait = describe_wait(glimpse.waiting, self.depth);
            self.add_wait(Some(thread), Source::Registry, &glimpse, wait);
        }
    }

    /// The platform threads, and the OS threads that are neither those nor the runtime's.
    #[cfg(linux_kernel)]
    pub(super) fn os_threads(&self) -> (Vec<registry::PlatformThread>, Vec<Foreigner>) {
        // First, so that a thread which gets its record meanwhile is not listed twice.
        let os_ids = if self.depth == Depth::Full { foreign::os_ids() } else { Vec::new() };
        let platform = registry::platform_threads();
        let carriers = self.carriers.iter().map(|carrier| carrier.os_id);
        let known = platform.iter().filter_map(|it| it.os_id).chain(carriers).collect();
        (platform, foreign::among(os_ids, &known))
    }

    #[cfg(linux_kernel)]
    pub(super) fn add_foreign(&mut self, thread: Foreigner, state: State, stack: &[usize]) {
        let Foreigner { os_id, name } = thread;
        self.push(Identity::foreign(os_id, name), state, stack).os_id = Some(os_id);
        self.add_unlisted_wait(None, Holder::with_os_id(os_id));
    }

    #[cfg(not(virtual_threads))]
    pub(super) fn add_all(&mut self) {
        #[cfg(linux_kernel)]
        let (platform, foreigners) = self.os_threads();
        #[cfg(not(linux_kernel))]
        let platform = registry::platform_threads();
        let caller = crate::rt::current::with_record(|record| record.id);
        for platform in platform {
            let has_stack = self.depth == Depth::Full && caller == Some(platform.thread.id);
            let stack = has_stack.then(crate::observe::stack::own::addresses).unwrap_or_default();
            self.add_platform(&platform, State::Running, &stack);
        }
        #[cfg(linux_kernel)]
        foreigners.into_iter().for_each(|thread| self.add_foreign(thread, State::Running, &[]));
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
    let plain = WaitDump {
        kind: wait.reason.kind(),
        object: None,
        thread: None,
        holder: None,
        descriptor: None,
        local: None,
        peer: None,
        waited: since.elapsed(),
        remaining: wait.deadline.map(|at| at.saturating_duration_since(Instant::now())),
    };
    match wait.reason {
        Reason::Sleep | Reason::Park => plain,
        Reason::Join(thread) => WaitDump { thread: Some(thread), ..plain },
        Reason::Object(_, address) | Reason::Lock(_, address) => {
            WaitDump { object: Some(address), ..plain }
        }
        #[cfg(linux_kernel)]
        Reason::Descriptor(_, descriptor) => {
            let is_wanted = depth == Depth::Full && descriptor >= 0;
            let [local, peer] = if is_wanted { socket_addresses(descriptor) } else { [None, None] };
            WaitDump { descriptor: Some(descriptor), local, peer, ..plain }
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
