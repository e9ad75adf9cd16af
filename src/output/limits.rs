//! What a shader asks of a device, and the warning if that is more than the target allows.

use kerneline_ir::{Diagnostic, Kernel, Span};
use kerneline_passes::Limits;

use crate::Limit;
use crate::back::glsl::Names;

/// The least limits under which the text with these declarations links.
pub(crate) fn demands(kernel: &Kernel, names: &Names) -> Limits {
    let declared = kernel.memories.iter().filter(|&(memory, _)| names.declares(memory));
    let mut demands = Limits::default();
    demands.workgroup = kernel.workgroup;
    demands.invocations = kernel.workgroup.into_iter().fold(1, u32::saturating_mul);
    demands.shared_bytes = names.shared_bytes;
    let blocks = declared.filter(|(_, data)| data.is_storage());
    let bindings = blocks.map(|(_, data)| data.bindings().map_or(1, |all| all.len() as u32));
    demands.storage_blocks = bindings.fold(0, u32::saturating_add);
    demands
}

/// A warning that names each limit which a shader exceeds.
pub(crate) fn excess(kernel: &Kernel, names: &Names, mut limits: Limits) -> Option<Diagnostic> {
    let mut demands = demands(kernel, names);
    let exceeded = Limit::NAMED.iter().filter_map(|&(name, limit)| {
        let (needed, allowed) = (*limit.within(&mut demands), *limit.within(&mut limits));
        (needed > allowed).then(|| {
            (
                format!("`{name}` is {needed}, and the limit is {allowed}"),
                format!("--limit {name}={needed}"),
            )
        })
    });
    let (causes, flags): (Vec<String>, Vec<String>) = exceeded.unzip();
    let message =
        format!("`{}` asks for more than a device must have: {}", kernel.name, causes.join("; "));
    let help = format!("if your devices have that much, say so with {}", flags.join(" "));
    (!causes.is_empty()).then(|| Diagnostic::warning(Span::NONE, message).help(help))
}
