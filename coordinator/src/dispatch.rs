//! Matches devices that want work with queues that have some. One task does it for all of this
//! coordinator's agents, so that a thousand wants cost one claim and not a thousand.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use hipfarm_proto::wire::coordinator_message::Message;
use hipfarm_proto::wire::{Assignment, Doubt, Lease};
use hipfarm_proto::{Case, Labels};
use tokio::sync::mpsc;

use crate::store::queue::{Claimed, OpenQueue};
use crate::{Coordinator, Result, promptly, store};

/// Catches work whose notice was missed.
const LOOK_AGAIN: Duration = Duration::from_secs(1);

/// A device on one connection of its agent.
pub struct Seat {
    pub agent: i32,
    pub epoch: i64,
    pub device: i32,
    pub labels: Labels,
    /// Other devices of its architecture that are in service on its host.
    pub peers: AtomicU32,
    pub catalogue: String,
    pub takes_uploads: bool,
    pub outbox: mpsc::UnboundedSender<Message>,
}

pub struct Want {
    pub seat: Arc<Seat>,
    pub ahead: bool,
}

impl Seat {
    fn can_take(&self, queue: &OpenQueue) -> bool {
        // A probe that is not meant for its own device is meant for a peer.
        let is_under_probe = queue.probes == Some(self.device) && queue.selector.only("device").is_none();
        !is_under_probe
            && self.peers.load(Ordering::Relaxed) >= queue.peers as u32
            && queue.catalogue.as_ref().map_or(self.takes_uploads, |digest| *digest == self.catalogue)
            && queue.selector.matches(&self.labels)
    }
}

impl Coordinator {
    pub(crate) async fn dispatch(self: Arc<Self>, mut wanted: mpsc::UnboundedReceiver<Want>) {
        let (mut wants, mut arrived) = (HashMap::<String, Want>::new(), Vec::new());
        loop {
            tokio::select! {
                _ = wanted.recv_many(&mut arrived, usize::MAX) => {}
                () = self.signals.work.notified() => {}
                () = tokio::time::sleep(LOOK_AGAIN), if !wants.is_empty() => {}
            }
            wants.extend(arrived.drain(..).map(|want| (want.seat.labels.device.to_ascii_lowercase(), want)));
            wants.retain(|_, want| !want.seat.outbox.is_closed());
            if let Err(error) = promptly(self.lease_period / 2, self.serve(&mut wants)).await {
                tracing::warn!("can't hand out work: {error}");
                tokio::time::sleep(LOOK_AGAIN / 4).await;
            }
        }
    }

    /// Gives each device a batch of the oldest run that it can work on.
    async fn serve(&self, wants: &mut HashMap<String, Want>) -> Result<()> {
        if wants.is_empty() {
            return Ok(());
        }
        let mut db = self.control_db.acquire().await?;
        for queue in store::queue::open(&mut db, self.only_for.as_deref()).await? {
            // A run on each device has a queue for each, which must not each look at every want.
            let mut takers: Vec<&Want> = match queue.selector.only("device") {
                Some(device) => wants.get(&device.trim().to_ascii_lowercase()).into_iter().collect(),
                None => wants.values().collect(),
            };
            takers.retain(|want| want.seat.can_take(&queue));
            if takers.is_empty() {
                continue;
            }
            takers.sort_by_key(|want| (want.ahead, want.seat.device));
            let seats: Vec<&Seat> = takers.iter().map(|want| &*want.seat).collect();
            let cases = match queue.case_list_id {
                Some(list) => self.case_lists.cases(&mut db, list).await?,
                None => Arc::default(),
            };
            for claimed in store::queue::claim(&mut db, &queue, &seats).await? {
                self.metrics.leases.inc();
                // If the agent has gone meanwhile, the lease is found missing when it is next heard from.
                if let Some(Want { seat, .. }) = wants.remove(&claimed.uuid.to_ascii_lowercase()) {
                    let _ = seat.outbox.send(Message::Lease(lease(&queue, &seat, &cases, &claimed)));
                }
            }
        }
        Ok(())
    }
}

fn lease(queue: &OpenQueue, seat: &Seat, cases: &[Case], claimed: &Claimed) -> Lease {
    let Claimed { handling, .. } = claimed;
    let at = |position: u32| cases[position as usize % cases.len()].clone();
    let assign = |&position: &i32| {
        let mut case = at(position as u32);
        case.isolate(handling.isolation);
        let doubt = handling.doubt.as_ref().map(|doubt| Doubt {
            outcome: doubt.outcome.into(),
            before: doubt.company.before.iter().copied().map(at).collect(),
            beside: doubt.company.beside.iter().copied().map(at).collect(),
        });
        Assignment {
            position: position as u32,
            case: Some(case),
            known_failure: handling.known_failure,
            doubt,
        }
    };
    Lease {
        id: claimed.id,
        run: queue.run_id,
        device: seat.labels.device.clone(),
        suite: queue.suite.clone(),
        bundle: queue.bundle.clone().unwrap_or_default(),
        cases: claimed.positions.iter().map(assign).collect(),
        suspect: !handling.lost_on.is_empty(),
        probe: handling.probe.unwrap_or_default().into(),
    }
}
