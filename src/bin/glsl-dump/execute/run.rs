//! `glsl-dump run`: one launch, from files to files.

use std::path::Path;

use clap::Args;
use kerneline::ir::Launch;
use kerneline::ir::interpret::{self, Data};
use kerneline::runtime::Workload;

use super::{Job, JobFlags, Result};
use crate::console::{self, Console};
use crate::{destination, values};

pub const EXAMPLES: &str = "\
Examples:
  glsl-dump run matmul.kir --arg a=a.npy --arg b=b.npy --out c=c.npy
  glsl-dump run scale.comp --arg src=1,2,3,4 --arg dst=zeros:4 --arg factor=0.5 --groups 1

Without --out, it prints the start of each array that the kernel writes.";

#[derive(Args)]
pub struct Run {
    /// Save an array after the launch
    #[arg(long = "out", value_name = "NAME=FILE.npy", value_parser = values::assignment, help_heading = "Data")]
    outs: Vec<(String, String)>,
    /// Run the kernel as written in the interpreter, which stops at a race or an index out of bounds
    #[arg(long, help_heading = "Device")]
    interpret: bool,
    #[command(flatten)]
    job: JobFlags,
}

impl Run {
    pub fn run(&self, console: &Console) -> Result {
        let job = Job::new(&self.job, console)?;
        let mut inputs = job.inputs("small", None)?;
        let outs = self.outs.iter().map(|(name, path)| Ok((inputs.find(name)?, Path::new(path))));
        let outs = outs.collect::<Result<Vec<_>>>()?;
        job.claim(outs.iter().map(|&(_, path)| path), destination::Format::Npy)?;
        inputs.allocate_outputs()?;
        let needs_groups = job.module.kernels.iter().any(|kernel| kernel.launch == Launch::Groups);
        if needs_groups && self.job.groups.is_none() && job.launch_lines().is_none() {
            console.note("running a single workgroup: --groups gives more");
        }
        match if self.interpret { None } else { job.device_if_any()? } {
            None => interpret(&job, &mut inputs.data)?,
            Some(device) => {
                let workload = Workload::new(&device, &inputs.data)?;
                workload.run(&job.optimized(&device)?)?;
                inputs.data = workload.download()?;
            }
        }
        for (name, slot) in inputs.written().filter(|_| outs.is_empty()) {
            console::print(format!("{name}{}\n", inputs.get(slot)?.summary()).as_bytes())?;
        }
        let files = outs.into_iter().map(|(slot, path)| Ok((path, inputs.get(slot)?.to_npy()?)));
        files
            .collect::<Result<Vec<_>>>()?
            .iter()
            .try_for_each(|(path, bytes)| destination::write_atomically(path, bytes))
    }
}

fn interpret(job: &Job, data: &mut Data) -> Result {
    let mut options = interpret::Options::default();
    options.steps = 1 << 40;
    for kernel in &job.module.kernels {
        interpret::run(kernel, data, &options).map_err(|cause| job.error(cause))?;
    }
    Ok(())
}
