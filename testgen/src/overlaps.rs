//! Generates kernels whose invocations load the same elements, and binds their buffers over each other.
//!
//! Such a launch can't be free of races by construction, so the interpreter tells which are. Most
//! overlaps are aimed: a trial with all buffers apart shows a word that only one invocation loads, and
//! that word is laid on one that the same invocation stores to. No witness can exist for it.

use std::collections::{BTreeMap, BTreeSet};

use kerneline_ir::interpret::{self, AccessKind, Binding, Data, Options};
use kerneline_ir::{Kernel, text};
use kerneline_passes::{Coarsening, Gpu, Level, Settings, optimize};

use crate::choices::Choices;
use crate::properties::{scope, stands_in};
use crate::{Case, Finding, bytes_of_seed};

/// The blocks by their bindings. `S` holds the extents, `A` and `B` are read, and the rest are written.
const BLOCKS: [&str; 5] = ["S", "A", "B", "C", "D"];
const INPUTS: usize = 3;

/// The words of an input, and what every index into it starts from.
const LENGTH: usize = 120;
const BIAS: usize = 12;

/// Indices, and the ranges of the loops around them: of products, windows, stencils and sweeps.
const IDIOMS: &[[&[&str]; 2]] = &[
    [&["P", "8 * y + P", "8 * P + x", "0", "2"], &["0..K", "0..W"]],
    [&["x + P", "x + P", "8 * (y + Q) + x + P", "P"], &["0..K"]],
    [&["x + P", "8 * (y + Q) + x + P", "x", "0"], &["-1..2", "0..2"]],
    [&["P", "x"], &["0..K", "0..W"]],
];

/// The launches that are tried with each kernel.
const TRIALS: usize = 16;

/// What the launches of some kernels have shown.
#[derive(Clone, Copy, Debug, Default)]
pub struct Overlapping {
    /// The kernels.
    pub kernels: u64,
    /// Those that got a fast version.
    pub versioned: u64,
    /// The launches without a race, in which an input lies over an output.
    pub launches: u64,
    /// Those of versioned kernels.
    pub versioned_launches: u64,
}

impl Overlapping {
    /// Checks the kernel of a seed on each of its launches that has no race, and counts them.
    ///
    /// # Errors
    /// The optimized kernel can't stand in for the original.
    pub fn check(&mut self, seed: u64) -> Result<(), Finding> {
        let bytes = bytes_of_seed(seed);
        let mut writer = Writer::new(Choices::new(&bytes));
        let (source, settings) = (writer.kernel(), writer.settings());
        let refusal = |cause| Finding::new("it is refused", format_args!("{cause}\n{source}"));
        let kernel = text::read(&source).map_err(refusal)?;
        let mut rewrite = kernel.clone();
        let report = optimize(&mut rewrite, &settings).map_err(refusal)?;
        let is_versioned = report.passes.iter().any(|pass| pass.name == "general version");
        self.kernels += 1;
        self.versioned += u64::from(is_versioned);
        let (data, spans) = Default::default();
        let mut case = Case { kernel, data, settings, later_version: false, spans };
        let mut numbers = fastrand::Rng::with_seed(seed);
        for _ in 0..TRIALS {
            let Some(data) = Launch::new(&case.kernel, &mut numbers).overlapped(&mut numbers)
            else {
                continue;
            };
            case.data = data;
            stands_in(&case, &rewrite, scope(&case.settings), || text::print(&rewrite)).map_err(
                |it| Finding::new(it.kind, format_args!("seed {seed}: {}\n{case}", it.details)),
            )?;
            self.launches += 1;
            self.versioned_launches += u64::from(is_versioned);
        }
        Ok(())
    }
}

/// A launch whose blocks all lie in one buffer.
struct Launch<'k> {
    kernel: &'k Kernel,
    groups: [u32; 3],
    /// `w`, `h` and `k`.
    extents: [u32; 3],
    /// The words from one invocation's output to the next one's.
    pitch: usize,
    starts: [usize; 5],
    words: Vec<u32>,
}

impl<'k> Launch<'k> {
    fn new(kernel: &'k Kernel, numbers: &mut fastrand::Rng) -> Self {
        let groups = kernel.workgroup.map(|size| if size > 1 { numbers.u32(1..=2) } else { 1 });
        // A domain may be one invocation wide, or reach past the dispatch.
        let [w, h] = [0, 1].map(|axis| match numbers.u8(..4) {
            0 => 1,
            _ => numbers.u32(1..=groups[axis] * kernel.workgroup[axis] + 1),
        });
        let extents = [w, h, numbers.u32(0..=3)];
        let pitch = if numbers.u8(..4) == 0 { 1 } else { LENGTH / 2 };
        let output = 8 * (groups[1] * kernel.workgroup[1]) as usize * pitch + LENGTH;
        let starts = [0, LENGTH, 2 * LENGTH, 4 * LENGTH, 4 * LENGTH + output];
        let mut words = Vec::from_iter((0..starts[4] + output).map(|_| numbers.u32(..4)));
        words[..3].copy_from_slice(&extents);
        Self { kernel, groups, extents, pitch, starts, words }
    }

    fn data(&self) -> Data {
        let (mut data, pool) = (Data::default(), Binding::Storage(BLOCKS.len() as u32));
        data.groups = self.groups;
        data.bind(pool.clone(), self.words.iter().copied()).set("pitch", self.pitch as i32);
        for (name, extent) in ["w", "h", "k"].into_iter().zip(self.extents) {
            data.set(name, extent as i32);
        }
        for (binding, start) in (0..).zip(self.starts) {
            data.alias(Binding::Storage(binding), &pool, start);
        }
        data
    }

    /// `None` if the kernel has a race or another fault on it.
    fn run(&self, trace: bool) -> Option<interpret::Run> {
        let mut options = Options::default();
        (options.trace, options.steps, options.spoil_open_results) = (trace, 1 << 18, true);
        interpret::run(self.kernel, &mut self.data(), &options).ok()
    }

    /// Moves an input over an output. Gives the data, unless that makes a race.
    fn overlapped(mut self, numbers: &mut fastrand::Rng) -> Option<Data> {
        let trace = self.run(true)?.trace;
        let (mut loaders, mut stores) = (BTreeMap::<_, BTreeSet<_>>::new(), Vec::new());
        for stretch in &trace.stretches {
            let who = (stretch.group, stretch.local);
            for access in &trace.accesses[stretch.accesses.clone()] {
                let word = access.word as usize;
                if access.kind != AccessKind::Load {
                    stores.push((who, word));
                } else if word < INPUTS * LENGTH {
                    loaders.entry(word).or_default().insert(who);
                }
            }
        }
        let aimed = stores.iter().flat_map(|&(who, stored)| {
            let own = loaders.iter().filter(move |(_, all)| all.len() == 1 && all.contains(&who));
            own.map(move |(&loaded, _)| (loaded, stored))
        });
        let (aimed, any_store) = (Vec::from_iter(aimed), numbers.choice(&stores)?.1);
        let (loaded, stored) = match numbers.u8(..10) {
            // In place.
            0 => (LENGTH + BIAS, self.starts[INPUTS]),
            // An extent or an element that perhaps nobody loads, where no load may appear.
            1 => (numbers.usize(..3), any_store),
            2 => (LENGTH + BIAS + numbers.usize(..8), any_store),
            3..=8 if !aimed.is_empty() => numbers.choice(aimed)?,
            // Only a barrier or a changed course saves this from a race.
            _ => (*numbers.choice(loaders.keys())?, any_store),
        };
        let (input, start) = (loaded / LENGTH, stored - loaded % LENGTH);
        self.words.copy_within(input * LENGTH..(input + 1) * LENGTH, start);
        self.starts[input] = start;
        if numbers.u8(..8) == 0 {
            self.starts[INPUTS + 1] = self.starts[INPUTS];
        }
        self.run(false).map(|_| self.data())
    }
}

/// Writes a kernel as `.kir` text. In its templates `W`, `H` and `K` are the extents, and `P` and `Q`
/// the counters of the innermost loops.
struct Writer<'a> {
    choices: Choices<'a>,
    workgroup: [u32; 2],
    extents: [&'static str; 3],
    /// The usual indices and ranges. Few kinds make it likely that every load seems to have a witness.
    idiom: [&'static [&'static str]; 2],
    /// The loops around the code.
    loops: usize,
    /// Whether some invocations may have returned, so that no barrier can follow.
    has_returned: bool,
    /// The chance in percent of each oddity.
    oddity: usize,
}

impl<'a> Writer<'a> {
    fn new(mut choices: Choices<'a>) -> Self {
        let workgroup = choices.pick(&[[4, 1], [2, 2], [4, 2], [2, 1], [3, 3], [4, 1], [3, 1]]);
        let extents = choices.pick(&[["S.at[0]", "S.at[1]", "S.at[2]"], ["w", "h", "k"]]);
        let oddity = choices.pick(&[2, 5, 10, 25]);
        let idiom = choices.pick(IDIOMS);
        Self { choices, workgroup, extents, idiom, loops: 0, has_returned: false, oddity }
    }

    fn settings(&mut self) -> Settings {
        let mut settings = Settings::default();
        settings.gpu = self.choices.pick(&[Gpu::Generic, Gpu::Nvidia, Gpu::Llvmpipe]);
        if self.choices.percent(35) {
            let [x, y] = self.workgroup.map(|size| self.choices.pick(&[1, 2, size]));
            let fit = |factor: u32, size: u32| if size.is_multiple_of(factor) { factor } else { 1 };
            let factors = [fit(x, self.workgroup[0]), fit(y, self.workgroup[1]), 1];
            let strided = [(); 3].map(|()| self.choices.percent(40));
            settings.level = Level::O3;
            settings.schedule.coarsening = Some(Coarsening { factors, strided });
        }
        settings
    }

    /// One of the usual templates, or now and then an odd one, filled in.
    fn pick(&mut self, usual: &[&str], odd: &[&str]) -> String {
        let options = if self.choices.percent(self.oddity) { odd } else { usual };
        let counter = |back| self.loops.checked_sub(back).map_or("1".into(), |at| format!("p{at}"));
        let fill = |letter| match letter {
            'W' => self.extents[0].to_owned(),
            'H' => self.extents[1].to_owned(),
            'K' => self.extents[2].to_owned(),
            'P' => counter(1),
            'Q' => counter(2),
            '?' => format!("B.at[{BIAS} + x]"),
            _ => String::from(letter),
        };
        self.choices.pick(options).chars().map(fill).collect()
    }

    fn kernel(&mut self) -> String {
        let [width, height] = self.workgroup;
        let blocks = (0..)
            .zip(BLOCKS)
            .map(|(binding, name)| format!("buffer {name}: Words @binding({binding}) @std430;\n"));
        let by_hand = format!("group_id.x * {width} + local_id.x");
        let x = self.pick(&["global_id.x"], &[&by_hand]);
        let mut body = String::new();
        if self.choices.percent(self.oddity) {
            body += &self.statement(1);
        }
        let test = self.pick(
            &["x < W && y < H", "y < H && x < W", "x < W", "true"],
            &[
                "x > 0 && x < W",
                "x + y < W",
                "x <= y && y < H",
                "x < W && ? > 0",
                "x < W && x != 1",
            ],
        );
        self.has_returned |= test != "true";
        let work = self.statements(0);
        body += &match self.choices.percent(60) {
            true => format!("if !({test}) {{ return; }}\n{work}"),
            false => format!("if {test} {{\n{work}}}\n"),
        };
        format!(
            "struct Words {{ at: i32[_] }}
            kernel overlapping(w: i32, h: i32, k: i32, pitch: i32) workgroup({width}, {height}) {{
            {}let x = i32({x}); let y = i32(global_id.y); let own = (8 * y + x) * pitch;\n{body}}}",
            String::from_iter(blocks)
        )
    }

    fn statements(&mut self, depth: usize) -> String {
        (0..self.choices.pick(&[1, 1, 2])).map(|_| self.statement(depth)).collect()
    }

    fn statement(&mut self, depth: usize) -> String {
        let loops = [80, 15, 0][self.loops.min(2)];
        if depth < 3 && self.choices.percent(loops) {
            return self.for_loop(depth);
        }
        if depth < 3 && self.choices.percent(12) {
            let (test, work) = (self.condition(), self.statements(depth + 1));
            return format!("if {test} {{\n{work}}}\n");
        }
        let mut text = String::new();
        if self.choices.percent(self.oddity + 5) {
            let ways = ["return", "continue", "continue", "break"];
            let way = self.choices.pick(&ways[..if self.loops > 0 { 4 } else { 1 }]);
            self.has_returned |= way == "return";
            text = format!("if {} {{ {way}; }}\n", self.condition());
        }
        let target = self.pick(&["C.at[own]"], &["D.at[own]", "C.at[own]"]);
        let sum = Vec::from_iter((0..self.choices.pick(&[1, 2, 2, 3])).map(|_| self.load()));
        // Each value is small, so that it can serve as an extent or an index.
        text + &format!("{target} = ({target} + {} + 1) % 5;\n", sum.join(" + "))
    }

    fn for_loop(&mut self, depth: usize) -> String {
        let range = self.pick(
            self.idiom[1],
            &["0..x", "1..W", "x..W", "0..K + 1 step 2", "0..y + 1", "0..?", "0..W - 1", "0..1"],
        );
        let counter = format!("p{}", self.loops);
        self.loops += 1;
        let work = self.statements(depth + 1);
        self.loops -= 1;
        let text = format!("for {counter} in {range} {{\n{work}}}\n");
        if depth > 0 || self.has_returned || !self.choices.percent(40) {
            return text;
        }
        // Between barriers, an invocation may store to what all load before and after.
        let load = format!("D.at[own] = (D.at[own] + A.at[{BIAS}]) % 5;\n");
        let barrier = "fence; barrier;\n";
        format!("{text}{load}{barrier}C.at[own] = (C.at[own] + 1) % 5;\n{barrier}{load}")
    }

    fn condition(&mut self) -> String {
        self.pick(
            &["x + P >= W", "x + P < W", "x + P > 0", "P == x", "P != x", "x > 0", "y + 1 < H"],
            &[
                "? > 1",
                "x == 0",
                "x % 2 == 0",
                "P > x",
                "P == 1",
                "P > 0",
                "y == P",
                "C.at[own] > 2",
            ],
        )
    }

    fn load(&mut self) -> String {
        let index = self.pick(
            self.idiom[0],
            &[
                "x - P",
                "x + 1",
                "2 * x + P",
                "x + 2 * P",
                "clamp(x + P, 0, W - 1)",
                "y * W + x + P",
                "i32(local_id.x) + P",
                "i32(group_id.x) + x + P",
                "4 * i32(group_id.x) + x + P",
                "? + P",
                "? + x + P",
                "B.at[P + 4] + x + P",
                "B.at[P + 4] + P",
                "B.at[P + 4] + x",
                "C.at[own]",
            ],
        );
        format!("{}.at[{BIAS} + {index}]", self.pick(&["A"], &["B"]))
    }
}
