//! Names the shared library, as Android's loader demands. Programs would otherwise record its path.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if matches!(std::env::var("CARGO_CFG_TARGET_OS").as_deref(), Ok("linux" | "android")) {
        println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libkerneline.so");
    }
}
