//! What a property says when it fails.

use std::cell::Cell;
use std::fmt;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

/// A breach of a property.
#[derive(Clone, PartialEq, Eq)]
pub struct Finding {
    /// What failed, in words that don't depend on the kernel. Shrinking keeps it the same.
    pub kind: String,
    /// What happened, with any text that was made on the way.
    pub details: String,
}

thread_local! {
    /// `Some` while this thread's panics are caught, and then the last one.
    static CAUGHT: Cell<Option<Finding>> = const { Cell::new(None) };
}

impl Finding {
    /// A finding of a kind.
    pub fn new(kind: impl fmt::Display, details: impl fmt::Display) -> Self {
        Self { kind: kind.to_string(), details: details.to_string() }
    }

    /// Runs a check, and makes a finding of its panic, which is not printed.
    ///
    /// # Errors
    /// The check fails or panics.
    pub fn catch<T>(check: impl FnOnce() -> Result<T, Self>) -> Result<T, Self> {
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let usual = panic::take_hook();
            panic::set_hook(Box::new(move |panic| match (CAUGHT.take(), panic.location()) {
                (Some(_), Some(place)) => {
                    let message = panic.payload_as_str().unwrap_or_default();
                    CAUGHT.set(Some(Self::new(format_args!("a panic at {place}"), message)));
                }
                _ => usual(panic),
            }));
        });
        let outer = CAUGHT.replace(Some(Self::new("", "")));
        let outcome = panic::catch_unwind(AssertUnwindSafe(check));
        let caught = CAUGHT.replace(outer);
        outcome.unwrap_or_else(|_| Err(caught.unwrap_or_else(|| Self::new("a panic", ""))))
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.kind, self.details)
    }
}

/// As [`fmt::Display`], so that `unwrap` shows kernels line by line.
impl fmt::Debug for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
