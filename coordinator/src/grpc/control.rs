//! One agent's control stream, from its hello until it ends.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt};
use hipfarm_proto::wire::agent_message::Message as Heard;
use hipfarm_proto::wire::coordinator_message::Message as Said;
use hipfarm_proto::wire::{AgentMessage, CoordinatorMessage, Heartbeat, Hello, Revoke, Welcome};
use hipfarm_proto::{Digest, Invalid, Labels, PROTOCOL_VERSION, limits, require, text};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Status, Streaming};

use crate::dispatch::{Seat, Want};
use crate::store::agents::Connection;
use crate::{Coordinator, Error, LEASE_PERIOD, Result, store};

/// A lease younger than this may still be on its way to the agent.
const DELIVERY_TIME: Duration = Duration::from_secs(10);

struct Session {
    coordinator: Arc<Coordinator>,
    connection: Connection,
    /// By the device's UUID.
    seats: HashMap<String, Arc<Seat>>,
    outbox: mpsc::UnboundedSender<Said>,
    had_live_output: bool,
}

fn check(hello: &mut Hello) -> Result<()> {
    if hello.protocol != PROTOCOL_VERSION {
        return Err(Error::Conflict(format!(
            "the agent speaks protocol {} and the coordinator {PROTOCOL_VERSION}; run the same hipfarm on both",
            hello.protocol
        )));
    }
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

async fn hear(inbox: &mut Streaming<AgentMessage>) -> Option<Heard> {
    tokio::time::timeout(LEASE_PERIOD, inbox.message()).await.ok()?.ok()??.message
}

/// Enrols the agent, and returns what the coordinator says to it from then on.
pub async fn open(
    coordinator: Arc<Coordinator>,
    mut inbox: Streaming<AgentMessage>,
) -> Result<impl Stream<Item = Result<CoordinatorMessage, Status>>> {
    let Some(Heard::Hello(mut hello)) = hear(&mut inbox).await else {
        return Err(Invalid("the first message must be a hello".into()).into());
    };
    check(&mut hello)?;
    let (outbox, said) = mpsc::unbounded_channel();
    let session = Session::enrol(coordinator, hello, outbox).await?;
    // Wants hold the outbox open, so the stream has to be ended from here.
    let ended = tokio::spawn(session.serve(inbox));
    Ok(UnboundedReceiverStream::new(said)
        .map(|said| Ok(CoordinatorMessage { message: Some(said) }))
        .take_until(ended))
}

impl Session {
    async fn enrol(
        coordinator: Arc<Coordinator>,
        hello: Hello,
        outbox: mpsc::UnboundedSender<Said>,
    ) -> Result<Session> {
        let mut transaction = coordinator.control_db.begin().await?;
        let connection =
            store::agents::connect(&mut transaction, Digest::of(hello.agent_key.as_bytes()), &hello).await?;
        let held = store::devices::enrol(&mut transaction, connection.id, &hello).await?;
        transaction.commit().await?;

        let (mut seats, mut warnings) = (HashMap::new(), Vec::new());
        for device in &hello.devices {
            let Some(&id) = held.get(&device.uuid) else {
                warnings.push(format!("another agent holds {}, so it gets no work here", device.uuid));
                continue;
            };
            let alike = hello
                .devices
                .iter()
                .filter(|other| other.arch == device.arch && held.contains_key(&other.uuid));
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
                },
                peers: alike.count() as u32 - 1,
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
        let _ = outbox.send(Said::Welcome(Welcome { warnings, refused }));
        let session = Session { coordinator, connection, seats, outbox, had_live_output: true };
        session.reconcile(&hello.leases, Duration::ZERO).await?;
        tracing::info!("the agent on {} has joined, with {}", hello.host, text::plural(held.len(), "device"));
        Ok(session)
    }

    async fn serve(mut self, mut inbox: Streaming<AgentMessage>) {
        let coordinator = self.coordinator.clone();
        coordinator.metrics.agents.inc();
        while let Some(Some(heard)) = coordinator.stopping.run_until_cancelled(hear(&mut inbox)).await {
            match heard {
                Heard::Want(want) => {
                    if let Some(seat) = self.seats.get(&want.device) {
                        let _ = coordinator.wants.send(Want { seat: seat.clone(), ahead: want.ahead });
                    }
                }
                Heard::Heartbeat(heartbeat) => match self.beat(heartbeat).await {
                    Ok(true) => {}
                    Ok(false) => break,
                    Err(error) => tracing::warn!("can't record a heartbeat: {error}"),
                },
                Heard::Hello(_) => break,
            }
        }
        coordinator.metrics.agents.dec();
        // If this fails, the agent goes offline when its silence is noticed.
        let _ = store::agents::disconnect(&coordinator.control_db, self.connection).await;
    }

    /// False once a newer connection has taken this one's place.
    async fn beat(&mut self, Heartbeat { leases, live }: Heartbeat) -> Result<bool> {
        let db = &self.coordinator.control_db;
        if !store::agents::touch(db, self.connection).await? {
            return Ok(false);
        }
        self.reconcile(&leases, DELIVERY_TIME).await?;
        if std::mem::replace(&mut self.had_live_output, !live.is_empty()) || !live.is_empty() {
            store::live::replace(db, self.connection.id, live).await?;
        }
        Ok(true)
    }

    /// Brings the agent's leases and the stored ones into agreement.
    async fn reconcile(&self, claimed: &[i64], delivery_time: Duration) -> Result<()> {
        let open = store::leases::open_of(&self.coordinator.control_db, self.connection.id).await?;
        let claimed: HashSet<i64> = claimed.iter().copied().collect();
        let forgotten =
            open.iter().filter(|it| !claimed.contains(&it.id) && it.age_s >= delivery_time.as_secs_f64());
        self.coordinator.lose(&forgotten.map(|lease| lease.id).collect::<Vec<_>>()).await?;
        let needed: HashSet<i64> = open.iter().filter(|lease| !lease.sealed).map(|lease| lease.id).collect();
        let leases: Vec<i64> = claimed.difference(&needed).copied().collect();
        if !leases.is_empty() {
            let _ = self.outbox.send(Said::Revoke(Revoke { leases }));
        }
        Ok(())
    }
}
