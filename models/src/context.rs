//! Stacks have no effect that a model could see.

pub(crate) struct Host;

impl Host {
    pub(crate) fn new(_housekeeping: std::sync::Arc<()>) -> Host {
        Host
    }
}
