//! Futex waits and wakes, on which std's locks, parking_lot and crossbeam are built.
//!
//! A virtual thread waits in the wait queue, and any other in the kernel. A wake goes to the kernel
//! first if a thread is known to sleep there, since that may be a carrier which the others need. What is
//! left of it goes to the other place. Only private futexes are taken over: another process cannot
//! reach the queue.

use std::ffi::{c_int, c_long};
use std::ptr;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Acquire;

use super::pause;
use super::waiter_count::WaiterCount;
use super::{Outcome, can_unmount, duration, error, in_call, with_errno_despite_signals};
use crate::intercept::allocator;
use crate::rt::wait::moment::Moment;
use crate::rt::{self, Reason, Wait, wait_queue};
use crate::sys::symbol::{self, syscall};

const ANY_BIT: u32 = u32::MAX;

const WAIT_BY_REAL_TIME: c_int = libc::FUTEX_WAIT_BITSET | libc::FUTEX_CLOCK_REALTIME;

const HASH_BITS: u32 = 14;

type Counts = [WaiterCount; 1 << HASH_BITS];

#[inline]
fn count_in(counts: &Counts, address: usize) -> &WaiterCount {
    &counts[address.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (usize::BITS - HASH_BITS)]
}

/// Those who wait in the queue.
#[inline]
fn waiter_count(address: usize) -> &'static WaiterCount {
    static WAITERS: Counts = [const { WaiterCount::new() }; _];
    count_in(&WAITERS, address)
}

/// Those who are known to wait in the kernel.
#[inline]
fn sleeper_count(address: usize) -> &'static WaiterCount {
    static SLEEPERS: Counts = [const { WaiterCount::new() }; _];
    count_in(&SLEEPERS, address)
}

/// An address that no object of vstd's has, so the two kinds of waiter never share a line.
fn key(address: usize) -> usize {
    !address
}

/// The arguments all fit in registers, so `syscall` can reach this by a tail call.
///
/// # Safety
/// As for `futex(2)`.
#[inline(never)]
pub(super) unsafe extern "C-unwind" fn call(
    address: usize,
    operation: c_int,
    value: u32,
    timeout: *const libc::timespec,
    second_address: usize,
    bits: u32,
) -> c_long {
    // SAFETY: the caller's promise.
    let in_kernel = move || unsafe {
        syscall()(libc::SYS_futex, address, operation, value, timeout, second_address, bits)
    };
    if operation & libc::FUTEX_PRIVATE_FLAG == 0 {
        return in_kernel();
    }
    match operation & libc::FUTEX_CMD_MASK {
        libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET if can_unmount() => {
            // SAFETY: the caller passes a word, and a timeout or null.
            let wait = || unsafe { wait(address, operation, value, timeout, bits) };
            let sleep = || sleeper_count(address).counting(in_kernel);
            with_errno_despite_signals(wait).map_or_else(sleep, |returned| returned as c_long)
        }
        libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET => {
            // A cancellation may unwind from here. The count that it leaves costs only time.
            sleeper_count(address).counting(in_kernel)
        }
        libc::FUTEX_WAKE | libc::FUTEX_WAKE_BITSET => {
            let waiters = waiter_count(address);
            if !waiters.may_have_waiters() {
                return in_kernel();
            }
            // The kernel wakes one even if it is asked for none.
            let limit = (value as c_int).max(1) as usize;
            // Now and then the kernel goes first even so, for threads that got there unseen.
            let is_plain =
                bits == ANY_BIT || operation == libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG;
            if limit == 1
                && is_plain
                && !sleeper_count(address).may_have_waiters()
                && !sleeper_count(address).pass_over()
            {
                return if wake(address, 1) == 1 { 1 } else { in_kernel() };
            }
            let woken = in_kernel();
            if woken < 0 {
                woken
            } else {
                woken + wake_rest(address, limit - woken as usize) as c_long
            }
        }
        // These move or wake waiters by rules of their own. An early wake is always allowed.
        command @ (libc::FUTEX_REQUEUE | libc::FUTEX_CMP_REQUEUE | libc::FUTEX_WAKE_OP) => {
            let woken = in_kernel();
            if woken < 0 {
                return woken;
            }
            let second = (command == libc::FUTEX_WAKE_OP).then_some(second_address);
            let addresses = [address]
                .into_iter()
                .chain(second)
                .filter(|&it| waiter_count(it).may_have_waiters());
            woken + addresses.map(|address| wake(address, usize::MAX)).sum::<usize>() as c_long
        }
        _ => in_kernel(),
    }
}

unsafe fn wait(
    address: usize,
    operation: c_int,
    expected: u32,
    timeout: *const libc::timespec,
    bits: u32,
) -> Outcome {
    // With a clock the timeout is a time on it, and without one a length.
    let clock = match (operation & !libc::FUTEX_PRIVATE_FLAG, bits) {
        (libc::FUTEX_WAIT, _) => None,
        (libc::FUTEX_WAIT_BITSET, ANY_BIT) => Some(libc::CLOCK_MONOTONIC),
        (WAIT_BY_REAL_TIME, ANY_BIT) => Some(libc::CLOCK_REALTIME),
        _ => return None,
    };
    let word = ptr::with_exposed_provenance::<AtomicU32>(address);
    if !word.is_aligned() || allocator::owns(address) || !symbol::are_ours_first() {
        return None;
    }
    // SAFETY: the caller's promise.
    let (word, timeout) = unsafe { (word.as_ref()?, timeout.as_ref()) };
    let end = match (timeout, clock) {
        (None, _) => None,
        (Some(time), None) => Some(pause::after(duration(time)?)),
        (Some(time), Some(clock)) => Some(Moment::at(clock, duration(time)?)),
    };

    let terms = Wait::new(Reason::Object("futex", address));
    let mut has_waited = false;
    let result = waiter_count(address).counting(|| {
        loop {
            let terms = end.map_or(terms, |end| end.limit(terms));
            match wait_queue::wait(key(address), terms, || word.load(Acquire) == expected) {
                wait_queue::Outcome::Refused if !has_waited => break Err(error(libc::EAGAIN)),
                wait_queue::Outcome::TimedOut if end.is_some_and(Moment::has_come) => {
                    break Err(error(libc::ETIMEDOUT));
                }
                wait_queue::Outcome::TimedOut => has_waited = true,
                _ => break Ok(0),
            }
        }
    });
    // A loop of waits that all end at once would otherwise never give way.
    if result.is_err() {
        rt::checkpoint();
    }
    Some(result)
}

/// OS threads that keep coming back to a futex must not starve the virtual ones that wait on it.
fn wake_rest(address: usize, unused: usize) -> usize {
    if unused > 0 {
        return wake(address, unused);
    }
    if waiter_count(address).pass_over() {
        wake(address, 1);
    }
    0
}

fn wake(address: usize, limit: usize) -> usize {
    wake_in_queue(key(address), limit)
}

/// Wakes up to `limit` threads that wait for `key`. Async-signal-safe.
#[inline(never)]
pub(super) fn wake_in_queue(key: usize, limit: usize) -> usize {
    in_call(|| match rt::io::reactor::reactor() {
        // A forked child has the tallies of its parent's threads, but not the threads.
        None => 0,
        Some(_) if rt::is_pinned() => wait_queue::wake_without_waiting(key, limit),
        Some(_) => wait_queue::wake(key, limit),
    })
}
