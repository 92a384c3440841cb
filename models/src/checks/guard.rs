use loom::cell::Cell;
use loom::sync::atomic::AtomicBool;
use loom::sync::{Arc, Mutex};
use loom::thread;

use crate::model;

#[path = "../../../src/context/stack/guard_state.rs"]
mod guard_state;

use guard_state::{GuardState, fence_evictions};

#[derive(Default)]
struct Stack {
    state: GuardState,
    has_evicted: AtomicBool,
    rotation: Mutex<()>,
    /// The page's protection. Loom reports any access to it that races.
    is_guarded: Cell<bool>,
}

// SAFETY: that the cell is never raced on is what the model checks.
unsafe impl Sync for Stack {}

impl Stack {
    fn run(&self) {
        let lock = || self.rotation.lock().unwrap();
        if !self.state.hold(&self.has_evicted) && self.state.needs_install(lock) {
            assert!(!self.is_guarded.replace(true), "it would be listed twice");
            let _rotation = lock();
            self.state.note_installed();
        }
        assert!(self.is_guarded.get());
        self.state.let_go();
    }

    fn evict(&self) {
        let _rotation = self.rotation.lock().unwrap();
        if self.state.is_present() && self.state.doom() {
            fence_evictions(&self.has_evicted);
            if self.state.confirm_doom() {
                self.is_guarded.set(false);
                self.state.note_removed();
            }
        }
    }
}

#[test]
fn a_stack_never_runs_while_its_guard_is_removed() {
    model(|| {
        let stack = Arc::new(Stack::default());
        let theirs = stack.clone();
        let evictor = thread::spawn(move || (0..2).for_each(|_| theirs.evict()));
        (0..3).for_each(|_| stack.run());
        evictor.join().unwrap();
    });
}
