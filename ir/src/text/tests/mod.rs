//! Tests of the language, and what they share.

mod errors;
mod images;
mod limits;
mod printing;
mod semantics;

use pretty_assertions::assert_eq;

use super::{Specialization, parse, print, read};
use crate::interpret::{self, Binding, Data, Options};
use crate::{Diagnostic, Kernel};

fn instantiate(text: &str) -> Result<Vec<Kernel>, Diagnostic> {
    parse(text, 0)?[0].instantiate(&Specialization::default())
}

/// The kernel that a kernel's text gives, which must print as the same text.
#[track_caller]
fn read_back(kernel: &Kernel) -> Kernel {
    let text = print(kernel);
    let again = read(&text).unwrap_or_else(|error| panic!("{error}\n{text}"));
    assert_eq!(print(&again), text);
    again
}

/// Runs dispatches in order, both as they are and as they read back, and gives one buffer.
#[track_caller]
pub(crate) fn run(kernels: &[Kernel], data: &Data, binding: u32) -> Vec<u32> {
    let (mut first, mut second) = (data.clone(), data.clone());
    for kernel in kernels {
        interpret::run(kernel, &mut first, &Options::default()).unwrap();
        interpret::run(&read_back(kernel), &mut second, &Options::default()).unwrap();
    }
    assert_eq!(first, second);
    first.words(&Binding::Storage(binding)).unwrap().to_vec()
}

/// Integer buffers on the first bindings, and `i32` uniforms.
pub(crate) fn data(buffers: &[&[i32]], uniforms: &[(&str, i32)]) -> Data {
    let mut data = Data::default();
    for (binding, words) in (0..).zip(buffers) {
        data.bind(Binding::Storage(binding), words.iter().map(|&word| word as u32));
    }
    for &(name, value) in uniforms {
        data.set(name, value);
    }
    data
}
