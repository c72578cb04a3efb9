//! The agent's end of a worker.

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::{SinkExt, StreamExt};
use hipfarm_proto::suite::CANARY_SUITE;
use hipfarm_proto::wire::worker_event::Event;
use hipfarm_proto::wire::worker_request::Request;
use hipfarm_proto::wire::{Execute, Finished, WorkerEvent, WorkerRequest};
use hipfarm_proto::{Attempt, Capture, Case, Device, Outcome};
use nix::unistd::Pid;
use prost::Message;
use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use tokio_util::codec::{Framed, LengthDelimitedCodec};

use crate::account::{self, Account};
use crate::processes::{self, KILL_TIME, Survivor};
use crate::workplace::Workplace;

/// How long a worker gets to end its own children, once its socket has closed.
const EXIT_TIME: Duration = Duration::from_secs(3);

/// Dropping it closes the socket, at which the worker ends its children and exits.
pub struct Worker {
    child: Child,
    socket: Framed<UnixStream, LengthDelimitedCodec>,
    /// Its standard output and error, less what it has reported.
    output: File,
}

pub struct Remains {
    /// None if it would not die.
    pub status: Option<ExitStatus>,
    pub output: Capture,
    pub survivors: Vec<Survivor>,
}

impl Remains {
    pub fn describe(&self) -> String {
        self.status.map_or("could not be killed".into(), processes::describe)
    }
}

/// How a canary went wrong.
#[derive(Debug, thiserror::Error)]
pub enum Unsound {
    #[error("{0}")]
    Failed(String),
    #[error("its process died")]
    Died,
    #[error("it did not end in {0:?}")]
    Overdue(Duration),
}

/// What a run asks of its workers' environment. It is the user's, so it must never reach one of root's processes.
pub struct Overlay {
    pub environment: Vec<(OsString, OsString)>,
    /// Its own, since what it compiles with may be anything.
    pub kernel_cache: PathBuf,
}

impl Worker {
    /// `masks` choose its devices.
    pub fn spawn(
        place: &Workplace,
        masks: &[(OsString, OsString)],
        overlay: Option<&Overlay>,
    ) -> Result<Worker> {
        Worker::spawn_as(place.account.as_ref(), place, masks, overlay)
    }

    pub fn spawn_as(
        account: Option<&Account>,
        place: &Workplace,
        masks: &[(OsString, OsString)],
        overlay: Option<&Overlay>,
    ) -> Result<Worker> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        let (output, ids) =
            (super::output::create()?, Vec::from_iter(account.into_iter().flat_map(Account::ids)));
        // The running image, so that an upgrade on disk can't give the agent workers of another version.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("hipfarm").arg("worker").arg(overlay.map_or(&place.kernel_cache, |it| &it.kernel_cache));
        match overlay {
            Some(_) if account.is_some() => {
                let groups = Vec::from_iter(ids[2..].iter().copied().map(Into::into));
                // SAFETY: it makes four system calls, and allocates nothing.
                unsafe { command.pre_exec(move || Ok(account::become_user(ids[0], ids[1], &groups)?)) }
            }
            _ => command.args(ids.iter().map(u32::to_string)),
        };
        let environment =
            place.environment.iter().chain(overlay.into_iter().flat_map(|it| &it.environment)).chain(masks);
        command.env_clear().envs(environment.map(|(name, value)| (name, value)));
        command.stdin(OwnedFd::from(theirs)).stdout(output.try_clone()?).stderr(output.try_clone()?);
        let child = command.spawn().context("can't start a worker")?;
        drop(command);
        ours.set_nonblocking(true)?;
        let socket = Framed::new(UnixStream::from_std(ours)?, super::link::frames());
        Ok(Worker { child, socket, output })
    }

    /// A worker that can't be written to has died, which [`Self::event`] will show.
    pub async fn send(&mut self, request: Request) {
        let _ = self.socket.send(WorkerRequest { request: Some(request) }.encode_to_vec().as_slice()).await;
    }

    /// None once the worker has died.
    pub async fn event(&mut self) -> Option<Event> {
        WorkerEvent::decode(self.socket.next().await?.ok()?).ok()?.event
    }

    /// Its output from this byte on.
    pub fn printed_since(&self, start: u64) -> Vec<u8> {
        let mut bytes =
            vec![0; self.output.metadata().map_or(0, |it| it.len().saturating_sub(start)) as usize];
        let count = self.output.read_at(&mut bytes, start).unwrap_or(0);
        bytes.truncate(count);
        bytes
    }

    pub fn is_alive(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    pub fn kill(&mut self) {
        let _ = self.child.start_kill();
    }

    /// Makes sure that the worker and all that it started are gone.
    pub async fn end(self) -> Remains {
        let Worker { mut child, socket, output } = self;
        let session = child.id().map(|id| Pid::from_raw(id as i32));
        drop(socket);
        let mut status = tokio::time::timeout(EXIT_TIME, child.wait()).await;
        let deadline = Instant::now() + KILL_TIME;
        if status.is_err() {
            let _ = child.start_kill();
            status = tokio::time::timeout(KILL_TIME, child.wait()).await;
        }
        let status = status.ok().and_then(Result::ok);
        let survivors = match session {
            Some(session) => processes::end_session(session, deadline).await,
            None => Vec::new(),
        };
        Remains { status, output: super::output::take(&output), survivors }
    }

    /// Makes a request that has one answer.
    pub async fn ask(
        &mut self,
        request: Request,
        within: Duration,
    ) -> Result<Option<Event>, tokio::time::error::Elapsed> {
        self.send(request).await;
        tokio::time::timeout(within, self.event()).await
    }

    /// The attempt has passed, or was skipped because the canary can't be compiled.
    pub async fn run_canary(&mut self, device: &Device) -> Result<Attempt, Unsound> {
        match self.run_own(hipfarm_cases::catalogue(CANARY_SUITE), device).await {
            Ok(Some(Event::Finished(Finished { attempt: Some(it), .. }))) if it.outcome().is_failure() => {
                Err(Unsound::Failed(it.message))
            }
            Ok(Some(Event::Finished(Finished { attempt: Some(attempt), .. }))) => Ok(attempt),
            Ok(Some(Event::Error(error))) => Err(Unsound::Failed(error)),
            Ok(_) => Err(Unsound::Died),
            Err(limit) => Err(Unsound::Overdue(limit)),
        }
    }

    /// Keeps a kernel running on the device for a moment. False if it can't.
    pub async fn occupy(&mut self, device: &Device) -> bool {
        let ran = self.run_own(vec![hipfarm_cases::occupier()], device).await;
        matches!(ran, Ok(Some(Event::Finished(Finished { attempt: Some(it), .. }))) if it.outcome() == Outcome::Passed)
            && matches!(self.event().await, Some(Event::Done(_)))
    }

    async fn run_own(&mut self, cases: Vec<Case>, device: &Device) -> Result<Option<Event>, Duration> {
        let limit = cases[0].timeout();
        let job =
            Execute { suite: CANARY_SUITE.into(), cases, device: Some(device.clone()), ..Execute::default() };
        let mut answer = self.ask(Request::Execute(job), limit).await;
        if let Ok(Some(Event::Started(_))) = answer {
            answer = tokio::time::timeout(limit, self.event()).await;
        }
        answer.map_err(|_| limit)
    }
}
