//! What a debugger needs to know of slots.

use std::mem::offset_of;

use super::arch::Saved;
use super::stack::registry;
use super::stack::slot::{Header, Slot};
use crate::sys::probe;

pub(crate) fn describe_slots(tell: &mut impl FnMut(&str, &[usize])) -> Option<()> {
    tell("slots", &probe::vector::<Option<Slot>>()?.map(|field| registry::address() + field));
    let header = [
        offset_of!(Header, argument),
        offset_of!(Header, start),
        offset_of!(Header, other_stack),
        offset_of!(Header, block),
        offset_of!(Header, name),
    ];
    tell("header", &header);
    tell("saved", &[size_of::<Saved>(), offset_of!(Saved, instruction), offset_of!(Saved, frame)]);
    Some(())
}
