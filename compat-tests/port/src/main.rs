//! A ported program: the runtime's entry point and the global allocator still come from std.

use std::alloc::System;
use std::error::Error;
use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: System = System;

fn main() -> Result<ExitCode, Box<dyn Error>> {
    assert_eq!(std::thread::current().name(), Some("main"));
    let handle = std::thread::Builder::new().spawn(std::runtime::current_carrier)?;
    let is_virtual = handle.join().unwrap().is_some();
    Ok(if is_virtual { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
