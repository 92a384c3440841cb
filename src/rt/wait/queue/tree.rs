//! The waiters of one bucket.
//!
//! Those with the same key form a ring, in order of service. The first of each ring is also a node
//! of a digital search tree, where two more bits of the key choose the branch at each level. That
//! needs neither rebalancing nor memory of its own. A million addresses make it about four levels
//! deep, and the length of a ring never matters.

use std::cell::Cell;
use std::iter;
use std::ptr::NonNull;

use super::prefetch::Home;
use crate::rt::wake::waker::Waker;

/// Stands for an address. Its high bits are well mixed.
pub(crate) type Key = u64;

const BRANCH_BITS: u32 = 2;

/// What a waiter would like the thread that wakes it to do on its behalf.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Request {
    Nothing,
    LockMutex,
    LockRwLock,
    /// Take one of glibc's locks for the thread with this id.
    #[cfg(intercept)]
    LockFor(i32),
    Permits(usize),
    /// Take the message at this place.
    Send(NonNull<()>),
    /// Put a message at this place.
    Receive(NonNull<()>),
    /// Choose this arm of a select, which `sends` or receives.
    Select {
        sends: bool,
        offer: NonNull<()>,
    },
}

pub(crate) type Link = Cell<Option<WaiterRef>>;

/// A waiting thread. The bucket's lock guards its fields while it is queued. From its removal until
/// its waker fires, `queued` stays under the lock and the rest belong to the remover.
pub(crate) struct Waiter {
    key: Key,
    pub(crate) request: Request,
    pub(crate) waker: Cell<Option<Waker>>,
    pub(crate) granted: Cell<bool>,
    pub(crate) others_remain: Cell<bool>,
    queued: Cell<bool>,
    /// One more than that of the waiter before, so the two ends tell about how long the ring is.
    ticket: Cell<u32>,
    home: Home,
    /// The next in the ring; after removal, free for the remover's use.
    pub(crate) next: Link,
    previous: Link,
    pub(crate) children: [Link; 1 << BRANCH_BITS],
}

impl Waiter {
    #[inline]
    pub(crate) fn new(key: Key, request: Request) -> Waiter {
        Waiter {
            key,
            request,
            waker: Cell::new(None),
            granted: Cell::new(false),
            others_remain: Cell::new(false),
            queued: Cell::new(false),
            ticket: Cell::new(0),
            home: Home::of_caller(),
            next: Cell::new(None),
            previous: Cell::new(None),
            children: Default::default(),
        }
    }

    fn neighbours(&self) -> (WaiterRef, WaiterRef) {
        self.previous.get().zip(self.next.get()).expect("a queued waiter is in a ring")
    }
}

/// Points to a waiter whose waker has been neither fired nor withdrawn.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct WaiterRef(NonNull<Waiter>);

impl WaiterRef {
    /// # Safety
    /// No copy of the result is used once `waiter` has moved or gone, and access follows the rules
    /// on [`Waiter`].
    #[inline]
    pub(crate) unsafe fn new(waiter: &Waiter) -> WaiterRef {
        WaiterRef(waiter.into())
    }

    #[inline]
    pub(crate) fn get<'a>(self) -> &'a Waiter {
        // SAFETY: promised to `new`.
        unsafe { self.0.as_ref() }
    }
}

pub(crate) struct Tree {
    pub(crate) root: Link,
}

// SAFETY: the waiters are reached only through the tree, by whichever thread holds its lock.
unsafe impl Send for Tree {}

impl Tree {
    pub(crate) const fn new() -> Tree {
        Tree { root: Cell::new(None) }
    }

    /// The link that points to the first waiter with `key`, or would if there were one.
    #[inline]
    fn link_for(&self, key: Key) -> &Link {
        let (mut link, mut path) = (&self.root, key);
        while let Some(node) = link.get().map(WaiterRef::get).filter(|node| node.key != key) {
            path = path.rotate_left(BRANCH_BITS);
            link = &node.children[path as usize % node.children.len()];
        }
        link
    }

    #[inline]
    pub(crate) fn first(&self, key: Key) -> Option<WaiterRef> {
        self.link_for(key).get()
    }

    #[inline]
    pub(crate) fn insert(&mut self, new: WaiterRef, at_front: bool) {
        new.get().queued.set(true);
        let link = self.link_for(new.get().key);
        let Some(first) = link.get() else {
            join(new, new);
            return link.set(Some(new));
        };
        let (last, _) = first.get().neighbours();
        join(last, new);
        join(new, first);
        if at_front {
            new.get().ticket.set(first.get().ticket.get().wrapping_sub(1));
            replace_node(link, first, new);
        } else {
            new.get().ticket.set(last.get().ticket.get().wrapping_add(1));
        }
    }

    /// What fetches the first waiter with `key`, if its ring is long. That may run after the unlock.
    #[inline]
    pub(crate) fn prefetcher(&self, key: Key) -> Option<impl FnOnce() + use<>> {
        let first = self.first(key)?;
        let (waiter, (last, second)) = (first.get(), first.get().neighbours());
        Home::is_cold(last.get().ticket.get().wrapping_sub(waiter.ticket.get())).then(|| {
            let (home, waker) = (waiter.home, waiter.waker.take());
            let record = waker.as_ref().map_or(0, Waker::id);
            waiter.waker.set(waker);
            move || home.prefetch(first.0.addr().get(), record, second.0.addr().get())
        })
    }

    /// Takes out all with `key`, and shows each to `visit`. Returns the first and the last, with the
    /// others linked between them.
    #[inline]
    pub(crate) fn remove_all(
        &mut self,
        key: Key,
        mut visit: impl FnMut(&Waiter),
    ) -> Option<(WaiterRef, WaiterRef)> {
        let link = self.link_for(key);
        let first = link.get()?;
        let (last, _) = first.get().neighbours();
        match detach_leaf(first.get()) {
            Some(heir) => replace_node(link, first, heir),
            None => link.set(None),
        }
        last.get().next.set(None);
        for waiter in iter::successors(Some(first), |it| it.get().next.get()) {
            waiter.get().queued.set(false);
            visit(waiter.get());
        }
        Some((first, last))
    }

    /// Takes `old` out, unless it is out already. Says whether it did.
    #[inline]
    pub(crate) fn remove(&mut self, old: WaiterRef) -> bool {
        let waiter = old.get();
        if !waiter.queued.replace(false) {
            return false;
        }
        let (previous, next) = waiter.neighbours();
        join(previous, next);
        waiter.others_remain.set(next != old);

        let link = self.link_for(waiter.key);
        if link.get() == Some(old) {
            // Every key below a node fits in its place, so any leaf can fill the gap.
            match if next != old { Some(next) } else { detach_leaf(waiter) } {
                Some(heir) => replace_node(link, old, heir),
                None => link.set(None),
            }
        }
        true
    }
}

#[inline]
fn join(before: WaiterRef, after: WaiterRef) {
    before.get().next.set(Some(after));
    after.get().previous.set(Some(before));
}

#[inline]
fn replace_node(link: &Link, old: WaiterRef, new: WaiterRef) {
    for (from, to) in old.get().children.iter().zip(&new.get().children) {
        to.set(from.take());
    }
    link.set(Some(new));
}

/// Cuts off some leaf below `node`, if it has any.
#[inline]
fn detach_leaf(node: &Waiter) -> Option<WaiterRef> {
    fn some_child(node: &Waiter) -> Option<&Link> {
        node.children.iter().find(|child| child.get().is_some())
    }
    let mut link = some_child(node)?;
    while let Some(deeper) = some_child(link.get()?.get()) {
        link = deeper;
    }
    link.take()
}
