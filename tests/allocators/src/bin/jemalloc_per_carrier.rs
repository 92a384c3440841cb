use tikv_jemallocator::Jemalloc;
use vstd::alloc::PerCarrier;

#[global_allocator]
static ALLOCATOR: PerCarrier<Jemalloc> = PerCarrier::new(Jemalloc);

fn main() {
    allocators::run(50_000);
}
