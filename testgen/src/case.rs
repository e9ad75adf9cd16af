//! A generated kernel, with all that it takes to optimize and run it.

use std::fmt;
use std::ops::Range;

use kerneline_ir::interpret::Data;
use kerneline_ir::{Kernel, text};
use kerneline_passes::Settings;

use crate::choices::Choices;
use crate::{generate, settings};

/// More than most kernels use. One that runs out ends plainly.
const SEED_BYTES: usize = 1024;

/// Who has to agree on a kernel's results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    /// The interpreter alone, so floats may round and different bindings may overlap.
    Any,
    /// Drivers too: floats hold small integers, and each binding has a buffer of its own.
    Portable,
    /// The same, with halves and with integers of 8, 16 and 64 bits, in buffers and in arithmetic.
    Sized,
}

impl Flavor {
    pub(crate) fn is_portable(self) -> bool {
        self != Self::Any
    }
}

/// One test.
#[derive(Clone, Debug)]
pub struct Case {
    /// The kernel, as a front end would leave it.
    pub kernel: Kernel,
    /// Inputs on which it has no fault.
    pub data: Data,
    /// Settings whose promises those inputs keep.
    pub settings: Settings,
    /// Whether to write the later of the two GLSL versions that have the settings' limits.
    pub later_version: bool,
    /// The bytes behind each statement, expression and declaration, and last all that were used.
    pub(crate) spans: Vec<Range<usize>>,
}

/// The bytes that a seed stands for, on every machine.
pub fn bytes_of_seed(seed: u64) -> Vec<u8> {
    let mut numbers = fastrand::Rng::with_seed(seed);
    (0..SEED_BYTES / 8).flat_map(|_| numbers.u64(..).to_le_bytes()).collect()
}

impl Case {
    /// The case that some bytes stand for. Fewer and smaller bytes give a simpler one.
    pub fn new(bytes: &[u8], flavor: Flavor) -> Self {
        let mut choices = Choices::new(bytes);
        // The settings depend on the kernel, but their bytes come first so that they stay in place.
        let header: [u8; settings::BYTES] = std::array::from_fn(|_| choices.byte());
        let later_version = choices.percent(50);
        let (kernel, data) = generate::generate(&mut choices, flavor);
        let settings = settings::choose(&mut Choices::new(&header), &kernel, &data);
        choices.spans.push(0..choices.position());
        Self { kernel, data, settings, later_version, spans: choices.spans }
    }

    /// The settings on one line.
    pub fn flags(&self) -> String {
        settings::describe(&self.settings)
    }
}

/// The kernel as `.kir`, after comments that give its settings and its data.
impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "// {}", self.flags())?;
        write!(f, "// groups {:?}", self.data.group_count(&self.kernel).unwrap_or_default())?;
        for (name, values) in self.data.uniforms() {
            write!(f, ", {name} = {}", values[0].int(0))?;
        }
        for (binding, buffer, start) in self.data.bindings() {
            let words = self.data.words(binding).unwrap_or_default();
            let first: Vec<_> = words.iter().take(8).map(|&word| word as i32).collect();
            let length = words.len();
            write!(f, "\n// {binding}: {length} words of buffer {buffer} from {start}, {first:?}")?;
        }
        write!(f, "\n{}", text::print(&self.kernel))
    }
}
