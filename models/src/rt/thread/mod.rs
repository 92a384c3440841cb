pub(crate) mod record;

pub(crate) mod inherit {
    pub(crate) struct Heritage;

    impl Heritage {
        pub(crate) fn of_caller() -> Option<Heritage> {
            None
        }

        pub(crate) fn adopt(self) {}
    }
}

pub(crate) mod registry {
    use crate::rt::wake::terms::{Wait, Waiting};

    pub(crate) fn while_waiting<R>(_: Waiting<&Wait>, sleep: impl FnOnce() -> R) -> R {
        sleep()
    }
}
