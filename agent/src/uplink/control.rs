//! The control stream: hello, heartbeats, wants and leases.

use std::convert::Infallible;
use std::time::Duration;

use futures::StreamExt;
use hipfarm_proto::HEARTBEAT;
use hipfarm_proto::wire::agent_message::Message;
use hipfarm_proto::wire::coordinator_message::Message as Heard;
use hipfarm_proto::wire::{AgentMessage, Heartbeat, Hello, Lease, LiveOutput, Welcome};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status};

use super::{Backoff, Granted, Uplink};

/// How often to ask again for a device that another agent held.
const ENROL_AGAIN: Duration = Duration::from_secs(10);
/// Keeps a heartbeat well within a frame.
const MOST_LIVE_OUTPUTS: usize = 256;

impl Uplink {
    pub(super) async fn stay_connected(&self, joined: &CancellationToken) -> anyhow::Error {
        let mut backoff = Backoff::default();
        loop {
            let Err(status) = self.converse(joined).await;
            if self.state().outbox.take().is_some() {
                backoff = Backoff::default();
            }
            match status.code() {
                Code::Unauthenticated
                | Code::PermissionDenied
                | Code::FailedPrecondition
                | Code::InvalidArgument => {
                    return anyhow::anyhow!(
                        "the farm at {} turned this agent away: {}",
                        self.url,
                        status.message()
                    );
                }
                _ if backoff.0 == 0 => {
                    tracing::warn!("no connection to {} ({}); trying on", self.url, status.message())
                }
                _ => {}
            }
            backoff.wait().await;
        }
    }

    async fn converse(&self, joined: &CancellationToken) -> Result<Infallible, Status> {
        let (outbox, outgoing) = mpsc::unbounded_channel();
        let leases = self.state().held.keys().copied().collect();
        let _ = outbox.send(Message::Hello(Hello { leases, ..self.hello.clone() }));
        let outgoing =
            UnboundedReceiverStream::new(outgoing).map(|message| AgentMessage { message: Some(message) });
        let mut inbox = self.control.clone().control(outgoing).await?.into_inner();
        let mut heartbeats = tokio::time::interval(HEARTBEAT);
        let mut enrol_again = std::pin::pin!(tokio::time::sleep(ENROL_AGAIN));
        loop {
            let lacks_devices = !self.state().refused.is_empty();
            tokio::select! {
                heard = inbox.message() => match heard?.and_then(|heard| heard.message) {
                    Some(Heard::Welcome(welcome)) => {
                        self.welcomed(welcome, &outbox);
                        joined.cancel();
                    }
                    Some(Heard::Lease(lease)) => self.accept(lease),
                    Some(Heard::Revoke(revoke)) => {
                        let state = self.state();
                        revoke.leases.iter().filter_map(|lease| state.held.get(lease)).for_each(CancellationToken::cancel);
                    }
                    None => return Err(Status::unavailable("the coordinator ended the stream")),
                },
                _ = heartbeats.tick() => drop(outbox.send(Message::Heartbeat(self.heartbeat()))),
                () = &mut enrol_again, if lacks_devices => return Err(Status::aborted("asking again for the devices held elsewhere")),
            }
        }
    }

    fn welcomed(&self, welcome: Welcome, outbox: &mpsc::UnboundedSender<Message>) {
        welcome
            .warnings
            .iter()
            .for_each(|warning| tracing::warn!("the coordinator says of this agent: {warning}"));
        let mut state = self.state();
        state.wants.values().for_each(|(want, _)| drop(outbox.send(Message::Want(want.clone()))));
        (state.outbox, state.refused) = (Some(outbox.clone()), welcome.refused);
    }

    /// A lease that nobody waits for is not held, so the coordinator finds it missing and requeues it.
    fn accept(&self, lease: Lease) {
        let mut state = self.state();
        let (id, revoked) = (lease.id, CancellationToken::new());
        if let Some((_, granting)) = state.wants.remove(&lease.device)
            && granting.send(Granted { lease, revoked: revoked.clone() }).is_ok()
        {
            state.held.insert(id, revoked);
        }
    }

    fn heartbeat(&self) -> Heartbeat {
        let state = self.state();
        let live = state.live.iter().take(MOST_LIVE_OUTPUTS).map(|(&(lease, position), (since, tail))| {
            LiveOutput { lease, position, running_ms: since.elapsed().as_millis() as u64, tail: tail.clone() }
        });
        Heartbeat { leases: state.held.keys().copied().collect(), live: live.collect() }
    }
}
