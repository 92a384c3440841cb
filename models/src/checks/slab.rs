//! A pooled value is cleared once, and never while it is read.

#[path = "../../../sharded-slab/src/lifecycle.rs"]
mod lifecycle;

use loom::sync::Arc;
use loom::thread;

use crate::model;
use crate::sys::atomic::UnsafeCell;
use lifecycle::Lifecycle;

#[test]
fn the_last_to_let_go_clears_the_value() {
    model(|| {
        let slot = Arc::new((Lifecycle::default(), UnsafeCell::new(0)));
        let generation = slot.0.publish(u32::MAX);
        let clear = |slot: &(Lifecycle, UnsafeCell<u32>)| {
            // SAFETY: loom checks each access.
            slot.1.with_mut(|clears| unsafe { *clears += 1 });
            slot.0.publish(u32::MAX);
        };
        let readers = [(); 2].map(|()| {
            let slot = slot.clone();
            thread::spawn(move || {
                if slot.0.enter(generation) {
                    // SAFETY: as above.
                    assert_eq!(slot.1.with(|clears| unsafe { *clears }), 0);
                    slot.0.leave().then(|| clear(&slot));
                }
            })
        });
        slot.0.close(generation).unwrap().then(|| clear(&slot));
        readers.into_iter().for_each(|reader| reader.join().unwrap());
        // SAFETY: as above.
        assert_eq!(slot.1.with(|clears| unsafe { *clears }), 1);
    });
}
