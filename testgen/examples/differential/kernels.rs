//! Generated kernels, under their own settings or under others.

use kerneline_passes::Level;
use kerneline_testgen::properties::{self, Outcome};
use kerneline_testgen::{Case, Finding, Flavor, bytes_of_seed, check_seed, every_setting};

use crate::census::Census;

#[derive(clap::Args)]
pub struct Flags {
    /// Optimize at this level, with no forced schedule below 3
    #[arg(short = 'O', value_parser = clap::value_parser!(u8).range(0..=3))]
    level: Option<u8>,
    /// Check each kernel at every level and profile, with each kind of coarsening and prefetch
    #[arg(long, conflicts_with = "level")]
    all: bool,
    /// Generate halves, and integers of 8, 16 and 64 bits
    #[arg(long)]
    sized: bool,
    /// Print each case
    #[arg(long)]
    show: bool,
    /// Also count the passes' remarks and refusals by their reason
    #[arg(long)]
    reasons: bool,
}

impl Flags {
    pub fn check(&self, seed: u64, census: &mut Census) -> Result<(), Finding> {
        if self.show {
            println!("// seed {seed}\n{}", Case::new(&bytes_of_seed(seed), self.flavor()));
        }
        let outcomes = check_seed(seed, self.flavor(), |case| self.outcomes(case))?;
        outcomes.iter().for_each(|outcome| census.record(outcome, self.reasons));
        Ok(())
    }

    fn flavor(&self) -> Flavor {
        if self.sized { Flavor::Sized } else { Flavor::Any }
    }

    fn variants(&self, case: &Case) -> Vec<Case> {
        let mut all = if self.all { every_setting(case) } else { vec![case.clone()] };
        for Case { settings, .. } in &mut all {
            settings.explain |= self.reasons;
            if let Some(level) = self.level {
                settings.level = [Level::O0, Level::O1, Level::O2, Level::O3][usize::from(level)];
                if level < 3 {
                    settings.schedule = Default::default();
                }
            }
        }
        all
    }

    fn outcomes(&self, case: &Case) -> Result<Vec<Outcome>, Finding> {
        let check = |variant: Case| {
            Finding::catch(|| properties::differential(&variant)).map_err(|mut finding| {
                if variant.settings != case.settings {
                    finding.details +=
                        &format!("\n// In place of the settings below: {}", variant.flags());
                }
                finding
            })
        };
        self.variants(case).into_iter().map(check).collect()
    }
}
