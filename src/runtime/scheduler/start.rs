//! Builds the scheduler and starts its OS threads.

use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{OnceLock, mpsc};
use std::{io, thread};

use super::bell::Bell;
use super::idle::Idle;
use super::idle_mask::IdleMask;
use super::injector::Injector;
use super::spares::{Spares, start_os_thread};
use super::timers::Timers;
use super::{SCHEDULER, Scheduler, janitor, monitor};
use crate::context::{self, GuardMode, StartError};
use crate::driver::{self, Backend};
use crate::runtime::io::Reactor;
use crate::runtime::settings::{Settings, StackGuard};
use crate::runtime::setup::{Chosen, Refusal};
use crate::runtime::{clock, current, panic_hook};

/// Beyond this, threads in foreign calls get carriers only by losing their processors.
const MOST_EXTRAS: usize = 1024;

pub(in crate::runtime) fn start(settings: &Settings) -> Result<Chosen, Refusal> {
    crate::runtime::fork_hook::keep_linked();
    clock::set_epoch();
    #[cfg(intercept)]
    crate::runtime::allocator::examine();
    let reactor = Reactor::new().map_err(Refusal::Resources)?;
    let (backend, why) = choose_backend(settings.backend)?;
    let stack_guard = start_contexts(settings.stack_guard)?;
    panic_hook::keep_linked();

    let parallelism = settings.parallelism;
    let most_processors = (parallelism + MOST_EXTRAS).min(settings.max_carriers);
    let scheduler = Scheduler {
        parallelism,
        cores: thread::available_parallelism().map_or(1, usize::from),
        backend,
        processors: (0..most_processors).map(|_| OnceLock::new()).collect(),
        processors_in_use: AtomicUsize::new(0),
        staffed: AtomicUsize::new(0),
        wants_extras: AtomicBool::new(false),
        injector: Injector::new().into(),
        idle: Idle::new().into(),
        standby: Default::default(),
        crowding: Default::default(),
        reactor,
        timers: Timers::new(parallelism),
        spares: Spares::new(parallelism, settings.max_carriers),
        monitor: monitor::Shared::new(),
        janitor: Bell::new(),
        refresh: Default::default(),
        idle_mask: IdleMask::new(),
    };
    let scheduler = start_threads(scheduler).map_err(Refusal::Resources)?;
    SCHEDULER.get_or_init(|| scheduler);
    Ok(Chosen { backend, why, stack_guard })
}

fn choose_backend(wanted: Option<Backend>) -> Result<(Backend, String), Refusal> {
    if wanted == Some(Backend::Epoll) {
        return Ok((Backend::Epoll, "epoll was asked for".to_owned()));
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
    match context::start(mode, current::name_for_last_words) {
        Ok(GuardMode::Mprotect) => Ok(StackGuard::Mprotect),
        Ok(_) => Ok(StackGuard::Madvise),
        Err(StartError::Unsupported(why)) => Err(Refusal::Unsupported(why)),
        Err(StartError::Resources(error)) => Err(Refusal::Resources(error)),
        Err(StartError::GuardUnavailable(why)) => {
            Err(Refusal::Forced(format!("VSTD_STACK_GUARD=madvise, but {why}")))
        }
    }
}

/// Starts all of the scheduler's threads, or leaves none running and nothing open.
fn start_threads(scheduler: Scheduler) -> io::Result<&'static Scheduler> {
    let waiting = |name: String, body: Box<dyn FnOnce(&'static Scheduler) + Send>| {
        let (go, told) = mpsc::channel();
        start_os_thread(name, move || told.recv().map_or((), body)).map(|()| go)
    };
    let mut threads = vec![
        waiting("vstd-monitor".into(), Box::new(monitor::main))?,
        waiting("vstd-janitor".into(), Box::new(janitor::main))?,
    ];
    for _ in 0..scheduler.parallelism {
        let badge = scheduler.spares.enrol()?;
        scheduler.spares.put_back(badge.clone());
        let body = |scheduler| super::carrier::main(scheduler, badge);
        threads.push(waiting(super::spares::CARRIER_NAME.into(), Box::new(body))?);
    }

    let scheduler: &'static Scheduler = Box::leak(Box::new(scheduler));
    for _ in 0..scheduler.parallelism {
        assert!(scheduler.staff_another(false), "a spare was started for each processor");
    }
    for thread in threads {
        thread.send(scheduler).expect("the thread waits for this");
    }
    Ok(scheduler)
}
