pub(crate) use crate::runtime::atomic;
