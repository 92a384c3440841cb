//! Every threshold of the runtime, with what it trades. None is needed for a right result.

use std::time::Duration;

const fn micros(count: u64) -> Duration {
    Duration::from_micros(count)
}

const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

// Many cores

/// More processors to a group fight over its epoll instance and its counts. Fewer cost the process
/// four descriptors a group, and spread a light load over more cores.
pub(crate) const GROUP_SIZE: usize = 8;

/// Thread ids that a carrier takes at once. More touch the shared counter less, and leave wider gaps.
pub(crate) const ID_BATCH: u64 = 64;

// Running threads

/// More switches between two rounds of maintenance cost less, and keep timers and sockets waiting.
pub(crate) const SWITCHES_BETWEEN_MAINTENANCE: u32 = 128;

/// How long threads that wake each other may keep the front of the queue waiting. Longer keeps their
/// data in the cache.
pub(crate) const CHAIN_SLICE: Duration = micros(500);

/// A turn this long makes a thread *heavy*, and light ones then pass it. Shorter gives up
/// first-in-first-out order sooner, and times more turns.
pub(crate) const LONG_TURN: Duration = micros(200);

/// How many short turns make it light again. Fewer mistake a thread that waits briefly between two
/// computations, and more punish one that the kernel interrupted.
pub(crate) const HEAVY_FOR_TURNS: u8 = 4;

/// A search for a light thread holds the queue's lock, and goes on after the next turn.
pub(crate) const SEARCHED_FOR_LIGHT: u32 = 256;

/// In a queue no longer than this, prefetching threads costs more than it saves.
pub(crate) const QUEUE_FITS_THE_CACHE: usize = 192;

/// The same for a line of waiters, in which the next is fetched as each is woken.
pub(crate) const LINE_FITS_THE_CACHE: u32 = 512;

/// A queue grows only by way of its owner. More room does that less often, and holds memory.
pub(crate) const QUEUE_CAPACITY: usize = 256;

/// The records that a carrier keeps for its next spawns: how many layouts, and how much of each.
pub(crate) const FREE_LISTS: usize = 4;
pub(crate) const BYTES_IN_A_FREE_LIST: usize = 64 << 10;

/// How long an OS thread spins in a join. A short thread ends sooner than it could sleep and wake.
pub(crate) const JOIN_SPIN: Duration = micros(8);

// Looking for work

/// A thief takes only threads that would otherwise wait longer than this. Moving one costs cache
/// misses on both cores, and separates it from the threads that it talks to.
pub(crate) const WORTH_STEALING: Duration = micros(20);

/// A queue that never gets shorter than this is stolen from even if it moves fast.
pub(crate) const STEADY_BACKLOG: usize = 4;

/// Each look at a queue costs its owner a cache miss.
pub(crate) const BETWEEN_LOOKS: Duration = micros(3);

/// How long a carrier looks for more work after it got some from elsewhere, or was woken for it.
/// Being woken again would cost the waker a system call, and the work several times this.
pub(crate) const SEARCH_TIME: Duration = micros(40);

/// A larger theft holds the victim's lock for longer.
pub(crate) const MOST_STOLEN: usize = 256;

/// Queues that a thief tries at random while the cores are oversubscribed, when it cannot spin. At
/// other times it tries one. More find work more surely, and disturb more owners.
pub(crate) const VICTIMS_WITHOUT_SPINNING: usize = 8;

/// How many lone threads in a row wake another carrier, after one had to be stolen. More help a
/// pipeline, and cost a ping-pong.
pub(crate) const EAGER_WAKES: u8 = 2;

// Locks that are fought over

/// A carrier judges its pace over at least this many uses of a lock, and its rivals' over half as many.
pub(crate) const USES_TO_JUDGE_BY: u32 = 8;

/// Carriers take turns if each uses the lock more often than the first while they fight, and than the
/// second when left alone. Longer times also stop those that gain from running side by side. Those at a
/// wait queue are longer, since the threads that are woken there cross between the cores too.
pub(crate) const RWLOCK_PACE: [Duration; 2] =
    [Duration::from_nanos(280), Duration::from_nanos(120)];
pub(crate) const WAIT_QUEUE_PACE: [Duration; 2] =
    [Duration::from_nanos(1500), Duration::from_nanos(700)];

/// Each change of turns wastes a few microseconds. Longer turns keep a carrier's threads waiting.
pub(crate) const LONGEST_STANDING_ASIDE: Duration = micros(50);

// Sockets

/// How often a busy carrier polls. More often costs system calls, and less often latency.
pub(crate) const POLL_INTERVAL: Duration = micros(100);

/// While turns average more than this, an equal number would give sockets too little of the time.
pub(crate) const SLOW_TURN: Duration = micros(25);

/// More events to a poll save system calls, and leave the cache before their threads run. So with
/// more than [`CACHED_SOCKETS`] a poll takes only [`FEW_EVENTS`].
pub(crate) const MOST_EVENTS: usize = 256;
pub(crate) const CACHED_SOCKETS: usize = 512;
pub(crate) const FEW_EVENTS: usize = 64;

/// How many other threads must be waiting for a write to be batched. A smaller batch saves less
/// than it costs to hide its threads from other carriers. Behind more, a thread would leave the cache.
pub(crate) const BATCHED_AMONG: std::ops::RangeInclusive<usize> = 4..=512;

/// A write that finds the batch this old ends it, so that threads which compute between their
/// calls do not hold back each other's replies.
pub(crate) const LONGEST_GATHERING: Duration = micros(200);

/// Larger buffers would push each other out of the cache before they were sent.
pub(crate) const LARGEST_BATCHED: usize = 64 << 10;

/// How many flushes go without a ring before the kernel is asked for one again.
pub(crate) const FLUSHES_BETWEEN_REFUSALS: u32 = 4096;

// Timers

/// A shard's lock is released after this many, so that threads can go on setting timers.
pub(crate) const FIRED_AT_ONCE: usize = 256;

/// A queue with room for no more timers than this is not worth shrinking.
pub(crate) const SMALL_TIMER_QUEUE: usize = 64;

/// How soon a wait for a time of day notices that the clock was set. Sooner wakes it more often.
pub(crate) const CLOCK_CHECK: Duration = millis(1000);

// Carriers

/// Enough for the scheduler, and for the allocator and signal handlers that run on top of it.
pub(crate) const CARRIER_STACK: usize = 1 << 20;

/// Keeping a spare longer saves starting another, and holds an OS thread.
pub(crate) const KEEP_SPARE: Duration = millis(3000);

/// Spares that stay, for a process that reaches its limit on threads after its spawns have succeeded.
pub(crate) const RESERVE: usize = 4;

/// How long to wait for carriers to answer a refresh, since one that is stuck cannot, and how long to
/// pause between looks.
pub(crate) const REFRESH_LIMIT: Duration = millis(200);
pub(crate) const REFRESH_PAUSE: Duration = micros(20);

/// A carrier notices a new signal mask within the first if it is awake, and usually within the second
/// if not. A joiner yields for so long before it wakes carriers, and before it sleeps.
pub(crate) const MASK_NOTICE_TIME: Duration = micros(3);
pub(crate) const MASK_WAKE_TIME: Duration = micros(100);

/// The signal masks that virtual threads can have besides the usual one. A thread with yet another is an
/// OS thread. More make a review, and the spawn of such a thread, slower.
pub(crate) const UNUSUAL_MASKS: usize = 32;

/// How often a thread that binds another, or wants its `pthread_t`, looks whether that has had its turn.
pub(crate) const CAPTURE_PAUSE: Duration = micros(20);

/// How long the first `pthread_create` waits for the runtime to start, which may need a lock that its
/// caller holds. Until then threads are OS threads.
#[cfg(all_threads)]
pub(crate) const FIRST_SPAWN_PATIENCE: Duration = millis(2000);

/// How soon a process whose `main` has exited alone notices the end of its last thread.
#[cfg(all_threads)]
pub(crate) const LAST_THREAD_CHECK: Duration = millis(50);

// Intercepted calls

/// The threads that may be in a lookup or wait for a disk at once. More take more OS threads.
#[cfg(intercept)]
pub(crate) const POOL_SIZE: u64 = 64;

/// If no such call ends for this long, as many again are let in. They may be what the others wait for.
#[cfg(intercept)]
pub(crate) const POOL_STALL: Duration = millis(500);

/// The files for whose lock a thread waits in the kernel. The rest are polled, and get theirs later.
#[cfg(intercept)]
pub(crate) const FILE_LOCKS_IN_KERNEL: usize = 8;

/// The first and the longest pause of a thread that expects an event, but may have to find out by itself.
#[cfg(intercept)]
pub(crate) const RECHECK: [Duration; 2] = [millis(4), millis(1000)];

// The monitor

/// It looks this often while it is acting, and while all is well. A look takes 2% of a core at the
/// longer interval.
pub(crate) const SHORTEST_TICK: Duration = micros(20);
pub(crate) const LONGEST_TICK: Duration = millis(1);

/// A thread that has run for this long is asked to give way, and loses its processor if asleep.
pub(crate) const GIVE_WAY: Duration = micros(900);

/// The runtime's own waits end by themselves, unless the allocator makes them wait for user code.
pub(crate) const RUNTIME_WAIT: Duration = millis(500);

/// The CPU time after which a computing thread loses its processor. Less serves the others sooner,
/// and takes more OS threads. It shrinks as endless spinners accumulate.
pub(crate) const LONGEST_SLICE: Duration = millis(10);
pub(crate) const SHORTEST_SLICE: Duration = micros(50);

/// While this many times the parallelism compute without a processor, a computing thread keeps its
/// own. More would only share the cores. One that has not come back after so long may never, and no
/// longer counts: waiting longer saves OS threads, and keeps those behind endless spinners waiting.
pub(crate) const DISPLACED_PER_PROCESSOR: usize = 2;
pub(crate) const BRIEF_COMPUTATION: Duration = millis(200);

/// After the runtime has been idle for this long, the monitor sleeps through a brief spell of work.
/// That costs the carrier two system calls, which a busier program would notice.
pub(crate) const SPARSE_WORK: Duration = millis(2);

/// Busy carriers that are probed at each tick although their turns are short, and how many while the
/// cores are oversubscribed. Each costs microseconds, and may find short foreign waits.
pub(crate) const SAMPLES_PER_TICK: usize = 2;
pub(crate) const SAMPLES_WHILE_OVERSUBSCRIBED: usize = 16;

/// Beyond this many extra processors, threads get carriers only by losing their processors.
pub(crate) const MOST_EXTRAS: usize = 1024;

/// Each tick that finds cores idle behind sleeping carriers adds 2, and any other takes 1 away. Less
/// adds extras sooner, and more often for nothing.
pub(crate) const PRESSURE_FOR_EXTRAS: u32 = 8;

/// Extras come once every processor has been lost to an endless spinner this many times.
pub(crate) const ROUNDS_FOR_EXTRAS: usize = 3;

/// How long extras stay after their cause was last seen, and how long one may be idle. While there
/// are any, nothing spins and nothing is batched.
pub(crate) const KEEP_EXTRAS_FOR_WAITS: Duration = millis(100);
pub(crate) const KEEP_EXTRAS_FOR_SPINNERS: Duration = millis(1000);
pub(crate) const EXTRA_IDLE_MILLIS: u32 = 100;

/// While a turn begins this often, some carrier polls soon enough without the others' help.
pub(crate) const BRISK_TURN: Duration = micros(25);
pub(crate) const NO_STANDBY_AFTER_FALLING_BEHIND: Duration = millis(20);

/// A stack goes back once it has sat unused for one such interval. Shorter saves memory, and costs
/// the next burst its page faults.
pub(crate) const SCAVENGE_INTERVAL: Duration = millis(1500);
/// Sweeps for dead pages take one part in this many of a core. More would return them sooner.
pub(crate) const SWEEP_SHARE: u32 = 50;
/// They may spend the share of this much time ahead, so that a burst need not wait.
pub(crate) const SWEEP_ADVANCE: Duration = millis(10_000);
/// So many stacks are cheap enough to look at in every sweep.
pub(crate) const FEW_STACKS: usize = 4096;
/// Further ones are all looked at once there has been a page fault for this many. Until then so many
/// may share one dead page.
pub(crate) const STACKS_PER_FAULT: usize = 4;
/// Stacks looked at under one census. More save barriers, and keep ended threads from being freed.
pub(crate) const SWEEP_STEP: usize = 2048;
/// A thread that is parked on more stack than this is looked at again, since it may leave that dead.
pub(crate) const DEEP_WAIT: usize = 16 << 10;
/// A stack that is in constant use is swept once in this many sweeps, and pays page faults for it. A
/// power of two.
pub(crate) const SWEEPS_BETWEEN_BUSY: u8 = 64;

// Other work on the cores

/// All carriers work for this long before they are judged. Many take longer to wake, and to read.
pub(crate) const SHORTEST_TRIAL: Duration = millis(4);
pub(crate) const TRIAL_PER_CARRIER: Duration = micros(500);

/// A rest doubles with each trial that confirms it, so a brief crowd causes only a brief one.
pub(crate) const LONGEST_REST: Duration = millis(128);

/// Another carrier is worth its switches if it adds this much of a core.
pub(crate) const WORTHWHILE: f32 = 0.15;

/// Carriers that left this much of a core unused can fall behind only if the load has changed.
pub(crate) const SLACK: f32 = 0.5;

/// The share of time spent waiting for a core that means a crowd. Wake-ups alone cause a third of it.
pub(crate) const CROWDED: f32 = 0.1;

/// One trial says little, so averages keep this much of their past at each. Time fades them too.
pub(crate) const FADE: f32 = 0.875;
