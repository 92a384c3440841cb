//! Shared libraries reach vstd's stand-ins by an indirect branch, which needs a landing pad.
#![cfg(target_arch = "aarch64")]

use std::ffi::{CStr, c_void};
use std::mem;

use test_support::within_deadline;

use crate::support::on_thread;

fn object_of(address: *const c_void) -> usize {
    // SAFETY: `dladdr` only compares the address, and fills in the rest.
    unsafe {
        let mut info: libc::Dl_info = mem::zeroed();
        assert_ne!(libc::dladdr(address, &mut info), 0);
        info.dli_fbase.addr()
    }
}

#[test]
fn each_stand_in_begins_with_bti_c() {
    const BTI_C: u32 = 0xd503_245f;
    within_deadline(|| on_thread(|| ()));
    // SAFETY: the name is a C string.
    let entry = |name: &CStr| unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    let names = [
        c"exit",
        c"pthread_getattr_np",
        c"pthread_mutex_lock",
        c"pthread_create",
        c"thrd_create",
        c"sigaltstack",
    ];
    for name in names {
        assert_eq!(object_of(entry(name)), object_of(object_of as _), "{name:?} is not vstd's");
        // SAFETY: code can be read.
        assert_eq!(unsafe { entry(name).cast::<u32>().read() }, BTI_C, "{name:?}");
    }
}
