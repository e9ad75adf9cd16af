//! What a caller hands in: a source, the options and a saved schedule.

pub(crate) mod decode;
pub(crate) mod known;
mod memory_files;
mod options;
mod schedule;
mod source;

pub use memory_files::MemoryFiles;
pub use options::{Limit, Options, Rebinding};
pub use schedule::SavedSchedule;
pub(crate) use source::unreadable;
pub use source::{Language, Source};
