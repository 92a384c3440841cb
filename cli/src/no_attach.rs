//! Takes the place of `attach` where processes do not listen.

pub fn ask(_pid: u32, _request: &str, _takes: std::time::Duration) -> anyhow::Result<String> {
    anyhow::bail!("attaching needs Linux; call vstd::runtime::dump() in the program instead")
}
