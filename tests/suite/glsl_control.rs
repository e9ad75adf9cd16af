//! Tangled control flow over a few variables, written as GLSL and read again.
//!
//! This aims at the writer alone: exits across many levels, values that trade variables, and loads
//! that must not pass stores. `KERNELINE_SEEDS=START..END` replaces the seeds.

use fastrand::Rng;
use kerneline::ir::interpret::{self, Check, Data};
use kerneline::ir::text;
use kerneline::{Level, Module, Options};

use crate::shader_file::read_again;
use crate::support::seeds;

const VARIABLES: [&str; 7] = ["x", "y", "z", "v.x", "v.y", "a[0]", "a[x & 3]"];

struct Generator {
    random: Rng,
    /// The statements that leave the open blocks and loops.
    exits: Vec<String>,
    /// The values in scope that never change.
    values: Vec<String>,
}

impl Generator {
    fn variable(&mut self) -> &'static str {
        self.random.choice(VARIABLES).unwrap()
    }

    fn operand(&mut self) -> String {
        match self.random.u8(..4) {
            0 => self.random.choice(&self.values).unwrap().clone(),
            _ => self.variable().to_owned(),
        }
    }

    fn expression(&mut self) -> String {
        match self.random.u8(..6) {
            0 => self.random.i32(0..9).to_string(),
            1 | 2 => self.operand(),
            3 => format!("{} * 3 + 1", self.operand()),
            _ => format!(
                "{} {} {}",
                self.operand(),
                self.random.choice(["+", "-", "^"]).unwrap(),
                self.operand()
            ),
        }
    }

    fn condition(&mut self) -> String {
        let test = format!("({}) & 2 == 0", self.operand());
        match self.random.u8(..6) {
            0 => format!("{test} && {}", self.condition()),
            1 => format!("!({test}) || {}", self.condition()),
            _ => test,
        }
    }

    fn body(&mut self, depth: usize, exits: &[String]) -> String {
        let outer = (self.exits.len(), self.values.len());
        self.exits.extend_from_slice(exits);
        let mut body: String = (0..self.random.u8(..5)).map(|_| self.statement(depth)).collect();
        if self.random.u8(..4) == 0 {
            body += self.random.choice(&self.exits).unwrap();
        }
        self.exits.truncate(outer.0);
        self.values.truncate(outer.1);
        format!("{{\n{body}}}")
    }

    fn statement(&mut self, depth: usize) -> String {
        let (leave, repeat) = (format!("break 'l{depth};\n"), format!("continue 'l{depth};\n"));
        match self.random.u8(..if depth < 5 { 12 } else { 6 }) {
            0..3 => format!("{} = {};\n", self.variable(), self.expression()),
            3 => format!("{} += {};\n", self.variable(), self.expression()),
            4 => self.random.choice(["v = v.yx;\n", "v[y & 1] = v.x + z;\n"]).unwrap().into(),
            5 => {
                let (value, name) = (self.expression(), format!("k{}", self.values.len()));
                self.values.push(name.clone());
                format!("let {name} = {value};\n")
            }
            6 | 7 => format!("if {} {}\n", self.condition(), self.body(depth + 1, &[])),
            8 => {
                let [then, otherwise] = [(); 2].map(|()| self.body(depth + 1, &[]));
                format!("if {} {then} else {otherwise}\n", self.condition())
            }
            9 => format!("'l{depth}: {}\n", self.body(depth + 1, &[leave])),
            _ => format!(
                "'l{depth}: for i{depth} in 0..3 {}\n",
                self.body(depth + 1, &[leave, repeat])
            ),
        }
    }
}

fn source(seed: u64) -> String {
    let (exits, values) = (vec!["break 'all;\n".into()], vec!["first".into()]);
    let mut generator = Generator { random: Rng::with_seed(seed), exits, values };
    let body: String = (0..4).map(|_| generator.statement(0)).collect();
    format!(
        "kernel tangle(a: mut i32[9]) workgroup(1) {{
            let first = a[4];
            var x = a[5]; var y = a[6]; var z = a[7]; var v = vec2(a[8], first);
            'all: {{\n{body}}}
            a[4] = x; a[5] = y; a[6] = z; a[7] = v.x; a[8] = v.y;
        }}"
    )
}

#[test]
fn tangled_kernels_keep_their_results() {
    let mut options = Options::default();
    options.level = Level::O0;
    for seed in seeds(0..150) {
        let source = source(seed);
        let mut kernel = text::read(&source).unwrap_or_else(|error| panic!("{error}\n{source}"));
        // Values of one name, or of none, share variables most eagerly.
        if let Some(&name) = [None, Some("x")].get(seed as usize % 3) {
            kernel.values.values_mut().for_each(|value| value.name = name.map(Into::into));
        }
        let glsl = Module::new(kernel.clone()).compile(&options).unwrap().shaders.remove(0).glsl;
        let written =
            read_again(&glsl).unwrap_or_else(|error| panic!("seed {seed}: {error}\n{glsl}"));
        let mut check = Check::default();
        check.no_new_loads = true;
        for data in (0..4).map(|seed| Data::sample(&kernel, seed)) {
            if let Err(failure) = interpret::compare(&kernel, &written, &data, &check) {
                panic!("seed {seed}: {failure}\n{source}\n{glsl}");
            }
        }
    }
}
