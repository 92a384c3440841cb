//! Waiting for the first of several operations.

mod case;
mod choose;
mod set;

pub use case::{Case, Selected, Sending};
pub use choose::{Patience, select_among};
pub use set::Select;
