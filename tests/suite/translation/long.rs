//! WGSL functions that are long enough to be split for naga.

use kerneline::Options;

use super::wgsl::shader;
use super::{assert_gives, assert_refused, with_input};

/// More tokens than a part has, which do nothing.
fn filler() -> String {
    "{ ; ; ; ; ; ; ; ; }".repeat(450)
}

#[test]
fn names_and_returns_keep_their_meaning() {
    let declarations = "struct Pair { x: i32, y: vec2f } var<private> later = 100;
        fn sum(n: i32, total: ptr<function, i32>) -> i32 {
            var own = n; FILL
            if n > 5 { return own; } else { own += 1; } FILL
            *total += own; FILL
            return own * 2;
        }";
    let body = "
        const half = 0.5; const quarter = half * half;
        var count = a[0]; var pair = Pair(count, vec2(2.0)); var<function> list: array<i32, 4>;
        let held = count + later; let second = &list[1]; FILL
        count++; *second = 7; pair.x += count;
        { var count = count * 10; count += 1; o[0] = count; }
        let later = held + 1; FILL
        for (var held = 0; held < 2; held++) { count += held; } FILL
        o[1] = sum(2, &count) + sum(6, &count);
        o[2] = count; o[3] = list[1] + pair.x; o[4] = later + held;
        o[5] = i32(pair.y.x / quarter); FILL
        if count > 0 { return; } FILL
        if count < 0 { FILL o[0] = -1; } else { FILL o[0] = -2; }";
    let source = shader(&declarations.replace("FILL", &filler()), &body.replace("FILL", &filler()));
    let expected = [41, 12, 8, 14, 207, 8];
    assert_gives(&source, &Options::default(), with_input(&[3]), &expected);
}

#[test]
fn a_function_beyond_what_naga_gets_in_one_piece_is_read() {
    let body = format!(
        "const k = 2; var x = a[0]; let p = &x; o[0] = 0;
        if x > 0 {{ let v = vec2(x); {} *p += k; o[0] = x + v.y; }}",
        filler().repeat(60)
    );
    for (input, expected) in [(3, 8), (-3, 0)] {
        assert_gives(&shader("", &body), &Options::default(), with_input(&[input]), &[expected]);
    }
}

#[test]
fn what_cannot_be_passed_on_is_read_whole() {
    let body =
        format!("let p = &o[0]; let m = modf(2.5); {} *p = i32(m.whole);", filler().repeat(3));
    assert_gives(&shader("", &body), &Options::default(), with_input(&[]), &[2]);
}

#[test]
fn a_mistake_keeps_its_place() {
    for parts in [3, 60] {
        let body = format!("var x = 1; {}\nx = x + missing;", filler().repeat(parts));
        assert_refused(&shader("", &body), &Options::default(), "test.wgsl:4:9");
    }
}
