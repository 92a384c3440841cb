//! A static that starts afresh in a forked child, where the parent's may be locked for good.

use std::sync::OnceLock;

use super::fork;
use super::system_box::SystemBox;

/// The value of the first process, followed by those of its line of descendants.
pub(crate) struct PerProcess<T>(OnceLock<SystemBox<Generation<T>>>);

struct Generation<T> {
    process: u32,
    value: T,
    later: PerProcess<T>,
}

impl<T: Default> PerProcess<T> {
    pub(crate) const fn new() -> PerProcess<T> {
        PerProcess(OnceLock::new())
    }

    pub(crate) fn get(&self) -> &T {
        let process = fork::owner_of_memory();
        let new =
            || SystemBox::new(Generation { process, value: T::default(), later: Self::new() });
        let generation = self.0.get_or_init(new);
        if generation.process == process { &generation.value } else { generation.later.get() }
    }
}
