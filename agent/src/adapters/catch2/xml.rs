//! Reads the XML reporter's account of several cases, a tag at a time. Whatever the cases print
//! with `printf` lands between the tags, so the whole is no XML document.

use std::process::ExitStatus;
use std::sync::LazyLock;

use hipfarm_proto::{Attempt, Outcome};
use regex::bytes::Regex;

use super::ALL_SKIPPED;
use crate::adapters::hip_tests::Remarks;
use crate::adapters::lines::{Lines, append};
use crate::adapters::{Reader, Transcript};

/// A tag of the reporter's, which always ends its line.
static TAG: LazyLock<Regex> = LazyLock::new(|| {
    let names = "\\?xml|Catch|Catch2TestRun|Group|Randomness|TestCase|Section|Expression|Original|Expanded|Exception|Failure|\
                 FatalErrorCondition|Skip|Info|Warning|OverallResult|OverallResults|OverallResultsCases|StdOut|StdErr";
    Regex::new(&format!(r#"(?-u)<(/?)({names})((?: [\w-]+="[^"]*")*)([/?]?)>\s*$"#)).unwrap()
});

#[derive(Default)]
pub struct Xml {
    lines: Lines,
    state: State,
    /// Whether every case so far has skipped itself in Catch2's own way.
    all_skipped: Option<bool>,
}

/// About the case that is running.
#[derive(Default)]
struct State {
    outcome: Option<Outcome>,
    fatal: bool,
    message: String,
    /// Inside an element whose text is escaped.
    in_text: bool,
    /// Inside an element that says why the case failed or skipped.
    in_complaint: bool,
    remarks: Remarks,
}

fn unescape(text: &[u8]) -> String {
    let text = String::from_utf8_lossy(text);
    quick_xml::escape::unescape(&text).map_or_else(|_| text.to_string(), String::from)
}

fn attribute(attributes: &[u8], name: &str) -> String {
    let key = format!(" {name}=\"");
    let value = memchr::memmem::find(attributes, key.as_bytes()).map(|at| &attributes[at + key.len()..]);
    value.and_then(|rest| rest.split(|byte| *byte == b'"').next()).map(unescape).unwrap_or_default()
}

impl State {
    fn text(&mut self, text: &[u8], transcript: &mut Transcript) {
        let unescaped = self.in_text.then(|| unescape(text));
        let text = unescaped.as_ref().map_or(text, |text| text.as_bytes());
        self.remarks.read(text);
        transcript.output(text);
        if self.in_complaint {
            append(&mut self.message, text.trim_ascii_start());
        }
    }

    fn line(&mut self, line: &[u8], all_skipped: &mut Option<bool>, transcript: &mut Transcript) {
        let Some(tag) = line.trim_ascii_end().ends_with(b">").then(|| TAG.captures(line)).flatten() else {
            return self.text(line, transcript);
        };
        let before = &line[..tag.get_match().start()];
        if !before.trim_ascii().is_empty() {
            self.text(&[before.trim_ascii_end(), b"\n"].concat(), transcript);
        }
        let (opens, attributes, stays_open) =
            (tag[1].is_empty(), &tag[3], tag[1].is_empty() && tag[4].is_empty());
        match &tag[2] {
            b"TestCase" if opens => {
                *self = State::default();
                transcript.begin(&attribute(attributes, "name"));
            }
            b"TestCase" => {
                let State { outcome, fatal, message, remarks, .. } = std::mem::take(self);
                *all_skipped = Some(all_skipped.unwrap_or(true) && outcome == Some(Outcome::Skipped));
                let outcome = outcome.filter(|_| !fatal).unwrap_or(Outcome::Crashed);
                transcript.finish(
                    remarks
                        .apply(Attempt::new(outcome, if outcome == Outcome::Passed { "" } else { &message })),
                );
            }
            b"OverallResult" if opens => {
                let skipped = attribute(attributes, "skips").parse().is_ok_and(|skips: u32| skips > 0);
                self.outcome = Some(match attribute(attributes, "success").as_str() {
                    "true" if skipped => Outcome::Skipped,
                    "true" => Outcome::Passed,
                    _ => Outcome::Failed,
                });
            }
            name @ (b"Expression" | b"Exception" | b"Failure" | b"FatalErrorCondition" | b"Skip") => {
                self.fatal |= name == b"FatalErrorCondition";
                self.in_complaint = stays_open && attribute(attributes, "success") != "true";
                if self.in_complaint && name != b"Skip" {
                    let place = format!(
                        "{}:{}: FAILED:\n",
                        attribute(attributes, "filename"),
                        attribute(attributes, "line")
                    );
                    self.text(place.as_bytes(), transcript);
                }
                self.in_text = stays_open;
            }
            // The reporter gives a case's INFO only when a check fails.
            b"Info" => (self.in_text, self.in_complaint) = (stays_open, stays_open),
            b"Warning" | b"StdOut" | b"StdErr" => self.in_text = stays_open,
            _ => {}
        }
    }
}

impl Reader for Xml {
    fn splits_output(&self) -> bool {
        true
    }

    fn feed(&mut self, output: &[u8], transcript: &mut Transcript) {
        let Xml { lines, state, all_skipped } = self;
        lines.feed(output, |line| state.line(line, all_skipped, transcript));
        // Version 3 flushes a tag without the end of its line, which a crash would lose.
        if lines.unfinished().ends_with(b">") && TAG.is_match(lines.unfinished()) {
            lines.flush(|line| state.line(line, all_skipped, transcript));
        }
    }

    fn end(&mut self, _: ExitStatus, transcript: &mut Transcript) {
        let Xml { lines, state, all_skipped } = self;
        lines.flush(|line| state.line(line, all_skipped, transcript));
    }

    fn accepts(&self, status: ExitStatus) -> bool {
        status.success() || (status.code() == Some(ALL_SKIPPED) && self.all_skipped == Some(true))
    }
}
