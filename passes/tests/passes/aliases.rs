//! Which memories may overlap, and the qualifiers that follow.

use kerneline_ir::interpret::Binding;

use crate::support::{Outcome, case, holds};

const RELOAD: &str = "out[0] = p[1]; q[0] = 9; out[1] = p[1];";
const IMAGE: &str = "image pic: image<i32, d2, r32sint> @binding(0);";

/// Whether a memory is `restrict`, and whether `readonly`.
fn qualifiers(outcome: &Outcome, name: &str) -> (bool, bool) {
    let data = outcome.kernel.memories.values().find(|data| data.name == name).unwrap();
    (data.qualifiers.restrict, data.qualifiers.readonly)
}

#[test]
fn a_write_to_an_overlapping_binding_invalidates() {
    holds(RELOAD).keeps("p").says("may overlap `q`").says("`restrict`, or pass --no-alias");
    holds("for j in 0..n { p[1] += 1; q[0] *= 2; }").keeps("p").keeps("q");
    holds("p[1] = 1; out[0] = q[0]; p[1] = 2;").keeps("p");
}

#[test]
fn a_promise_keeps_bindings_apart() {
    case(RELOAD).no_alias().holds().loads("p", 1);
    holds("out[0] = b[1]; q[0] = 9; out[1] = b[1];").loads("b", 1);
}

#[test]
fn views_of_one_binding_overlap_whatever_is_promised() {
    let body = "buffer d: Words @binding(9) @restrict; buffer e: Pairs @binding(9) @restrict;
        out[0] = d.at[1]; e.all[0].x = 9; out[1] = d.at[1];";
    case(body).no_alias().holds().stores("out", 2);
}

#[test]
fn elements_of_an_array_of_blocks_may_overlap() {
    let body = |promise| {
        format!(
            "buffer d: Words[2] @binding(9) {promise};
            out[0] = d[0].at[1]; d[0].at[2] = 8; out[1] = d[0].at[1];
            d[1].at[0] = 9; out[2] = d[0].at[1];"
        )
    };
    let shifted = case(&body("")).binding(Binding::Storage(10), Binding::Storage(9), 1).holds();
    assert_eq!(qualifiers(shifted.loads("d", 2), "d"), (false, false));
    holds(&body("@restrict")).loads("d", 1);
}

#[test]
fn an_image_forwards_nothing() {
    holds(&format!("{IMAGE} pic[vec2(k, 0)] = vec4(n); v[0] = pic[vec2(k, 0)];")).keeps("pic");
    holds(&format!("{IMAGE} for j in 0..n {{ pic[vec2(k, 0)] = pic[vec2(k, 0)] + j; }}"))
        .keeps("pic");
}

#[test]
fn texels_are_told_apart_by_each_coordinate() {
    let around = |store| {
        holds(&format!(
            "{IMAGE} v[0] = pic[vec2(k, 0)]; pic[{store}] = vec4(9);
            v[1] = pic[vec2(k, 0)];"
        ))
    };
    around("vec2(n, 1)").loads("pic", 1);
    around("vec2(k, 0) + vec2(1, 0)").loads("pic", 1);
    around("vec2(n, 0)").keeps("pic");
}

#[test]
fn a_sampler_may_read_what_an_image_writes() {
    let fetch = "texture_fetch(photo, vec2(0), 0).x";
    let body = format!(
        "{IMAGE} texture photo: sampler<i32, d2> @binding(0);
        for j in 0..n {{ c[j] = {fetch}; pic[vec2(j, 1)] = vec4(9); }}"
    );
    holds(&body).keeps("photo");
    case(&body).no_alias().holds().loads("photo", 1);
}

#[test]
fn qualifiers_are_added_where_they_are_proven() {
    let alone = holds("buffer d: Words @binding(9); out[0] = d.at[k];");
    assert_eq!(
        qualifiers(alone.says("`d` becomes `restrict`").says("`d` becomes `readonly`"), "d"),
        (true, true)
    );
    assert_eq!(qualifiers(&holds("out[0] = p[k] + q[k];"), "p"), (false, true));
    assert_eq!(qualifiers(&holds("q[0] = p[k];"), "p"), (false, false));
    assert_eq!(qualifiers(&holds("q[0] = p[k];"), "q"), (false, false));
    assert_eq!(qualifiers(&case("q[0] = p[k];").no_alias().holds(), "p"), (true, true));
    assert_eq!(qualifiers(&case("q[0] = p[k];").no_alias().holds(), "q"), (true, false));
}

#[test]
fn an_array_of_blocks_overlaps_the_views_of_each_of_its_bindings() {
    let body = "buffer first: Words @binding(9); buffer all: Words[3] @binding(9);
        buffer second: Words @binding(10); buffer third: Words @binding(11);
        c[0] = first.at[0] + second.at[0];
        out[0] = third.at[0]; all[2].at[0] = 9; out[1] = third.at[0];";
    case(body).no_alias().holds().keeps("third");
}
