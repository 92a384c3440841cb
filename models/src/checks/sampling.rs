//! No signal handler uses a batch of samples that is gone.

#[path = "../../../src/observe/stack/window.rs"]
mod window;

use loom::cell::Cell;
use loom::sync::Arc;
use loom::thread;

use crate::model;
use window::Window;

/// Loom reports any access to it that races.
struct Batch {
    is_alive: Cell<bool>,
}

// SAFETY: that the cell is never raced on is what the model checks.
unsafe impl Sync for Batch {}

#[test]
fn a_handler_sees_a_live_batch_or_none() {
    model(|| {
        let window = Arc::new(Window::<Batch>::new());
        let batch = Batch { is_alive: Cell::new(false) };
        let theirs = window.clone();
        let handlers = thread::spawn(move || {
            for _signal in 0..2 {
                theirs.visit(|batch| assert!(batch.is_alive.get()));
            }
        });
        for _dump in 0..2 {
            batch.is_alive.set(true);
            // SAFETY: the batch outlives the handlers.
            unsafe { window.show(&batch) };
            window.close();
            batch.is_alive.set(false);
        }
        handlers.join().unwrap();
    });
}
