//! Arrays that the host allocates: in the interpreter, on the device, and in the JSON.

use kerneline::ir::Space;
use kerneline::ir::interpret::{self, Binding, Check, Data, FailureKind};
use kerneline::{Language, Module, Options, Source};

const THROUGH: &str =
    "forall i in 0..n { t[i] = x[i] + 1; } forall i in 0..n { y[i] = t[n - 1 - i]; }";

/// A program in which `t` is a temporary.
fn module(body: &str) -> Module {
    let text = format!("kernel k(x: i32[n], y: mut i32[n], t: mut i32[n]) {{ {body} }}");
    let source = Source::new("k.kir", Language::Kir, text);
    let mut module = kerneline::read(&source, &Options::default()).unwrap();
    for data in module.kernel.memories.values_mut() {
        if let Space::Ndarray(ndarray) = &mut data.space {
            ndarray.is_temporary = data.name == "t";
        }
    }
    module
}

fn data(length: u32) -> Data {
    let mut data = Data::default();
    data.set("n", length as i32).bind(Binding::Storage(0), 0..length);
    data.bind(Binding::Storage(1), (0..length).map(|_| 0));
    data
}

#[test]
fn programs_whose_steps_differ_are_compared_by_their_parameters() {
    let compare = |before: &str, after: &str| {
        let outcome = interpret::compare(
            &module(before).kernel,
            &module(after).kernel,
            &data(3),
            &Check::default(),
        );
        outcome
            .map(|seen| seen.results.words(&Binding::Storage(1)).unwrap().to_vec())
            .map_err(|failure| failure.kind)
    };
    let fused = "forall i in 0..n { y[i] = x[n - 1 - i] + 1; }";
    assert_eq!(compare(THROUGH, fused), Ok(vec![3, 2, 1]));
    assert_eq!(compare(fused, THROUGH), Ok(vec![3, 2, 1]));
    assert_eq!(
        compare(THROUGH, "forall i in 0..n { y[i] = x[i] + 1; }"),
        Err(FailureKind::Results)
    );
    // A temporary doesn't start as zeros.
    assert_eq!(compare(fused, &THROUGH.replace("t[i] =", "t[i] +=")), Err(FailureKind::Results));
    let (some, all) = ("forall { y[0] = 0; }", "forall { y[0] = 0; } forall { y[1] = 0; }");
    assert_eq!(compare(some, all), Err(FailureKind::Accesses));
}

#[test]
fn the_json_marks_them() {
    let json = module(THROUGH).compile(&Options::default()).unwrap().to_json();
    let json: serde_json::Value = serde_json::from_str(&json).unwrap();
    let buffers = json["shaders"][0]["storage_buffers"].as_array().unwrap();
    let marks = Vec::from_iter(buffers.iter().map(|it| it["ndarray"]["temporary"].as_bool()));
    assert_eq!(marks, [None, Some(true)]);
}

#[cfg(feature = "runtime")]
#[test]
fn the_runtime_allocates_them_for_each_size() {
    let Some(device) = crate::support::device(kerneline::runtime::Api::Es) else { return };
    let mut packed = Options::default();
    packed.limits.push((kerneline::Limit::StorageBlocks, 1));
    for options in [Options::default(), packed] {
        let pipeline = device.compile(&module(THROUGH), &options).unwrap();
        for length in [3, 1000, 0, 7] {
            let mut data = data(length);
            pipeline.run(&mut data).unwrap();
            assert_eq!(
                data.words(&Binding::Storage(1)).unwrap(),
                Vec::from_iter((1..=length).rev())
            );
        }
    }
}
