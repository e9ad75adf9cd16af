//! Barriers stand where WGSL's uniformity analysis accepts them.

use kerneline::Level;

use super::{assert_agrees, assert_refused, glsl, options, shader, valid};

const BUFFERS: &str = "layout(local_size_x = 4) in;
    layout(std430, binding = 0) buffer O { int o[]; };
    layout(std430, binding = 1) buffer A { int a[]; };
    shared int count, w[4];
    #define t int(gl_LocalInvocationIndex)\n";

fn written(body: &str) -> String {
    assert_agrees(&glsl(&format!("{BUFFERS}void main() {{ {body} }}")), &[3, 1])
}

#[test]
fn a_uniform_load_stays_one_with_no_further_barrier() {
    let body = "if t == 0 { count = a[0]; }
        for (var i = 0; i < workgroupUniformLoad(&count); i++) { o[t] += i; }
        workgroupBarrier();";
    let text = assert_agrees(&shader(4, "var<workgroup> count: i32;", body), &[3]);
    assert_eq!(
        [text.matches("workgroupUniformLoad").count(), text.matches("Barrier").count()],
        [1, 1],
        "{text}"
    );
}

#[test]
fn a_load_of_writable_memory_becomes_uniform_only_where_it_decides_on_a_barrier() {
    let round = "{ w[t] = i + t; barrier(); o[t] += w[3 - t]; barrier(); }";
    let uniform_loads = |body: String| written(&body).matches("workgroupUniformLoad").count();
    assert_eq!(uniform_loads(format!("for (int i = 0; i < a[0]; i++) {round}")), 1);
    assert_eq!(
        uniform_loads(format!(
            "if (t == 0) count = a[0]; barrier(); int n = count; for (int i = 0; i < n; i++) {round}"
        )),
        1
    );
    assert_eq!(
        uniform_loads(format!("for (int j = 0; j < a[0]; j++) o[t]++; int i = a[1]; {round}")),
        0
    );
}

#[test]
fn a_load_that_decides_on_a_barrier_is_not_merged_with_one_that_only_some_make() {
    let loads = |wait: &str| {
        let source = glsl(&format!(
            "{BUFFERS}layout(std140, binding = 2) uniform U {{ int n; }} u;
            void main() {{
                if (gl_WorkGroupID.x == 0u) {{ if (u.n > 0) {{ w[t] = t; {wait} o[t] = w[t] + a[t]; }} }}
                if (t < 2) o[4 + t] = u.n;
            }}"
        ));
        valid(&source, &options(Level::O2)).matches("u.n").count()
    };
    assert_eq!([loads("barrier();"), loads("")], [2, 1]);
}

#[test]
fn an_id_along_an_axis_of_one_invocation_is_that_of_the_workgroup() {
    let text =
        written("if (gl_GlobalInvocationID.y > 0u) return; w[t] = t; barrier(); o[t] = w[3 - t];");
    assert!(text.contains("group_id.y") && !text.contains("global_id"), "{text}");
}

#[test]
fn no_continue_or_nested_return_makes_a_loop_diverge() {
    // The passes would make selections of these branches.
    let unoptimized = |body: &str| {
        written(body);
        valid(&glsl(&format!("{BUFFERS}void main() {{ {body} }}")), &options(Level::O0))
    };
    let skipping =
        "if (t == i) { o[t]++; continue; } if (a[1] == t) { o[t] -= 2; continue; } o[t + 4] += i;";
    assert!(
        unoptimized(&format!("for (int i = 0; i < a[0]; i++) {{ {skipping} }}"))
            .contains("continue;")
    );
    let text = unoptimized(&format!(
        "for (int i = 0; i < a[0]; i++) {{ if (i == 9) return; barrier(); {skipping} }}"
    ));
    let (until_its_end, _) = text.split_once("\n    }\n").unwrap();
    assert!(!text.contains("continue;") && !until_its_end.contains("return;"), "{text}");
}

#[test]
fn a_fence_joins_the_barrier_beside_it() {
    let text = written("o[t] = t; memoryBarrierBuffer(); barrier(); o[4 + t] = o[3 - t];");
    assert!(text.contains("storageBarrier()") && !text.contains("workgroupBarrier()"), "{text}");
    assert!(
        !written("w[t] = t; memoryBarrierShared(); barrier(); o[t] = w[3 - t];")
            .contains("storageBarrier()")
    );
    let alone = "void main() { o[t] = 1;\nmemoryBarrierBuffer(); atomicAdd(a[0], 1); }";
    assert_refused(&glsl(&format!("{BUFFERS}{alone}")), "a memory barrier without", 8);
}

#[test]
fn a_barrier_that_some_invocations_may_miss_is_refused() {
    assert_refused(
        &glsl(&format!("{BUFFERS}void main() {{ if (t < 2) barrier(); }}")),
        "only some invocations",
        7,
    );
    assert_refused(&shader(1, "", "if t == 0 { workgroupBarrier(); }"), "which WGSL forbids", 5);
}

#[test]
fn a_lane_that_decides_on_a_barrier_goes_through_a_copy() {
    let body = "if (t == 0) pair = ivec2(a[0]); barrier(); if (pair.x > 0) barrier(); o[t] = 1;";
    let text = assert_agrees(
        &glsl(&format!("{BUFFERS}shared ivec2 pair; void main() {{ {body} }}")),
        &[3],
    );
    assert!(text.contains("workgroupUniformLoad((&agreed))"), "{text}");
}

#[test]
fn a_barrier_may_follow_an_arm_that_all_leave_in_different_places() {
    let (leaves, waits) =
        ("if (t > 1) return; o[t] = 5; return;", "w[t] = t; barrier(); o[t] += w[3 - t];");
    for test in ["gl_WorkGroupID.x == 0u", "gl_WorkGroupID.x != 0u"] {
        for body in [
            format!("if ({test}) {{ {leaves} }} else {{ {waits} }} o[t] += 1;"),
            format!("if ({test}) {{ {waits} }} else {{ {leaves} }} o[t] += 1;"),
            format!("int x = 1; if ({test}) {{ {leaves} }} else x = a[t & 1]; {waits} o[t] += x;"),
            format!("if ({test}) {{ {leaves} }} if (a[1] == 7) {{ {leaves} }} {waits}"),
            format!(
                "int x = 1; if (a[0] > 0) {{ if ({test}) {{ {leaves} }} {waits} x = w[0]; }} o[t] += x;"
            ),
        ] {
            written(&body);
        }
    }
}

#[test]
fn a_barrier_may_not_follow_an_arm_that_only_some_leave() {
    let leaves = "if (t > 1) return; o[t] = 5;";
    for body in [
        format!("if (a[0] == 0) {{ {leaves} }} barrier();"),
        format!("if (t == 0 || t == 2) {{ {leaves} return; }} barrier();"),
    ] {
        let source = glsl(&format!("{BUFFERS}void main() {{ {body} }}"));
        assert_refused(&source, "a barrier that only some invocations may reach", 7);
    }
}
