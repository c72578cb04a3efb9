//! Programs that are judged by their exit status, and for CTest also by their output.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use hipfarm_proto::suite::{CommandCase, Config};
use hipfarm_proto::wire::Command;
use hipfarm_proto::wire::case::Launch as How;
use hipfarm_proto::{Attempt, Case, Outcome};

use super::patterns::Search;
use super::{Launch, Program, Reader, Suite, Transcript};

/// Automake's convention.
const SKIP_STATUS: i32 = 77;

pub fn list(config: &Config) -> Vec<Case> {
    let listed = |given: &CommandCase| {
        let mut case = config.case(given.group.as_ref().unwrap_or(&config.name), &given.name);
        case.configure(given.kind, given.timeout, given.isolation, given.devices);
        let command = Command {
            arguments: given.run.clone(),
            environment: given.env.iter().map(|(name, value)| format!("{name}=define:{value}")).collect(),
            skip_status: Some(SKIP_STATUS),
            ..Command::default()
        };
        Case { tags: given.tags.clone(), launch: Some(How::Command(command.into())), ..case }
    };
    config.cases.iter().map(listed).collect()
}

/// Works out the values that `NAME=OPERATION:VALUE` changes lead to.
fn environment(suite: &Suite, changes: &[String]) -> Result<Vec<(String, Option<String>)>> {
    let (mut values, mut defined) = (HashMap::<&str, Option<String>>::new(), HashMap::<&str, String>::new());
    for change in changes {
        let Some((name, (operation, value))) =
            change.split_once('=').and_then(|(name, it)| Some((name, it.split_once(':')?)))
        else {
            bail!("{change:?} is not NAME=OPERATION:VALUE");
        };
        let original = defined
            .get(name)
            .or(suite.checkout.environment.get(name))
            .cloned()
            .or_else(|| std::env::var(name).ok());
        let old = values.remove(name).unwrap_or(original.clone()).unwrap_or_default();
        let join = |parts: [&str; 2], separator| {
            Some(parts.into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>().join(separator))
        };
        let new = match operation {
            "define" => Some(defined.entry(name).insert_entry(value.into()).get().clone()),
            "set" => Some(value.into()),
            "unset" => None,
            "reset" => original,
            "string_append" => join([&old, value], ""),
            "string_prepend" => join([value, &old], ""),
            "path_list_append" => join([&old, value], ":"),
            "path_list_prepend" => join([value, &old], ":"),
            "cmake_list_append" => join([&old, value], ";"),
            "cmake_list_prepend" => join([value, &old], ";"),
            _ => bail!("{change:?} has an unknown operation"),
        };
        values.insert(name, new);
    }
    Ok(values.into_iter().map(|(name, value)| (name.into(), value)).collect())
}

pub fn launch(suite: &Suite, command: &Command) -> Result<Launch> {
    let program = Program {
        arguments: if command.arguments.is_empty() {
            vec!["its executable".into()]
        } else {
            command.arguments.clone()
        },
        farm_arguments: Vec::new(),
        directory: command.directory.clone(),
        environment: environment(suite, &command.environment)?,
    };
    let directory = suite.folder.join(suite.expand(&command.directory));
    let reader = Rules {
        is_built: !command.arguments.is_empty(),
        required_files: command
            .required_files
            .iter()
            .map(|file| directory.join(suite.expand(file)))
            .collect(),
        directory,
        skip_status: command.skip_status,
        will_fail: command.will_fail,
        pass: Search::new(&command.pass_patterns)?,
        fail: Search::new(&command.fail_patterns)?,
        skip: Search::new(&command.skip_patterns)?,
        countdown: Search::new(&command.countdown_patterns)?,
        countdown_time: Duration::from_millis(command.countdown_ms),
        countdown_start: None,
    };
    Ok(Launch { program, reader: Box::new(reader), cases: 1 })
}

struct Rules {
    is_built: bool,
    required_files: Vec<PathBuf>,
    directory: PathBuf,
    skip_status: Option<i32>,
    will_fail: bool,
    pass: Search,
    fail: Search,
    skip: Search,
    countdown: Search,
    countdown_time: Duration,
    countdown_start: Option<Instant>,
}

impl Rules {
    /// CTest's rules, except that a failure outranks a skip pattern.
    fn judge(&self, status: i32, last_line: Option<String>) -> Attempt {
        let said = last_line.as_ref().map(|line| format!(": {line}")).unwrap_or_default();
        if self.skip_status == Some(status) {
            return Attempt::new(Outcome::Skipped, last_line.unwrap_or(format!("exit status {status}")));
        }
        let forbidden =
            self.fail.found().map(|pattern| format!("the output matches the failure pattern {pattern:?}"));
        let bad_status = (status != 0 && self.pass.is_empty()).then(|| format!("exit status {status}{said}"));
        let plain_failure = forbidden.or(bad_status);
        if let Some(pattern) = self.skip.found().filter(|_| plain_failure.is_none() || self.will_fail) {
            return Attempt::new(
                Outcome::Skipped,
                format!("the output matches the skip pattern {pattern:?}"),
            );
        }
        let unproven = (!self.pass.is_empty() && self.pass.found().is_none())
            .then(|| format!("the output matches no pass pattern{said}"));
        match (plain_failure.or(unproven), self.will_fail) {
            (Some(failure), false) => Attempt::new(Outcome::Failed, failure),
            (None, true) => Attempt::new(Outcome::Failed, "it succeeded, and WILL_FAIL is set"),
            (Some(_), true) | (None, false) => Attempt::new(Outcome::Passed, ""),
        }
    }
}

impl Reader for Rules {
    fn check_start(&self) -> Result<(), String> {
        match self.required_files.iter().find(|file| !file.exists()) {
            _ if !self.is_built => Err("CTest can't find it; was it built?".into()),
            _ if !self.directory.is_dir() => {
                Err(format!("its working directory {} is missing", self.directory.display()))
            }
            Some(missing) => Err(format!("the required file {} is missing", missing.display())),
            None => Ok(()),
        }
    }

    fn feed(&mut self, output: &[u8], _: &mut Transcript) {
        [&mut self.pass, &mut self.fail, &mut self.skip].into_iter().for_each(|search| search.feed(output));
        if self.countdown_start.is_none() {
            self.countdown.feed(output);
            self.countdown_start = self.countdown.found().map(|_| Instant::now());
        }
    }

    fn end(&mut self, status: ExitStatus, transcript: &mut Transcript) {
        [&mut self.pass, &mut self.fail, &mut self.skip].into_iter().for_each(Search::finish);
        if self.countdown_start.is_some_and(|start| start.elapsed() > self.countdown_time) {
            transcript.finish(Attempt::new(Outcome::TimedOut, "it ran past its TIMEOUT_AFTER_MATCH"));
        } else if let Some(code) = status.code() {
            transcript.finish(self.judge(code, transcript.last_line()));
        }
    }

    fn accepts(&self, _: ExitStatus) -> bool {
        true
    }
}
