//! Reads the console reporter's account of one case. The summary at its end is the proof that the
//! case ran.

use std::process::ExitStatus;

use hipfarm_proto::{Attempt, Outcome};

use super::ALL_SKIPPED;
use super::benchmarks::Table;
use crate::adapters::hip_tests::Remarks;
use crate::adapters::lines::{Lines, append, plain};
use crate::adapters::{Reader, Transcript};

#[derive(Default)]
pub struct Console {
    lines: Lines,
    state: State,
    skipped: bool,
}

#[derive(Default)]
struct State {
    place: Place,
    /// The sections named in the last heading.
    sections: Vec<String>,
    failures: String,
    skips: String,
    summary: Option<String>,
    remarks: Remarks,
    benchmarks: Table,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Place {
    #[default]
    Elsewhere,
    /// Between the two rules of dashes around the names of the case and its sections.
    Heading,
    Failure,
    Skip,
    /// Just after the rule of equals signs.
    Summary,
}

impl State {
    fn line(&mut self, line: &[u8]) {
        let line = &*plain(line);
        self.remarks.read(line);
        let text = line.trim_ascii_end();
        if let Some((name, unit, mean)) = self.benchmarks.read(text, &self.sections) {
            self.remarks.measure(&name, &unit, mean);
        }
        let is_rule = |of: u8| text.ends_with(&[of; 40]);
        self.place = match self.place {
            _ if is_rule(b'=') => Place::Summary,
            Place::Heading if is_rule(b'-') => Place::Elsewhere,
            _ if is_rule(b'-') => {
                self.sections.clear();
                Place::Heading
            }
            _ if text.ends_with(b": FAILED:") => {
                let path = if self.sections.is_empty() {
                    String::new()
                } else {
                    format!("[{}] ", self.sections.join(" / "))
                };
                append(&mut self.failures, &[path.as_bytes(), text].concat());
                Place::Failure
            }
            _ if text.ends_with(b": SKIPPED:") => Place::Skip,
            Place::Summary
                if [&b"All tests passed ("[..], b"test cases:", b"No tests ran"]
                    .iter()
                    .any(|it| text.starts_with(it)) =>
            {
                self.summary = Some(String::from_utf8_lossy(text).into());
                Place::Elsewhere
            }
            Place::Heading if !text.is_empty() && self.sections.len() < 16 => {
                self.sections.extend(
                    text.strip_prefix(b"  ").map(|name| String::from_utf8_lossy(name.trim_ascii()).into()),
                );
                Place::Heading
            }
            Place::Failure if !text.is_empty() => {
                append(&mut self.failures, text);
                Place::Failure
            }
            Place::Skip if !text.is_empty() => {
                append(&mut self.skips, text.strip_prefix(b"  ").unwrap_or_default());
                Place::Skip
            }
            Place::Elsewhere | Place::Heading | Place::Failure | Place::Skip | Place::Summary => {
                Place::Elsewhere
            }
        };
    }

    fn attempt(self) -> Option<Attempt> {
        let summary = self.summary?.split_whitespace().collect::<Vec<_>>().join(" ");
        let attempt = match summary
            .strip_prefix("test cases: 1 | ")
            .map(|rest| rest.replace("0 passed | ", ""))
            .as_deref()
        {
            None if summary.ends_with(" in 1 test case)") => Attempt::new(Outcome::Passed, ""),
            Some("1 passed" | "1 failed as expected") => Attempt::new(Outcome::Passed, ""),
            Some("1 skipped") => Attempt::new(Outcome::Skipped, self.skips),
            Some(_) => {
                Attempt::new(Outcome::Failed, if self.failures.is_empty() { summary } else { self.failures })
            }
            None => Attempt::new(
                Outcome::Failed,
                format!("the executable did not run exactly this case: {summary}"),
            ),
        };
        Some(self.remarks.apply(attempt))
    }
}

impl Reader for Console {
    fn feed(&mut self, output: &[u8], _: &mut Transcript) {
        self.lines.feed(output, |line| self.state.line(line));
    }

    fn end(&mut self, status: ExitStatus, transcript: &mut Transcript) {
        self.lines.flush(|line| self.state.line(line));
        // hip-tests' main answers for a case on its disabled list without starting Catch2.
        if status.success()
            && self.state.summary.is_none()
            && transcript.tail().trim_ascii() == Remarks::SKIP_MARKER
        {
            return transcript
                .finish(Attempt::new(Outcome::Skipped, "on the executable's own list of disabled cases"));
        }
        self.skipped = self.state.summary.as_ref().is_some_and(|summary| summary.ends_with("skipped"));
        std::mem::take(&mut self.state).attempt().into_iter().for_each(|attempt| transcript.finish(attempt));
    }

    fn accepts(&self, status: ExitStatus) -> bool {
        status.success() || (status.code() == Some(ALL_SKIPPED) && self.skipped)
    }
}
