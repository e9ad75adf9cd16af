//! The functions of `kerneline.h`. Their comments are copied into it.
//!
//! Options are the command's flags and a result is opaque, so both can grow without changing the ABI.

#![allow(unsafe_code)]

mod arguments;
mod outcome;

use std::ffi::{c_char, c_void, CString};
use std::path::Path;
use std::ptr::null;

use kerneline::flags::CompileFlags;
use kerneline::{Error, MemoryFiles, Output, Source};

use outcome::Outcome;

/// A file in memory.
#[repr(C)]
pub struct File {
    /// Its path, in UTF-8. It need not exist on the disk.
    pub name: *const c_char,
    /// Its contents, which need no NUL at their end.
    pub bytes: *const c_void,
    /// The number of bytes.
    pub size: usize,
}

/// Optimizes `source`, whose language is that of its name's extension or of `--from`.
///
/// `flags` are those of glsl-dump for the input, the optimization and the device, with one word in
/// each string: {"-O3", "--gpu", "mali", "-DRADIUS=2"}. `#include`, `import` and `--schedule` find
/// each of `files` as if it were on the disk, where they look too.
///
/// The result is never NULL, and must be given to kerneline_free. A NULL where data is needed, or
/// a name or flag that is not UTF-8, gives a result that has failed.
///
/// # Safety
/// Each pointer is NULL, or leads to a C string or to as many elements as are stated for it. None
/// of that data changes during the call.
#[no_mangle]
pub unsafe extern "C" fn kerneline_compile(
    source: *const File,
    flags: *const *const c_char,
    flag_count: usize,
    files: *const File,
    file_count: usize,
) -> *mut Outcome {
    let compile = || -> Result<Output, Error> {
        let (name, bytes) = arguments::file(&arguments::list(source, 1, "source")?[0], "source")?;
        let mut words = Vec::new();
        for (index, &word) in arguments::list(flags, flag_count, "flags")?.iter().enumerate() {
            words.push(arguments::text(word, &format!("flags[{index}]"))?);
        }
        let mut memory_files = MemoryFiles::default();
        for (index, file) in arguments::list(files, file_count, "files")?.iter().enumerate() {
            let (name, bytes) = arguments::file(file, &format!("files[{index}]"))?;
            memory_files.insert(name, bytes);
        }
        let flags = CompileFlags::parse(words)?;
        let source = Source::new(name, flags.language(Path::new(name))?, bytes);
        kerneline::compile(&source, &flags.options_with(memory_files)?)
    };
    Box::into_raw(Box::new(Outcome::of(compile)))
}

/// Whether the source was compiled. If not, the result's one message says why. False for NULL.
#[no_mangle]
pub extern "C" fn kerneline_succeeded(result: Option<&Outcome>) -> bool {
    result.is_some_and(|result| result.json.is_some())
}

/// The number of shaders: one for each dispatch. Only a .kir kernel gives more than one.
/// It is 0 after a failure, and for NULL.
#[no_mangle]
pub extern "C" fn kerneline_shader_count(result: Option<&Outcome>) -> usize {
    result.map_or(0, |result| result.shaders.len())
}

/// A shader's GLSL, or its WGSL with `--target wgsl`. NULL if there is none at `index`.
#[no_mangle]
pub extern "C" fn kerneline_shader(result: Option<&Outcome>, index: usize) -> *const c_char {
    lend(result.and_then(|result| result.shaders.get(index)))
}

/// How to bind and launch the shaders, as `glsl-dump --emit json` writes it. NULL after a failure.
#[no_mangle]
pub extern "C" fn kerneline_json(result: Option<&Outcome>) -> *const c_char {
    lend(result.and_then(|result| result.json.as_ref()))
}

/// The number of messages: the warnings of a success, or the error of a failure. It is 0 for NULL.
#[no_mangle]
pub extern "C" fn kerneline_message_count(result: Option<&Outcome>) -> usize {
    result.map_or(0, |result| result.messages.len())
}

/// A message for people, in lines that each end in a newline. NULL if there is none at `index`.
#[no_mangle]
pub extern "C" fn kerneline_message(result: Option<&Outcome>, index: usize) -> *const c_char {
    lend(result.and_then(|result| result.messages.get(index)).map(|message| &message.text))
}

/// A message for tools, as `glsl-dump --message-format json` writes it. NULL if there is none at `index`.
#[no_mangle]
pub extern "C" fn kerneline_message_json(result: Option<&Outcome>, index: usize) -> *const c_char {
    lend(result.and_then(|result| result.messages.get(index)).map(|message| &message.json))
}

/// Frees a result and all of its strings. NULL is ignored.
#[no_mangle]
pub extern "C" fn kerneline_free(result: Option<Box<Outcome>>) {
    drop(result);
}

/// The library's version, such as "1.2.3". The string is never freed.
#[no_mangle]
pub extern "C" fn kerneline_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

fn lend(text: Option<&CString>) -> *const c_char {
    text.map_or(null(), |text| text.as_ptr())
}
