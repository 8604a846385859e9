//! Errors, each kind defined by what the caller does next.

use std::fmt::Display;

use crate::request_failure::in_words;
use crate::secrets::redact;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// The command or an option is wrong. Nothing was done.
    #[error("{0}")]
    Usage(String),
    /// Storage failed. Nothing is recorded, and the same work is tried again later.
    #[error("{0}")]
    Retry(String),
    /// The stream cannot go on until someone acts.
    #[error("{0}")]
    Stop(String),
    /// The file is at fault. It is recorded, it gives no rows, and the stream goes on.
    #[error("{0}")]
    Quarantine(String),
    /// The file is not there to read. It is recorded, and loads if it comes back.
    #[error("{0}")]
    Missing(String),
    /// The file is still being written. It is not recorded, and is tried again later.
    #[error("{0}")]
    PutOff(String),
    /// Storage works, but will not delete this one file. It stays, and the others are deleted.
    #[error("{0}")]
    Undeletable(String),
    /// Whoever takes the rows wants no more, as a sink may of a file. The taker knows why, so this
    /// only passes through whatever gives them.
    #[error("its reading was interrupted")]
    Interrupted,
}

impl Error {
    /// A storage failure, with its causes and without secrets.
    pub fn retry(error: &dyn std::error::Error) -> Self {
        let mut text = error.to_string();
        for cause in std::iter::successors(error.source(), |cause| cause.source()) {
            let cause = cause.to_string();
            if !text.contains(&cause) {
                text = format!("{text}: {cause}");
            }
        }
        Self::Retry(redact(&in_words(&text)))
    }

    /// Whether trying again is of no use until someone has acted.
    pub fn needs_someone(&self) -> bool {
        matches!(self, Self::Stop(_) | Self::Usage(_))
    }

    pub fn quarantine(cause: impl Display) -> Self {
        Self::Quarantine(cause.to_string())
    }

    pub fn stop(cause: impl Display) -> Self {
        Self::Stop(cause.to_string())
    }
}

/// For the errors of a library that only one crate knows.
pub trait OrRetry<T> {
    /// Takes a failure for one of storage, so that the same work is tried again later.
    fn or_retry(self) -> Result<T>;
}

impl<T, E: std::error::Error> OrRetry<T> for Result<T, E> {
    fn or_retry(self) -> Result<T> {
        self.map_err(|error| Error::retry(&error))
    }
}

/// Lets `?` take these errors for failures of storage. Format readers do not rely on it: what fails
/// there is the file's fault, and they say so themselves.
macro_rules! retried {
    ($source:ty) => {
        impl From<$source> for Error {
            fn from(error: $source) -> Self {
                Self::retry(&error)
            }
        }
    };
}

retried!(std::io::Error);
retried!(serde_json::Error);
#[cfg(feature = "arrow")]
retried!(arrow::error::ArrowError);
#[cfg(feature = "arrow")]
retried!(parquet::errors::ParquetError);
#[cfg(feature = "object_store")]
retried!(object_store::Error);
#[cfg(feature = "object_store")]
retried!(tokio::task::JoinError);
