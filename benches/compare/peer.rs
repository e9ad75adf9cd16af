//! The peer: glslang, `spirv-opt -O` and SPIRV-Cross in a row.

use std::io::ErrorKind;
use std::process::Command;

use kerneline::ir::{DataType, Inst, InstKind, Space};

use crate::{Case, Result};

/// What the tools can make of a kernel.
#[derive(Clone, Copy, PartialEq)]
pub enum Product {
    /// The GLSL that comes out of all three, in the input's dialect.
    RoundTrip,
    /// glslang's module for Vulkan, of the kernel as it was written.
    Module,
    /// The module for Vulkan after spirv-opt.
    Optimized,
}

impl Product {
    pub fn file_name(self, case: &Case, no_alias: bool) -> String {
        let promise = if no_alias { "" } else { ".may-alias" };
        match self {
            Self::RoundTrip => format!("{}{promise}.comp", case.name),
            Self::Module => format!("{}.spv", case.name),
            Self::Optimized => format!("{}{promise}.opt.spv", case.name),
        }
    }
}

/// The contents of a product's file, or `None` if a tool is missing.
pub fn make(case: &Case, product: Product, no_alias: bool) -> Result<Option<Vec<u8>>> {
    let folder = tempfile::tempdir()?;
    let has_promises = no_alias && product != Product::Module;
    let text = if has_promises { with_promises(case) } else { case.text.clone() };
    std::fs::write(folder.path().join("in.comp"), text)?;
    let is_es = case.module.version().is_none_or(|version| version.es);
    let dialect = if is_es { "--es --version 310" } else { "--no-es --version 430" };
    // Vulkan has no plain uniforms, so glslang gathers them in a block.
    let for_vulkan = "glslangValidator -V -R --sdub Uniforms 0 31 --aml -o 1.spv in.comp";
    let (optimize, back) =
        ("spirv-opt -O 1.spv -o 2.spv", format!("spirv-cross {dialect} 2.spv --output out.comp"));
    let (steps, last): (&[&str], _) = match product {
        Product::RoundTrip => {
            (&["glslangValidator -G --aml -o 1.spv in.comp", optimize, &back], "out.comp")
        }
        Product::Module => (&[for_vulkan], "1.spv"),
        Product::Optimized => (&[for_vulkan, optimize], "2.spv"),
    };
    for (tool, arguments) in steps.iter().filter_map(|step| step.split_once(' ')) {
        let mut command = Command::new(tool);
        let output = match command.args(arguments.split(' ')).current_dir(&folder).output() {
            Err(cause) if cause.kind() == ErrorKind::NotFound => {
                eprintln!(
                    "note: {tool} is not installed, so {} has no spirv-opt figure",
                    case.name
                );
                return Ok(None);
            }
            output => output?,
        };
        if !output.status.success() {
            let printed = [output.stdout, output.stderr].concat();
            return Err(format!("{tool} failed: {}", String::from_utf8_lossy(&printed)).into());
        }
    }
    Ok(Some(std::fs::read(folder.path().join(last))?))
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
