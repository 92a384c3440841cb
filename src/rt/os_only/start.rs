//! On these targets there is no scheduler to start.

use super::outcome::{Chosen, Refusal};
use super::settings::Settings;

pub(crate) fn start(_: &Settings) -> Result<Chosen, Refusal> {
    Err(Refusal::Unsupported(
        "virtual threads need Linux on x86-64 or aarch64, with a dynamically linked glibc".into(),
    ))
}
