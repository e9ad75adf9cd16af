//! What tests need from outside Rust: a GL driver and glslang.
//!
//! Where one is missing its tests pass, and say that they were skipped.
//! With `KERNELINE_REQUIRE_TOOLS=1` they fail.

use std::io::Write;
use std::process::{Command, Stdio};

#[cfg(feature = "runtime")]
use kerneline::runtime::{Api, Device, DeviceOptions, Error};

/// Says that the running test lacks something, or fails it if tools are required.
pub fn skip(why: &str) {
    let required = std::env::var_os("KERNELINE_REQUIRE_TOOLS").is_some_and(|value| value == "1");
    assert!(!required, "{why}, and KERNELINE_REQUIRE_TOOLS is set");
    thread_local!(static SAID: std::cell::RefCell<Vec<String>> = Default::default());
    if !SAID.with_borrow(|said| said.iter().any(|earlier| earlier == why)) {
        SAID.with_borrow_mut(|said| said.push(why.into()));
        // The harness captures `eprintln!`, but not the stream itself.
        let test = std::thread::current().name().unwrap_or("a test").to_owned();
        writeln!(std::io::stderr(), "SKIPPED in {test}: {why}").unwrap();
    }
}

/// Options for a device without a disk cache.
#[cfg(feature = "runtime")]
pub fn device_options(api: Api) -> DeviceOptions {
    let mut options = DeviceOptions::default();
    (options.api, options.cache_dir) = (api, None);
    options
}

/// A device, or `None` after a skip.
#[cfg(feature = "runtime")]
pub fn open(options: &DeviceOptions) -> Option<Device> {
    match Device::open(options) {
        Err(missing @ Error::NoDriver(_)) => {
            skip(&missing.to_string());
            None
        }
        opened => Some(opened.unwrap()),
    }
}

/// A device without a disk cache, or `None` after a skip.
#[cfg(feature = "runtime")]
pub fn device(api: Api) -> Option<Device> {
    open(&device_options(api))
}

/// Fails unless glslangValidator accepts a compute shader. Skips where it is not installed.
#[track_caller]
pub fn assert_valid_glsl(glsl: &str) {
    let validator = Command::new("glslangValidator")
        .args(["--stdin", "-S", "comp"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn();
    let Ok(mut validator) = validator else { return skip("glslangValidator is not installed") };
    validator.stdin.take().unwrap().write_all(glsl.as_bytes()).unwrap();
    let output = validator.wait_with_output().unwrap();
    assert!(output.status.success(), "{}\n{glsl}", String::from_utf8_lossy(&output.stdout));
}
