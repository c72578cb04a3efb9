//! Stores agents' records exactly once. Deliveries that arrive together share a commit.

use std::collections::HashSet;
use std::sync::Arc;

use hipfarm_proto::wire::record::Entry;
use hipfarm_proto::wire::{Record, listing};
use hipfarm_proto::{Digest, limits, text};
use tokio::sync::{mpsc, oneshot};

use crate::store::attempts::NewAttempt;
use crate::store::leases::Locked;
use crate::{Coordinator, Error, Result, store};

/// Past this many, agents wait to send.
pub const WAITING_DELIVERIES: usize = 256;

pub struct Delivery {
    agent_key: Digest,
    records: Vec<Record>,
    stored: oneshot::Sender<Result<()>>,
}

/// What a group of records comes to, once those that are stored already are left out.
#[derive(Default)]
struct Changes {
    attempts: Vec<NewAttempt>,
    /// Leases, each with positions to queue again.
    given_back: Vec<(i64, Vec<i32>)>,
}

impl Changes {
    /// A lease that was lost is no longer its agent's to give back or end, but its attempts are
    /// still evidence.
    fn take(&mut self, lease: &mut Locked, held: &HashSet<i32>, record: Record) {
        let Some(sequence) = i32::try_from(record.sequence).ok().filter(|it| *it > lease.watermark) else {
            return;
        };
        lease.watermark = sequence;
        let holds = |position: u32| held.contains(&(position as i32));
        match record.entry {
            Some(Entry::Attempt(made)) if holds(made.position) => {
                self.attempts.push(NewAttempt::leased(lease, made))
            }
            Some(Entry::Attempt(made)) => {
                tracing::warn!("set aside: lease {} has no position {}", lease.id, made.position)
            }
            Some(Entry::GiveBack(back)) if lease.open => {
                let back: HashSet<i32> = back.positions.into_iter().map(|position| position as i32).collect();
                let (back, kept): (Vec<i32>, _) =
                    lease.positions.iter().partition(|position| back.contains(position));
                if !back.is_empty() && !lease.sealed {
                    self.given_back.push((lease.id, back));
                    lease.positions = kept;
                }
            }
            Some(Entry::Listing(listed)) if held.is_empty() => match listed.listing {
                Some(listing::Listing::Blob(blob)) => {
                    lease.listing_blob = blob.parse().ok().map(|it: Digest| it.to_string())
                }
                Some(listing::Listing::Error(mut error)) => {
                    text::bound(&mut error, limits::MESSAGE);
                    lease.listing_error = Some(error);
                }
                None => {}
            },
            Some(Entry::End(_)) => lease.open = false,
            Some(Entry::GiveBack(_) | Entry::Listing(_)) | None => {}
        }
    }
}

impl Coordinator {
    /// Returns once the records are committed.
    pub(crate) async fn deliver(&self, agent_key: Digest, records: Vec<Record>) -> Result<()> {
        let stopped = || Error::Unavailable("the coordinator is stopping".into());
        let (stored, outcome) = oneshot::channel();
        self.deliveries.send(Delivery { agent_key, records, stored }).await.map_err(|_| stopped())?;
        outcome.await.map_err(|_| stopped())?
    }

    pub(crate) async fn ingest(self: Arc<Self>, mut delivered: mpsc::Receiver<Delivery>) {
        let mut deliveries = Vec::new();
        while delivered.recv_many(&mut deliveries, WAITING_DELIVERIES).await > 0 {
            let (records, senders): (Vec<_>, Vec<_>) =
                deliveries.drain(..).map(|it| ((it.agent_key, it.records), it.stored)).unzip();
            let failure = self.store_records(records).await.err().map(|error| error.to_string());
            for sender in senders {
                let _ = sender.send(failure.clone().map(Error::Unavailable).map_or(Ok(()), Err));
            }
        }
    }

    async fn store_records(&self, deliveries: Vec<(Digest, Vec<Record>)>) -> Result<()> {
        let ids: HashSet<i64> =
            deliveries.iter().flat_map(|(_, records)| records).map(|record| record.lease).collect();
        let mut transaction = self.db.begin().await?;
        // Lock the leases first, or the reaper can requeue what we are recording.
        let locked = store::leases::lock(&mut transaction, &Vec::from_iter(ids)).await?;
        let with_positions = |lease: Locked| (lease.id, (HashSet::from_iter(lease.positions.clone()), lease));
        let mut leases: std::collections::HashMap<i64, _> = locked.into_iter().map(with_positions).collect();

        let mut changes = Changes::default();
        for (agent_key, records) in deliveries {
            for record in records {
                match leases
                    .get_mut(&record.lease)
                    .filter(|(_, lease)| lease.key_hash == agent_key.as_bytes())
                {
                    Some((held, lease)) => changes.take(lease, held, record),
                    None => tracing::warn!(
                        "set aside: a record for lease {}, which its sender never held",
                        record.lease
                    ),
                }
            }
        }
        let leases: Vec<Locked> = leases.into_values().map(|(_, lease)| lease).collect();
        let attempts = changes.attempts.len() as u64;
        store::attempts::insert(&mut transaction, changes.attempts).await?;
        store::leases::update(&mut transaction, &leases).await?;
        store::leases::give_back(&mut transaction, &changes.given_back).await?;
        transaction.commit().await?;

        self.metrics.attempts.inc_by(attempts);
        if leases.iter().any(|lease| !lease.open) {
            self.signals.lease_ended.notify_one();
        }
        Ok(())
    }
}
