//! `cargo run -p layers [PREFIX...]` lists vstd's circles, or those among the files under the prefixes.

use std::env;
use std::path::Path;
use std::process::ExitCode;

fn main() -> ExitCode {
    let package = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    match layers::check(&package, &env::args().skip(1).collect::<Vec<_>>()) {
        Ok(problems) if problems.is_empty() => return ExitCode::SUCCESS,
        Ok(problems) => println!("{}\n\nproblems: {}", problems.join("\n\n"), problems.len()),
        Err(error) => eprintln!("layers: {error}"),
    }
    ExitCode::FAILURE
}
