use vstd::alloc::System;

#[global_allocator]
static ALLOCATOR: System = System;

fn main() {
    allocators::run(50_000);
}
