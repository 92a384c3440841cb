//! Builds the scheduler and starts its OS threads.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};

use super::outcome::{Chosen, Refusal};
use super::settings::{Settings, StackGuard};
use super::{clone, exit, fork_hook, panic_hook};
use crate::context::{self, GuardMode, StartError};
use crate::driver::alarm::Alarm;
use crate::driver::{self, Backend};
use crate::rt::inspect::signpost;
use crate::rt::io::driver::IoDriver;
use crate::rt::io::reactor::Reactor;
use crate::rt::monitor::{scavenger, tick};
use crate::rt::sched::scheduler::{SCHEDULER, Scheduler, most_processors};
use crate::rt::sched::staffing::{CARRIER_NAME, start_os_thread};
use crate::rt::spawn::life::LIFE;
use crate::rt::thread::current;
use crate::rt::time::clock;
use crate::sys::lineage;

pub(crate) fn start(settings: &Settings) -> Result<Chosen, Refusal> {
    clock::set_epoch();
    let reactor = Reactor::new(settings.parallelism).map_err(Refusal::Resources)?;
    let monitor_clock = Box::new(Alarm::new().map_err(Refusal::Resources)?);
    let (backend, why) = choose_backend(settings.backend)?;
    let stack_guard = start_contexts(settings.stack_guard)?;
    // A linker drops the parts of a static library that nothing refers to.
    clone::keep_linked();
    exit::keep_linked();
    fork_hook::keep_linked();
    panic_hook::keep_linked();

    let Settings { parallelism, max_carriers, .. } = *settings;
    let io = Arc::new(IoDriver::new(reactor, backend, most_processors(parallelism, max_carriers)));
    let scheduler = Scheduler::new(parallelism, max_carriers, io.clone(), monitor_clock, LIFE);
    let scheduler = start_threads(scheduler).map_err(Refusal::Resources)?;
    io.publish();
    signpost::put_up(scheduler);
    SCHEDULER.get_or_init(|| scheduler);
    Ok(Chosen { backend, why, stack_guard })
}

fn choose_backend(wanted: Option<Backend>) -> Result<(Backend, String), Refusal> {
    if wanted == Some(Backend::Epoll) {
        return Ok((Backend::Epoll, "epoll was asked for".to_owned()));
    }
    if wanted.is_none() && lineage::is_caller_filtered() {
        return Ok((
            Backend::Epoll,
            "a ring would get round the program's seccomp filter".to_owned(),
        ));
    }
    match (driver::probe_uring(), wanted) {
        (Ok(()), Some(_)) => Ok((Backend::Uring, "io_uring was asked for".to_owned())),
        (Ok(()), None) => Ok((Backend::Uring, "io_uring works here".to_owned())),
        (Err(error), None) => Ok((Backend::Epoll, format!("io_uring is not available: {error}"))),
        (Err(error), Some(_)) => Err(Refusal::Forced(format!(
            "VSTD_BACKEND=uring, but io_uring is not available: {error}"
        ))),
    }
}

fn start_contexts(wanted: Option<StackGuard>) -> Result<StackGuard, Refusal> {
    let mode = match wanted {
        None => GuardMode::Auto,
        Some(StackGuard::Madvise) => GuardMode::Madvise,
        Some(StackGuard::Mprotect) => GuardMode::Mprotect,
    };
    match context::start(mode, current::borrowed_name) {
        Ok(GuardMode::Mprotect) => Ok(StackGuard::Mprotect),
        Ok(_) => Ok(StackGuard::Madvise),
        Err(StartError::Unsupported(why)) => Err(Refusal::Unsupported(why)),
        Err(StartError::Resources(error)) => Err(Refusal::Resources(error)),
        Err(StartError::GuardUnavailable(why)) => {
            Err(Refusal::Forced(format!("VSTD_STACK_GUARD=madvise, but {why}")))
        }
    }
}

/// Starts the monitor, the scavenger and a carrier for each group, or leaves none running and nothing open.
fn start_threads(scheduler: Scheduler) -> io::Result<&'static Scheduler> {
    let waiting = |name: String, body: Box<dyn FnOnce(&'static Scheduler) + Send>| {
        let (go, told) = mpsc::channel();
        start_os_thread(name, move || told.recv().map_or((), body)).map(|()| go)
    };
    let monitor = |scheduler| {
        lineage::be_the_model();
        tick::main(scheduler);
    };
    lineage::begin_carriers();
    let mut threads = vec![
        waiting("vstd-monitor".into(), Box::new(monitor))?,
        waiting("vstd-scavenger".into(), Box::new(scavenger::main))?,
    ];
    let carriers = scheduler.groups.iter().map(|_| scheduler.spares.enrol());
    let carriers = carriers.collect::<io::Result<Vec<_>>>()?;
    for handle in carriers.iter().cloned() {
        let body = |scheduler: &'static Scheduler| scheduler.carry(handle);
        threads.push(waiting(CARRIER_NAME.into(), Box::new(body))?);
    }

    let scheduler: &'static Scheduler = Box::leak(Box::new(scheduler));
    scheduler.spares.provided_for.store(carriers.len(), Relaxed);
    for (index, carrier) in carriers.into_iter().enumerate() {
        scheduler.staff(index, carrier, false);
    }
    for thread in threads {
        thread.send(scheduler).expect("the thread waits for this");
    }
    Ok(scheduler)
}
