//! Names the two levels of platform support, so that the source needs no long `cfg` lists.

use std::env;

fn main() {
    let target = |key: &str| env::var(format!("CARGO_CFG_{key}")).unwrap_or_default();
    let linux = target("TARGET_OS") == "linux" && env::var_os("CARGO_CFG_MIRI").is_none();
    let dynamic_glibc =
        target("TARGET_ENV") == "gnu" && !target("TARGET_FEATURE").contains("crt-static");
    let known_arch = matches!(target("TARGET_ARCH").as_str(), "x86_64" | "aarch64");

    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(linux_kernel, virtual_threads, intercept, all_threads)");
    if linux {
        println!("cargo::rustc-cfg=linux_kernel");
    }
    if linux && dynamic_glibc && known_arch {
        println!("cargo::rustc-cfg=virtual_threads");
        if env::var_os("CARGO_FEATURE_INTERCEPT").is_some() {
            println!("cargo::rustc-cfg=intercept");
        }
        if env::var_os("CARGO_FEATURE_ALL_THREADS").is_some() {
            println!("cargo::rustc-cfg=all_threads");
        }
    }
}
