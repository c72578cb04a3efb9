//! One agent's control stream, from its hello until it ends.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use futures::{Stream, StreamExt};
use hipfarm_proto::wire::agent_message::Message as Heard;
use hipfarm_proto::wire::coordinator_message::Message as Said;
use hipfarm_proto::wire::{
    AgentMessage, CoordinatorMessage, Heartbeat, Hello, OutOfService, Revoke, Welcome,
};
use hipfarm_proto::{Digest, Invalid, Labels, PROTOCOL_VERSION, limits, require, text};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Status, Streaming};

use crate::dispatch::{Seat, Want};
use crate::heartbeats::Beat;
use crate::plan::loss::Loss;
use crate::store::agents::{Connection, Touch};
use crate::store::leases::Open;
use crate::{Caller, Coordinator, Error, Result, promptly, store};

const HEARTBEATS_PER_PERIOD: u32 = 10;
/// Whatever agents claim, the sum over a fleet fits a gauge.
const MOST_SPOOL_BYTES: u64 = 1 << 44;

struct Session {
    coordinator: Arc<Coordinator>,
    connection: Connection,
    token: i64,
    /// By the device's UUID.
    seats: HashMap<String, Arc<Seat>>,
    outbox: mpsc::UnboundedSender<Said>,
    had_live_output: bool,
    /// Its share of the metric.
    spool_bytes: i64,
    /// As the agent was last told.
    out_of_service: Option<OutOfService>,
}

pub fn check_protocol(protocol: u32) -> Result<()> {
    match protocol {
        PROTOCOL_VERSION => Ok(()),
        _ => Err(Error::Conflict(format!(
            "the agent speaks protocol {protocol} and the coordinator {PROTOCOL_VERSION}; run the same hipfarm on both"
        ))),
    }
}

fn check(hello: &mut Hello) -> Result<()> {
    check_protocol(hello.protocol)?;
    require!(hello.agent_key.len() >= 32, "the agent's key is too short");
    require!(
        hello.devices.len() <= limits::DEVICES_PER_HOST,
        "more than {} devices",
        limits::DEVICES_PER_HOST
    );
    text::check_label("the host's name", &hello.host)?;
    for device in &mut hello.devices {
        text::check_label("a device's UUID", &device.uuid)?;
        text::check_label("a device's architecture", &device.arch)?;
        let labels = [&mut device.name, &mut device.driver, &mut device.runtime, &mut device.pci_address];
        labels.into_iter().for_each(|label| text::bound(label, limits::LABEL));
    }
    [&mut hello.version, &mut hello.catalogue]
        .into_iter()
        .for_each(|label| text::bound(label, limits::LABEL));
    Ok(())
}

async fn hear(inbox: &mut Streaming<AgentMessage>, within: Duration) -> Option<Heard> {
    tokio::time::timeout(within, inbox.message()).await.ok()?.ok()??.message
}

/// Enrols the agent, and returns what the coordinator says to it from then on.
pub async fn open(
    coordinator: Arc<Coordinator>,
    caller: &Caller,
    mut inbox: Streaming<AgentMessage>,
) -> Result<impl Stream<Item = Result<CoordinatorMessage, Status>> + use<>> {
    let period = coordinator.lease_period;
    let mut hello = match coordinator.stopping.run_until_cancelled(hear(&mut inbox, period)).await.flatten() {
        Some(Heard::Hello(hello)) => hello,
        Some(_) => return Err(Invalid("the first message must be a hello".into()).into()),
        None => return Err(Error::Unavailable("no hello came, or the coordinator is stopping".into())),
    };
    check(&mut hello)?;
    let (outbox, said) = mpsc::unbounded_channel();
    let session = promptly(period, Session::enrol(coordinator, caller.token, hello, outbox)).await?;
    // Wants hold the outbox open, so the stream has to be ended from here.
    let ended = session.coordinator.sessions.clone().spawn(session.serve(inbox));
    Ok(UnboundedReceiverStream::new(said)
        .map(|said| Ok(CoordinatorMessage { message: Some(said) }))
        .take_until(ended))
}

impl Session {
    async fn enrol(
        coordinator: Arc<Coordinator>,
        token: i64,
        hello: Hello,
        outbox: mpsc::UnboundedSender<Said>,
    ) -> Result<Session> {
        let mut transaction = coordinator.control_db.begin().await?;
        let connection = store::agents::connect(
            &mut transaction,
            Digest::of(hello.agent_key.as_bytes()),
            &hello,
            coordinator.lease_period,
        )
        .await?;
        let held = store::devices::enrol(&mut transaction, connection.id, &hello).await?;
        transaction.commit().await?;

        let (mut seats, mut warnings) = (HashMap::new(), Vec::new());
        for device in &hello.devices {
            let Some(&id) = held.get(&device.uuid) else {
                warnings.push(format!("another agent holds {}, so it gets no work here", device.uuid));
                continue;
            };
            let seat = Seat {
                agent: connection.id,
                epoch: connection.epoch,
                device: id,
                labels: Labels {
                    backend: device.backend(),
                    arch: device.arch.clone(),
                    device: device.uuid.clone(),
                    host: hello.host.clone(),
                    name: device.name.clone(),
                    driver: device.driver.clone(),
                    runtime: device.runtime.clone(),
                },
                peers: 0.into(),
                takes_uploads: hello.takes_uploads,
                catalogue: hello.catalogue.clone(),
                outbox: outbox.clone(),
            };
            seats.insert(device.uuid.clone(), Arc::new(seat));
        }
        if hello.catalogue != coordinator.built_in.digest {
            warnings.push(
                "its built-in cases differ from the coordinator's, so it gets only other suites".into(),
            );
        }
        let refused =
            hello.devices.iter().map(|it| it.uuid.clone()).filter(|uuid| !held.contains_key(uuid)).collect();
        let heartbeat_ms = (coordinator.lease_period / HEARTBEATS_PER_PERIOD).as_millis() as u32;
        let _ = outbox.send(Said::Welcome(Welcome {
            warnings,
            refused,
            heartbeat_ms,
            newest_lease: connection.newest_lease,
        }));
        let mut session = Session {
            coordinator,
            connection,
            token,
            seats,
            outbox,
            had_live_output: true,
            spool_bytes: 0,
            out_of_service: None,
        };
        let (coordinator, agent) = (&session.coordinator, connection.id);
        // Nothing was heard of their progress meanwhile.
        let advancing = hello.leases.iter().map(|lease| (agent, *lease)).collect();
        let standing =
            coordinator.standings(&[agent], &advancing).await?.remove(&agent).expect("it was asked for");
        let loss = if connection.restarted { Loss::HostDown } else { Loss::Blameless };
        session.reconcile(&standing.leases, &hello.leases, Duration::ZERO, loss).await?;
        session.tell_standing(standing.out_of_service);
        tracing::info!("the agent on {} has joined, with {}", hello.host, text::plural(held.len(), "device"));
        Ok(session)
    }

    async fn serve(mut self, mut inbox: Streaming<AgentMessage>) {
        let coordinator = self.coordinator.clone();
        coordinator.metrics.agents.inc();
        let (period, mut last_beat) = (coordinator.lease_period, None::<Instant>);
        while let Some(Some(heard)) = coordinator.stopping.run_until_cancelled(hear(&mut inbox, period)).await
        {
            match heard {
                Heard::Want(want) => {
                    if let Some(seat) = self.seats.get(&want.device) {
                        let _ = coordinator.wants.send(Want { seat: seat.clone(), ahead: want.ahead });
                    }
                }
                Heard::Heartbeat(heartbeat) => {
                    // However fast they come, they cost the database only so much.
                    let pause = last_beat
                        .map(|last| (period / HEARTBEATS_PER_PERIOD / 10).saturating_sub(last.elapsed()));
                    tokio::time::sleep(pause.unwrap_or_default()).await;
                    last_beat = Some(Instant::now());
                    // Ending the stream sends the agent to a coordinator that can reach the database.
                    match promptly(period / 4, self.beat(heartbeat)).await {
                        Ok(true) => {}
                        Ok(false) => break,
                        Err(error) => {
                            tracing::warn!("can't record a heartbeat: {error}");
                            break;
                        }
                    }
                }
                Heard::Hello(_) => break,
            }
        }
        coordinator.metrics.agents.dec();
        coordinator.metrics.spool_bytes.dec_by(self.spool_bytes);
        // If this fails, the agent goes offline when its silence is noticed.
        let _ =
            promptly(period / 10, store::agents::disconnect(&coordinator.control_db, self.connection)).await;
    }

    /// False once the connection is no longer the agent's rightful one.
    async fn beat(&mut self, heartbeat: Heartbeat) -> Result<bool> {
        let Heartbeat { leases, live, advancing, readings, spool_bytes, mut trouble, clock_ms } = heartbeat;
        let before = std::mem::replace(&mut self.spool_bytes, spool_bytes.min(MOST_SPOOL_BYTES) as i64);
        self.coordinator.metrics.spool_bytes.inc_by(self.spool_bytes - before);
        text::bound(&mut trouble, limits::KIB);
        let own = readings.unwrap_or_default().devices.into_iter().filter_map(|(uuid, mut reading)| {
            reading.bound();
            Some((self.seats.get(&uuid)?.device, reading))
        });
        let has_news = std::mem::replace(&mut self.had_live_output, !live.is_empty()) || !live.is_empty();
        let touch = Touch { connection: self.connection, token: self.token, trouble, clock_ms };
        let beat = Beat { touch, advancing, live: has_news.then_some(live), readings: own.collect() };
        let Some(standing) = self.coordinator.beat(beat).await? else { return Ok(false) };
        // A younger lease may still be on its way to the agent.
        self.reconcile(&standing.leases, &leases, self.coordinator.lease_period / 2, Loss::Blameless).await?;
        self.tell_standing(standing.out_of_service);
        Ok(true)
    }

    /// Keeps devices that are out of service from being anyone's peers, here and on the agent.
    fn tell_standing(&mut self, out: OutOfService) {
        if self.out_of_service.as_ref() != Some(&out) {
            for seat in self.seats.values() {
                let alike = self
                    .seats
                    .iter()
                    .filter(|(_, it)| it.labels.arch == seat.labels.arch && it.device != seat.device);
                seat.peers
                    .store(alike.filter(|(uuid, _)| !out.contains(uuid)).count() as u32, Ordering::Relaxed);
            }
            let _ = self.outbox.send(Said::OutOfService(out.clone()));
            self.out_of_service = Some(out);
        }
    }

    /// Brings the agent's leases and the stored ones into agreement.
    async fn reconcile(
        &self,
        open: &[Open],
        claimed: &[i64],
        delivery_time: Duration,
        loss: Loss,
    ) -> Result<()> {
        let claimed: HashSet<i64> = claimed.iter().copied().collect();
        let forgotten =
            open.iter().filter(|it| !claimed.contains(&it.id) && it.age_s >= delivery_time.as_secs_f64());
        self.coordinator.lose(&forgotten.map(|lease| lease.id).collect::<Vec<_>>(), loss).await?;
        let needed: HashSet<i64> = open.iter().filter(|lease| !lease.sealed).map(|lease| lease.id).collect();
        let leases: Vec<i64> = claimed.difference(&needed).copied().collect();
        if !leases.is_empty() {
            let _ = self.outbox.send(Said::Revoke(Revoke { leases }));
        }
        Ok(())
    }
}
