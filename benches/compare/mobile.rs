//! Counts from Mesa's Adreno and Mali compilers, which need no phone.

use std::path::Path;
use std::process::{Command, Stdio};

use kerneline::ir::{Kernel, interpret};
use kerneline::{Gpu, Level};
use serde::Deserialize;
use serde_json::Value;

use crate::{Case, Flags, Result};

const SCRIPT: &str = "benches/mobile/mobile_stats.py";

/// Each cost model, with the GPUs that it is for: the script's name for one, and ours.
const FAMILIES: [(Gpu, &[(&str, &str)]); 2] = [
    (Gpu::Adreno, &[("a740", "Adreno 740")]),
    (Gpu::Mali, &[("g52", "Mali G52"), ("g610", "Mali G610")]),
];

/// One form of one kernel.
struct Form {
    /// The table's cells that are the same for all of a family's GPUs.
    cells: String,
    glsl: String,
}

#[derive(Deserialize)]
struct Line {
    stats: Stats,
}

#[derive(Deserialize)]
struct Stats {
    ld: u32,
    st: u32,
    #[serde(rename = "loop.ld")]
    loop_ld: u32,
    #[serde(rename = "loop.st")]
    loop_st: u32,
    regs: Value,
    occ: u32,
    spill: String,
}

/// Prints a table for each GPU.
pub fn count(flags: &Flags, cases: &[Case], compilers: &Path) -> Result {
    let folder = tempfile::tempdir()?;
    for (family, gpus) in FAMILIES {
        let forms =
            cases.iter().map(|case| forms(flags, case, family)).collect::<Result<Vec<_>>>()?;
        let forms = Vec::from_iter(forms.into_iter().flatten());
        let paths = Vec::from_iter(
            (0..forms.len()).map(|index| folder.path().join(format!("{index}.comp"))),
        );
        paths.iter().zip(&forms).try_for_each(|(path, form)| std::fs::write(path, &form.glsl))?;
        for (gpu, title) in gpus {
            let mut script = Command::new("python3");
            script.args([SCRIPT, "--json", "--gpus", gpu, "--env"]).arg(compilers).args(&paths);
            let output = script.stderr(Stdio::inherit()).output()?;
            let printed = String::from_utf8(output.stdout)?;
            if !output.status.success() {
                let errors =
                    Vec::from_iter(printed.lines().filter(|line| line.contains("\"error\"")));
                return Err(format!("{SCRIPT} failed for {title}: {}", errors.join("\n")).into());
            }
            println!("{title}\n");
            println!(
                "| Kernel | Form | Outputs | Loads run for each | Loads, stores in the code | In its loops | Registers | Occupancy | Spills |"
            );
            println!("|---|---|{}", "---:|".repeat(7));
            for (Form { cells, .. }, line) in forms.iter().zip(printed.lines()) {
                let Stats { ld, st, loop_ld, loop_st, regs, occ, spill } =
                    serde_json::from_str::<Line>(line)?.stats;
                let regs = regs.as_str().map_or_else(|| regs.to_string(), String::from);
                println!(
                    "| {cells} | {ld}, {st} | {loop_ld}, {loop_st} | {regs} | {occ} | {spill} |"
                );
            }
            println!();
        }
    }
    Ok(())
}

/// A kernel as written, at `-O2` and at `-O3`, each with the loads that the interpreter sees it run.
fn forms(flags: &Flags, case: &Case, family: Gpu) -> Result<[Form; 3]> {
    let data = kerneline::read_launch_lines(&case.text, flags.size.as_deref().unwrap_or("cpu"))?;
    let size = |sizes: [u32; 3]| sizes.into_iter().map(f64::from).product::<f64>();
    let original = &case.module.kernel;
    let form = |name: &str, title: &str, glsl: &str, kernel: &Kernel| -> Result<Form> {
        let mut options = interpret::Options::default();
        (options.find_races, options.steps) = (false, u64::MAX);
        let loads = interpret::run(kernel, &mut data.clone(), &options)?.traffic.total().loads;
        let loads = loads as f64 / size(data.groups) / size(original.workgroup);
        let outputs = size(original.workgroup) / size(kernel.workgroup);
        Ok(Form { cells: format!("{name} | {title} | {outputs} | {loads:.1}"), glsl: glsl.into() })
    };
    let optimized = |level: Level| {
        let shader = case.module.clone().compile(&flags.options(level, family))?.shaders.remove(0);
        form(
            "",
            &format!("-{level:?}"),
            &shader.glsl,
            shader.kernel.as_ref().ok_or("it was passed through")?,
        )
    };
    Ok([
        form(&case.name, "as written", &case.text, original)?,
        optimized(Level::O2)?,
        optimized(Level::O3)?,
    ])
}
