//! Turns the caller's pointers into references. `what` names the argument in an error.
//!
//! Each pointer must be null or valid for the lifetime of what is returned, as `kerneline.h` demands.

use std::ffi::{c_char, CStr};

use kerneline::Error;

use crate::File;

/// The elements of an array, which may be null if it has none.
pub unsafe fn list<'a, T>(first: *const T, count: usize, what: &str) -> Result<&'a [T], Error> {
    if count == 0 {
        Ok(&[])
    } else if first.is_null() {
        Err(null(what))
    } else if std::alloc::Layout::array::<T>(count).is_err() {
        // Other C libraries take a length of -1 to mean that a NUL ends the data.
        Err(Error::new(format!("the length of `{what}` is negative, or too large")))
    } else {
        Ok(std::slice::from_raw_parts(first, count))
    }
}

pub unsafe fn text<'a>(text: *const c_char, what: &str) -> Result<&'a str, Error> {
    if text.is_null() {
        return Err(null(what));
    }
    CStr::from_ptr(text).to_str().map_err(|_| Error::new(format!("`{what}` is not UTF-8")))
}

/// A file's name and contents.
pub unsafe fn file<'a>(file: &'a File, what: &str) -> Result<(&'a str, &'a [u8]), Error> {
    let name = text(file.name, &format!("{what}.name"))?;
    Ok((name, list(file.bytes.cast(), file.size, &format!("{what}.bytes"))?))
}

fn null(what: &str) -> Error {
    Error::new(format!("`{what}` is NULL"))
}
