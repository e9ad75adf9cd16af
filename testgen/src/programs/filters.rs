//! Generates chains of image filters as `.kir` text.
//!
//! Each step stores to one image, of any format, what it computes from the input and the other images.

use kerneline_passes::{Coarsening, Level, Settings};

use super::Program;
use crate::choices::Choices;

const IMAGES: [&str; 5] = ["p", "q", "r", "s", "t"];

/// Those of GLSL ES 3.10, each with the type of its channels.
const FORMATS: &[(&str, &str)] = &[
    ("rgba8unorm", "f32"),
    ("rgba16float", "f32"),
    ("rgba8snorm", "f32"),
    ("r32float", "f32"),
    ("rgba32float", "f32"),
    ("rgba8uint", "u32"),
    ("rgba16sint", "i32"),
];

/// A texel of one of the `sources` as floats: mostly the iteration's own, and else a neighbour.
fn texel(choices: &mut Choices, sources: &[&str]) -> String {
    let name = choices.recent(sources.to_vec()).expect("the input is a source");
    let between = "(vec2(f32(x), f32(y)) + 0.75) / vec2(f32(n), f32(m))";
    match choices.below(12) {
        8 if name == "src" => format!("texture_sample_level(src, {between}, 0.0)"),
        9 if name == "src" => format!("texture_gather(src, {between}, 1)"),
        10 => format!("f32({name}[y, max(x - 1, 0)])"),
        11 => format!("f32({name}[vec2(x, m - 1 - y)])"),
        _ => format!("f32({name}[y, x])"),
    }
}

fn step(choices: &mut Choices, target: &str, scalar: &str, sources: &[&str]) -> String {
    let [a, b] = [(); 2].map(|()| texel(choices, sources));
    let value = match choices.below(4) {
        0 => format!("{a} * 0.7 + 0.01"),
        1 => format!("{a} - {b}.bgra * 1.3"),
        2 => format!("mix({a}, {b}, 0.3)"),
        _ => format!("min({a}, {b}) * 300.0"),
    };
    let least = if scalar == "u32" { 0 } else { -50_000 };
    let store = format!("{target}[y, x] = {scalar}(clamp({value}, {least}.0, 50000.0));");
    let body = match choices.below(10) {
        8 => format!("if {}.r > 0.4 {{ {store} }}", texel(choices, sources)),
        9 => format!("if x == y {{ return; }} {store}"),
        _ => store,
    };
    let ranges =
        [(9, "y in 0..m, x in 0..n"), (1, "x in 0..n, y in 0..m"), (1, "y in 1..m, x in 0..n")];
    format!("forall {} {{ {body} }}", choices.weighted(&ranges))
}

impl Program {
    /// The chain of filters that some bytes stand for.
    pub fn of_filters(bytes: &[u8]) -> Self {
        let choices = &mut Choices::new(bytes);
        let (mut params, mut body) = ("src: sampler<f32, d2>[m, n]".to_owned(), Vec::new());
        let scalars = IMAGES.map(|name| {
            let (format, scalar) = choices.pick(FORMATS);
            let ty = format!("image<{scalar}, d2, {format}>[m, n]");
            match choices.percent(50) {
                true => body.push(format!("var {name}: {ty};")),
                false => params += &format!(", {name}: mut {ty}"),
            }
            scalar
        });
        let mut sources = vec!["src"];
        for _ in 0..2 + choices.below(5) {
            let target = choices.below(IMAGES.len());
            sources.retain(|&name| name != IMAGES[target]);
            body.push(step(choices, IMAGES[target], scalars[target], &sources));
            sources.push(IMAGES[target]);
        }
        let mut settings = Settings::default();
        (settings.level, settings.explain) = (Level::O3, true);
        settings.limits.invocations = choices.pick(&[4, 16]);
        settings.schedule.coarsening =
            (!choices.percent(15)).then_some(Coarsening { factors: [1; 3], strided: [false; 3] });
        let text = format!("kernel filters({params}) {{\n    {}\n}}", body.join("\n    "));
        let extents = [choices.pick(&[3, 1, 5]), choices.pick(&[5, 1, 9]), 0];
        Self { text, settings, extents, is_float: false, has_checks: false }
    }
}
