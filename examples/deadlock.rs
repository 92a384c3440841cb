//! Two transfers lock two accounts in opposite orders, and a dump shows who waits for whom.
//!
//! The program prints its own dump. With `VSTD_ATTACH=1` it hangs instead, for `vstd dump <pid>`.

use vstd::runtime;
use vstd::sync::{Barrier, Mutex};
use vstd::time::Duration;
use vstd::{env, io, process, thread};

static CHECKING: Mutex<u64> = Mutex::new(100);
static SAVINGS: Mutex<u64> = Mutex::new(100);

/// Makes sure of the unlucky timing.
static BOTH_HOLD_ONE: Barrier = Barrier::new(2);

fn transfer(from: &Mutex<u64>, to: &Mutex<u64>) {
    let mut from = from.lock().unwrap();
    BOTH_HOLD_ONE.wait();
    let mut to = to.lock().unwrap();
    *from -= 10;
    *to += 10;
}

fn main() -> io::Result<()> {
    let named = |name: &str| thread::Builder::new().name(name.to_owned());
    let save = named("save").spawn(|| transfer(&CHECKING, &SAVINGS))?;
    named("spend").spawn(|| transfer(&SAVINGS, &CHECKING))?;

    if env::var("VSTD_ATTACH").is_ok_and(|setting| setting.trim() == "1") {
        println!("stuck; run `vstd dump {}`", process::id());
        save.join().unwrap();
    }
    loop {
        thread::sleep(Duration::from_millis(100));
        let dump = runtime::dump();
        if !dump.deadlocks.is_empty() {
            print!("{dump}");
            return Ok(());
        }
    }
}
