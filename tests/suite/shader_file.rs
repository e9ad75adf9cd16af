//! Shaders in files whose `//!` lines say how to launch them and what must hold.
//!
//! Beyond those of [`read_launch_lines`], the lines are:
//!
//! ```text
//! //! expect 0 1 2 3     the first elements of a storage binding afterwards
//! //! loads 0 <= 1       a binding's count in the -O2 text: loads, stores, or loop (both, in loops)
//! //! no-alias           compile with that promise
//! //! prefetch a b       the arrays that the tests of prefetching stage
//! ```

use std::path::{Path, PathBuf};

use kerneline::ir::interpret::{self, Binding, Check, Data};
use kerneline::ir::{InstKind, Kernel, Region};
use kerneline::{Language, Level, Options, Shader, Source, read_launch_lines};
use kerneline_testgen::properties::read_back;

use crate::support;

pub struct ShaderFile {
    name: String,
    text: String,
    source: Source,
    /// The IR as it was read.
    pub original: Kernel,
    pub data: Data,
    /// What the interpreter makes of the original.
    results: Data,
}

/// The files of a folder under `tests`, in order.
pub fn files_in(folder: &str) -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(folder);
    let mut files: Vec<_> = folder.read_dir().unwrap().map(|file| file.unwrap().path()).collect();
    files.sort();
    assert!(!files.is_empty());
    files
}

/// Reads a shader that Kerneline wrote.
pub fn read_again(glsl: &str) -> Result<Kernel, kerneline::Error> {
    let source = Source::new("output.comp", Language::Glsl, glsl);
    Ok(kerneline::read(&source, &Options::default())?.kernel)
}

impl ShaderFile {
    pub fn open(path: &Path) -> Self {
        let (name, text) = (path.display().to_string(), std::fs::read_to_string(path).unwrap());
        let source = Source::open(path).unwrap();
        let module = kerneline::read(&source, &Options::default());
        let original = module.and_then(|module| module.dispatches());
        let original = original.unwrap_or_else(|error| panic!("{error}")).remove(0);
        let mut data = read_launch_lines(&text, "small").unwrap();
        let mut results = data.fill(&original, 1).clone();
        interpret::run(&original, &mut results, &check().options)
            .unwrap_or_else(|fault| panic!("{name}: {fault}"));
        Self { name, text, source, original, data, results }
    }

    pub fn lines(&self) -> impl Iterator<Item = Vec<&str>> {
        let lines = self.text.lines().filter_map(|line| line.strip_prefix("//!"));
        lines.map(|line| line.split_whitespace().collect())
    }

    /// Compiles at a level, with what the file's lines promise.
    pub fn compile(&self, level: Level) -> Shader {
        let mut options = Options::default();
        (options.level, options.strict) = (level, true);
        options.no_alias = self.lines().any(|words| words == ["no-alias"]);
        self.compile_with(&options)
    }

    /// The IR, and its `.kir` and GLSL texts read again, must all stand in for the original.
    pub fn compile_with(&self, options: &Options) -> Shader {
        let (output, level) = (kerneline::compile(&self.source, options), options.level);
        let shader = output.unwrap_or_else(|error| panic!("{error}")).shaders.remove(0);
        let fail = |what, cause: &dyn std::fmt::Display| -> ! {
            panic!("{} at {level:?}, {what}: {cause}\n{}", self.name, shader.glsl)
        };
        let kernel = shader.kernel.as_ref().unwrap();
        if let Err(cause) = interpret::compare(&self.original, kernel, &self.data, &check()) {
            fail("the IR", &cause);
        }
        let printed = read_back(kernel).unwrap_or_else(|cause| fail("printing", &cause));
        if let Err(cause) = interpret::compare(kernel, &printed, &self.data, &check()) {
            fail("the printed IR", &cause);
        }
        let written = read_again(&shader.glsl).unwrap_or_else(|cause| fail("reading", &cause));
        let data = support::data_for(&shader, &self.data);
        // The loop that stands for a float atomic starts from a plain load.
        let mut check = check();
        check.options.find_races = !shader.glsl.contains("atomicCompSwap");
        if let Err(cause) = interpret::compare(kernel, &written, &data, &check) {
            fail("the text", &cause);
        }
        shader
    }

    /// The loads from buffers that a launch makes.
    pub fn buffer_loads(&self, shader: &Shader) -> u64 {
        let kernel = shader.kernel.as_ref().unwrap();
        let traffic =
            interpret::run(kernel, &mut self.data.clone(), &Default::default()).unwrap().traffic;
        let buffers = kernel.memories.values().filter(|memory| memory.is_storage());
        buffers.map(|memory| traffic.of(&memory.name).loads).sum()
    }

    /// Checks the `expect` lines, which keep the reader and the interpreter honest.
    pub fn check_expectations(&self) {
        for words in self.lines() {
            let ["expect", binding, ref numbers @ ..] = words[..] else { continue };
            let is_float = self.lines().any(|line| line.starts_with(&["buffer", binding, "f32"]));
            let found = self.results.words(&Binding::Storage(binding.parse().unwrap())).unwrap();
            let word = |number: &&str| match is_float {
                true => number.parse::<f32>().unwrap().to_bits(),
                false => number.parse::<i64>().unwrap() as u32,
            };
            let expected: Vec<u32> = numbers.iter().map(word).collect();
            assert_eq!(found[..expected.len()], expected, "binding {binding} of {}", self.name);
        }
    }

    /// Checks the stated counts in a shader's text, and returns how many there are.
    pub fn check_counts(&self, shader: &Shader) -> usize {
        let kernel = read_again(&shader.glsl).unwrap();
        let check = |words: Vec<&str>| {
            let [kind @ ("loads" | "stores" | "loop"), binding, relation, bound] = words[..] else {
                return None;
            };
            let found = count(&kernel, kernel.body, kind, binding.parse().unwrap(), false);
            let bound: usize = bound.parse().unwrap();
            let holds = found == bound || (relation == "<=" && found < bound);
            assert!(
                holds,
                "{}: `{}`, but it is {found}\n{}",
                self.name,
                words.join(" "),
                shader.glsl
            );
            Some(())
        };
        self.lines().filter_map(check).count()
    }

    /// Runs two shaders on a driver, where its own rounding must hit both alike.
    #[cfg(feature = "runtime")]
    pub fn check_alike_on(&self, device: &kerneline::runtime::Device, shaders: [&Shader; 2]) {
        let [first, second] =
            shaders.map(|shader| support::run_shader(device, shader, &self.data).unwrap());
        support::same_words(&first, &second, 1e-5)
            .unwrap_or_else(|cause| panic!("{}: {cause}", self.name));
    }

    /// Runs a shader on a driver, which must give the interpreter's results.
    #[cfg(feature = "runtime")]
    pub fn check_on(&self, device: &kerneline::runtime::Device, shader: &Shader) {
        let found = support::run_shader(device, shader, &self.data).map_err(|it| it.to_string());
        if let Err(cause) = found.and_then(|found| support::same_words(&self.results, &found, 1e-5))
        {
            panic!("{} on the driver: {cause}\n{}", self.name, shader.glsl);
        }
    }
}

fn check() -> Check {
    let mut check = Check::default();
    check.options.spoil_open_results = true;
    check
}

fn count(kernel: &Kernel, region: Region, kind: &str, binding: u32, in_loop: bool) -> usize {
    let each = kernel[region].insts.iter().map(|&inst| match (&kernel[inst].kind, kind) {
        (&InstKind::Load(memory), "loads" | "loop")
        | (&InstKind::Store(memory), "stores" | "loop") => {
            let is_counted = kernel[memory].is_storage() && kernel[memory].binding == Some(binding);
            usize::from(is_counted && (in_loop || kind != "loop"))
        }
        (other, _) => {
            let in_loop = in_loop || matches!(other, InstKind::Loop(_));
            other.regions().map(|inner| count(kernel, inner, kind, binding, in_loop)).sum()
        }
    });
    each.sum()
}

/// Has glslang and a driver check shaders, where those are installed.
pub fn check_with_tools(shaders: &[(&ShaderFile, &Shader)]) {
    support::assert_all_valid_glsl(shaders.iter().map(|(_, shader)| &*shader.glsl));
    #[cfg(feature = "runtime")]
    for (api, es) in
        [(kerneline::runtime::Api::Es, true), (kerneline::runtime::Api::Desktop, false)]
    {
        let mut own = shaders.iter().filter(|(_, shader)| shader.version.es == es).peekable();
        if let Some(device) = own.peek().and_then(|_| support::device(api)) {
            own.for_each(|(file, shader)| file.check_on(&device, shader));
        }
    }
}
