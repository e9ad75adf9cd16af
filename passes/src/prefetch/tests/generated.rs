//! Random control flow around reads that can be staged. `KERNELINE_SEEDS` sets how many kernels.

use kerneline_ir::text;

use super::{compare, requests, stage, with_body};
use crate::{Coarsening, Gpu, Level, Settings, optimize};

struct Writer {
    state: u64,
    /// The counters of the loops around the current point, which are also their labels.
    counters: Vec<String>,
}

impl Writer {
    fn below(&mut self, bound: usize) -> usize {
        self.state = self.state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.state >> 33) as usize % bound
    }

    /// One of some texts, with a counter for each `@` and a small number for each `#`.
    fn pick(&mut self, texts: &[&str]) -> String {
        let text = texts[self.below(texts.len())];
        let fill = |c: char| match c {
            '@' => {
                let at = self.below(self.counters.len().max(1));
                self.counters.get(at).cloned().unwrap_or_else(|| "1".to_owned())
            }
            '#' => self.below(4).to_string(),
            c => c.to_string(),
        };
        text.chars().map(fill).collect()
    }

    fn read(&mut self) -> String {
        self.pick(&[
            "a[@ + #]",
            "a[x + @ + #]",
            "a[y * k / 2 + 2 * @]",
            "a[40 + # * x - @]",
            "a[@ + @ + keys[#]]",
            "a[max(x - #, 0) + @]",
            "a[min(x + #, w) + @]",
            "a[x + @]",
            "grid[@, x + #]",
            "grid[y + #, @]",
            "grid[y + #, (x + @) % 5]",
            "grid[@, @]",
            "keys[x + y]",
        ])
    }

    fn condition(&mut self) -> String {
        self.pick(&[
            "x < w",
            "y >= h",
            "k > #",
            "@ == #",
            "@ > x",
            "s % 3 == 0",
            "keys[x] > 4",
            "keys[@] > 4",
            "group_id.x == #",
        ])
    }

    fn exit(&mut self) -> String {
        let in_loop = ["break '@;", "continue '@;", "break;", "continue;"];
        let exit = if self.counters.is_empty() || self.below(4) == 0 {
            "return;".to_owned()
        } else {
            self.pick(&in_loop)
        };
        format!("if {} {{ {} {exit} }}", self.condition(), self.pick(&["", "", "s += 5;", STORE]))
    }

    fn statement(&mut self, depth: usize) -> String {
        match self.below(if depth == 0 { 5 } else { 10 }) {
            0..3 => format!("s = 3 * s + {};", self.read()),
            3 => self.exit(),
            4 => self.pick(&[STORE, "s += keys[s & 7];", "s += @;"]),
            5 => format!("if {} {{ {} }}", self.condition(), self.body(depth - 1)),
            6 => format!(
                "if {} {{ {} }} else {{ {} }}",
                self.condition(),
                self.body(depth - 1),
                self.body(depth - 1)
            ),
            _ => {
                let range = self.pick(&[
                    "0..k / 2",
                    "#..h",
                    "0..#",
                    "h..0 step -1",
                    "1..k step 3",
                    "0..keys[#]",
                    "0..@",
                    "0..5",
                ]);
                let counter = format!("p{}", self.counters.len());
                self.counters.push(counter.clone());
                let body = self.body(depth - 1);
                self.counters.pop();
                format!("'{counter}: for {counter} in {range} {{ {body} }}")
            }
        }
    }

    fn body(&mut self, depth: usize) -> String {
        (0..=self.below(3)).map(|_| self.statement(depth) + "\n").collect()
    }

    fn settings(&mut self) -> Settings {
        let mut settings = Settings {
            level: [Level::O1, Level::O2][self.below(2)],
            gpu: [Gpu::Mali, Gpu::Nvidia][self.below(2)],
            ..Settings::default()
        };
        let factors = [[1; 3], [1; 3], [2, 1, 1], [2, 2, 1]][self.below(4)];
        settings.schedule.coarsening =
            Some(Coarsening { factors, strided: [self.below(2) == 0; 3] });
        settings
    }
}

const STORE: &str = "if x < w && y < h { out[y, x] += s; }";

#[test]
fn random_kernels_keep_their_results() {
    let seeds = std::env::var("KERNELINE_SEEDS").map_or(8, |count| count.parse().unwrap());
    let mut staged = 0;
    for seed in 0..seeds {
        let mut writer = Writer { state: seed << 40 | seed, counters: Vec::new() };
        let source =
            with_body(&format!("var s = 0; {} {} {STORE}", writer.body(3), writer.body(2)));
        let asked = writer.pick(&["a grid", "a::2 grid::2", "a::3", "grid keys a"]);
        let (original, mut settings) = (text::read(&source).unwrap(), writer.settings());
        let (mut alone, mut optimized) = (original.clone(), original.clone());
        if stage(&mut alone, &asked, &settings).is_ok() {
            staged += 1;
            compare(&original, &alone);
        }
        settings.schedule.prefetches = requests(&asked);
        if optimize(&mut optimized, &settings).is_ok() {
            compare(&original, &optimized);
        }
    }
    assert!(2 * staged > seeds, "only {staged} of {seeds} kernels were staged");
}
