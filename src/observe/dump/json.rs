//! A dump as JSON.

use std::collections::HashMap;

use super::snapshot::{CarrierDump, Dump, ScopeDump, ThreadDump, WaitDump};
use crate::observe::json::{Array, FORMAT_VERSION, Json, Object, Shown};

impl Dump {
    /// The dump as one JSON object, in which threads refer to stacks and scopes that they share.
    #[must_use]
    pub fn to_json(&self) -> String {
        let (mut indices, mut stacks) = (HashMap::new(), Vec::new());
        for thread in self.threads.iter().filter(|thread| !thread.stack.frames().is_empty()) {
            indices.entry(thread.stack.key()).or_insert_with(|| {
                stacks.push(&thread.stack);
                stacks.len() - 1
            });
        }
        let threads =
            self.threads.iter().map(|it| Entry(it, indices.get(&it.stack.key()).copied()));
        Object(&[
            ("format", &"vstd-dump"),
            ("version", &FORMAT_VERSION),
            ("deadlocks", &Array(self.deadlocks.iter().map(|cycle| Array(cycle.iter())))),
            ("stats", &self.stats),
            ("carriers", &Array(self.carriers.iter())),
            ("scopes", &Array(self.scopes.iter())),
            ("threads", &Array(threads)),
            ("stacks", &Array(stacks.iter())),
        ])
        .json()
    }
}

/// A thread, and the index of its stack.
pub(super) struct Entry<'a>(pub &'a ThreadDump, pub Option<usize>);

impl Json for Entry<'_> {
    fn write(&self, out: &mut String) {
        let Entry(thread, stack) = self;
        let [id, name, is_virtual, spawned_at] = thread.identity.fields();
        Object(&[
            id,
            name,
            is_virtual,
            ("bound_by", &thread.identity.bound_by),
            spawned_at,
            ("state", &thread.state.name()),
            ("activity", &thread.state.activity().map(Shown)),
            ("wait", &thread.wait),
            ("os_id", &thread.os_id),
            ("carrier", &thread.carrier),
            ("scope", &thread.scope),
            ("stack", stack),
        ])
        .write(out);
    }
}

impl Json for WaitDump {
    fn write(&self, out: &mut String) {
        Object(&[
            ("kind", &self.kind),
            ("object", &self.object.map(|address| format!("{address:#x}"))),
            ("thread", &self.thread),
            ("holder", &self.holder),
            ("descriptor", &self.descriptor),
            ("local", &self.local),
            ("peer", &self.peer),
            ("waited_us", &self.waited),
            ("remaining_us", &self.remaining),
        ])
        .write(out);
    }
}

impl Json for ScopeDump {
    fn write(&self, out: &mut String) {
        Object(&[
            ("id", &self.id),
            ("kind", &self.kind),
            ("name", &self.name),
            ("owner", &self.owner),
            ("parent", &self.parent),
            ("cancelled", &self.is_cancelled),
        ])
        .write(out);
    }
}

impl Json for CarrierDump {
    fn write(&self, out: &mut String) {
        Object(&[
            ("id", &self.id),
            ("os_id", &self.os_id),
            ("has_processor", &self.has_processor),
            ("thread", &self.thread),
        ])
        .write(out);
    }
}
