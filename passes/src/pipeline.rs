//! The order of the passes.

use kerneline_ir::{Diagnostic, Kernel};

use crate::{Counts, Report, Settings, flatten};

/// Optimizes a kernel, and leaves its ndarrays flat, as a back end needs them.
///
/// # Errors
/// A request in `settings` that this kernel can't meet.
pub fn optimize(kernel: &mut Kernel, _settings: &Settings) -> Result<Report, Diagnostic> {
    let report = Report { before: Counts::of(kernel), ..Report::default() };
    flatten::flatten_ndarrays(kernel);
    Ok(report)
}
