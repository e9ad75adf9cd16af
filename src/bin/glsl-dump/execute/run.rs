//! `glsl-dump run`: one launch, from files to files.

use std::path::Path;

use clap::Args;
use kerneline::files::Changes;
use kerneline::ir::interpret::{self, Data};
use kerneline::ir::{Kernel, Severity};

use super::inputs::Inputs;
use super::{Job, JobFlags, Result};
use crate::console::{self, Console};
use crate::destination::{self, Format};
use crate::values;

pub const EXAMPLES: &str = "\
Examples:
  glsl-dump run matmul.kir --arg a=a.npy --arg b=b.npy --out c=c.npy
  glsl-dump run blur.comp --arg src=in.png --out dst=out.png
  glsl-dump run scale.comp --arg src=1,2,3,4 --arg dst=zeros:4 --arg factor=0.5 --groups 1

Without --out, it prints the start of each array that the kernel writes.";

#[derive(Args)]
pub struct Run {
    /// Save an array as a .npy file, or an image as that or a PNG
    #[arg(long = "out", value_name = "NAME=FILE", value_parser = values::assignment, help_heading = "Data")]
    outs: Vec<(String, String)>,
    /// Save a value that a PNG can't hold as the nearest that it can [default: an error]
    #[arg(long, help_heading = "Data")]
    clip: bool,
    /// Run the kernel as written in the interpreter, which stops at a race or an index out of bounds
    #[arg(long, help_heading = "Device")]
    interpret: bool,
    #[command(flatten)]
    job: JobFlags,
}

impl Run {
    pub fn run(&self, console: &Console) -> Result {
        let (mut job, arguments) = Job::new(&self.job, console)?;
        // Only a launch line can give two bindings one buffer.
        job.options.no_alias |= job.launch_lines().is_none();
        let device = match job.unbindable() {
            _ if self.interpret => None,
            Some(why) => {
                job.note_interpreter(&why);
                None
            }
            None => job.device_if_any()?,
        };
        let mut inputs = job.inputs(&arguments, "small", None)?;
        drop(arguments);
        job.tell(&inputs);
        let outs = self.outs.iter().map(|(name, path)| {
            let (slot, path) = (inputs.find(name)?, Path::new(path));
            let is_picture = inputs.is_plane(slot) && Format::Npy.check_name(path).is_err();
            Ok((slot, path, if is_picture { Format::Png } else { Format::Npy }))
        });
        let outs = outs.collect::<Result<Vec<_>>>()?;
        job.claim(outs.iter().map(|&(_, path, format)| (path, format)))?;
        let dispatches = job.module.dispatches()?;
        allocate_outputs(&job, &dispatches, &mut inputs)?;
        match device {
            None => interpret(&job, &dispatches, &mut inputs.data)?,
            Some(device) => {
                let pipeline = job.optimized(&device, &inputs.data)?;
                pipeline.run(&mut inputs.data).map_err(|it| job.failure(it))?
            }
        }
        for (name, slot) in inputs.written().filter(|_| outs.is_empty()) {
            console::print(format!("{name}{}\n", inputs.get(slot)?.summary()).as_bytes())?;
        }
        let mut changes = Changes::default();
        for (slot, path, format) in outs {
            let bytes = match format {
                Format::Png => inputs.to_png(slot, self.clip)?,
                _ => inputs.get(slot)?.to_npy()?,
            };
            destination::stage(&mut changes, path, &bytes)?;
        }
        changes.commit()
    }
}

/// Gives zeros to the arrays that no argument gives, unless the kernel would read those.
fn allocate_outputs(job: &Job, dispatches: &[Kernel], inputs: &mut Inputs) -> Result {
    let (names, unset) = inputs.allocate_outputs()?;
    let Some((at, mut read)) = interpret::first_unset_read(dispatches, &inputs.data, &unset) else {
        return Ok(());
    };
    let name = &names[at];
    read.message = match read.severity {
        Severity::Unsupported => format!(
            "`{name}` is not given, and may be read before it is written. The search for that stopped: {read}"
        ),
        _ => format!("`{name}` is read and not given: {read}"),
    };
    let advice =
        format!("give --arg {name}=FILE.npy, or --arg {name}=zeros:SHAPE to start from zeros");
    Err(job.error(read.with_severity(Severity::Error).help(advice)))
}

fn interpret(job: &Job, dispatches: &[Kernel], data: &mut Data) -> Result {
    let mut options = interpret::Options::default();
    options.steps = 1 << 40;
    let run = interpret::run_all(dispatches, data, &options).map_err(|cause| job.error(cause))?;
    job.warn(run.warnings);
    Ok(())
}
