//! The three caches, by their counters, on the real driver.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use kerneline::args;
use kerneline::runtime::glow::{HasContext, NativeBuffer, NativeProgram, NativeShader};
use kerneline::runtime::{Api, Counters, Device, DeviceOptions, Error};

use crate::support;

fn adder(amount: i32) -> String {
    format!("kernel add(x: mut i32[n]) {{ forall i in 0..n {{ x[i] += {amount}; }} }}")
}

/// Makes a kernel, runs it once and checks the result.
fn add(device: &Device, amount: i32) {
    let x = device.array(&[2], &[1, 2]).unwrap();
    device.kernel(&adder(amount)).unwrap().launch(args![x]).unwrap();
    assert_eq!(x.to_vec::<i32>().unwrap(), [1 + amount, 2 + amount]);
}

pub fn cached_in(folder: &Path) -> DeviceOptions {
    let mut options = support::device_options(Api::Es);
    options.cache_dir = Some(folder.into());
    options
}

/// What a new device does to run the kernel.
fn fresh_run(options: &DeviceOptions) -> Option<Counters> {
    let device = support::open(options)?;
    add(&device, 5);
    Some(device.counters())
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn ten_thousand_launches_compile_once() {
    let Some(device) = support::device(Api::Es) else { return };
    let (kernel, x) = (device.kernel(&adder(1)).unwrap(), device.zeros::<i32>(&[8]).unwrap());
    let views = [x.clone(), x.slice(0, ..3).unwrap()];
    (0..10_000).for_each(|turn| kernel.launch(args![views[turn % 2]]).unwrap());
    assert_eq!(x.to_vec::<i32>().unwrap()[2..4], [10_000, 5_000]);
    let done = device.counters();
    assert_eq!(
        (done.launches, done.specializations, done.compilations, done.links),
        (10_000, 1, 1, 1)
    );
}

#[test]
fn a_kernel_rebuilt_at_each_step_links_once() {
    let Some(device) = support::device(Api::Es) else { return };
    (0..100).for_each(|_| add(&device, 3));
    let done = device.counters();
    assert_eq!(
        (done.specializations, done.compilations, done.links, done.program_hits),
        (100, 1, 1, 99)
    );
}

#[test]
fn kernels_that_differ_in_one_constant_share_no_program() {
    let folder = tempfile::tempdir().unwrap();
    let Some(device) = support::open(&cached_in(folder.path())) else { return };
    [1, 2, 1, 2].into_iter().for_each(|amount| add(&device, amount));
    assert_eq!((device.counters().compilations, device.counters().links), (2, 2));
}

#[test]
fn the_programs_that_a_device_keeps_are_bounded() {
    let mut options = support::device_options(Api::Es);
    options.max_programs = 2;
    let Some(device) = support::open(&options) else { return };
    let (held, x) = (device.kernel(&adder(9)).unwrap(), device.zeros::<i32>(&[1]).unwrap());
    held.launch(args![x]).unwrap();
    [1, 2, 1, 3, 1].into_iter().for_each(|amount| add(&device, amount));
    held.launch(args![x]).unwrap();
    assert_eq!(x.to_vec::<i32>().unwrap(), [18]);
    assert_eq!((device.counters().links, device.counters().program_evictions), (4, 2));
}

#[test]
fn a_second_process_runs_no_optimizer_pass() {
    const FOLDER: &str = "KERNELINE_TEST_WARM_CACHE";
    if let Some(folder) = std::env::var_os(FOLDER) {
        let done = fresh_run(&cached_in(folder.as_ref())).unwrap();
        return println!("compiled {}, restored {}", done.compilations, done.glsl_from_disk);
    }
    let folder = tempfile::tempdir().unwrap();
    let Some(first) = fresh_run(&cached_in(folder.path())) else { return };
    assert_eq!((first.compilations, first.glsl_from_disk), (1, 0));
    let mut second = std::process::Command::new(std::env::current_exe().unwrap());
    second
        .args(["a_second_process_runs_no_optimizer_pass", "--nocapture"])
        .env(FOLDER, folder.path());
    let said = String::from_utf8(second.output().unwrap().stdout).unwrap();
    assert!(said.contains("compiled 0, restored 1"), "{said}");
}

#[test]
fn damaged_entries_heal() {
    let folder = tempfile::tempdir().unwrap();
    let options = cached_in(folder.path());
    let Some(_) = fresh_run(&options) else { return };
    // Not every driver gives binaries.
    let binaries = entries(folder.path()).len() as u64 - 1;
    let damages: [fn(&mut Vec<u8>); 3] =
        [|bytes| bytes.truncate(bytes.len() / 2), Vec::clear, |bytes| bytes[60] ^= 1];
    for damage in damages {
        for path in entries(folder.path()) {
            let mut bytes = std::fs::read(&path).unwrap();
            damage(&mut bytes);
            std::fs::write(path, bytes).unwrap();
        }
        let (damaged, healed) = (fresh_run(&options).unwrap(), fresh_run(&options).unwrap());
        assert_eq!((damaged.compilations, damaged.links), (1, 1));
        assert_eq!((healed.compilations, healed.binaries_from_disk), (0, binaries));
    }
}

#[test]
fn a_cache_that_cannot_be_written_costs_only_a_compile() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let Some(done) = fresh_run(&cached_in(&file.path().join("cache"))) else { return };
    assert_eq!(done.compilations, 1);
}

#[test]
fn the_disk_cache_is_bounded_and_spares_other_files() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("notes.txt"), "").unwrap();
    let mut options = cached_in(folder.path());
    options.cache_bytes = 12_000;
    let Some(device) = support::open(&options) else { return };
    (0..20).for_each(|amount| add(&device, amount));
    let bytes: u64 = entries(folder.path()).iter().map(|path| path.metadata().unwrap().len()).sum();
    assert!((1..=12_000).contains(&bytes), "{bytes}");
    assert!(folder.path().join("notes.txt").exists());
}

#[test]
fn devices_share_a_cache_at_the_same_time() {
    let folder = tempfile::tempdir().unwrap();
    let options = cached_in(folder.path());
    std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(|| fresh_run(&options))));
    let Some(last) = fresh_run(&options) else { return };
    assert_eq!(last.compilations, 0);
}

#[test]
#[allow(unsafe_code)]
fn dropping_the_device_frees_every_object_and_leaves_the_context_usable() {
    let Some(application) = support::device(Api::Es) else { return };
    let gl = Arc::clone(application.glow().unwrap());
    // SAFETY: the context stays current, since this thread uses no other.
    let count = || unsafe {
        let names = (1..100).filter_map(std::num::NonZero::new);
        let kinds = |name| {
            [
                gl.is_buffer(NativeBuffer(name)),
                gl.is_program(NativeProgram(name)),
                gl.is_shader(NativeShader(name)),
            ]
        };
        names.flat_map(kinds).filter(|&exists| exists).count()
    };
    // SAFETY: as above.
    let device =
        unsafe { Device::from_glow(gl.clone(), &support::device_options(Api::Es)) }.unwrap();
    add(&device, 1);
    let (kernel, x) = (device.kernel(&adder(2)).unwrap(), device.zeros::<i32>(&[1]).unwrap());
    kernel.launch(args![x]).unwrap();
    assert_eq!(count(), 3);
    drop(device);
    assert_eq!(count(), 0);
    assert!(matches!(kernel.launch(args![x]), Err(Error::DeviceDropped)));
    assert!(matches!(x.download(), Err(Error::DeviceDropped)));
    add(&application, 4);
}

#[test]
#[allow(unsafe_code)]
fn the_application_may_use_another_program_between_two_launches() {
    use kerneline::runtime::glow::HasContext;

    let Some(device) = support::device(Api::Es) else { return };
    let (kernel, x) = (device.kernel(&adder(2)).unwrap(), device.zeros::<i32>(&[1]).unwrap());
    (0..2).for_each(|_| kernel.launch(args![x]).unwrap());
    // SAFETY: `glow` has made the context current.
    unsafe { device.glow().unwrap().use_program(None) };
    kernel.launch(args![x]).unwrap();
    assert_eq!(x.to_vec::<i32>().unwrap(), [6]);
}
