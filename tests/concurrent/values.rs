use std::ptr;

use vstd::concurrent::{self, Executor, InheritableLocal, ScopedValue};
use vstd::thread;

use crate::support::*;

static NUMBER: ScopedValue<u32> = ScopedValue::new();
static TEXT: ScopedValue<str> = ScopedValue::new();

#[test]
fn a_binding_lasts_for_its_call_even_if_that_panics() {
    on_both_kinds(|| {
        NUMBER.bind(&1, || {
            TEXT.bind("other", || NUMBER.bind(&2, || assert_eq!(NUMBER.get(), Some(2))));
            panic_of(|| NUMBER.bind(&3, || panic!("oops")));
            assert_eq!((NUMBER.get(), TEXT.is_bound()), (Some(1), false));
        });
        assert!(panic_of(|| NUMBER.with(|_| ())).contains("not bound"));
    });
}

#[test]
fn subtasks_at_any_depth_see_the_very_same_value() {
    on_both_kinds(|| {
        let text = String::from("shared");
        let is_same = || Ok(TEXT.with(|seen| ptr::eq(seen, &*text)) && NUMBER.get() == Some(2));
        let inner = || NUMBER.bind(&2, || concurrent::scope(|scope| scope.fork(is_same).join()));
        let outcome: Outcome<bool> =
            TEXT.bind(&text, || concurrent::scope(|scope| scope.fork(inner).join()));
        assert!(outcome.unwrap());
    });
}

#[test]
fn no_thread_sees_a_binding_that_could_end_before_it() {
    on_both_kinds(|| {
        NUMBER.bind(&1, || {
            let forked: Outcome<_> = concurrent::scope(|scope| {
                NUMBER.bind(&2, || scope.fork(|| Ok(NUMBER.get()))).join()
            });
            assert_eq!(forked.unwrap(), Some(1));
            assert_eq!(thread::spawn(|| NUMBER.get()).join().unwrap(), None);
            assert_eq!(Executor::new().submit(|| NUMBER.get()).join().unwrap(), None);
        });
    });
}

#[test]
fn every_kind_of_spawn_inherits_a_local_as_it_was_then() {
    static LOCAL: InheritableLocal<u32> = InheritableLocal::new();
    static OTHER: InheritableLocal<u32> = InheritableLocal::new();
    let read = || LOCAL.get().map(|value| *value);
    on_both_kinds(|| {
        assert_eq!(read(), None);
        LOCAL.set(1);
        OTHER.set(9);
        let grandchild = thread::spawn(move || thread::spawn(read).join().unwrap());
        let platform = thread::Builder::new().platform().spawn(read).unwrap();
        let task = Executor::new().submit(read);
        LOCAL.set(2);
        thread::spawn(|| LOCAL.set(3)).join().unwrap();
        let forked: Outcome<_> = concurrent::scope(|scope| scope.fork(|| Ok(read())).join());
        let seen = [grandchild.join().unwrap(), platform.join().unwrap(), task.join().unwrap()];
        assert_eq!((seen, forked.unwrap()), ([Some(1); 3], Some(2)));
        assert_eq!((LOCAL.take().as_deref(), OTHER.get().as_deref()), (Some(&2), Some(&9)));
    });
}

#[test]
fn an_inherited_value_is_dropped_with_its_last_thread() {
    static LOCAL: InheritableLocal<CountsDrop> = InheritableLocal::new();
    on_both_kinds(|| {
        let drops = Counter::default();
        LOCAL.set(drops.guard());
        let executor = Executor::new();
        let child = started(&executor, forever::<()>);
        assert!(thread::Builder::new().platform().stack_size(1 << 60).spawn(|| ()).is_err());
        LOCAL.take();
        assert_eq!(drops.get(), 0);
        child.cancel();
        assert_cancelled(child.join());
        assert_eq!(drops.get(), 1);
    });
}
