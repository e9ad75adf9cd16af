//! Runs the compiler so that nothing unwinds into C, and keeps what it gives as C strings.

use std::any::Any;
use std::ffi::CString;
use std::panic::{catch_unwind, UnwindSafe};

use kerneline::{Error, Output};

/// For the work around the compiler, which has a stack of its own. An engine's threads may have tiny ones.
const STACK_BYTES: usize = 16 << 20;

/// The shaders, the JSON and the messages of one compilation.
#[derive(Default)]
pub struct Outcome {
    pub(crate) shaders: Vec<CString>,
    /// `None` after a failure.
    pub(crate) json: Option<CString>,
    pub(crate) messages: Vec<Message>,
}

pub(crate) struct Message {
    pub text: CString,
    pub json: CString,
}

impl Outcome {
    /// All strings are made here, so that reading and freeing them can't panic and needs no stack.
    pub(crate) fn of(compile: impl FnOnce() -> Result<Output, Error> + UnwindSafe) -> Self {
        let work = || compile().map_or_else(Self::failure, Self::success);
        catch_unwind(|| stacker::grow(STACK_BYTES, work)).unwrap_or_else(|panic| {
            Self::failure(Error::new(format!("internal error: {}", cause(&*panic))))
        })
    }

    fn success(output: Output) -> Self {
        Self {
            shaders: output.files().iter().map(|shader| c_string(shader.text())).collect(),
            json: Some(c_string(&output.to_json())),
            messages: output.warnings.iter().map(Message::of).collect(),
        }
    }

    fn failure(error: Error) -> Self {
        Self { messages: vec![Message::of(error.message())], ..Self::default() }
    }
}

impl Message {
    fn of(message: &kerneline::Message) -> Self {
        Self { text: c_string(&message.render(false)), json: c_string(&message.to_json()) }
    }
}

fn cause(panic: &(dyn Any + Send)) -> &str {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    formatted.or_else(|| panic.downcast_ref().copied()).unwrap_or("a panic")
}

/// A comment that is copied from the source may hold a NUL, which would cut the shader short.
fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).expect("no NUL is left")
}
