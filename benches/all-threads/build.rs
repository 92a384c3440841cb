//! Compiles the program in C.

fn main() {
    println!("cargo::rerun-if-changed=src/queue.c");
    cc::Build::new().file("src/queue.c").compile("queue");
}
