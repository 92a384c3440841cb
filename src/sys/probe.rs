//! Finds where std's types keep their fields, for a debugger that has no debug information.

use std::collections::VecDeque;
use std::panic::Location;
use std::ptr;

/// The offset of the field of `whole` that equals `field`.
///
/// # Safety
/// `whole` has no padding.
unsafe fn offset_in<T, F: Copy + PartialEq>(whole: &T, field: F) -> Option<usize> {
    let fields = ptr::from_ref(whole).cast::<F>();
    // SAFETY: each read is within `whole`, by the caller's promise of initialised bytes.
    let is_it = |&index: &usize| unsafe { fields.add(index).read_unaligned() } == field;
    (0..size_of::<T>() / size_of::<F>()).find(is_it).map(|index| index * size_of::<F>())
}

/// The offsets of a vector's pointer and length.
pub(crate) fn vector<T>() -> Option<[usize; 2]> {
    let mut sample = Vec::<T>::with_capacity(1);
    // SAFETY: three words fill it.
    (size_of_val(&sample) == 3 * size_of::<usize>()).then(|| unsafe {
        let start = sample.as_mut_ptr().addr();
        Some([offset_in(&sample, start)?, offset_in(&sample, 0_usize)?])
    })?
}

/// The offsets of the pointer, capacity, head and length of a ring of pointers.
pub(crate) fn ring() -> Option<[usize; 4]> {
    let mut sample = VecDeque::with_capacity(4);
    sample.extend([ptr::NonNull::<()>::dangling(); 3]);
    let start = sample.as_slices().0.as_ptr().addr();
    sample.pop_front();
    // SAFETY: four words fill it.
    let find = |field| unsafe { offset_in(&sample, field) };
    (size_of_val(&sample) == 4 * size_of::<usize>())
        .then(|| Some([find(start)?, find(sample.capacity())?, find(1)?, find(2)?]))?
}

/// The offsets of the pointer and the length in a reference to text.
pub(crate) fn text() -> Option<[usize; 2]> {
    let sample = "text";
    // SAFETY: two words fill it.
    unsafe {
        Some([offset_in(&sample, sample.as_ptr().addr())?, offset_in(&sample, sample.len())?])
    }
}

/// The offsets of a location's file and line.
pub(crate) fn location() -> Option<[usize; 2]> {
    let sample = Location::caller();
    // SAFETY: a reference to text and two numbers fill it.
    (size_of_val(sample) == size_of::<(&str, [u32; 2])>()).then(|| unsafe {
        let file = offset_in(sample, sample.file().as_ptr().addr())?.checked_sub(text()?[0])?;
        let numbers = if file == 0 { size_of::<&str>() } else { 0 };
        let first = ptr::from_ref(sample).byte_add(numbers).cast::<u32>().read();
        Some([file, if first == sample.line() { numbers } else { numbers + size_of::<u32>() }])
    })?
}
