#[path = "../../../../src/rt/spawn/packet.rs"]
pub(crate) mod packet;
