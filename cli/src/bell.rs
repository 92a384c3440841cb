//! Asks a process that does not listen to call back. The other side is vstd's `observe/attach/bell.rs`.
//!
//! No signal is sent, and nothing is written but to a file that has proved to be a bell.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::path::Path;
use std::ptr;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use rustix::thread::futex;

const NAMES: [&str; 2] = ["/memfd:vstd-attach ", "/dev/shm/vstd-attach-"];
const MAGIC: [u8; 8] = *b"vstdbel1";

#[repr(C)]
struct Contents {
    magic: [AtomicU32; 2],
    owner: AtomicU32,
    caller: AtomicU32,
}

pub struct Bell(*mut Contents);

/// A socket for the process to call.
pub struct Caller {
    number: u32,
    pub listener: UnixListener,
}

impl Caller {
    pub fn new() -> io::Result<Caller> {
        let number = RandomState::new().hash_one(()) as u32 | 1;
        let address = SocketAddr::from_abstract_name(format!("vstd-caller-{number:08x}"))?;
        Ok(Caller { number, listener: UnixListener::bind_addr(&address)? })
    }
}

impl Bell {
    /// The bell of process `pid`, which knows itself as `own_id`.
    pub fn find(pid: u32, own_id: u32) -> io::Result<Option<Bell>> {
        for entry in fs::read_dir(format!("/proc/{pid}/fd"))? {
            match Bell::open(&entry?.path()) {
                Ok(Some(bell)) if bell.contents().owner.load(Relaxed) == own_id => {
                    return Ok(Some(bell));
                }
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Err(error),
                _ => {}
            }
        }
        Ok(None)
    }

    fn open(link: &Path) -> io::Result<Option<Bell>> {
        let is_name = |name: &str| {
            name.ends_with(" (deleted)") && NAMES.iter().any(|it| name.starts_with(it))
        };
        let has_name =
            |link: &Path| fs::read_link(link).map(|name| name.to_str().is_some_and(is_name));
        if !has_name(link)? {
            return Ok(None);
        }
        // The number may be another file's by now, and merely opening a device or a pipe can act on it.
        let handle = File::options().read(true).custom_flags(libc::O_PATH).open(link)?;
        let link = format!("/proc/self/fd/{}", handle.as_raw_fd());
        if !has_name(link.as_ref())? || !handle.metadata()?.is_file() {
            return Ok(None);
        }
        let (file, len) =
            (File::options().read(true).write(true).open(link)?, size_of::<Contents>());
        if file.metadata()?.len() != len as u64 {
            return Ok(None);
        }
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the mapping is new.
        let bell =
            Bell(unsafe { mmap(ptr::null_mut(), len, access, MapFlags::SHARED, &file, 0) }?.cast());
        let magic = bell.contents().magic.each_ref().map(|word| word.load(Relaxed).to_ne_bytes());
        Ok((magic.as_flattened() == MAGIC).then_some(bell))
    }

    fn contents(&self) -> &Contents {
        // SAFETY: it is mapped until the drop, and all of it is atomics. If the file shrinks, a use kills
        // the command.
        unsafe { &*self.0 }
    }

    /// False if another command's number is still there. That one may have died before it woke the process.
    pub fn ring(&self, caller: &Caller) -> bool {
        let word = &self.contents().caller;
        let has_rung = word.compare_exchange(0, caller.number, Relaxed, Relaxed).is_ok();
        let _ = futex::wake(word, futex::Flags::empty(), 1);
        has_rung
    }

    pub fn is_declined(&self) -> bool {
        self.contents().owner.load(Relaxed) == 0
    }
}

impl Drop for Bell {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing borrows it.
        let _ = unsafe { munmap(self.0.cast(), size_of::<Contents>()) };
    }
}
