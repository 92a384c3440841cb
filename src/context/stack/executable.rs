//! Makes stacks executable when a module asks for that, as glibc does. GCC's nested functions need it.

use super::slot::Slot;
use super::{memory, registry};
use crate::context::arch;
use crate::context::tls::block::Block;
use crate::context::tls::layout::layout;
use crate::sys::modules::{self, Module};

/// Says whether they are to be executable.
pub fn follow_modules() -> bool {
    // SAFETY: no preconditions.
    let vdso = unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) } as usize;
    let asks = |module: Module<'_>| match module.headers(libc::PT_GNU_STACK).next() {
        Some(header) => header.p_flags & libc::PF_X != 0,
        None => arch::EXECUTES_STACK_BY_DEFAULT && !module.contains(vdso),
    };
    modules::find_map(|module| asks(module).then(memory::allow_code_on_stacks)).is_some()
}

/// Nothing tells us of a `dlopen`, so a library that is loaded later shows by its first fault on
/// each stack. Says whether this was such a fault, and has been mended.
///
/// # Safety
/// The arguments are those of a fault that the calling thread has taken.
pub unsafe fn open_late(address: usize, context: *const libc::ucontext_t) -> bool {
    // SAFETY: the caller's promise. A stack that holds running code belongs to a live thread.
    unsafe {
        if arch::instruction_in(&(*context).uc_mcontext) != address || address == 0 {
            return false;
        }
        let own = Slot::owning(Block::current(), layout());
        let own = own.filter(|slot| slot.above_guard().contains(&address));
        let find = || own.or_else(|| registry::slot_holding(address));
        follow_modules()
            && find().is_some_and(|slot| memory::open_stack(slot.above_guard()).is_ok())
    }
}
