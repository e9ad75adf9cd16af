//! Contexts, buffers and programs, on the real driver.

use kerneline::runtime::{Api, Device, Dispatch, Error};

use crate::support;

const SCALE: &str = "#version 310 es
layout(local_size_x = 4) in;
layout(std430, binding = 1) buffer Data { int data[]; };
layout(std140, binding = 0) uniform Bias { int bias; };
uniform int factor;
void main() { data[gl_GlobalInvocationID.x] = data[gl_GlobalInvocationID.x] * factor + bias; }
";

fn scale(device: &Device, factor: i32) -> Vec<i32> {
    let data = device.buffer(&[1, 2, 3, 4]).unwrap();
    let bias = device.buffer(&[100, 0, 0, 0]).unwrap();
    let dispatch = Dispatch::new(&device.link(SCALE).unwrap(), [1, 1, 1]);
    dispatch.storage(1, &data).block(0, &bias).uniform("factor", factor).run().unwrap();
    data.read().unwrap()
}

#[test]
fn the_shader_of_these_tests_is_valid() {
    support::assert_valid_glsl(SCALE);
}

#[test]
fn two_devices_take_turns_on_one_thread() {
    let (Some(es), Some(desktop)) = (support::device(Api::Es), support::device(Api::Desktop))
    else {
        return;
    };
    assert!(es.info().glsl.es && !desktop.info().glsl.es);
    let kept = es.buffer(&[7_u32]).unwrap();
    assert_eq!(scale(&desktop, 2), [102, 104, 106, 108]);
    assert_eq!(scale(&es, 3), [103, 106, 109, 112]);
    let foreign = Dispatch::new(&desktop.link(SCALE).unwrap(), [1; 3]).storage(1, &kept).run();
    assert!(matches!(foreign, Err(Error::Argument(_))));
    drop(desktop);
    assert_eq!(kept.read::<u32>().unwrap(), [7]);
}

#[test]
fn each_thread_has_its_own_device() {
    std::thread::scope(|scope| {
        for factor in 0..4 {
            scope.spawn(move || {
                let Some(device) = support::device(Api::Es) else { return };
                assert_eq!(scale(&device, factor)[0], 100 + factor);
            });
        }
    });
}

#[test]
fn mistakes_are_errors_that_leave_the_device_usable() {
    let Some(device) = support::device(Api::Es) else { return };
    let refused = device.link(&SCALE.replace("* factor", "* missing")).unwrap_err();
    assert!(matches!(&refused, Error::Link(log) if log.contains("missing")), "{refused}");
    let mistyped = Dispatch::new(&device.link(SCALE).unwrap(), [1; 3]).uniform("factor", 1.5_f32);
    assert_eq!(mistyped.run().unwrap_err().to_string(), "uniform `factor` is not of type f32");
    assert_eq!(scale(&device, 1), [101, 102, 103, 104]);
}

#[test]
fn a_device_is_chosen_by_position_or_name() {
    let Some(device) = support::device(Api::Es) else { return };
    let mut options = support::device_options(Api::Es);
    options.device = Some("0".into());
    assert_eq!(Device::open(&options).unwrap().info().renderer, Device::list(Api::Es)[0].renderer);
    options.device = Some(device.info().renderer.to_uppercase());
    assert_eq!(Device::open(&options).unwrap().info().renderer, device.info().renderer);
    options.device = Some("abacus".into());
    assert!(Device::open(&options).unwrap_err().to_string().contains(&device.info().renderer));
}

#[test]
fn the_host_keeps_its_context_and_its_api() {
    let Some(host) = support::device(Api::Desktop) else { return };
    // SAFETY: the system's libEGL implements the API that its name promises.
    #[allow(unsafe_code)]
    let egl =
        unsafe { khronos_egl::DynamicInstance::<khronos_egl::EGL1_4>::load_required() }.unwrap();
    let state = || (egl.get_current_context(), egl.query_api());
    assert_eq!(state(), (None, khronos_egl::OPENGL_ES_API));
    host.glow().unwrap();
    egl.bind_api(khronos_egl::OPENGL_API).unwrap();
    let before = state();
    assert!(before.0.is_some());

    assert!(!Device::list(Api::Es).is_empty());
    assert_eq!(state(), before);
    let mut options = support::device_options(Api::Es);
    let guest = Device::open(&options).unwrap();
    assert_eq!(state(), before);
    assert_eq!(scale(&guest, 2), [102, 104, 106, 108]);
    assert_eq!(state(), before);
    drop(guest);
    assert_eq!(state(), before);
    options.device = Some("abacus".into());
    assert!(Device::open(&options).is_err());
    assert_eq!(state(), before);
}

/// The test runs itself again, with an EGL whose calls fail and yet leave no error code.
#[test]
#[cfg(target_os = "linux")]
fn an_odd_driver_is_no_device() {
    use std::process::Command;

    const CHILD: &str = "KERNELINE_TEST_ODD_DRIVER";
    const NEEDED: &str = "ChooseConfig CopyBuffers CreatePbufferSurface CreatePixmapSurface \
        CreateWindowSurface DestroyContext DestroySurface GetConfigAttrib GetConfigs \
        GetCurrentDisplay GetCurrentSurface GetProcAddress QueryContext QueryString QuerySurface \
        SwapBuffers Terminate WaitGL WaitNative BindTexImage ReleaseTexImage SurfaceAttrib \
        SwapInterval QueryAPI CreatePbufferFromClientBuffer ReleaseThread WaitClient GetCurrentContext";
    const STAGES: [&str; 5] =
        ["GetDisplay", "Initialize", "BindAPI", "CreateContext", "MakeCurrent"];
    if std::env::var_os(CHILD).is_some() {
        assert!(Device::list(Api::Es).is_empty());
        return println!("{}", Device::new().unwrap_err());
    }
    for working in 0..=STAGES.len() {
        let results = (NEEDED.split(' ').map(|name| (name, 0)))
            .chain(STAGES.into_iter().enumerate().map(|(at, name)| (name, i32::from(at < working))))
            .chain([("GetError", khronos_egl::SUCCESS)]);
        let code =
            results.map(|(name, result)| format!("long egl{name}() {{ return {result}; }}\n"));
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("egl.c"), String::from_iter(code)).unwrap();
        let mut compiler = Command::new("cc");
        compiler.args(["-shared", "-fPIC", "egl.c", "-o", "libEGL.so.1"]).current_dir(&folder);
        if !compiler.status().is_ok_and(|status| status.success()) {
            return support::skip("there is no C compiler");
        }
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.args(["an_odd_driver_is_no_device", "--nocapture"]);
        let output = child.env(CHILD, "1").env("LD_LIBRARY_PATH", folder.path()).output().unwrap();
        let said = String::from_utf8_lossy(&output.stdout);
        assert!(said.contains("no EGL device offers compute shaders"), "{output:?}");
    }
}
