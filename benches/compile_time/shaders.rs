//! Long shaders of four shapes, each with redundant loads to its very end.

/// The statements, branches, loops or buffers of a shader, as a function of their number.
pub type Generator = fn(usize) -> String;

pub const SHAPES: [(&str, Generator); 4] =
    [("statements", statements), ("branches", branches), ("loops", loops), ("buffers", buffers)];

fn shader(buffers: impl Iterator<Item = String>, body: impl Iterator<Item = String>) -> String {
    let block = |(binding, name): (usize, String)| {
        format!(
            "layout(std430, binding = {binding}) restrict buffer Of_{name} {{ float {name}[]; }};\n"
        )
    };
    format!(
        "#version 310 es\nlayout(local_size_x = 64) in;\nuniform int iterations;\n{}void main() {{
int i = int(gl_GlobalInvocationID.x) * 1000000;\nfloat t = 0.5;\n{}}}\n",
        String::from_iter(buffers.enumerate().map(block)),
        String::from_iter(body.map(|statement| statement + "\n")),
    )
}

fn over_three_buffers(
    count: usize,
    statement: impl Fn(usize, &mut fastrand::Rng) -> String,
) -> String {
    let mut numbers = fastrand::Rng::with_seed(1);
    shader(
        ["a", "b", "c"].map(String::from).into_iter(),
        (0..count).map(|at| statement(at, &mut numbers)),
    )
}

/// An element of one of some buffers, in a window that slides along.
fn element(names: &str, at: usize, numbers: &mut fastrand::Rng) -> String {
    let name = names.as_bytes()[numbers.u32(..names.len() as u32) as usize];
    format!("{}[i + {}]", char::from(name), at / 4 + numbers.u32(..6) as usize)
}

/// One step of a fused stencil.
fn step(at: usize, numbers: &mut fastrand::Rng) -> String {
    let [stored, x, y, z] = ["bc", "a", "abc", "ab"].map(|names| element(names, at, numbers));
    format!("{stored} = t = t * {x} + {y} - {z};")
}

/// Steps, of which every tenth has a condition.
pub fn statements(count: usize) -> String {
    over_three_buffers(count, |at, numbers| match at % 10 {
        9 => format!("if (t > {:.3}) {{ {} }}", numbers.f32(), step(at, numbers)),
        _ => step(at, numbers),
    })
}

fn branches(count: usize) -> String {
    over_three_buffers(count, |at, numbers| {
        let (tested, then, otherwise) =
            (element("ab", at, numbers), step(at, numbers), step(at, numbers));
        format!("if ({tested} > t) {{ {then} }} else {{ {otherwise} }}")
    })
}

fn loops(count: usize) -> String {
    over_three_buffers(count, |at, numbers| {
        let [total, factor] = ["c", "b"].map(|names| element(names, at, numbers));
        format!(
            "{total} = t; for (int k = 0; k < iterations; k++) {{ {total} += a[i + k] * {factor}; }} t = {total};"
        )
    })
}

fn buffers(count: usize) -> String {
    let statement = |at: usize| {
        let (last, far) = (at.saturating_sub(1), at / 2);
        format!("b{at}[i] = t = t * b{last}[i] + b{at}[i] - b{far}[i];")
    };
    shader((0..count).map(|at| format!("b{at}")), (0..count).map(statement))
}
