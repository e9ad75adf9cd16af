//! What runs leave in memory, against values worked out from the definitions.

use super::{data, read, source};
use crate::interpret::{Binding, Data, Options, run};

/// The words of binding 0 after a run.
#[track_caller]
fn output_of(source: &str, mut data: Data) -> Vec<i32> {
    run(&read(source), &mut data, &Options::default()).unwrap();
    data.words(&Binding::Storage(0)).unwrap().iter().map(|&word| word as i32).collect()
}

#[track_caller]
fn assert_output(body: &str, expected: [i32; 8]) {
    assert_eq!(output_of(&source(body), data())[..8], expected);
}

#[test]
fn integers_wrap_and_divide_toward_zero() {
    assert_output("a[i] = (i - 4) / 3 * 10 + (i - 4) % 3;", [-11, -10, -2, -1, 0, 1, 2, 10]);
    assert_output("a[i] = i * 1073741824 >> 30;", [0, 1, -2, -1, 0, 1, -2, -1]);
    assert_output("a[i] = i32(u32(i * 1073741824) >> 30);", [0, 1, 2, 3, 0, 1, 2, 3]);
}

#[test]
fn loop_parameters_change_all_at_once() {
    assert_output(
        "var x = 0; var y = 1;
         for pass in 0..i { let old = i32(u32(x)); x = y; y = old; }
         a[i] = x * 10 + y;",
        [1, 10, 1, 10, 1, 10, 1, 10],
    );
}

#[test]
fn break_continue_and_return() {
    assert_output(
        "var sum = 0;
         for j in 0..10 {
            if j == 2 { continue; }
            if j > i { break; }
            if j == 6 { return; }
            sum += j;
         }
         a[i] = sum;",
        [0, 1, 1, 4, 8, 13, 6, 7],
    );
}

#[test]
fn a_scan_in_shared_memory() {
    assert_output(
        "s[l] = a[i];
         for pass in 0..2 {
            barrier();
            var earlier = 0;
            if l >= 1 << pass { earlier = s[l - (1 << pass)]; }
            barrier();
            s[l] += earlier;
         }
         a[i] = s[l];",
        [0, 1, 3, 6, 4, 9, 15, 22],
    );
}

#[test]
fn atomics_give_the_old_value() {
    assert_output("a[i] = atomic_add(b[0], i) - 100;", [0, 0, 1, 3, 6, 10, 15, 21]);
    assert_output("a[i] = atomic_compare_exchange(b[0], 100, 7);", [100, 7, 7, 7, 7, 7, 7, 7]);
    assert_output(
        "atomic_add(a[0], i); atomic_min(a[1], i - 3); atomic_max(a[2], i); atomic_and(a[3], 6);
         atomic_or(a[4], 1 << i); atomic_xor(a[5], i / 7); atomic_exchange(a[6], 9);",
        [28, -3, 7, 2, 255, 4, 9, 7],
    );
}

#[test]
fn ids_along_three_axes() {
    let source = "kernel test(a: mut u32[4, 2, 2]) workgroup(2, 1, 2) {
        a[global_id.z, global_id.y, global_id.x] =
            local_index + 10 * group_id.y + 100 * group_id.z + 1000 * group_count.x;
    }";
    let expected = [0, 1, 10, 11, 2, 3, 12, 13, 100, 101, 110, 111, 102, 103, 112, 113];
    let mut data = data();
    data.groups = [1, 2, 2];
    assert_eq!(output_of(source, data), expected.map(|id| id + 1000));
}

#[test]
fn a_forall_covers_its_extents_in_either_order() {
    let fill = |order: &str| {
        let source = format!(
            "kernel test(a: mut i32[m, n] {order}) {{ forall i in 0..m, j in 0..n {{ a[i, j] = 10 * i + j; }} }}"
        );
        let mut data = data();
        data.set("m", 2).set("n", 3);
        output_of(&source, data)[..7].to_vec()
    };
    assert_eq!(fill(""), [0, 1, 2, 10, 11, 12, 6]);
    assert_eq!(fill("@fortran"), [0, 10, 1, 11, 2, 12, 6]);
}

#[test]
fn views_of_one_binding_share_words_by_their_layouts() {
    let source = "
        struct Padded { at: i32[_] }
        struct Vectors { at: vec3<i32>[_] }
        kernel test() workgroup(1) {
            buffer padded: Padded @binding(0) @std140;
            buffer vectors: Vectors @binding(0) @std430;
            if global_id.x == 0 {
                padded.at[1] = -1;
                vectors.at[0] = vectors.at[1];
                vectors.at[0].z = size(padded.at);
            }
        }";
    assert_eq!(output_of(source, data())[..6], [-1, 5, 4, 3, -1, 5]);
}

#[test]
fn an_image_rounds_to_its_format_and_ignores_what_lies_outside() {
    let source = r#"kernel test(a: mut i32[16]) workgroup(4) {
        image picture: image<i32, d2, rgba8sint> @binding(0);
        let i = i32(global_id.x);
        picture[vec2(i, 0)] = vec4(i * 40);
        let texel = picture[vec2(i, 0)];
        a[i] = texel.w;
    }"#;
    let mut data = data();
    data.bind_texture(Binding::Image(0), [6, 1, 1, 1], [1; 24]);
    assert_eq!(output_of(source, data)[..8], [0, 40, 80, 120, 127, 127, 0, 0]);
}

#[test]
fn sampled_data_depends_on_the_seed_alone() {
    let kernel =
        read("kernel test(a: mut f32[n], k: i32) { forall i in 0..n { a[i] *= f32(k); } }");
    assert_eq!(Data::sample(&kernel, 1), Data::sample(&kernel, 1));
    assert_ne!(Data::sample(&kernel, 1), Data::sample(&kernel, 2));
    run(&kernel, &mut Data::sample(&kernel, 1), &Options::default()).unwrap();
}
