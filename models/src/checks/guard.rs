use loom::cell::Cell;
use loom::sync::{Arc, Mutex};
use loom::thread;

use crate::model;

#[path = "../../../src/context/stack/guard_state.rs"]
mod guard_state;

use guard_state::GuardState;

struct Stack {
    state: GuardState,
    rotation: Mutex<()>,
    /// The page's protection. Loom reports any access to it that races.
    is_guarded: Cell<bool>,
}

// SAFETY: that the cell is never raced on is what the model checks.
unsafe impl Sync for Stack {}

#[test]
fn a_stack_never_runs_while_its_guard_is_removed() {
    model(|| {
        let stack = Arc::new(Stack {
            state: GuardState::unguarded(),
            rotation: Mutex::new(()),
            is_guarded: Cell::new(false),
        });
        let theirs = stack.clone();
        let evictor = thread::spawn(move || {
            let _rotation = theirs.rotation.lock().unwrap();
            if theirs.state.claim_if_idle() {
                theirs.is_guarded.set(false);
            }
        });
        for _mount in 0..3 {
            if !stack.state.hold() {
                let _rotation = stack.rotation.lock().unwrap();
                stack.is_guarded.set(true);
                stack.state.hold_new();
            }
            assert!(stack.is_guarded.get());
            stack.state.let_go();
        }
        evictor.join().unwrap();
    });
}
