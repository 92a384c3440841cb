//! Tests that drive the runtime as a program does, but have to look inside it.

mod idle_carriers;
mod scaling;
