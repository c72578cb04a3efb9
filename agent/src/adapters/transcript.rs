//! What one process did with its cases. The rules here hold for every framework: nothing passes
//! unless the output says that it ran to its end, and the way the process ended agrees.

use std::collections::{HashMap, HashSet};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Instant;

use hipfarm_proto::{Attempt, Capture, Case, Outcome};

use super::measured::Measured;
use crate::processes;

pub struct Transcript {
    /// The indexes of the cases that have yet to begin, by name.
    awaited: HashMap<String, usize>,
    asked: HashSet<String>,
    split: bool,
    running: Option<usize>,
    ended: Vec<(usize, Attempt)>,
    /// Since the last case ended.
    output: Capture,
    measured: Measured,
    since: Instant,
    begun: Vec<usize>,
    /// The process ran a case that was not asked for, so its exit status may be about that.
    strangers: bool,
    /// What the framework said was wrong outside any case.
    pub complaint: String,
}

impl Transcript {
    pub fn new(cases: &[Case], split: bool) -> Transcript {
        Transcript {
            awaited: cases
                .iter()
                .enumerate()
                .filter(|_| split)
                .map(|(index, case)| (case.name.trim().into(), index))
                .collect(),
            asked: cases.iter().map(|case| case.name.trim().into()).collect(),
            split,
            running: (!split).then_some(0),
            ended: Vec::new(),
            output: Capture::default(),
            measured: Measured::default(),
            since: Instant::now(),
            begun: Vec::new(),
            strangers: false,
            complaint: String::new(),
        }
    }

    /// Takes all output, which is kept unless the reader splits it.
    pub fn raw(&mut self, output: &[u8]) {
        if !self.split {
            self.keep(output);
        }
    }

    /// Takes output from a reader that splits it.
    pub fn output(&mut self, output: &[u8]) {
        if self.split {
            self.keep(output);
        }
    }

    fn keep(&mut self, output: &[u8]) {
        self.output.push(output);
        self.measured.feed(output);
    }

    pub fn tail(&self) -> Vec<u8> {
        self.output.end()
    }

    /// The last line that is not blank, to explain an exit.
    pub fn last_line(&self) -> Option<String> {
        let tail = String::from_utf8_lossy(&self.tail()).into_owned();
        let line = tail.trim_end().rsplit(['\n', '\r']).next()?.trim();
        (!line.is_empty()).then(|| line[..line.floor_char_boundary(500)].to_owned())
    }

    /// The output says that a case has begun. Returns whether it is the one that now counts as running.
    pub fn begin(&mut self, name: &str) -> bool {
        // What begins inside a running case is a child process's, and what follows a failure will run again.
        if self.running.is_some() || self.is_spoilt() {
            return !self.split;
        }
        self.running = self.awaited.remove(name.trim());
        self.strangers |= self.split && !self.asked.contains(name.trim());
        self.begun.extend(self.running);
        self.running.is_some()
    }

    /// The cases that have begun since this was last asked.
    pub fn take_begun(&mut self) -> Vec<usize> {
        std::mem::take(&mut self.begun)
    }

    /// The output says how the running case ended.
    pub fn finish(&mut self, mut attempt: Attempt) {
        let Some(index) = self.running.take() else { return };
        if self.split {
            self.stamp(&mut attempt);
        }
        self.ended.push((index, attempt));
    }

    fn stamp(&mut self, attempt: &mut Attempt) {
        self.output.give_to(attempt);
        self.measured.give_to(attempt);
        attempt.duration_ns = std::mem::replace(&mut self.since, Instant::now()).elapsed().as_nanos() as u64;
    }

    /// A case has failed in a process that would go on to others.
    pub fn is_spoilt(&self) -> bool {
        self.split && self.ended.last().is_some_and(|(_, attempt)| attempt.outcome().is_failure())
    }

    /// The attempts, in the order in which the cases ran, and whether the cases without one need a
    /// process each. `accepted` says whether the status is one of success.
    pub fn close(mut self, status: ExitStatus, accepted: bool) -> (Vec<(usize, Attempt)>, bool) {
        let ending = format!("the process {}", processes::describe(status));
        let is_lone = self.awaited.len() + self.ended.len() + usize::from(self.running.is_some()) == 1;
        if is_lone && self.ended.is_empty() {
            self.running = Some(0);
        }
        if self.running.is_some() {
            let said = self.last_line().map(|line| format!("; it last said: {line}")).unwrap_or_default();
            self.finish(Attempt::new(Outcome::Crashed, format!("{ending} before the case had ended{said}")));
        } else if !self.is_spoilt() && !self.strangers && (status.signal().is_some() || !accepted) {
            let (true, Some((_, attempt))) = (is_lone, self.ended.last_mut()) else {
                return (Vec::new(), true);
            };
            match (status.signal(), attempt.outcome()) {
                (Some(_), Outcome::Failed | Outcome::Crashed) if !attempt.message.is_empty() => {
                    attempt.conclude(Outcome::Crashed, format!("{ending}\n{}", attempt.message));
                }
                (Some(_), _) => attempt.conclude(Outcome::Crashed, ending),
                (None, Outcome::Passed | Outcome::Skipped) => {
                    let message = format!("the case reported no failure, but {ending}\n{}", self.complaint);
                    attempt.conclude(Outcome::Failed, message.trim_end());
                }
                (None, _) => {}
            }
        }
        let unshareable = !self.awaited.is_empty() && !self.is_spoilt();
        let mut ended = std::mem::take(&mut self.ended);
        if let (false, Some((_, attempt))) = (self.split, ended.first_mut()) {
            self.stamp(attempt);
        }
        (ended, unshareable)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `script` has a word for each line: `+a` begins a case, `.` passes it and `!` fails it.
    fn close(script: &str, wait_status: i32) -> (Vec<(usize, Outcome)>, bool) {
        let cases = ["a", "b", "c"].map(|name| Case { name: name.into(), ..Case::default() });
        let mut transcript = Transcript::new(&cases, true);
        for word in script.split(' ') {
            match word {
                "." => transcript.finish(Attempt::new(Outcome::Passed, "")),
                "!" => transcript.finish(Attempt::new(Outcome::Failed, "")),
                begin => drop(transcript.begin(&begin[1..])),
            }
        }
        let (attempts, unshareable) = transcript.close(ExitStatus::from_raw(wait_status), wait_status == 0);
        (attempts.iter().map(|(index, attempt)| (*index, attempt.outcome())).collect(), unshareable)
    }

    #[test]
    fn an_exit_in_mid_case_is_that_case_s_crash() {
        assert_eq!(close("+b . +a", 0), (vec![(1, Outcome::Passed), (0, Outcome::Crashed)], false));
    }

    #[test]
    fn nothing_after_a_failure_counts() {
        assert_eq!(close("+a ! +b . +c", 9), (vec![(0, Outcome::Failed)], false));
    }

    #[test]
    fn a_bad_exit_that_no_case_explains_takes_back_the_passes() {
        assert_eq!(close("+a . +b . +c .", 1 << 8), (vec![], true));
    }

    #[test]
    fn a_case_that_never_began_is_not_passed() {
        assert_eq!(close("+a . +c .", 0), (vec![(0, Outcome::Passed), (2, Outcome::Passed)], true));
    }
}
