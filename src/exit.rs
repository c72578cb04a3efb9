//! Exit statuses, and the errors that lead to them.

use hipfarm_proto::{Conclusion, Invalid, text};

pub const HELP: &str = "Exit status:
  0  The run passed
  1  A case failed, crashed, timed out or was flaky
  2  Wrong usage or a bad input file
  3  No answer: no device, nothing selected, nothing passed, deadline, cancelled, farm unreachable";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Passed = 0,
    Failed = 1,
    Usage = 2,
    NoAnswer = 3,
}

impl From<Option<Conclusion>> for Exit {
    fn from(conclusion: Option<Conclusion>) -> Exit {
        match conclusion {
            Some(Conclusion::Passed) => Exit::Passed,
            Some(Conclusion::Failed) => Exit::Failed,
            Some(Conclusion::Incomplete) | None => Exit::NoAnswer,
        }
    }
}

/// Whether the error is only that the output's reader has stopped, as `head` does.
pub fn is_unread(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|error: &std::io::Error| error.kind() == std::io::ErrorKind::BrokenPipe)
}

/// Any error converts to one, and means that there is no answer unless it is marked otherwise.
#[derive(Debug)]
pub struct Failure {
    pub exit: Exit,
    cause: anyhow::Error,
}

impl Failure {
    pub fn usage(cause: impl Into<anyhow::Error>) -> Failure {
        Failure { exit: Exit::Usage, cause: cause.into() }
    }

    pub fn print(self) -> Exit {
        if !is_unread(&self.cause) {
            eprintln!("error: {}", text::printable(&format!("{:#}", self.cause)));
        }
        self.exit
    }
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(cause: E) -> Failure {
        let cause = cause.into();
        let is_invalid = cause.is::<Invalid>()
            || matches!(cause.downcast_ref(), Some(hipfarm_coordinator::Error::Invalid(_)));
        Failure { exit: if is_invalid { Exit::Usage } else { Exit::NoAnswer }, cause }
    }
}
