pub(crate) mod atomic;
pub(crate) mod futex;
pub(crate) mod membarrier;
#[path = "../../../src/sys/notify.rs"]
pub(crate) mod notify;
#[path = "../../../src/sys/system_box.rs"]
pub(crate) mod system_box;

pub(crate) mod fork {
    pub(crate) fn has_claimed() -> bool {
        true
    }

    pub(crate) fn is_child() -> bool {
        false
    }

    pub(crate) fn owner_of_memory() -> u32 {
        1
    }

    pub(crate) fn process_id() -> u32 {
        1
    }
}

pub(crate) mod procfs {
    pub(crate) fn calling_thread_has_children() -> bool {
        false
    }

    pub(crate) struct OsThread;

    impl OsThread {
        pub(crate) fn current() -> OsThread {
            OsThread
        }

        pub(crate) fn id(&self) -> u32 {
            0
        }

        pub(crate) fn is_on_a_core(&self) -> bool {
            true
        }
    }
}

pub(crate) mod signal_mask {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) struct Mask(pub(crate) u64);

    impl Mask {
        pub(crate) const ALL: Mask = Mask(u64::MAX);

        pub(crate) fn of_calling_thread() -> Mask {
            Mask(0)
        }

        pub(crate) fn blocks_more_than(self, other: Mask) -> bool {
            self.0 & !other.0 != 0
        }
    }
}

pub(crate) mod stderr {
    pub(crate) fn print(text: &str) {
        eprint!("{text}");
    }
}

pub(crate) mod os_thread {
    pub(crate) fn count_as_own(_: bool) {}
}
