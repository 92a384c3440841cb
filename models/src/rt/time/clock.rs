#[derive(Clone, Copy)]
pub(crate) struct Stamp;

impl Stamp {
    pub(crate) fn now() -> Stamp {
        Stamp
    }
}
