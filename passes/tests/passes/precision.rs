//! No operation, and no value that stands for another, has less precision than in the source.

use crate::support::{Case, holds};

#[test]
fn lanes_of_a_narrow_vector_do_not_stand_for_those_of_its_source() {
    holds(
        "let w = vec4(f[0], f[1], f[2], f[3]) / 3.0;
        let narrow = mediump(insert(w, 1, 2.0)); if mediump(narrow.x) > 9.0 { return; }
        f[4] = w.x;",
    )
    .stores("f", 1);
}

#[test]
fn a_narrow_join_does_not_stand_for_what_its_arms_compute() {
    holds(
        "let x = f[0]; let m: f32 @mediump = if n > 0 { c[0] = 1; yield x / 3.1; }
        else { c[1] = 1; yield x / 3.1; }; if m > 9.0 { return; } f[1] = x / 3.1;",
    )
    .stores("f", 1);
}

#[test]
fn a_narrow_element_does_not_stand_for_what_was_stored_in_it() {
    let each =
        |line: &str| -> String { (0..64).map(|i| line.replace('#', &i.to_string())).collect() };
    let (hold, spend) = (each("let x# = w[#];"), each("w[#] = x# + 1.0;"));
    let source = format!(
        "kernel test(h: mut f32[len], m: mut f32[len] @mediump, w: mut f32[len]) workgroup(1) {{
            let x = h[0];
            m[0] = x / 3.1;
            {hold} {spend}
            if m[0] > 9.0 {{ return; }}
            h[1] = x / 3.1;
        }}"
    );
    Case::of(&source).holds().stores("h", 1);
}

#[test]
fn operations_of_different_precisions_stay_apart() {
    holds("let x = f[0]; if mediump(x / 3.1) > 9.0 { return; } f[1] = x / 3.1;").stores("f", 1);
}
