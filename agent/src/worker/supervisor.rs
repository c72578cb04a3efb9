//! Runs one process of a suite, reads its output as it comes, and leaves nothing of it alive.

use std::io::ErrorKind;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use hipfarm_proto::wire::worker_event::Event;
use hipfarm_proto::wire::{Done, Execute, Finished, Started, Stop};
use hipfarm_proto::{Attempt, Outcome, limits, text};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::net::unix::pipe;
use tokio::process::Child;

use super::{Link, MPS_FOLDER_VARIABLE, keeper};
use crate::adapters::{self, Launch, Reader, Suite, Transcript};
use crate::{processes, runtime};

/// Between SIGTERM, at which a framework says where it was, and SIGKILL.
const TERM_TIME: Duration = Duration::from_secs(1);
/// A kernel that outlives its process can break an MPS server. This lets short ones end, and lets the server
/// log a fault that the process failed of.
const DRAINING_TIME: Duration = Duration::from_millis(500);
/// For the agent to hear of a kill before the server does.
const WARNING_TIME: Duration = Duration::from_millis(20);
/// Hearing of orphans by signal would cost every quick case more than this costs a long one.
const REAPING_INTERVAL: Duration = Duration::from_millis(50);
const TAIL_INTERVAL: Duration = Duration::from_secs(1);
const BUFFER_BYTES: usize = 1 << 16;
/// The most that Linux lets a user make a pipe hold, by default.
const PIPE_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Supervisor {
    suite: Option<Suite>,
    buffer: Vec<u8>,
}

impl Supervisor {
    pub async fn execute(&mut self, link: &mut Link, job: Execute) -> Result<Done> {
        if let Some(checkout) = job.checkout {
            self.suite = Some(Suite::open(checkout)?);
            link.say(Event::Started(Started::default()));
        }
        let suite = self.suite.as_ref().context("no suite was given")?;
        let Launch { mut program, mut reader, cases } = adapters::launch(suite, &job.cases)?;
        let own_variables = program.environment.len();
        program.environment.push(("HIPFARM_ARTIFACTS".into(), Some(job.artifacts.clone())));
        let logs = Some(&job.loader_logs).filter(|logs| !logs.is_empty());
        program.environment.extend(logs.into_iter().flat_map(|logs| runtime::logging_to(logs)));
        let mps = Some(job.mps_folder.clone()).filter(|folder| !folder.is_empty());
        program.environment.extend(mps.is_some().then(|| (MPS_FOLDER_VARIABLE.into(), mps)));
        let mut transcript = Transcript::new(&job.cases[..cases], reader.splits_output());

        let (output, sender) = std::io::pipe()?;
        fcntl(&output, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let output = pipe::Receiver::from_owned_fd_unchecked(output.into())?;
        let mut command = suite.command(&program);
        let keeps_context =
            !job.mps_folder.is_empty() && keeper::preload(&mut command, job.mps_folder.as_ref());
        command.stdin(Stdio::null()).stdout(sender.try_clone()?).stderr(sender).process_group(0);
        let spawned = reader
            .check_start()
            .and_then(|()| adapters::spawn(&mut command).map_err(|error| error.to_string()));
        drop(command);
        program.environment.truncate(own_variables);
        let (mut segfaulted, mut has_leftovers) = (false, false);
        let (mut attempts, mut unshareable) = match spawned {
            Err(cause) => {
                let message = format!("can't start {}: {cause}", program.arguments[0]);
                (vec![(0, Attempt::new(Outcome::Failed, message))], false)
            }
            Ok(child) => {
                if let Some(id) = child.id().filter(|_| !job.mps_folder.is_empty()) {
                    link.say(Event::Client(id));
                }
                self.buffer.resize(BUFFER_BYTES, 0);
                let mut watch = Watch {
                    link,
                    reader: &mut *reader,
                    transcript: &mut transcript,
                    output,
                    buffer: &mut self.buffer,
                    is_client: !job.mps_folder.is_empty(),
                };
                let status = watch.until_exit(child).await?;
                has_leftovers =
                    job.keeps_leftovers && status.code().is_some() && processes::has_descendants();
                let left_behind = if has_leftovers { Vec::new() } else { processes::end_descendants() };
                watch.read_the_rest(has_leftovers);
                segfaulted = status.signal() == Some(Signal::SIGSEGV as i32);
                reader.end(status, &mut transcript);
                let (mut attempts, unshareable) = transcript.close(status, reader.accepts(status));
                if let Some((_, last)) = attempts.last_mut() {
                    let count = || text::plural(left_behind.len(), "leftover program");
                    last.notes.extend(
                        (!left_behind.is_empty())
                            .then(|| format!("ended {}: {}", count(), left_behind.join(", "))),
                    );
                    last.notes.extend(
                        has_leftovers
                            .then(|| "what it left running is ended after its fixture's tests".into()),
                    );
                }
                (attempts, unshareable)
            }
        };
        let failed = attempts.last().is_some_and(|(_, attempt)| attempt.outcome().is_failure());
        // There is no telling which case of several left a file.
        if cases > 1 && std::fs::read_dir(&job.artifacts).is_ok_and(|mut files| files.next().is_some()) {
            if !failed {
                attempts.clear();
            }
            unshareable = true;
        }
        let libraries = logs.map(|logs| runtime::take_logged(logs)).unwrap_or_default();
        for (index, mut attempt) in attempts {
            attempt.libraries.clone_from(&libraries);
            let unproven = failed && !attempt.outcome().is_failure();
            if attempt.outcome().is_failure() {
                attempt.notes.extend(keeps_context.then(|| keeper::NOTE.into()));
                attempt.reproduce = suite.shell_command(&program);
                if attempt.reproduce.len() > limits::MESSAGE {
                    attempt.reproduce =
                        suite.shell_command(&adapters::launch(suite, &job.cases[index..=index])?.program);
                }
            }
            link.say_later(Event::Finished(Finished {
                index: index as u32,
                segfaulted: segfaulted && attempt.outcome() == Outcome::Crashed,
                attempt: Some(attempt),
                unproven,
            }));
        }
        Ok(Done { unshareable, has_leftovers })
    }
}

struct Watch<'a> {
    link: &'a mut Link,
    reader: &'a mut dyn Reader,
    transcript: &'a mut Transcript,
    output: pipe::Receiver,
    buffer: &'a mut [u8],
    /// Of an MPS server.
    is_client: bool,
}

impl Watch<'_> {
    async fn until_exit(&mut self, mut child: Child) -> Result<ExitStatus> {
        let group = Pid::from_raw(child.id().context("the process has no id")? as i32);
        let mut tails = tokio::time::interval_at((Instant::now() + TAIL_INTERVAL / 2).into(), TAIL_INTERVAL);
        let mut reapings =
            tokio::time::interval_at((Instant::now() + REAPING_INTERVAL).into(), REAPING_INTERVAL);
        let (mut open, mut kill_at, mut is_doomed, mut is_draining) = (true, None, false, false);
        loop {
            tokio::select! {
                status = child.wait() => return Ok(status?),
                _ = self.output.readable(), if open => match self.output.try_read(self.buffer) {
                    Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                    Ok(0) | Err(_) => open = false,
                    Ok(count) => {
                        self.feed(count);
                        if self.transcript.is_spoilt() && !std::mem::replace(&mut is_doomed, true) {
                            is_draining = self.is_client && killpg(group, Signal::SIGSTOP).is_ok();
                            kill_at = Some(Instant::now() + if is_draining { DRAINING_TIME } else { Duration::ZERO });
                        }
                        // A flood of output never has to wait, and must not starve the other branches.
                        tokio::task::coop::consume_budget().await;
                    }
                },
                _ = reapings.tick() => processes::reap_orphans(group),
                _ = tails.tick() => self.link.say(Event::Tail(self.transcript.tail())),
                _stop = self.link.request() => {
                    let _ = killpg(group, Signal::SIGTERM);
                    kill_at = kill_at.or(Some(Instant::now() + TERM_TIME));
                }
                () = async { tokio::time::sleep_until(kill_at.unwrap_or_else(Instant::now).into()).await }, if kill_at.is_some() => {
                    kill_at = std::mem::take(&mut is_draining).then(|| Instant::now() + WARNING_TIME);
                    match kill_at {
                        Some(_) => self.link.say(Event::Doomed(Stop {})),
                        None => drop((killpg(group, Signal::SIGKILL), child.start_kill())),
                    }
                }
            }
        }
    }

    /// Straight from the pipe, since tokio may not have heard yet that there is more.
    fn read_the_rest(mut self, has_writers: bool) {
        // A pipe holds no more than this, and a writer that lives on may never pause.
        let mut left = PIPE_BYTES;
        while let Ok(count @ 1..) =
            nix::unistd::read(self.output.as_fd(), &mut self.buffer[..left.min(BUFFER_BYTES)])
        {
            self.feed(count);
            left -= count;
        }
        if has_writers {
            tokio::spawn(attend_leftovers(self.output));
        }
    }

    fn feed(&mut self, count: usize) {
        self.transcript.raw(&self.buffer[..count]);
        self.reader.feed(&self.buffer[..count], self.transcript);
        for index in self.transcript.take_begun() {
            self.link.say(Event::Started(Started { index: index as u32, ..Started::default() }));
        }
    }
}

/// With no reader they would die of SIGPIPE, and a clean-up may wait for one to be reaped.
async fn attend_leftovers(mut output: pipe::Receiver) {
    tokio::spawn(async move { tokio::io::copy(&mut output, &mut tokio::io::sink()).await });
    loop {
        tokio::time::sleep(REAPING_INTERVAL).await;
        processes::reap_orphans(Pid::this());
    }
}
