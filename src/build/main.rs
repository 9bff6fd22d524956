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
    if is_linux {
        // Linux maps a program's code in blocks of 64 KiB. Unless the program is aligned to those, a
        // fault can map two, which adds a tenth to the resident memory.
        println!("cargo::rustc-link-arg-bins=-Wl,-z,max-page-size=65536");
    }
    let folder = PathBuf::from(std::env::var_os("OUT_DIR").unwrap_or_default());
    std::fs::write(folder.join("models.tsv"), catalogue::table())
}
