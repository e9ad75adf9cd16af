//! The real shaders that are mutated.

use std::error::Error;
use std::path::{Path, PathBuf};

use kerneline::{Options, Source, read_launch_lines};
use kerneline_ir::Kernel;
use kerneline_ir::interpret::{self, Data};
use kerneline_testgen::{Case, Finding, bytes_of_seed, properties};

use crate::census::Census;

/// Longer runs would crowd out the other shaders.
const STEPS: u64 = 1_000_000;

pub struct Shader {
    path: PathBuf,
    kernel: Kernel,
    data: Data,
}

/// The shaders that run without a fault on their data.
pub fn open_all(files: &[PathBuf]) -> Vec<Shader> {
    let shaders = Vec::from_iter(files.iter().filter_map(|path| Shader::open(path).ok()));
    eprintln!("{} of {} shaders run on their data", shaders.len(), files.len());
    assert!(!shaders.is_empty(), "there is nothing to mutate");
    shaders
}

impl Shader {
    fn open(path: &Path) -> Result<Self, Box<dyn Error>> {
        let source = Source::open(path)?;
        let kernel = kerneline::read(&source, &Options::default())?.dispatches()?.remove(0);
        let (mut data, mut limits) =
            (read_launch_lines(&source.text(), "small")?, interpret::Options::default());
        (limits.steps, limits.spoil_open_results, limits.narrow_precision) = (STEPS, true, true);
        interpret::run(&kernel, &mut data.fill(&kernel, 1).clone(), &limits)?;
        Ok(Self { path: path.into(), kernel, data })
    }

    pub fn check(&self, seed: u64, census: &mut Census) -> Result<(), Finding> {
        let named = |finding| Finding::new(self.path.display(), finding);
        let mutant =
            Finding::catch(|| Case::mutant(&self.kernel, &self.data, &bytes_of_seed(seed)));
        let Some(case) = mutant.map_err(|finding| named(finding.to_string()))? else {
            census.add("mutants left out", 1);
            return Ok(());
        };
        let outcome = Finding::catch(|| properties::differential(&case));
        census.record(&outcome.map_err(|finding| named(format!("{finding}\n{case}")))?, false);
        Ok(())
    }
}
