//! Runs a test's body where it can finish only if its waits unmount.

use std::ffi::{CString, c_void};
use std::io;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use vstd::runtime::diagnostics::{State, ThreadDump};
use vstd::thread::{Builder, JoinHandle};

/// With these, a call that holds its carrier stops every other virtual thread for good.
pub const ONE_CARRIER: [(&str, &str); 3] =
    [("VSTD_THREADS", "virtual"), ("VSTD_PARALLELISM", "1"), ("VSTD_MAX_CARRIERS", "1")];

/// Long enough for another thread to have begun to wait, as a rule. No result depends on that.
pub const MOMENT: Duration = Duration::from_millis(30);

/// A kind of thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Platform,
    Virtual,
}

impl Kind {
    pub fn spawn<T: Send + 'static>(
        self,
        body: impl FnOnce() -> T + Send + 'static,
    ) -> JoinHandle<T> {
        let builder =
            if self == Kind::Platform { Builder::new().platform() } else { Builder::new() };
        builder.spawn(body).unwrap()
    }

    /// Runs `body` on a new thread after a [`MOMENT`].
    pub fn soon<T: Send + 'static>(
        self,
        body: impl FnOnce() -> T + Send + 'static,
    ) -> JoinHandle<T> {
        self.spawn(|| {
            vstd::thread::sleep(MOMENT);
            body()
        })
    }
}

/// Runs `body` on a platform thread, which shows that the kernel meets its assertions, and then on
/// a virtual thread with [`ONE_CARRIER`]. It is told which kind it is on.
pub fn on_both_kinds(body: fn(Kind)) {
    test_support::isolated(&ONE_CARRIER, || {
        for kind in [Kind::Platform, Kind::Virtual] {
            println!("on a {kind:?} thread");
            kind.spawn(move || body(kind)).join().unwrap();
        }
    });
}

/// Runs `body` on a virtual thread with [`ONE_CARRIER`].
pub fn on_one_carrier(body: fn()) {
    test_support::isolated(&ONE_CARRIER, || Kind::Virtual.spawn(body).join().unwrap());
}

/// Returns once every virtual thread but the caller is parked.
pub fn let_others_park() {
    let is_busy =
        |thread: &&ThreadDump| thread.identity.is_virtual && thread.state != State::Parked;
    while vstd::runtime::dump().threads.iter().filter(is_busy).count() > 1 {
        vstd::thread::sleep(Duration::from_millis(1));
    }
}

/// Compiles `source`, which is a path from `tests/`, into `output`.
pub fn compile(source: &str, flags: &[&str], output: &Path) {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(source);
    let mut cc = Command::new("cc");
    assert!(
        cc.args(["-shared", "-fPIC"])
            .args(flags)
            .arg(source)
            .arg("-o")
            .arg(output)
            .status()
            .unwrap()
            .success()
    );
}

/// The address of `name` in a library that is compiled from `source`, and loaded.
pub fn from_c(source: &str, flags: &[&str], name: &str) -> *mut c_void {
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join("library.so");
    compile(source, flags, &library);
    let [library, name] = [library.to_str().unwrap(), name].map(|text| CString::new(text).unwrap());
    let found =
        unsafe { libc::dlsym(libc::dlopen(library.as_ptr(), libc::RTLD_NOW), name.as_ptr()) };
    assert!(!found.is_null(), "{source} lacks {name:?}");
    found
}

/// The result of a C call: its count, or its `errno`.
pub fn outcome(returned: impl TryInto<usize>) -> Result<usize, i32> {
    returned.try_into().map_err(|_| io::Error::last_os_error().raw_os_error().unwrap())
}

/// Runs `call`, which must take most of a [`MOMENT`]: the kernel counts timeouts in whole ticks.
#[track_caller]
pub fn after_waiting<T>(call: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = call();
    assert!(start.elapsed() >= MOMENT * 2 / 3, "returned after {:?}", start.elapsed());
    result
}

/// Bytes in which a lost or repeated stretch shows.
pub fn pattern(len: usize) -> Vec<u8> {
    let period: Vec<u8> = (0..251).collect();
    let mut bytes = period.repeat(len.div_ceil(period.len()));
    bytes.truncate(len);
    bytes
}
