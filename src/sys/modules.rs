//! The executable and the libraries that are loaded.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ops::Range;
use std::sync::OnceLock;
use std::{mem, ptr, slice};

use super::mapping::page_size;

/// A module, which cannot be unloaded while it is borrowed.
#[derive(Clone, Copy)]
pub(crate) struct Module<'a>(&'a libc::dl_phdr_info);

impl<'a> Module<'a> {
    pub(crate) fn name(self) -> &'a CStr {
        // SAFETY: the loader gives every module a name, if only an empty one.
        unsafe { CStr::from_ptr(self.0.dlpi_name) }
    }

    pub(crate) fn headers(self, kind: u32) -> impl Iterator<Item = &'a libc::Elf64_Phdr> {
        // SAFETY: the loader describes a module that is loaded.
        let headers = unsafe { slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) };
        headers.iter().filter(move |header| header.p_type == kind)
    }

    /// The addresses of its segments of one kind.
    pub(crate) fn segments(self, kind: u32) -> impl Iterator<Item = Range<usize>> {
        self.headers(kind).map(move |header| {
            let start = self.0.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
            start..start + header.p_memsz as usize
        })
    }

    pub(crate) fn contains(self, address: usize) -> bool {
        self.segments(libc::PT_LOAD).any(|segment| segment.contains(&address))
    }

    /// The bytes from `address` to the end of its segment.
    ///
    /// # Safety
    /// They are constant.
    pub(crate) unsafe fn bytes_from(self, address: usize) -> Option<&'a [u8]> {
        let end = self.segments(libc::PT_LOAD).find(|segment| segment.contains(&address))?.end;
        // SAFETY: the segment is mapped, and the caller's promise.
        Some(unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(address), end - address) })
    }

    /// The loader's number for its thread-locals, and the calling thread's copy of them.
    pub(crate) fn thread_locals(self) -> Option<(usize, Range<usize>)> {
        let (start, header) = (self.0.dlpi_tls_data.addr(), self.headers(libc::PT_TLS).next()?);
        Some((self.0.dlpi_tls_modid, start..start + header.p_memsz as usize))
    }
}

/// The first answer that `visit` gives. It runs under a recursive lock of the loader's.
pub(crate) fn find_map<R>(mut visit: impl FnMut(Module<'_>) -> Option<R>) -> Option<R> {
    type Visitor<'a> = &'a mut dyn FnMut(Module<'_>) -> bool;

    unsafe extern "C" fn call(info: *mut libc::dl_phdr_info, _: usize, with: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid description, and the visitor that it was given.
        unsafe { (*with.cast::<Visitor<'_>>())(Module(&*info)).into() }
    }

    let mut found = None;
    let mut visitor: Visitor<'_> = &mut |module| {
        found = visit(module);
        found.is_some()
    };
    // SAFETY: the visitor outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut visitor).cast()) };
    found
}

pub(crate) fn for_each(mut visit: impl FnMut(Module<'_>)) {
    find_map(|module| {
        visit(module);
        None::<()>
    });
}

/// Calls `f` with the module that holds `address`.
pub(crate) fn with_holder<R>(address: usize, f: impl Fn(Module<'_>) -> R) -> Option<R> {
    find_map(|module| module.contains(address).then(|| f(module)))
}

/// glibc's `struct dl_find_object`.
#[repr(C)]
struct Found {
    flags: u64,
    mapping: [*const libc::Elf64_Ehdr; 2],
    link_map: *const LinkMap,
    rest: [usize; 8],
}

/// The public head of glibc's `struct link_map`.
#[repr(C)]
struct LinkMap {
    bias: u64,
    name: *const c_char,
}

type FindObject = unsafe extern "C" fn(usize, *mut Found) -> c_int;

static FIND_OBJECT: OnceLock<FindObject> = OnceLock::new();

/// Lets [`with_holder_unlocked`] find modules from now on, on glibc 2.35 and later.
pub(crate) fn prepare_unlocked_lookups() {
    // SAFETY: the name is a C string, and that is the function's type. `dlerror` only discards the
    // message of a failure.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, c"_dl_find_object".as_ptr());
        match mem::transmute::<*mut c_void, Option<FindObject>>(address) {
            Some(find) => _ = FIND_OBJECT.set(find),
            None => _ = libc::dlerror(),
        }
    }
}

/// Like [`with_holder`], but without the loader's lock, which a fork would leave locked in the child.
///
/// # Safety
/// The module, if there is one, is not unloaded meanwhile.
pub(crate) unsafe fn with_holder_unlocked<R>(
    address: usize,
    f: impl FnOnce(Module<'_>) -> R,
) -> Option<R> {
    // SAFETY: both structures are plain data, and the loader's pointers are valid while the module is.
    unsafe {
        let (mut found, mut info): (Found, libc::dl_phdr_info) = mem::zeroed();
        (FIND_OBJECT.get()?(address, &mut found) == 0).then_some(())?;
        LinkMap { bias: info.dlpi_addr, name: info.dlpi_name } = found.link_map.read();
        if *info.dlpi_name == 0 {
            // The executable, whose segments may each count as a mapping of their own.
            info.dlpi_phdr = ptr::with_exposed_provenance(libc::getauxval(libc::AT_PHDR) as usize);
            info.dlpi_phnum = libc::getauxval(libc::AT_PHNUM) as u16;
        } else {
            let (start, header) = (found.mapping[0], found.mapping[0].read());
            let end = header.e_phoff as usize
                + usize::from(header.e_phnum) * size_of::<libc::Elf64_Phdr>();
            // Linkers put the headers in the first page, but need not.
            (header.e_ident.starts_with(b"\x7fELF") && end <= page_size()).then_some(())?;
            info.dlpi_phdr = start.byte_add(header.e_phoff as usize).cast();
            info.dlpi_phnum = header.e_phnum;
        }
        Some(Module(&info)).filter(|module| module.contains(address)).map(f)
    }
}

/// Runs `f` under the loader's lock, which every copy of this crate in the process shares.
pub(crate) fn exclusively<R>(f: impl FnOnce() -> R) -> R {
    let mut f = Some(f);
    find_map(|_| f.take().map(|f| f())).expect("the executable is a module")
}
