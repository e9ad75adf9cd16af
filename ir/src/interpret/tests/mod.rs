//! The interpreter's own tests, on kernels written as `.kir`.

mod devices;
mod faults;
mod leeway;
mod results;
mod rewrites;
mod subgroups;
mod textures;
mod unset;

use super::{Binding, Data};
use crate::{Kernel, Span, text};

/// The text of a kernel of four invocations a group, with two arrays of 16 and a shared one of 4.
fn source(body: &str) -> String {
    format!(
        "kernel test(a: mut i32[16], b: mut i32[16]) workgroup(4) {{
            shared s: i32[4];
            let i = i32(global_id.x);
            let l = i32(local_id.x);
            {body}
        }}"
    )
}

#[track_caller]
fn read(source: &str) -> Kernel {
    let kernel = text::read(source)
        .unwrap_or_else(|mistake| panic!("{mistake}: {}", line(source, mistake.span)));
    kernel.dispatches()[0].clone()
}

/// Two workgroups, with 0 to 15 in `a` and 100 to 115 in `b`.
fn data() -> Data {
    let mut data = Data::default();
    data.groups = [2, 1, 1];
    data.bind(Binding::Storage(0), 0..16).bind(Binding::Storage(1), 100..116);
    data
}

/// The line where a span starts.
fn line(source: &str, span: Span) -> &str {
    let start = source[..span.start as usize].rfind('\n').map_or(0, |newline| newline + 1);
    source[start..].lines().next().unwrap_or_default().trim()
}
