//! Cases that print, install hooks or end the process.

use std::io::{self, Write};

use super::lib::net::{TcpListener, TcpStream};
use super::lib::sync::{Mutex, mpsc};
use super::lib::{panic, thread};
use super::*;

pub fn a_panic_message_names_the_thread(t: &Trial) {
    let named = || builder(t).name("worker".into());
    t.see(named().spawn(|| panic!("named {}", 1)).unwrap().join().is_err());
    t.see(named().spawn(|| panic::panic_any(5)).unwrap().join().is_err());
}

pub fn a_panic_message_says_when_there_is_no_name(t: &Trial) {
    t.see(builder(t).spawn(|| panic!("unnamed")).unwrap().join().is_err());
}

pub fn a_hook_replaces_the_message(t: &Trial) {
    panic::set_hook(Box::new(|info| {
        soon(|| eprintln!("hook on {:?}: {info}", thread::current().name()));
    }));
    t.see(builder(t).name("hooked".into()).spawn(|| panic!("once")).unwrap().join().is_err());
}

pub fn a_hook_may_chain_to_the_last(t: &Trial) {
    let last = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        eprintln!("before");
        last(info);
        eprintln!("after");
    }));
    t.see(builder(t).name("chained".into()).spawn(|| panic!("once")).unwrap().join().is_err());
}

pub fn taking_a_hook_restores_the_message(t: &Trial) {
    panic::set_hook(Box::new(|_| ()));
    drop(panic::take_hook());
    t.see(builder(t).name("restored".into()).spawn(|| panic!("once")).unwrap().join().is_err());
}

pub fn exit_flushes_stdout_and_sets_the_status(t: &Trial) {
    t.elsewhere(|| {
        print!("no newline");
        lib::process::exit(3)
    })
}

pub fn blocked_threads_do_not_delay_exit(t: &Trial) {
    static LOCK: Mutex<()> = Mutex::new(());
    std::mem::forget(LOCK.lock());
    let waits: [fn(); 3] = [
        || thread::sleep(Duration::MAX),
        || drop(LOCK.lock()),
        || {
            let (_sender, receiver) = mpsc::channel::<()>();
            receiver.recv().unwrap();
        },
    ];
    let handles = waits.map(|wait| builder(t).spawn(wait).unwrap());
    t.see(soon(|| handles.map(|handle| handle.is_finished())));
}

pub fn far_sleeps_go_on(t: &Trial) {
    let sleepers = FAR.map(|far| builder(t).spawn(move || thread::sleep(far)).unwrap());
    t.see(soon(|| sleepers.map(|sleeper| sleeper.is_finished())));
}

pub fn the_stdout_lock_is_held_across_a_sleep(t: &Trial) {
    let write_line = |_| {
        let mut stdout = io::stdout().lock();
        write!(stdout, "(").unwrap();
        soon(|| println!(")"));
    };
    t.crowd(4, write_line, || ());
}

/// Here, since a child that another test is starting would hold the listener open.
pub fn a_dropped_listeners_port_binds_again(t: &Trial) {
    let (mut listener, address) = tcp::listen();
    for _ in 0..5 {
        let (client, server) =
            t.both(|| soon(|| TcpStream::connect(address)), || listener.accept());
        drop((server.unwrap(), client.unwrap(), listener));
        listener = TcpListener::bind(address).unwrap();
    }
    t.see_shape(listener);
}

compare!(process with compare_processes:
    a_panic_message_names_the_thread,
    a_panic_message_says_when_there_is_no_name,
    a_hook_replaces_the_message,
    a_hook_may_chain_to_the_last,
    taking_a_hook_restores_the_message,
    exit_flushes_stdout_and_sets_the_status,
    blocked_threads_do_not_delay_exit,
    far_sleeps_go_on,
    the_stdout_lock_is_held_across_a_sleep,
    a_dropped_listeners_port_binds_again,
);
