//! Stands in for the libc functions that a virtual thread would break without a word. The
//! symbols are weak, so a program's own definition wins, and platform threads get glibc's results.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use super::stack::slot::Slot;
use super::tls::block::Block;
use super::tls::layout;
use super::{coroutine, signal_stack, signals};
use crate::sys::mapping::page_size;
use crate::sys::symbol::Next;
use crate::sys::{os_thread, stderr};

/// Defines the C function `$name` as `$ours`.
macro_rules! stand_in {
    ($name:literal, $ours:ident) => {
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
stand_in!("pthread_mutexattr_setprotocol", set_protocol);
stand_in!("pthread_create", create_pthread);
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
        let slot = layout::learnt().and_then(|layout| {
            let block = Block((thread as *mut u8).wrapping_offset(-layout.descriptor));
            Slot::owning(block, layout)
        });
        let Some(slot) = slot else {
            return REAL.get::<Real>().map_or(libc::ENOSYS, |real| real(thread, to));
        };
        libc::pthread_attr_init(to);
        libc::pthread_attr_setguardsize(to, page_size());
        libc::pthread_attr_setstack(to, slot.above_guard().start as _, slot.above_guard().len())
    }
}

/// The kernel cannot wait for a priority-inheritance mutex whose owner it does not know. A virtual
/// thread has no priority to lend, so it gets a plain mutex. A platform thread may need what it
/// asked for, so it gets that, and a warning.
unsafe extern "C" fn set_protocol(
    attributes: *mut libc::pthread_mutexattr_t,
    mut protocol: c_int,
) -> c_int {
    type Real = unsafe extern "C" fn(*mut libc::pthread_mutexattr_t, c_int) -> c_int;
    static REAL: Next = Next::new(c"pthread_mutexattr_setprotocol");

    if protocol == libc::PTHREAD_PRIO_INHERIT {
        match layout::learnt().and_then(Slot::current) {
            Some(_) => protocol = libc::PTHREAD_PRIO_NONE,
            None => note(INHERITANCE),
        }
    }
    // SAFETY: the caller's arguments are passed on.
    unsafe { REAL.get::<Real>().map_or(libc::ENOSYS, |real| real(attributes, protocol)) }
}

unsafe extern "C" fn set_signal_stack(new: *const libc::stack_t, old: *mut libc::stack_t) -> c_int {
    // SAFETY: the caller's arguments are passed on.
    unsafe {
        match layout::learnt().and_then(Slot::current) {
            Some(_) => signal_stack::set_own(new, old),
            None => signal_stack::kernels(new, old),
        }
    }
}

type Opaque = *mut c_void;

unsafe extern "C" fn create_pthread(id: Opaque, how: Opaque, run: Opaque, with: Opaque) -> c_int {
    type Real = unsafe extern "C" fn(Opaque, Opaque, Opaque, Opaque) -> c_int;
    static REAL: Next = Next::new(c"pthread_create");
    // SAFETY: that is its type, and the caller's arguments are passed on.
    unsafe {
        REAL.get::<Real>().map_or(libc::ENOSYS, |real| as_creator(|| real(id, how, run, with)))
    }
}

unsafe extern "C" fn create_c11_thread(id: Opaque, run: Opaque, with: Opaque) -> c_int {
    type Real = unsafe extern "C" fn(Opaque, Opaque, Opaque) -> c_int;
    const THRD_ERROR: c_int = 2;
    static REAL: Next = Next::new(c"thrd_create");
    // SAFETY: that is its type, and the caller's arguments are passed on.
    unsafe { REAL.get::<Real>().map_or(THRD_ERROR, |real| as_creator(|| real(id, run, with))) }
}

/// The kernel's name for the thread that started the runtime, which unnamed threads would inherit.
static STARTERS_NAME: OnceLock<[u8; 16]> = OnceLock::new();

/// A new OS thread copies its creator's scheduling policy and use of `rseq` from the descriptor, and
/// its name from the kernel. A virtual thread's descriptor holds only markers, and its carrier has
/// the wrong name.
fn as_creator(create: impl FnOnce() -> c_int) -> c_int {
    let (Some(_), Some(inherited)) =
        (layout::learnt().and_then(Slot::current), STARTERS_NAME.get())
    else {
        return create();
    };
    let carriers = os_thread::name();
    os_thread::set_name(signals::name_of_current().map_or(inherited, str::as_bytes));
    // SAFETY: glibc neither suspends nor unwinds.
    let error = unsafe { coroutine::as_carrier(create) };
    os_thread::set_name(&carriers);
    error
}

const INHERITANCE: u8 = 1;
const VIRTUAL_THREADS: u8 = 2;

/// Calling this also makes the linker keep the module's symbols.
#[inline(never)]
pub(super) fn note_virtual_threads() {
    STARTERS_NAME.get_or_init(os_thread::name);
    note(VIRTUAL_THREADS);
}

fn note(fact: u8) {
    static FACTS: AtomicU8 = AtomicU8::new(0);
    if FACTS.fetch_or(fact, Relaxed) == (INHERITANCE | VIRTUAL_THREADS) & !fact {
        stderr::warn(
            "this process has a priority-inheritance mutex. Waiting for one that a virtual \
             thread holds never ends: lock it only on threads made with Builder::platform().",
        );
    }
}
