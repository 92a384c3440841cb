//! Tells debug/vstd_gdb.py where the virtual threads are, also in a stripped program or a core file.
//!
//! The section `.vstd_signpost` holds the address and the length of a text, which has a line for each
//! fact: a name, and addresses or offsets.

use std::mem::offset_of;
use std::ptr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::context;
use crate::rt::sched::processor::Processor;
use crate::rt::sched::scheduler::Scheduler;
use crate::rt::task::header::Task;
use crate::rt::task::parker::PARKED;
use crate::rt::thread::record::Record;
use crate::sys::probe;

// SAFETY: the section is ordinary data, and holds nothing else.
#[unsafe(link_section = ".vstd_signpost")]
#[used]
static SIGNPOST: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; _];

/// Changes whenever the script of an earlier version would misread the facts.
const VERSION: usize = 1;

/// Called once, when the first processor has been made.
pub(crate) fn put_up(scheduler: &'static Scheduler) {
    if let Some(text) = describe(scheduler).map(String::leak) {
        SIGNPOST[0].store(text.as_ptr().expose_provenance(), Relaxed);
        SIGNPOST[1].store(text.len(), Relaxed);
    }
}

fn describe(scheduler: &Scheduler) -> Option<String> {
    fn address<T>(of: &T) -> usize {
        ptr::from_ref(of).addr()
    }
    let mut text = String::new();
    let mut tell = |name: &str, numbers: &[usize]| text += &format!("{name} {numbers:?}\n");
    tell("version", &[VERSION]);
    context::describe_slots(&mut tell)?;

    let cells = &scheduler.processors;
    let first = cells[0].get()?;
    tell("processors", &[address(first), size_of_val(&cells[0]), cells.len()]);
    let [next, ring] = first.queue.addresses().map(|it| it - address::<Processor>(first));
    tell("processor", &[offset_of!(Processor, index), next, ring]);
    tell("injector", &[scheduler.injector.address(), offset_of!(Task, scheduling.link)]);

    tell("task", &[offset_of!(Task, id), offset_of!(Task, scheduling.is_ending)]);
    tell("parker", &[offset_of!(Task, parker), PARKED as usize]);
    tell("record", &[offset_of!(Record, name), offset_of!(Record, spawned_at)]);
    tell("ring", &probe::ring()?);
    tell("text", &probe::text()?);
    tell("location", &probe::location()?);
    Some(text)
}
