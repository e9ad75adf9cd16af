//! Optimizes a kernel, has the interpreter compare it with the original, and inspects the outcome.

use kerneline_ir::interpret::{self, Binding, Check, Comparison, Data};
use kerneline_ir::{InstKind, Kernel, Op, Space, text};
use kerneline_passes::{Level, Remark, Settings, optimize};

/// The `n` and `k` of each run. Accesses are counted in the last.
const INPUTS: [[i32; 2]; 6] = [[0, 0], [0, 3], [1, 1], [5, 0], [4, 2], [5, 3]];

/// A kernel with its settings and data.
pub struct Case {
    source: String,
    pub settings: Settings,
    pub check: Check,
    pub inputs: Vec<[i32; 2]>,
    aliases: Vec<(Binding, Binding, usize)>,
}

/// The code of a single invocation. Its arrays hold 64 elements from 0 to 7, and `n` and `k` are small.
///
/// `p` and `q` may overlap, and do: `q[0]` is `p[1]`.
pub fn case(body: &str) -> Case {
    let source = format!(
        "struct Pair {{ x: i32, y: i32 }}
        struct Pairs {{ count: i32, all: Pair[_] }}
        struct Words {{ at: i32[_] }}
        kernel test(
            a: i32[len], b: mut i32[len], c: mut i32[len], v: mut vec4<i32>[len], f: mut f32[len],
            p: mut i32[8] @overlaps, q: mut i32[7] @overlaps, grid: mut i32[side, side],
            out: mut i32[len], n: i32, k: i32
        ) workgroup(1) {{
            {body}
        }}"
    );
    let mut case = Case::of(&source).binding(Binding::Storage(6), Binding::Storage(5), 1);
    case.check.no_new_loads = true;
    case
}

/// Checks a [`case`] with the default settings.
#[track_caller]
pub fn holds(body: &str) -> Outcome {
    case(body).holds()
}

impl Case {
    pub fn of(source: &str) -> Self {
        let (mut settings, mut check) = (Settings::default(), Check::default());
        settings.explain = true;
        (check.options.spoil_open_results, check.options.narrow_precision) = (true, true);
        check.options.steps = 1 << 22;
        Self { source: source.into(), settings, check, inputs: INPUTS.into(), aliases: Vec::new() }
    }

    pub fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    /// Binds `view` to the buffer or texture of `other`, from one of its words on.
    pub fn binding(self, view: Binding, other: Binding, word: usize) -> Self {
        self.with(|case| case.aliases.push((view, other, word)))
    }

    /// Says that no two bindings overlap, and makes that true.
    pub fn no_alias(self) -> Self {
        self.with(|case| (case.settings.no_alias, case.aliases) = (true, Vec::new()))
    }

    /// Checks the levels from `O1` up to the case's own, and returns the outcome of that.
    #[track_caller]
    pub fn holds(&self) -> Outcome {
        for level in [Level::O1, Level::O2] {
            if level < self.settings.level {
                self.at(level);
            }
        }
        self.at(self.settings.level)
    }

    /// The kernel before and after, and the remarks.
    #[track_caller]
    pub fn optimized(&self, level: Level) -> Result<(Kernel, Kernel, Vec<Remark>), String> {
        let before = text::read(&self.source).unwrap();
        let (mut after, mut settings) = (before.clone(), self.settings.clone());
        settings.level = level;
        let report = optimize(&mut after, &settings).map_err(|error| error.message)?;
        Ok((before, after, report.remarks))
    }

    #[track_caller]
    pub fn at(&self, level: Level) -> Outcome {
        let (before, kernel, remarks) = self.optimized(level).unwrap();
        let mut last = None;
        for (seed, &[n, k]) in (0..).zip(&self.inputs) {
            let mut data = Data::default();
            data.set("n", n).set("k", k).set("len", 64).set("side", 6).fill(&before, seed);
            for (view, other, word) in &self.aliases {
                data.alias(view.clone(), other, *word);
            }
            match interpret::compare(&before, &kernel, &data, &self.check) {
                Ok(run) => last = Some(run),
                Err(failure) => {
                    panic!("{failure}, at {level:?}, n = {n}, k = {k}\n{}", text::print(&kernel))
                }
            }
        }
        Outcome { kernel, remarks, run: last.unwrap() }
    }
}

/// An optimized kernel, and its last run.
pub struct Outcome {
    pub kernel: Kernel,
    pub remarks: Vec<Remark>,
    pub run: Comparison,
}

impl Outcome {
    #[track_caller]
    fn has<T: PartialEq + std::fmt::Debug>(&self, what: &str, found: T, expected: T) -> &Self {
        let text = || text::print(&self.kernel);
        assert!(found == expected, "{what}: {found:?}, and not {expected:?}, in\n{}", text());
        self
    }

    /// The loads from a memory that ran.
    #[track_caller]
    pub fn loads(&self, name: &str, count: u64) -> &Self {
        self.has(&format!("loads of {name}"), self.run.after.of(name).loads, count)
    }

    /// The stores to a memory that ran.
    #[track_caller]
    pub fn stores(&self, name: &str, count: u64) -> &Self {
        self.has(&format!("stores to {name}"), self.run.after.of(name).stores, count)
    }

    /// A memory is accessed as often as in the original.
    #[track_caller]
    pub fn keeps(&self, name: &str) -> &Self {
        assert_ne!(self.run.before.of(name), Default::default(), "the original accesses {name}");
        self.has(name, self.run.after.of(name), self.run.before.of(name))
    }

    /// The instructions of some kind in the text.
    #[track_caller]
    pub fn insts(&self, is_meant: impl Fn(&InstKind) -> bool, count: usize) -> &Self {
        let insts = self.kernel.walk(self.kernel.body);
        self.has("instructions", insts.filter(|&i| is_meant(&self.kernel[i].kind)).count(), count)
    }

    #[track_caller]
    pub fn ops(&self, meant: &[Op], count: usize) -> &Self {
        self.insts(|kind| matches!(kind, InstKind::Op { op, .. } if meant.contains(op)), count)
    }

    #[track_caller]
    pub fn loops(&self, count: usize) -> &Self {
        self.insts(|kind| matches!(kind, InstKind::Loop(_)), count)
    }

    #[track_caller]
    pub fn ifs(&self, count: usize) -> &Self {
        self.insts(|kind| matches!(kind, InstKind::If { .. }), count)
    }

    #[track_caller]
    pub fn local_accesses(&self, count: usize) -> &Self {
        let is_local = |memory| matches!(self.kernel.memories[memory].space, Space::Local);
        self.insts(|kind| kind.memory().is_some_and(is_local), count)
    }

    #[track_caller]
    pub fn workgroup(&self, sizes: [u32; 3]) -> &Self {
        self.has("the workgroup", self.kernel.workgroup, sizes)
    }

    /// Some remark, or its advice, has these words.
    #[track_caller]
    pub fn says(&self, words: &str) -> &Self {
        let texts: Vec<&String> =
            self.remarks.iter().flat_map(|r| [&r.reason].into_iter().chain(&r.advice)).collect();
        assert!(texts.iter().any(|text| text.contains(words)), "no `{words}` in {texts:#?}");
        self
    }
}
