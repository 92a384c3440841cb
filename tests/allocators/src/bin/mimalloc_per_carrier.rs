use mimalloc::MiMalloc;
use vstd::alloc::PerCarrier;

#[global_allocator]
static ALLOCATOR: PerCarrier<MiMalloc> = PerCarrier::new(MiMalloc);

fn main() {
    allocators::run(50_000);
}
