pub(crate) use super::wait::blocker::resume;
