//! The build script.

mod catalogue;

use std::path::PathBuf;

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=src/build");
    // The `portable` feature runs the code for other systems on Linux, where it can be tested.
    println!("cargo::rustc-check-cfg=cfg(linux_kernel)");
    let is_linux = std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux");
    if is_linux && std::env::var_os("CARGO_FEATURE_PORTABLE").is_none() {
        println!("cargo::rustc-cfg=linux_kernel");
    }
    let folder = PathBuf::from(std::env::var_os("OUT_DIR").unwrap_or_default());
    std::fs::write(folder.join("models.tsv"), catalogue::table())
}
