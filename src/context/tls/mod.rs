//! TLS blocks, and all that is known of glibc's insides.
//!
//! `discover` fills in the `layout`, from `glibc`'s tables, the loader's `module_table` and an
//! `experiment`. A `block` is built to that layout, with a `tid`, and goes on glibc's `thread_list`.
//! `destructors` and `robust` do what glibc and the kernel do when a thread ends, and
//! `late_locals` resets what libraries that were loaded later keep in the block and its `dtv`.

pub mod block;
pub mod destructors;
pub mod discover;
mod dtv;
mod experiment;
pub(super) mod glibc;
pub mod late_locals;
pub mod layout;
mod module_table;
pub mod robust;
pub mod thread_list;
pub mod tid;
mod tid_runs;
