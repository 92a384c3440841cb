#[derive(Clone, Copy)]
pub(crate) struct Stamp;
