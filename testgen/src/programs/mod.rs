//! Generates programs of several steps as `.kir` text, and holds `-O3` against them as written.
//!
//! A step reads any array but its own targets, so it has no race, and may depend on any earlier one in
//! any way. Every float is a small multiple of an eighth, so a sum is exact in any order.

mod filters;

use std::fmt;

use kerneline_ir::interpret::{self, Binding, Data};
use kerneline_ir::{Kernel, text};
use kerneline_passes::checks::{CLEAR_STATUS, check_indices};
use kerneline_passes::{Coarsening, Gpu, Level, Report, Settings, dispatches, optimize_program};

use crate::choices::Choices;

/// The arrays that steps write, each with its axes: `i` goes over `m`, and `j` over `n`.
const OUTPUTS: &[(&str, &str)] = &[
    ("x", "ij"),
    ("y", "ij"),
    ("z", "ji"),
    ("r", "i"),
    ("q", "i"),
    ("c", "j"),
    ("s", ""),
    ("t", ""),
];

/// A program, its sizes, and settings for the passes.
pub struct Program {
    /// The source.
    pub text: String,
    /// Always at `-O3`.
    pub settings: Settings,
    /// The extents `m`, `n` and `bins`.
    pub extents: [i32; 3],
    is_float: bool,
    /// Whether its indices are checked first, as in the runtime.
    has_checks: bool,
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n// m, n, bins = {:?}\n// {:?}", self.text, self.extents, self.settings)
    }
}

struct Writer<'a> {
    choices: Choices<'a>,
    is_float: bool,
    /// What the current step writes.
    targets: Vec<&'static str>,
    /// The indices and ranges of the latest step with no loop, which the next often repeats.
    latest: Option<(&'static str, String)>,
}

impl Writer<'_> {
    fn element(name: &str, axes: &str) -> String {
        format!("{name}[{}]", Vec::from_iter(axes.chars().map(String::from)).join(", "))
    }

    /// An element of an output with exactly these axes, which the step doesn't write yet.
    fn target(&mut self, axes: &str) -> Option<String> {
        let suits = |(name, own): &&(&str, &str)| {
            own.len() == axes.len()
                && own.chars().all(|axis| axes.contains(axis))
                && !self.targets.contains(name)
        };
        let &(name, own) = self.choices.recent(OUTPUTS.iter().filter(suits).collect())?;
        self.targets.push(name);
        Some(Self::element(name, own))
    }

    /// A load that the indices in `scope` can address, sometimes of a neighbour.
    fn load(&mut self, scope: &str) -> String {
        let inputs = [("a", "ij"), ("b", "ji"), ("u", "i"), ("v", "j")];
        let suits = |(name, axes): &&(&str, &str)| {
            axes.chars().all(|axis| scope.contains(axis)) && !self.targets.contains(name)
        };
        let mut all = Vec::from_iter(inputs.iter().chain(OUTPUTS).filter(suits));
        all.sort_by_key(|(_, axes)| axes.len());
        let Some(&(name, axes)) = self.choices.recent(all) else { return "T(1)".into() };
        let element = Self::element(name, axes);
        match self.choices.below(12) {
            10 => element.replace('j', "max(j - 1, 0)"),
            11 => element.replace('i', "m - 1 - i"),
            _ => element,
        }
    }

    fn value(&mut self, scope: &str) -> String {
        let [a, b] = [(); 2].map(|()| self.load(scope));
        let value = match self.choices.below(5) {
            0 => a,
            1 => format!("{a} + {b}"),
            2 => format!("{a} - 2 * {b}"),
            3 => format!("min({a}, {b})"),
            _ => format!("select({a} > {b}, {b}, T(3))"),
        };
        format!("clamp({value}, -8, 8)")
    }

    /// A statement that folds a value into a place.
    fn fold(&mut self, place: &str, scope: &str, is_contended: bool) -> String {
        let value = self.value(scope);
        let update = match self.choices.below(if self.is_float { 5 } else { 7 }) {
            1 => format!("{place} -= {value};"),
            2 if is_contended => format!("atomic_max({place}, {value});"),
            2 => format!("{place} = max({place}, {value});"),
            3 if is_contended => format!("atomic_min({place}, {value});"),
            3 => format!("{place} = {value} + {place};"),
            // No reduction: its order matters.
            4 if !is_contended => format!("{place} = {value} - {place};"),
            5 => format!("{place} ^= {value};"),
            6 => format!("{place} *= {value} | 1;"),
            _ => format!("{place} += {value};"),
        };
        self.guarded(update, scope)
    }

    fn guarded(&mut self, statement: String, scope: &str) -> String {
        match self.choices.percent(20) {
            true => format!("if {} > 0 {{ {statement} }}", self.load(scope)),
            false => statement,
        }
    }

    fn range(&mut self, axis: char) -> String {
        let extent = if axis == 'i' { 'm' } else { 'n' };
        let (start, less) = self.choices.weighted(&[
            (12, (0, "")),
            (1, (1, "")),
            (1, (1, " - 1")),
            (1, (2, " - 3")),
            (1, (0, " step 2")),
        ]);
        format!("{axis} in {start}..{extent}{less}")
    }

    /// Statements for one point of `scope`: stores of its own, and updates that others share.
    fn point(&mut self, scope: &str) -> String {
        let places = Vec::from_iter((0..=self.choices.below(2)).filter_map(|_| {
            match self.choices.weighted(&[(5, 0), (3, 1), (1, 2)]) {
                0 => Some((self.target(scope)?, false)),
                1 => {
                    let kept = self.choices.pick(&[
                        "",
                        "",
                        &scope[..scope.len().min(1)],
                        &scope[scope.len().min(1)..],
                    ]);
                    Some((self.target(kept)?, true))
                }
                _ if scope.len() < 2 || self.targets.contains(&"h") => None,
                _ => {
                    self.targets.push("h");
                    Some((
                        self.choices
                            .pick(&["h[k[i, j]]", "h[k[i, j / 2]]", "g[k[i, j], j]"])
                            .to_owned(),
                        true,
                    ))
                }
            }
        }));
        let leaves =
            self.choices.percent(8).then(|| format!("if {} < -2 {{ return; }} ", self.load(scope)));
        let statements = places.into_iter().map(|(place, is_shared)| {
            match is_shared || self.choices.percent(30) {
                true => self.fold(&place, scope, is_shared),
                false => format!("{place} = {};", self.value(scope)),
            }
        });
        leaves.unwrap_or_default() + &Vec::from_iter(statements).join(" ")
    }

    /// An iteration that walks along `inner`, as a norm, a softmax or a sum of columns does.
    fn walk(&mut self, outer: &str, inner: char) -> String {
        let scope = format!("{outer}{inner}");
        let [own, whole, total] = [outer, &scope, ""].map(|axes| self.target(axes));
        let mut body = format!("var e = {}; ", self.value(outer));
        for at in 0..=self.choices.below(3) {
            let range = if outer == "i" && self.choices.percent(10) {
                "j in 0..min(i + 1, n)".to_owned()
            } else {
                self.range(inner)
            };
            body += &match (self.choices.below(10), &own, &whole, &total) {
                (1, Some(own), ..) => {
                    format!("{own} = 0; for {range} {{ {} }} ", self.fold(own, &scope, false))
                }
                (2, _, Some(whole), _) => format!(
                    "for {range} {{ {whole} = clamp({} + e, -8, 8); }} ",
                    self.value(&scope)
                ),
                (3, _, Some(whole), _) => {
                    format!("for {range} {{ {whole} -= clamp(e, -8, 8); e += 0; }} ")
                }
                (4, Some(own), ..) => format!("e = clamp(e + {own}, -8, 8); {own} = e; "),
                (5, .., Some(total)) => {
                    format!("for {range} {{ {total} += {}; }} ", self.value(&scope))
                }
                (6, _, Some(whole), _) => format!(
                    "for {range} {{ e += clamp({}, -8, 8); }} ",
                    whole.replace(inner, &format!("max({inner} - 1, 0)"))
                ),
                (7, ..) => format!(
                    "if e > 0 {{ for {range} {{ if {} > 2 {{ continue; }} {} }} }} ",
                    self.load(&scope),
                    self.fold("e", &scope, false)
                ),
                // A search: the address is in bounds only once the whole row is walked.
                (8, ..) if inner == 'j' => format!(
                    "var at{at} = n; for j in 0..n {{ at{at} = min(at{at}, select({} > 0, j, n - 1)); }} \
                     if n > 0 {{ e += v[at{at}]; }} ",
                    self.load(&scope)
                ),
                _ => format!("for {range} {{ {} }} ", self.fold("e", &scope, false)),
            };
        }
        let ends = [
            own.map(|own| format!("{own} = clamp(e, -8, 8); ")),
            total.map(|total| format!("{total} += clamp(e, -8, 8);")),
        ];
        body + &String::from_iter(ends.into_iter().flatten().filter(|_| !self.choices.percent(40)))
    }

    fn step(&mut self) -> String {
        self.targets.clear();
        let ranges = |this: &mut Self, scope: &str| {
            Vec::from_iter(scope.chars().map(|axis| this.range(axis))).join(", ")
        };
        match self.choices.weighted(&[(12, 0), (7, 1), (1, 2)]) {
            0 => {
                let scope = self.choices.weighted(&[(8, "ij"), (1, "ji"), (2, "i"), (1, "j"), (1, "")]);
                let repeated = self.latest.take().filter(|_| !self.choices.percent(35));
                let (scope, ranges) = repeated.unwrap_or_else(|| (scope, ranges(self, scope)));
                self.latest = Some((scope, ranges.clone()));
                format!("forall {ranges} {{ {} }}", self.point(scope))
            }
            1 => {
                let (outer, inner) = self.choices.weighted(&[(5, ("i", 'j')), (1, ("j", 'i')), (1, ("", 'j'))]);
                format!("forall {} {{ {} }}", ranges(self, outer), self.walk(outer, inner))
            }
            _ => self.choices.pick(&[
                "forall i in 0..m, l in 0..m, j in 0..n { p[i, l] += min(a[i, j], b[j, l]); }",
                "forall i in 0..m, l in 0..m { p[i, l] = 0; for j in 0..n { p[i, l] += a[i, j] - a[l, j]; } }",
            ]).into(),
        }
    }
}

impl Program {
    /// The program that some bytes stand for.
    pub fn new(bytes: &[u8]) -> Self {
        let mut choices = Choices::new(bytes);
        let ty = choices.weighted(&[(4, "i32"), (3, "f32")]);
        let mut extents =
            [&[3, 0, 1, 2, 5, 7][..], &[5, 0, 1, 3, 4, 9, 17, 35]].map(|sizes| choices.pick(sizes));
        if choices.percent(2) {
            extents = choices.pick(&[[260, 2], [2, 70]]);
        }
        let mut settings = Settings::default();
        (settings.level, settings.fast_math, settings.explain) =
            (Level::O3, !choices.percent(25), true);
        settings.gpu = choices.pick(&[
            Gpu::Nvidia,
            Gpu::Nvidia,
            Gpu::Adreno,
            Gpu::Generic,
            Gpu::Mali,
            Gpu::Llvmpipe,
        ]);
        // Small workgroups and few chunks take every path at these sizes.
        settings.limits.invocations = choices.weighted(&[(6, 4), (4, 8), (2, 16), (1, 1), (1, 64)]);
        settings.limits.shared_bytes = choices.weighted(&[(6, 512), (3, 2048), (1, 32)]);
        settings.limits.storage_blocks = choices.weighted(&[(6, 20), (1, 4)]);
        settings.schedule.lanes =
            choices.weighted(&[(3, None), (3, Some(4)), (1, Some(2)), (1, Some(8)), (1, Some(1))]);
        settings.schedule.chunks =
            choices.weighted(&[(2, None), (2, Some(3)), (1, Some(1)), (1, Some(8))]);
        settings.schedule.fusion = choices.percent(5).then_some(false);
        // The cost model's trials take most of the time, and have a generator of their own.
        settings.schedule.coarsening =
            (!choices.percent(15)).then_some(Coarsening { factors: [1; 3], strided: [false; 3] });
        let bins = choices.pick(&["8", "bins"]);
        let mut writer =
            Writer { choices, is_float: ty == "f32", targets: Vec::new(), latest: None };
        let steps =
            Vec::from_iter((0..2 + writer.choices.below(3)).map(|_| writer.step())).join("\n    ");
        let (mut outputs, mut temporaries) = (String::new(), String::new());
        for (name, axes) in OUTPUTS {
            let ty = Writer::element("T", &axes.replace('i', "m").replace('j', "n"));
            match !axes.is_empty() && writer.choices.percent(15) {
                true => temporaries += &format!("var {name}: {ty};\n    "),
                false => outputs += &format!(", {name}: mut {ty}"),
            }
        }
        let text = format!(
            "kernel program<T = {ty}>(a: T[m, n], b: T[n, m], u: T[m], v: T[n], k: i32[m, n], h: mut T[{bins}], g: mut T[8, n], \
             p: mut T[m, m]{outputs}) {{\n    {temporaries}{steps}\n}}"
        );
        Self {
            text,
            settings,
            extents: [extents[0], extents[1], 8 + 200 * writer.choices.below(2) as i32],
            is_float: writer.is_float,
            has_checks: writer.choices.percent(30),
        }
    }

    /// The program as IR, and data for it.
    ///
    /// # Panics
    /// If the generator has written a text that doesn't read.
    pub fn lower(&self) -> (Kernel, Data) {
        let program = text::parse(&self.text, 0).and_then(|all| all[0].lower(&Default::default()));
        let (program, mut data) =
            (program.unwrap_or_else(|error| panic!("{error}\n{self}")), Data::default());
        ["m", "n", "bins"]
            .into_iter()
            .zip(self.extents)
            .for_each(|(name, extent)| _ = data.set(name, extent));
        data.fill(&program, 0);
        (program, data)
    }

    /// The first word of a parameter in which two outcomes differ. Zeros of either sign are alike.
    pub fn difference(&self, program: &Kernel, old: &Data, new: &Data) -> Option<String> {
        let is_same = |(a, b): (&u32, &u32)| {
            a == b || (self.is_float && f32::from_bits(*a) == f32::from_bits(*b))
        };
        program
            .memories
            .values()
            .filter(|data| data.shape().is_some() && !data.is_temporary())
            .find_map(|data| {
                let binding = Binding::of(data)?;
                let at = old
                    .words(&binding)?
                    .iter()
                    .zip(new.words(&binding)?)
                    .position(|pair| !is_same(pair))?;
                Some(format!("word {at} of `{}` differs", data.name))
            })
    }

    /// Checks that the optimized dispatches run without a fault, and leave what the steps as written do.
    ///
    /// # Errors
    /// What went wrong, with the program.
    pub fn check(&self) -> Result<Vec<Report>, String> {
        let (program, mut data) = self.lower();
        let fail = |cause: String| format!("{cause}\n{self}");
        let written = dispatches(&program, &self.settings.limits)
            .map_err(|error| fail(format!("refused: {error}")))?;
        let mut checked = program.clone();
        let status = self.has_checks.then(|| check_indices(&mut checked, &mut Vec::new()));
        let status = status.flatten().and_then(|status| Binding::of(&checked[status]));
        status.iter().for_each(|status| _ = data.bind(status.clone(), CLEAR_STATUS));
        let optimized =
            optimize_program(checked, &self.settings).map_err(|error| fail(error.message))?;
        let (kernels, reports): (Vec<Kernel>, Vec<Report>) = optimized.into_iter().unzip();
        let [old, new] =
            [("as written", &written), ("optimized", &kernels)].map(|(side, kernels)| {
                let mut data = data.clone();
                let mut run =
                    |kernel| interpret::run(kernel, &mut data, &Default::default()).map(drop);
                kernels
                    .iter()
                    .try_for_each(&mut run)
                    .map_err(|fault| fail(format!("{side}: {fault}")))
                    .map(|()| data)
            });
        let warning = reports
            .iter()
            .flat_map(|report| &report.warnings)
            .next()
            .map(|warning| warning.message.clone());
        let (old, new) = (old?, new?);
        let has_report = status.is_some_and(|status| new.words(&status) != old.words(&status));
        self.difference(&program, &old, &new)
            .or(has_report.then(|| "an index in range is reported".into()))
            .or(warning)
            .map_or(Ok(reports), |cause| Err(fail(cause)))
    }
}
