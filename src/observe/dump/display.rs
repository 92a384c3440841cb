//! A dump as text.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt::{self, Display, Formatter};
use std::hash::Hash;

use super::snapshot::{Dump, ScopeDump, State, ThreadDump, WaitDump};
use crate::observe::blame::own_frames;
use crate::observe::json::FORMAT_VERSION;
use crate::observe::text::{Plain, counted, span};

/// How many threads of a group or a scope are named.
const LISTED: usize = 8;

/// Deeper scopes are indented no further.
const MOST_INDENTS: usize = 32;

impl Dump {
    /// The threads that have a key, grouped by it. Stuck groups come first, then large ones.
    pub(super) fn groups<K: Hash + Eq>(
        &self,
        key: impl Fn(&ThreadDump) -> Option<K>,
    ) -> Vec<Vec<&ThreadDump>> {
        let mut groups = HashMap::<K, Vec<_>>::new();
        for thread in &self.threads {
            if let Some(key) = key(thread) {
                groups.entry(key).or_default().push(thread);
            }
        }
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.sort_by_key(|group| (group[0].state, Reverse(group.len()), group[0].identity.id));
        groups
    }

    fn write_deadlock(&self, f: &mut Formatter<'_>, cycle: &[u64]) -> fmt::Result {
        writeln!(f, "\ndeadlock of {}", counted(cycle.len(), "thread"))?;
        for (&id, &next) in cycle.iter().zip(cycle.iter().cycle().skip(1)) {
            let Some(thread @ ThreadDump { wait: Some(wait), .. }) = self.thread(id) else {
                continue;
            };
            let (next, object) = (self.mention(next), wait.object.unwrap_or_default());
            write!(f, "  {}{} waits for ", thread.identity, whereabouts(thread))?;
            match wait.kind {
                "join" => writeln!(f, "{next} to end.")?,
                "scope" | "executor" => writeln!(f, "{next} of its {} to end.", wait.kind)?,
                "once" => writeln!(f, "once {object:#x}, which {next} is initialising.")?,
                kind => writeln!(f, "{kind} {object:#x}, which {next} holds.")?,
            }
        }
        Ok(())
    }

    fn write_group(&self, f: &mut Formatter<'_>, group: &mut [&ThreadDump]) -> fmt::Result {
        let first = group[0];
        let noun = match (first.identity.bound_by, first.identity.is_virtual) {
            (Some(_), _) => "bound thread",
            (None, true) => "thread",
            (None, false) => "platform thread",
        };
        write!(f, "\n{} {}", counted(group.len(), noun), first.state)?;
        if let Some(wait) = &first.wait {
            write!(f, " in {}", wait.kind)?;
        }
        if let Some(call) = first.identity.bound_by {
            write!(f, ", bound by {call}")?;
        }
        if let Some(place) = first.identity.spawned_at {
            write!(f, ", spawned at {}", Plain(&place.to_string()))?;
        }
        writeln!(f)?;

        group.sort_by_key(|thread| Reverse(thread.wait.as_ref().map(|it| it.waited.as_secs())));
        write_members(f, group, 1, |f, thread| {
            if let Some(wait) = &thread.wait {
                write!(f, ": {}", self.describe(wait))?;
            }
            thread.carrier.map_or(Ok(()), |carrier| write!(f, " on carrier {carrier}"))
        })?;

        let frames = first.stack.frames();
        let is_trimmed = matches!(first.state, State::Parked | State::Running) && !f.alternate();
        let innermost_user = frames.iter().position(|frame| frame.is_user).filter(|_| is_trimmed);
        let shown = &frames[innermost_user.unwrap_or(0).saturating_sub(1)..];
        shown.iter().try_for_each(|frame| writeln!(f, "    at {frame}"))
    }

    fn describe(&self, wait: &WaitDump) -> impl Display {
        fmt::from_fn(move |f| {
            f.write_str(wait.kind)?;
            wait.object.map_or(Ok(()), |address| write!(f, " {address:#x}"))?;
            wait.thread.map_or(Ok(()), |id| write!(f, " {}", self.mention(id)))?;
            wait.descriptor.map_or(Ok(()), |descriptor| write!(f, " fd {descriptor}"))?;
            match (&wait.peer, &wait.local) {
                (Some(peer), _) => write!(f, " (peer {})", Plain(peer))?,
                (None, Some(local)) => write!(f, " (bound to {})", Plain(local))?,
                (None, None) => {}
            }
            write!(f, " for {}", span(wait.waited))?;
            wait.holder.map_or(Ok(()), |id| write!(f, ", held by {}", self.mention(id)))?;
            wait.remaining.map_or(Ok(()), |left| write!(f, ", deadline in {}", span(left)))
        })
    }

    fn mention(&self, id: u64) -> impl Display {
        fmt::from_fn(move |f| match self.thread(id) {
            Some(thread) => thread.identity.fmt(f),
            None => write!(f, "#{id}"),
        })
    }

    /// A loop, since scopes can nest deeply.
    fn write_scopes(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let members = self.groups(|thread| thread.scope).into_iter();
        let members: HashMap<_, _> = members.map(|group| (group[0].scope, group)).collect();
        let mut children = HashMap::<_, Vec<&ScopeDump>>::new();
        for scope in self.scopes.iter().rev() {
            children.entry(scope.parent).or_default().push(scope);
        }
        let mut below = |parent, depth| {
            children.remove(&parent).into_iter().flatten().map(move |scope| (scope, depth))
        };

        writeln!(f, "\nexecutors and scopes")?;
        let mut pending: Vec<_> = below(None, 1).collect();
        while let Some((scope, depth)) = pending.pop() {
            let members = members.get(&Some(scope.id)).map_or(&[][..], Vec::as_slice);
            write!(f, "{:1$}{2} {3}", "", 2 * depth, scope.kind, scope.id)?;
            scope.name.as_ref().map_or(Ok(()), |name| write!(f, " {name:?}"))?;
            let (owner, count) = (self.mention(scope.owner), counted(members.len(), "thread"));
            let note = if scope.is_cancelled { ", cancelled" } else { "" };
            writeln!(f, ", opened by {owner}: {count}{note}")?;
            write_members(f, members, depth + 1, |f, thread| write!(f, " {}", thread.state))?;
            pending.extend(below(Some(scope.id), (depth + 1).min(MOST_INDENTS)));
        }
        Ok(())
    }
}

/// A clause with the user's line, or what comes closest to it.
fn whereabouts(thread: &ThreadDump) -> impl Display {
    fmt::from_fn(|f| {
        let frame = own_frames(&thread.stack).first().copied();
        let has_line = frame.is_some_and(|frame| frame.line.is_some());
        let spawn = thread.identity.spawned_at.filter(|_| !has_line);
        spawn.map_or(Ok(()), |place| write!(f, ", spawned at {}", Plain(&place.to_string())))?;
        frame.map_or(Ok(()), |frame| write!(f, ", in {frame}"))?;
        if frame.is_some() || spawn.is_some() { f.write_str(",") } else { Ok(()) }
    })
}

fn write_members(
    f: &mut Formatter<'_>,
    members: &[&ThreadDump],
    depth: usize,
    details: impl Fn(&mut Formatter<'_>, &ThreadDump) -> fmt::Result,
) -> fmt::Result {
    let listed = if f.alternate() { members.len() } else { members.len().min(LISTED) };
    for thread in &members[..listed] {
        write!(f, "{:1$}{2}", "", 2 * depth, thread.identity)?;
        details(f, thread)?;
        writeln!(f)?;
    }
    match members.len() - listed {
        0 => Ok(()),
        rest => writeln!(f, "{:1$}and {rest} more", "", 2 * depth),
    }
}

impl Display for Dump {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "vstd thread dump, format {FORMAT_VERSION}")?;
        self.deadlocks.iter().try_for_each(|cycle| self.write_deadlock(f, cycle))?;
        writeln!(f, "{}{}", if self.deadlocks.is_empty() { "" } else { "\n" }, self.stats)?;
        let likeness = |thread: &ThreadDump| {
            let (identity, kind) = (&thread.identity, thread.wait.as_ref().map(|wait| wait.kind));
            let origin = (identity.is_virtual, identity.bound_by, identity.spawned_at);
            Some((thread.stack.key(), thread.state, kind, origin))
        };
        self.groups(likeness).iter_mut().try_for_each(|group| self.write_group(f, group))?;
        if self.scopes.is_empty() { Ok(()) } else { self.write_scopes(f) }
    }
}
