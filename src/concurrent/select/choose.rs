//! Chooses one of the cases that are ready, and waits while there is none.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::case::{Case, Selected};
use crate::rt::wait::bell::Bell;
use crate::rt::{
    OnCancel, Reason, Wait, Wake, cancel, checkpoint, deadline_after, threads_waiting, yield_now,
};
use crate::sync::raw::select::{self, Arm};

/// How long a select waits.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub enum Patience {
    None,
    For(Duration),
    Until(Instant),
    Endless,
}

/// `None` once the patience has run out. Leaves `cases` in any order.
#[doc(hidden)]
pub fn select_among<'a>(cases: &mut [Case<'a>], patience: Patience) -> Option<Selected<'a>> {
    checkpoint();
    shuffle(cases);
    #[cfg(linux_kernel)]
    if cases.iter().any(|case| case.arm().is_none()) {
        return select_with_descriptors(cases, patience);
    }
    let look = || cases.iter().find_map(reserve);
    repeat(cases, patience, look, |terms| {
        Bell::with(None, |bell| wait(cases, bell, || select::sleep(bell, terms)))
    })
}

#[cfg(linux_kernel)]
#[inline(never)]
fn select_with_descriptors<'a>(cases: &[Case<'a>], patience: Patience) -> Option<Selected<'a>> {
    use std::cell::RefCell;

    use super::case::Operation;
    use crate::rt::io::any::{Descriptors, Extension};

    let descriptors =
        RefCell::new(Descriptors::new(cases.iter().filter_map(|case| match case.operation {
            Operation::Descriptor(fd, direction) => Some((fd, direction)),
            Operation::Channel(_) => None,
        })));
    let look = || {
        // The kernel is asked only if no channel before the first descriptor is ready.
        let (before, rest) =
            cases.split_at(cases.iter().take_while(|it| it.arm().is_some()).count());
        before.iter().find_map(reserve).or_else(|| {
            let mut descriptors = descriptors.borrow_mut();
            let mut are_ready = descriptors.look();
            rest.iter().find_map(|case| match case.arm() {
                Some(_) => reserve(case),
                None => are_ready.next()?.then(|| force(case)),
            })
        })
    };
    repeat(cases, patience, look, |terms| {
        let extension = Extension::default();
        extension.open();
        Bell::with(Some(&|| extension.ring()), |bell| {
            wait(cases, bell, || descriptors.borrow_mut().wait(bell, &extension, terms))
        })
    })
}

#[inline(always)]
fn repeat<'a>(
    cases: &[Case<'a>],
    patience: Patience,
    look: impl Fn() -> Option<Selected<'a>>,
    wait: impl Fn(Wait) -> (Wake, Option<Selected<'a>>),
) -> Option<Selected<'a>> {
    if let Some(selected) = look() {
        return Some(selected);
    }
    let deadline = match patience {
        Patience::None => return None,
        Patience::For(timeout) => deadline_after(timeout),
        Patience::Until(deadline) => Some(deadline),
        Patience::Endless => None,
    };
    let mut terms =
        Wait::new(Reason::Object("select", cases.as_ptr().addr())).until(deadline).cancellable();
    if let_woken_senders_run(cases)
        && let Some(selected) = look()
    {
        return Some(selected);
    }
    loop {
        let (wake, chosen) = wait(terms);
        if let Some(selected) = chosen.or_else(&look) {
            return Some(selected);
        }
        match wake {
            Wake::TimedOut => return None,
            Wake::Cancelled => {
                cancel::unwind_if_cancelled();
                // The plain call reports the cancellation in its own way.
                match cases.iter().min_by_key(|case| case.index) {
                    Some(first) => return Some(force(first)),
                    None => terms.on_cancel = OnCancel::KeepWaiting,
                }
            }
            Wake::Woken | Wake::Interrupted => {}
        }
    }
}

/// A sender that the caller has woken is next on its carrier, and has a message. A yield to it costs
/// the same switch as a wait, and leaves no waker with each channel.
#[inline(always)]
fn let_woken_senders_run(cases: &[Case<'_>]) -> bool {
    let woken = cases.iter().filter_map(Case::arm).filter(|arm| arm.expects_message()).count();
    // Behind any other thread the caller would be later than if it were woken. And only a wait
    // notices a cancellation.
    let yields = woken != 0
        && threads_waiting().is_some_and(|waiting| (1..=woken).contains(&waiting))
        && !cancel::is_cancellable();
    if yields {
        yield_now();
    }
    yields
}

#[inline]
fn reserve<'a>(case: &Case<'a>) -> Option<Selected<'a>> {
    Some(Selected { index: case.index, reservation: Some(case.arm()?.reserve()?) })
}

fn force<'a>(case: &Case<'a>) -> Selected<'a> {
    Selected { index: case.index, reservation: case.arm().map(Arm::force) }
}

#[inline(always)]
fn wait<'a>(
    cases: &[Case<'a>],
    bell: &Bell<'_>,
    sleep: impl FnOnce() -> Wake,
) -> (Wake, Option<Selected<'a>>) {
    let arms = cases.iter().filter_map(|case| Some((case.index, case.arm()?)));
    let (wake, chosen) = select::wait(arms, bell, sleep);
    (wake, chosen.map(|(index, reservation)| Selected { index, reservation: Some(reservation) }))
}

#[inline]
fn shuffle(cases: &mut [Case<'_>]) {
    static THREADS: AtomicU64 = AtomicU64::new(1);
    thread_local!(static SEED: Cell<u64> = const { Cell::new(0) });
    let seed = if SEED.get() == 0 { THREADS.fetch_add(1, Relaxed) } else { SEED.get() };
    let mut random = fastrand::Rng::with_seed(seed);
    random.shuffle(cases);
    SEED.set(random.get_seed());
}
