//! Every threshold of speed or memory, with what it trades.

use std::time::Duration;

// Slots

/// Smaller stacks would save only address space, and a signal frame alone can take 11 KiB. On
/// aarch64, glibc refuses to describe one of less than 128 KiB.
pub const SMALLEST_STACK: usize = if cfg!(target_arch = "aarch64") { 128 << 10 } else { 64 << 10 };
/// Stack sizes, other than powers of two, that get a class of their own. Each costs every carrier a
/// cache. Further sizes are rounded up, which costs address space.
pub const ODD_SIZES: usize = 16;
/// Bytes of stack that any thread has used by the time it parks. Their pages are faulted in with the
/// block's, in a batch, which is cheaper unless the thread never needs them.
pub const SHALLOWEST_THREAD: usize = 512;
/// Bytes of stack that colouring leaves in those pages. More of them mean fewer colours, and fewer
/// threads that pay for another page.
pub const TYPICAL_THREAD: usize = 2560;
/// Slots are shifted by up to this many steps, to spread their hot lines over the cache's sets.
pub const COLOURS: usize = 8;
pub const COLOUR_STEP: usize = 128;

// Arenas and pools

/// An arena grows by one part in this many. Larger steps save system calls, but what is mapped ahead
/// counts against any limit that is set later.
pub const ARENA_GROWTH: usize = 8;
pub const MOST_SLOTS_MAPPED_AT_ONCE: usize = 32 << 10;
/// One spare slot is built for this many that exist. Batches save system calls, and spares hold memory.
pub const SLOTS_PER_SPARE: usize = 8;
/// How many slots or credits pass between a host and a pool at a time. More take the pool's lock less
/// often, but each host keeps up to twice as many from the others.
pub const CACHE_BATCH: usize = 32;
/// What stacks leave to the heap under a limit, at the cost of a thread or so. A spawn can fail, but an
/// allocation aborts.
pub const HEAP_HEADROOM: usize = 2 << 20;
/// The idle stacks of one class that may stay while memory is scarce. They save an exit its system
/// calls, and count against the program's limit. glibc keeps 40 MiB in all.
pub const SCARCE_SURPLUS: usize = 8 << 20;

// Trimming

/// Each hole in an arena gives back address space, and costs the process a mapping.
pub const MOST_HOLES: usize = 1024;
/// Slots released at a time. More save system calls, and hold locks longer, the kernel's included.
pub const TRIM_STEP: usize = 512;
/// Slots that an observer looks at under one hold of a lock that carriers need to build more.
pub const REGISTRY_STEP: usize = 1024;

// Scrubbing

/// How much stack stays with a slot when its thread ends. The next thread is spared the page faults,
/// but holds the memory.
pub const KEPT_STACK: usize = 32 << 10;
/// Whether to scrub is decided afresh after this many exits, for a system call.
pub const SCRUB_ROUND: u32 = 32;
/// A round this short is not scrubbed. Its threads had no time to go deep, and would be slowed most.
pub const RUSHED_ROUND: Duration = Duration::from_micros(10 * SCRUB_ROUND as u64);
/// A round with fewer page faults is quiet. This many pages may be left behind in each.
pub const FEW_FAULTS: libc::c_long = 16;
/// Scrubbing stops after this many quiet rounds. Fewer would miss threads that went deep long ago.
pub const QUIET_ROUNDS_TO_STOP: u32 = 32;

// Dead pages

/// Return addresses whose rules are remembered during a sweep. More save searches of the unwind
/// tables, and take room on the scavenger's stack.
pub const KNOWN_RULES: usize = 509;

// Signals

/// A carrier's signal stack: room for the program's handlers too, at the cost of address space.
pub const SIGNAL_STACK: usize = 64 << 10;

// Guards without markers

/// Guards leave one part in this many of `vm.max_map_count` free, on top of what the program has
/// mapped. That is what it can map in a burst, and costs half as many guards.
pub const PROGRAM_SHARE: usize = 8;
/// Guards that may stay however many mappings the program has, so that its busiest threads run well.
pub const FEWEST_GUARDS: usize = 256;
/// Slots in a pool that keep their guards. Their next threads save two system calls, but until a trim
/// the mappings are held for no thread.
pub const IDLE_GUARDS: usize = 8192;
/// Guards removed at a time. Neighbours share a system call, but the lock is held for longer.
pub const EVICTION_BATCH: usize = 64;
/// One batch in this many is of the oldest guards. A thread that has become busy misses about this
/// often before its guard stays, and each such batch costs threads that take turns some hits.
pub const EVICTIONS_PER_AGEING: usize = 16;
