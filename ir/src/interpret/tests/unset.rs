//! Which reads find a word that the host has not set.

use crate::interpret::{Binding, Data, Unset, first_unset_read};
use crate::text;

/// The message for the first read of an unset word of `y` or `t`.
fn first(body: &str, n: i32) -> Option<String> {
    let source = format!("kernel k(x: i32[n], y: mut i32[n], t: mut i32[n, 4]) {{ {body} }}");
    let definitions = text::parse(&source, 0).unwrap();
    let kernels = definitions[0].lower(&Default::default()).unwrap().dispatches().to_vec();
    let (mut data, length) = (Data::default(), n.min(8) as usize);
    data.set("n", n).bind(Binding::Storage(0), 0..length as u32);
    let unset = [(1, length), (2, 4 * length)].map(|(binding, words)| {
        data.bind(Binding::Storage(binding), vec![0; words]);
        Unset { binding: Binding::Storage(binding), words: 0..words }
    });
    first_unset_read(&kernels, &data, &unset).map(|(_, read)| read.message)
}

#[test]
fn the_code_alone_clears_the_usual_forms() {
    for body in [
        "forall i in 0..n { y[i] = 1; y[i] *= x[i]; }",
        "forall i in 0..n { y[i] = 2 * x[i] + y[i] - 1; }",
        "forall i in 0..n { atomic_add(y[x[i] / 2], 1); } forall i in 0..n { y[i] *= 2; }",
        "forall i in 0..n { if x[i] > 2 { y[i] = 1; } else { y[i] = 2; } y[i] *= 2; }",
        "forall i in 0..n, j in 0..4 { t[i, j] = j; } forall i in 1..n { y[i] = t[i - 1, 2]; }",
        "forall i in 0..n { for j in 0..4 { t[i, j] = j; } y[i] = t[i, x[i] % 4]; }",
    ] {
        // The buffers are too short for this extent, so a run would fail.
        assert_eq!(first(body, 100), None, "{body}");
    }
}

#[test]
fn a_run_settles_the_rest() {
    let read =
        |body: &str| first(body, 8).map(|message| message.split('`').nth(1).unwrap().to_owned());
    let then_scale = |fill: &str| read(&format!("{fill} forall i in 0..n {{ y[i] *= 2; }}"));
    assert_eq!(then_scale("").unwrap(), "y[0]");
    assert_eq!(then_scale("forall i in 0..n - 1 { y[i] = 1; }").unwrap(), "y[7]");
    assert_eq!(then_scale("forall i in 0..n { if x[i] != 3 { y[i] = 1; } }").unwrap(), "y[3]");
    assert_eq!(
        then_scale("forall { for i in 0..n { y[i] = 1; if x[i] == 4 { break; } } }").unwrap(),
        "y[5]"
    );
    assert_eq!(then_scale("forall i in 0..n { y[n - 1 - i] = 1; }"), None);
    assert_eq!(then_scale("forall { y[0] = 0; } forall i in 1..n { y[i] = 1; }"), None);
    assert_eq!(read("forall i in 0..n { atomic_max(y[0], x[i]); }").unwrap(), "y[0]");
    assert_eq!(read("forall i in 0..n { y[i] += y[i] * 2; }").unwrap(), "y[0]");
    assert_eq!(
        read("forall i in 0..n { for j in 0..3 { t[i, j] = j; } y[i] = t[i, 3]; }").unwrap(),
        "t[0, 3]"
    );
    assert_eq!(read("forall { y[0] = 1; for i in 1..n { y[i] = 2 * y[i - 1]; } }"), None);
}
