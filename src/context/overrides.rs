//! Stands in for the libc functions that a virtual thread would break without a word. The
//! symbols are weak, so a program's own definition wins, and platform threads get glibc's results.

use std::ffi::{c_int, c_void};
use std::mem;
use std::ptr::NonNull;

use super::pthread::{self, Pthread};
use super::{coroutine, signal_stack};
use crate::sys::lineage::{self, Lineage};
use crate::sys::mapping::page_size;
use crate::sys::os_thread;
use crate::sys::symbol::Next;
use crate::sys::system_box::SystemBox;

/// Defines the C function `$name` as `$ours`.
macro_rules! stand_in {
    ($name:expr, $ours:ident) => {
        std::arch::global_asm!(
            // Two versions of this crate can share one object file under LTO.
            concat!(".ifndef ", $name),
            concat!(".pushsection .text.", $name, ",\"ax\",%progbits"),
            ".balign 4",
            concat!(".weak ", $name),
            concat!(".type ", $name, ",%function"),
            concat!($name, ": ", $crate::context::arch::jump!()),
            ".popsection",
            ".endif",
            sym $ours,
        );
        // Makes `$ours` a global symbol. LLVM inlines no assembly out of a codegen unit in which
        // assembly names a local one, and the stack switch may share that unit.
        const _: () = {
            #[used]
            static GLOBAL: std::sync::atomic::AtomicPtr<()> =
                std::sync::atomic::AtomicPtr::new($ours as *mut ());
        };
    };
}
pub(crate) use stand_in;

stand_in!("pthread_getattr_np", get_attributes);
#[cfg(not(all_threads))]
stand_in!("pthread_create", create_pthread);
#[cfg(not(all_threads))]
stand_in!("thrd_create", create_c11_thread);
stand_in!("sigaltstack", set_signal_stack);

/// glibc's asks the kernel about the tid, and fails. Interpreters, collectors and `stacker` call
/// this to find the bounds of the stack.
unsafe extern "C" fn get_attributes(
    thread: libc::pthread_t,
    to: *mut libc::pthread_attr_t,
) -> c_int {
    type Real = unsafe extern "C" fn(libc::pthread_t, *mut libc::pthread_attr_t) -> c_int;
    static REAL: Next = Next::new(c"pthread_getattr_np");

    // SAFETY: the caller passes a live thread, and room for its attributes.
    unsafe {
        let Some(Pthread(slot)) = Pthread::from_id(thread) else {
            return REAL.get::<Real>().map_or(libc::ENOSYS, |real| real(thread, to));
        };
        #[cfg(all_threads)]
        if super::std_setup::is_under_way() {
            return libc::ENOSYS;
        }
        libc::pthread_attr_init(to);
        libc::pthread_attr_setguardsize(to, page_size());
        libc::pthread_attr_setstack(to, slot.above_guard().start as _, slot.above_guard().len())
    }
}

/// # Safety
/// As for `sigaltstack`.
pub(crate) unsafe extern "C" fn set_signal_stack(
    new: *const libc::stack_t,
    old: *mut libc::stack_t,
) -> c_int {
    // SAFETY: the caller's arguments are passed on.
    unsafe {
        match Pthread::current() {
            #[cfg(all_threads)]
            Some(_) if super::std_setup::answer(old) => 0,
            Some(_) => signal_stack::set_own(new, old),
            None => signal_stack::kernels(new, old),
        }
    }
}

type Opaque = *mut c_void;

/// Starts an OS thread.
///
/// # Safety
/// As for `pthread_create`.
pub(crate) unsafe extern "C" fn create_pthread(
    id: Opaque,
    how: Opaque,
    run: Opaque,
    with: Opaque,
) -> c_int {
    type Real = unsafe extern "C" fn(Opaque, Opaque, Opaque, Opaque) -> c_int;
    static REAL: Next = Next::new(c"pthread_create");
    // SAFETY: the caller passes attributes, or null.
    if unsafe { os_thread::has_own_scheduling(how.cast()) } {
        lineage::note_scheduling_change();
    }
    // SAFETY: that is its type, and the caller's arguments are passed on.
    unsafe {
        REAL.get::<Real>().map_or(libc::ENOSYS, |real| {
            as_creator(run, with, |run, with| real(id, how, run, with))
        })
    }
}

#[cfg(not(all_threads))]
unsafe extern "C" fn create_c11_thread(id: Opaque, run: Opaque, with: Opaque) -> c_int {
    type Real = unsafe extern "C" fn(Opaque, Opaque, Opaque) -> c_int;
    const THRD_ERROR: c_int = 2;
    static REAL: Next = Next::new(c"thrd_create");
    // SAFETY: that is its type, and the caller's arguments are passed on.
    unsafe {
        REAL.get::<Real>()
            .map_or(THRD_ERROR, |real| as_creator(run, with, |run, with| real(id, run, with)))
    }
}

/// A new OS thread copies its creator's scheduling policy and use of `rseq` from the descriptor, and
/// its name from the kernel. A virtual thread's descriptor holds only markers, and its carrier has
/// the wrong name.
fn as_creator(run: Opaque, with: Opaque, create: impl Fn(Opaque, Opaque) -> c_int) -> c_int {
    let carriers_name = pthread::own_name().map(|name| {
        let carriers = os_thread::name();
        os_thread::set_name(&name);
        carriers
    });
    // SAFETY: glibc neither suspends nor unwinds.
    let error = unsafe { coroutine::as_carrier(|| handing_down_lineage(run, with, create)) };
    carriers_name.inspect(|name| os_thread::set_name(name));
    error
}

fn handing_down_lineage(
    run: Opaque,
    with: Opaque,
    create: impl Fn(Opaque, Opaque) -> c_int,
) -> c_int {
    /// Both kinds of start routine leave their result in the same register.
    type Run = unsafe extern "C-unwind" fn(Opaque) -> Opaque;
    type Start = (Lineage, Opaque, Opaque);

    unsafe extern "C-unwind" fn inherit_and_run(start: Opaque) -> Opaque {
        // SAFETY: the creator gave up the box. Nothing is left to drop if the thread is cancelled.
        unsafe {
            let (lineage, run, with) =
                *SystemBox::from_raw(NonNull::new_unchecked(start).cast::<Start>());
            lineage.inherit();
            mem::transmute::<Opaque, Run>(run)(with)
        }
    }

    let lineage = Lineage::of_caller();
    if lineage == Lineage::default() {
        return create(run, with);
    }
    let start = SystemBox::new((lineage, run, with)).into_raw();
    let error = create(inherit_and_run as Opaque, start.as_ptr().cast());
    if error != 0 {
        // SAFETY: no thread has started.
        drop(unsafe { SystemBox::from_raw(start) });
    }
    error
}

/// Calling this also makes the linker keep the module's symbols.
#[inline(never)]
pub(super) fn note_virtual_threads() {
    pthread::note_starters_name();
}
