//! How a case comes to stop early.

use std::panic::Location;

use crate::{Call, Gpu, Status};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    /// A check failed. The text starts with its source line.
    Failed(String),
    Skipped(String),
}

pub type Checked<T = ()> = Result<T, Stop>;

impl Stop {
    pub fn failed_at(line: &Location<'_>, what: impl std::fmt::Display) -> Stop {
        // Cases are compiled by absolute path, whose start means nothing to a reader.
        let file = &line.file()[line.file().rfind("agent/").unwrap_or(0)..];
        Stop::Failed(format!("{file}:{}: {what}", line.line()))
    }

    #[track_caller]
    pub fn failed(what: impl std::fmt::Display) -> Stop {
        Stop::failed_at(Location::caller(), what)
    }
}

/// A call that has been made, and whose status is still to be judged.
#[must_use]
pub struct Called<'gpu> {
    pub(crate) gpu: &'gpu Gpu,
    pub(crate) call: Call,
    pub(crate) status: Status,
}

impl Called<'_> {
    #[track_caller]
    #[inline]
    pub fn succeeds(self) -> Checked {
        self.gives(Status::SUCCESS)
    }

    #[track_caller]
    #[inline]
    pub fn gives(self, expected: Status) -> Checked {
        self.gives_at(expected, Location::caller())
    }

    #[inline]
    pub(crate) fn gives_at(self, expected: Status, line: &Location<'_>) -> Checked {
        if self.status != expected {
            return Err(self.mismatch(expected, line));
        }
        if expected != Status::SUCCESS {
            // An error that was asked for must not fail the last-error check at the end.
            self.gpu.forget_last_error();
        }
        Ok(())
    }

    #[cold]
    fn mismatch(self, expected: Status, line: &Location<'_>) -> Stop {
        let Called { gpu, call, status } = self;
        match gpu.excuse_for_lacking(call) {
            Some(reason) if status == Status::MISSING => Stop::Skipped(reason),
            _ => Stop::failed_at(line, format!("{} returned {status}, expected {expected}", call.name())),
        }
    }
}
