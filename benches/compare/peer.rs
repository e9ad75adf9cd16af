//! The peer: glslang, `spirv-opt -O` and SPIRV-Cross in a row.

use std::io::ErrorKind;
use std::process::Command;

use kerneline::ir::{DataType, Inst, InstKind, Space};

use crate::{Case, Result};

/// The GLSL that comes out, in the input's dialect, or `None` if a tool is missing.
pub fn round_trip(case: &Case, no_alias: bool) -> Result<Option<String>> {
    let folder = tempfile::tempdir()?;
    std::fs::write(
        folder.path().join("in.comp"),
        if no_alias { with_promises(case) } else { case.text.clone() },
    )?;
    let is_es = case.module.version().is_none_or(|version| version.es);
    let [dialect, version] = if is_es { ["--es", "310"] } else { ["--no-es", "430"] };
    let steps: [&[&str]; 3] = [
        &["glslangValidator", "-G", "--aml", "-o", "in.spv", "in.comp"],
        &["spirv-opt", "-O", "in.spv", "-o", "out.spv"],
        &["spirv-cross", dialect, "--version", version, "out.spv"],
    ];
    let mut printed = String::new();
    for step in steps {
        let output = match Command::new(step[0]).args(&step[1..]).current_dir(&folder).output() {
            Err(cause) if cause.kind() == ErrorKind::NotFound => {
                eprintln!(
                    "note: {} is not installed, so {} has no spirv-opt figure",
                    step[0], case.name
                );
                return Ok(None);
            }
            output => output?,
        };
        printed = String::from_utf8(output.stdout)?;
        if !output.status.success() {
            return Err(format!(
                "{} failed: {printed}{}",
                step[0],
                String::from_utf8_lossy(&output.stderr)
            )
            .into());
        }
    }
    Ok(Some(printed))
}

/// The source with `restrict` and `readonly`, which tell the peer what `--no-alias` tells Kerneline.
fn with_promises(case: &Case) -> String {
    let kernel = &case.module.kernel;
    let mut text = case.text.clone();
    for (memory, data) in kernel.memories.iter() {
        let (Space::Buffer(_), DataType::Struct(block)) = (&data.space, data.ty.peel_arrays().0)
        else {
            continue;
        };
        if kernel.memories.iter().any(|(other, view)| other != memory && view.shares_binding(data))
        {
            continue;
        }
        let writes = |inst: Inst| matches!(kernel[inst].kind, InstKind::Store(to) | InstKind::Atomic(to, _) if to == memory);
        let restrict = if data.qualifiers.restrict { "" } else { "restrict " };
        let readonly = if data.qualifiers.readonly || kernel.walk(kernel.body).any(writes) {
            ""
        } else {
            "readonly "
        };
        for gap in [' ', '\n', '{'] {
            let declaration = format!("buffer {}{gap}", block.name);
            text = text.replace(&declaration, &format!("{restrict}{readonly}{declaration}"));
        }
    }
    text
}
