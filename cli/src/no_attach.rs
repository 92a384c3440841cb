//! Takes the place of `attach` where processes do not listen.

pub fn ask(_pid: u32, _request: &str) -> anyhow::Result<String> {
    anyhow::bail!("attaching needs Linux; call vstd::runtime::dump() in the program instead")
}
