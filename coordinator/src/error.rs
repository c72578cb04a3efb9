use hipfarm_proto::Invalid;

/// Sorted by what the caller does next.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Correct the request.
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("there is no {0}")]
    NotFound(String),
    /// The request is sound, but clashes with what is stored.
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    TooLarge(String),
    /// Present a valid token.
    #[error("{0}")]
    Unauthenticated(&'static str),
    /// Present a token with another role.
    #[error("{0}")]
    Forbidden(String),
    /// Try again later.
    #[error("{0}")]
    Unavailable(String),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        Error::Unavailable(format!("database: {error}"))
    }
}

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        Error::Unavailable(format!("blob store: {error}"))
    }
}

impl Error {
    /// For stored data that no version of the farm writes.
    pub(crate) fn corrupt(cause: impl std::fmt::Display) -> Error {
        Error::Unavailable(format!("unreadable stored data: {cause}"))
    }
}
