//! What can go wrong in the runtime.

/// The result of a runtime call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a runtime call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No GL driver offers compute shaders.
    #[error("no GL driver: {0}")]
    NoDriver(String),
    /// The GPU was reset. Open a new device.
    #[error("the GL context was lost")]
    ContextLost,
    /// An array or a program was used after its device was dropped.
    #[error("the device has been dropped")]
    DeviceDropped,
    /// The device or the host could not allocate a buffer or a texture.
    #[error("out of memory")]
    OutOfMemory,
    /// The driver refused a shader, with this log.
    #[error("the driver refused the shader: {0}")]
    Link(String),
    /// The driver refused another call.
    #[error("the driver failed: {0}")]
    Driver(String),
    /// A request is beyond what the device allows.
    #[error("{0}")]
    Limit(String),
    /// Arguments don't suit the kernel, the array or each other.
    #[error("{0}")]
    Argument(String),
    /// The optimized kernel does not leave the results of the original, perhaps because of a race.
    #[error("the optimized kernel differs from the original: {0}")]
    Results(String),
    /// An earlier launch went wrong as it ran, so the arrays that it writes hold no valid results.
    /// An index was out of range, or the driver ended a loop early. The device stays usable.
    #[error(transparent)]
    Launch(crate::Error),
    /// The device does not leave the interpreter's results.
    #[error("the device disagrees with the interpreter: {0}")]
    Disagreement(String),
    /// The compiler refused the kernel.
    #[error(transparent)]
    Compile(#[from] crate::Error),
    /// A file could not be read or written.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl Error {
    /// Says which of a kernel's resources was refused.
    pub(super) fn about(self, name: &str) -> Self {
        match self {
            Self::Limit(cause) => Self::Limit(format!("`{name}`: {cause}")),
            Self::Argument(cause) => Self::Argument(format!("`{name}`: {cause}")),
            other => other,
        }
    }
}

impl From<Error> for crate::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Compile(error) | Error::Launch(error) => error,
            other => Self::new(other.to_string()),
        }
    }
}

/// Returns an [`Error::Argument`] with a formatted message.
macro_rules! refuse {
    ($($message:tt)*) => {
        return Err($crate::runtime::Error::Argument(format!($($message)*)))
    };
}
pub(super) use refuse;
