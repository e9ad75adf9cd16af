//! Requests that can't be met name their cause, and reads that can't be staged stay.

use kerneline_ir::text;

use super::{MATMUL, holds_with, stage, summing};
use crate::{Level, Settings, optimize};

/// Checks the cause, and the text at the error's place.
#[track_caller]
fn refuses(source: &str, asked: &str, cause: &str, place: &str) {
    let mut kernel =
        crate::dispatches(&text::read(source).unwrap(), &Default::default()).unwrap().remove(0);
    let before = text::print(&kernel);
    let error = stage(&mut kernel, asked, &Settings::default()).unwrap_err();
    assert!(error.message.contains(cause), "{error}");
    assert_eq!(&source[error.span.start as usize..error.span.end as usize], place);
    assert_eq!(text::print(&kernel), before);
}

#[test]
fn an_array_that_may_change() {
    refuses(MATMUL, "c", "can't prefetch `c`: it is written meanwhile", "c[i, j]");
    let overlapping =
        MATMUL.replace("[m, k]", "[m, k] @overlaps").replace("[m, n]", "[m, n] @overlaps");
    refuses(&overlapping, "a", "this write to `c` may change it", "c[i, j]");
    holds_with(&overlapping, "b", &Settings::default());
    refuses(&MATMUL.replace("[m, k]", "[m, k] @coherent"), "a", "`coherent` or `volatile`", "a");
}

#[test]
fn an_index_that_depends_on_data() {
    refuses(&summing("s = a[keys[x]];"), "a", "its index depends on data", "a[keys[x]]");
    refuses(
        &summing("for p in 0..k { s += a[keys[p]]; }"),
        "a",
        "its index depends on data",
        "a[keys[p]]",
    );
    refuses(
        &summing("for p in 0..k { s += a[keys[p] + x]; }"),
        "a:p",
        "its index depends on data",
        "a[keys[p] + x]",
    );
    refuses(&summing("for p in 0..k { s = a[s]; }"), "a", "its index depends on data", "a[s]");
}

#[test]
fn a_loop_that_invocations_do_not_make_together() {
    refuses(&summing("for p in 0..x { s += a[p]; }"), "a", "differs between invocations", "a[p]");
    let nested = summing("while s < x { for p in 0..k { s += a[p]; } s += 1; }");
    refuses(&nested, "a", "a loop whose iterations differ between invocations", "a[p]");
    let inner = summing("for c in 0..k { for p in 0..w { s += a[c + p]; } }");
    refuses(&inner, "a:c", "an inner loop whose iterations are not constant", "a[c + p]");
}

#[test]
fn tiles_past_the_limit() {
    refuses(
        MATMUL,
        "b::2000",
        "its tile needs 32000 bytes of shared memory, and the limit is 16384",
        "for",
    );
    refuses(MATMUL, "a::1000 b", "its tile and the others here need 24000 bytes", "for");
    let own = super::with_body("shared own: f32[4095]; own[local_index] = f32(a[x] + a[x + 1]);");
    refuses(&own, "a", "the limit is 16384, of which the kernel itself uses 16380", "a[x]");
    let nested = summing("for c in 0..w { s += keys[c]; for p in 0..k { s += a[c + p]; } }");
    refuses(&nested, "keys::3000 a::3000", "alive together need 24000 bytes", "");
}

#[test]
fn names_that_lead_nowhere() {
    refuses(MATMUL, "d", "no array in a buffer, image or texture has that name", "");
    refuses(MATMUL, "a:q", "no loop has the counter `q`", "");
    refuses(
        &summing("for p in 0..k { s += a[x]; }"),
        "a:p",
        "no read of it moves with the loop `p`",
        "a",
    );
    refuses(MATMUL, "a::8 b::4", "another prefetch splits this loop into tiles of 8", "for");
}

#[test]
fn a_request_that_is_met_in_part_or_not_needed_gets_a_warning() {
    let warning = |body: &str| {
        holds_with(&summing(body), "a", &Settings::default()).warnings.remove(0).message
    };
    assert!(warning("for p in 0..k { s += a[p] * a[keys[x]]; }").contains("depends on data"));
    assert!(warning("s = keys[x];").contains("is never read"));
}

#[test]
fn nothing_is_staged_unless_it_is_asked_for() {
    for level in [Level::O2, Level::O3] {
        let mut kernel = text::read(MATMUL).unwrap();
        optimize(&mut kernel, &Settings { level, ..Settings::default() }).unwrap();
        assert!(!text::print(&kernel).contains("shared"));
    }
}
