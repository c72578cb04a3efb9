//! GoogleTest, which marks the start and end of each case on standard output.

use std::process::ExitStatus;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use hipfarm_proto::suite::Config;
use hipfarm_proto::wire::case::Launch as How;
use hipfarm_proto::wire::{Executable, Skip};
use hipfarm_proto::{Attempt, Case, Outcome};
use regex::bytes::Regex;
use serde::Deserialize;

use super::hip_tests::Remarks;
use super::lines::{Lines, append, plain};
use super::{Launch, Reader, Suite, Transcript, join_fitting};

#[derive(Deserialize)]
struct Listing {
    testsuites: Vec<Named>,
}

#[derive(Deserialize)]
struct Named {
    name: String,
    #[serde(default)]
    testsuite: Vec<Named>,
}

pub async fn list(suite: &Suite, config: &Config, path: &str) -> Result<Vec<Case>> {
    let is_shard = suite.checkout.environment.contains_key("GTEST_TOTAL_SHARDS")
        || std::env::var_os("GTEST_TOTAL_SHARDS").is_some();
    ensure!(!is_shard, "GTEST_TOTAL_SHARDS is set, but the farm shares out the cases itself");
    // A file, because a suite's own main may print anything.
    let file = tempfile::NamedTempFile::new()?;
    let to_file = format!("--gtest_output=json:{}", file.path().display());
    let expected = "a GoogleTest executable to list its cases";
    let answer =
        suite.ask(&suite.executable(path, &["--gtest_list_tests", &to_file])).await?.succeeded(expected)?;
    let written = String::from_utf8_lossy(&std::fs::read(file.path())?).into_owned();
    let listing: Listing = serde_json::from_str(&written).map_err(|_| answer.unlike(expected))?;
    let names = listing
        .testsuites
        .iter()
        .flat_map(|class| class.testsuite.iter().map(move |it| format!("{}.{}", class.name, it.name)));
    let case = |name: String| {
        let disabled = name.split(['.', '/']).any(|part| part.starts_with("DISABLED_"));
        let skips = Vec::from_iter(
            disabled.then(|| Skip { reason: "its name says DISABLED_".into(), ..Skip::default() }),
        );
        Case {
            skips,
            launch: Some(How::GoogleTest(Executable { path: path.into() })),
            ..config.case(path, &name)
        }
    };
    Ok(names.map(case).collect())
}

pub fn launch(suite: &Suite, path: &str, cases: &[Case]) -> Launch {
    // A typed suite's name may hold the filter's own signs, and those can't be escaped.
    let (names, count) = join_fitting(cases.iter().map(|case| case.name.replace([':', '-'], "?")), ":");
    let lone = (count == 1).then(|| cases[0].name.clone());
    let reader = Markers { lines: Lines::default(), state: State { lone, ..State::default() } };
    let mut program = suite.executable(path, &[&format!("--gtest_filter={names}")]);
    // Brief output has no markers. A version that lacks the option would refuse it.
    let is_brief = program.arguments.iter().any(|argument| argument.starts_with("--gtest_brief"))
        || suite.checkout.environment.contains_key("GTEST_BRIEF")
        || std::env::var_os("GTEST_BRIEF").is_some();
    program.farm_arguments.extend(is_brief.then(|| "--gtest_brief=0".into()));
    Launch { program, reader: Box::new(reader), cases: count }
}

/// A case's output need not end its line, so a marker can start anywhere.
static MARKER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)\[ (RUN     |      OK| FAILED | SKIPPED) \] (.*)").unwrap());
static COMPLAINT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r": (Failure|Skipped)\s*$").unwrap());

struct Markers {
    lines: Lines,
    state: State,
}

#[derive(Default)]
struct State {
    /// The name of the case, if there is only one.
    lone: Option<String>,
    running: Option<String>,
    message: String,
    is_complaining: bool,
    remarks: Remarks,
}

impl State {
    fn line(&mut self, line: &[u8], transcript: &mut Transcript) {
        transcript.output(line);
        let line = &*plain(line);
        self.remarks.read(line);
        let Some(marker) = MARKER.captures(line) else {
            self.is_complaining &= !line.starts_with(b"[----------]") && !line.starts_with(b"[==========]");
            self.is_complaining |= COMPLAINT.is_match(line);
            if self.is_complaining {
                append(&mut self.message, line);
            }
            return;
        };
        let name = String::from_utf8_lossy(marker[2].trim_ascii());
        let outcome = match marker[1].trim_ascii() {
            b"OK" => Outcome::Passed,
            b"FAILED" => Outcome::Failed,
            b"SKIPPED" => Outcome::Skipped,
            _ => {
                if self.lone.as_ref().is_none_or(|lone| *lone == name) && transcript.begin(&name) {
                    self.running = Some(name.into());
                }
                return;
            }
        };
        // The time or the parameter follows the name.
        let names_it = |rest: &str| rest.is_empty() || rest.starts_with(" (") || rest.starts_with(", where ");
        if self.running.take_if(|running| name.strip_prefix(running.as_str()).is_some_and(names_it)).is_some()
        {
            self.is_complaining = false;
            // A complaint in a case that does not fail is its class's set-up's, and explains the exit status.
            let keeps_message = outcome != Outcome::Failed && self.lone.is_some();
            let message =
                if keeps_message { self.message.clone() } else { std::mem::take(&mut self.message) };
            let attempt =
                Attempt::new(outcome, if outcome == Outcome::Passed { String::new() } else { message });
            transcript.finish(std::mem::take(&mut self.remarks).apply(attempt));
        }
    }
}

impl Reader for Markers {
    fn splits_output(&self) -> bool {
        self.state.lone.is_none()
    }

    fn feed(&mut self, output: &[u8], transcript: &mut Transcript) {
        self.lines.feed(output, |line| self.state.line(line, transcript));
    }

    fn end(&mut self, status: ExitStatus, transcript: &mut Transcript) {
        self.lines.flush(|line| self.state.line(line, transcript));
        // A global environment that skips or fails keeps the case from starting.
        let State { lone, running, message, .. } = &self.state;
        if lone.is_some() && running.is_none() && !message.is_empty() && status.code().is_some() {
            transcript.finish(Attempt::new(
                if status.success() { Outcome::Skipped } else { Outcome::Failed },
                message,
            ));
            transcript.complaint.clone_from(message);
        }
    }
}
