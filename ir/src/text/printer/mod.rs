//! Prints any kernel as text that reads back with the same instructions in the same order.

mod body;
mod declare;
mod expr;
mod inlining;
mod literal;
mod names;

use crate::Kernel;
use inlining::Inlining;
use names::Names;

/// The text of a kernel, which must pass [`verify`](crate::verify).
///
/// [`read`](super::read) gives an equivalent kernel for it, which prints as the same text.
pub fn print(kernel: &Kernel) -> String {
    let inlining = Inlining::new(kernel);
    let mut printer =
        Printer { kernel, names: Names::default(), inlining, out: String::new(), indent: 0 };
    printer.whole();
    printer.out
}

struct Printer<'k> {
    kernel: &'k Kernel,
    inlining: Inlining,
    names: Names,
    out: String,
    indent: usize,
}

impl Printer<'_> {
    fn line(&mut self, text: &str) {
        if !text.is_empty() {
            self.out.extend(std::iter::repeat_n("    ", self.indent));
        }
        self.out.push_str(text);
        self.out.push('\n');
    }
}

fn commas(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}
