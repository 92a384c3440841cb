//! A named virtual thread says where it runs. After a sleep that may be another carrier.

use vstd::time::Duration;
use vstd::{io, runtime, thread};

fn main() -> io::Result<()> {
    let greeter = thread::Builder::new().name("greeter".into()).spawn(|| {
        introduce("before the sleep");
        thread::sleep(Duration::from_millis(10));
        introduce("after the sleep");
    })?;
    greeter.join().expect("the greeter does not panic");
    Ok(())
}

fn introduce(when: &str) {
    let me = thread::current();
    match runtime::current_carrier() {
        Some(carrier) => println!("{when}: {me:?} on carrier {carrier}"),
        None => println!("{when}: {me:?} on an OS thread of its own"),
    }
}
