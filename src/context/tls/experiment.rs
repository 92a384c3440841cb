//! Learns what glibc's tables do not say, by watching a new pthread.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::{mem, ptr};

use super::glibc::relative;
use crate::context::arch;

const WORD: usize = size_of::<usize>();

/// An experiment for a thread that has not yet done anything.
pub struct Experiment {
    pub descriptor: Range<isize>,
    pub libc_locals: Range<isize>,
    pub errno: isize,
    pub resolver_pointer: isize,
    pub malloc: unsafe extern "C" fn(usize) -> *mut c_void,
    pub get_attributes: unsafe extern "C" fn(libc::pthread_t, *mut libc::pthread_attr_t) -> c_int,
    pub free: unsafe extern "C" fn(*mut c_void),
    pub getrandom: unsafe extern "C" fn(*mut u8, usize, u32) -> isize,
}

pub struct Observed {
    pub malloc: Vec<isize>,
    pub random: Vec<isize>,
    pub self_pointers: Vec<(isize, isize)>,
    pub constants: Vec<(isize, usize)>,
    pub robust_head: Option<isize>,
    pub resolver: isize,
    pub stack: Option<isize>,
}

impl Experiment {
    pub unsafe fn observe(&self) -> Observed {
        // SAFETY: every offset lies in this thread's own block.
        unsafe {
            let malloc = self.changed_by(&self.libc_locals, || (self.free)((self.malloc)(1)));
            let random = self.changed_by(&self.descriptor, || {
                (self.getrandom)(&mut 0, 1, libc::GRND_NONBLOCK);
            });

            let (mut head, mut len) = (0usize, 0usize);
            libc::syscall(libc::SYS_get_robust_list, 0, &raw mut head, &raw mut len);
            let robust_head = Some(relative(head)).filter(|head| self.descriptor.contains(head));
            let futex_offset = robust_head.map(|head| head + WORD as isize);
            let shared = arch::SHARED_WORDS.iter().map(|&at| at as isize).chain(futex_offset);

            Observed {
                malloc,
                random,
                self_pointers: words(&self.descriptor)
                    .map(|at| (at, relative(own_word(at))))
                    .filter(|(_, target)| self.descriptor.contains(target))
                    .collect(),
                constants: shared.map(|at| (at, own_word(at))).collect(),
                robust_head,
                resolver: relative(own_word(self.resolver_pointer)),
                stack: self.find_stack(),
            }
        }
    }

    /// Finds the two words that add up to the top of this thread's stack, and cover all of it.
    unsafe fn find_stack(&self) -> Option<isize> {
        // SAFETY: the attributes are filled before they are read, and the words are this thread's.
        unsafe {
            let (mut attributes, mut bottom, mut len) = mem::zeroed();
            // Where the affinity may not be read this fails, but only after it has given the stack.
            let error = (self.get_attributes)(libc::pthread_self(), &mut attributes);
            libc::pthread_attr_getstack(&attributes, &mut bottom, &mut len);
            if error == 0 {
                libc::pthread_attr_destroy(&mut attributes);
            }
            words(&(self.descriptor.start..self.descriptor.end - WORD as isize)).find(|&at| {
                let (start, size) = (own_word(at), own_word(at + WORD as isize));
                start.wrapping_add(size) == bottom.addr() + len && (len..2 * len).contains(&size)
            })
        }
    }

    /// The words of `range` that `action` changes. Allocates nothing until `action` is over.
    unsafe fn changed_by(&self, range: &Range<isize>, action: impl FnOnce()) -> Vec<isize> {
        let snapshot = || {
            let mut values = [0; 1024];
            for (value, at) in values.iter_mut().zip(words(range)) {
                // SAFETY: the caller passes a part of this thread's block.
                *value = unsafe { own_word(at) };
            }
            values
        };
        let before = snapshot();
        action();
        let after = snapshot();
        let holds_errno = |at: isize| (at..at + WORD as isize).contains(&self.errno);
        (words(range).zip(before.iter().zip(&after)))
            .filter_map(|(at, (old, new))| (old != new && !holds_errno(at)).then_some(at))
            .collect()
    }
}

fn words(range: &Range<isize>) -> impl Iterator<Item = isize> {
    range.clone().filter(|at| at % WORD as isize == 0)
}

unsafe fn own_word(at: isize) -> usize {
    // SAFETY: the caller passes an aligned offset within this thread's block.
    unsafe { ptr::read_volatile(arch::thread_pointer().offset(at).cast()) }
}
