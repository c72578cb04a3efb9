//! Stores agents' records exactly once. Deliveries that arrive together share a commit.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use hipfarm_proto::api::Event;
use hipfarm_proto::settings::Topic;
use hipfarm_proto::wire::record::Entry;
use hipfarm_proto::wire::{CaseAttempt, Record, listing};
use hipfarm_proto::{Digest, RunId, limits, text};
use sqlx::PgConnection;
use tokio::sync::{mpsc, oneshot};

use crate::plan::loss::Loss;
use crate::requeue::requeue;
use crate::store::attempts::NewAttempt;
use crate::store::leases::Locked;
use crate::store::queue::NewBatch;
use crate::store::suspicions::NewFailures;
use crate::{Coordinator, Error, Result, promptly, store};

/// Past this many, agents wait to send.
pub const WAITING_DELIVERIES: usize = 256;
/// With this many records, a commit's own cost no longer matters.
const FULL_COMMIT: usize = 500;
/// Sealing a very large run can hold a commit up for a while, but not for this long.
const COMMIT_TIME: std::time::Duration = std::time::Duration::from_secs(60);

pub struct Delivery {
    agent_key: Digest,
    records: Vec<Record>,
    stored: oneshot::Sender<Result<()>>,
}

/// What a group of records comes to, once those that are stored already are left out.
#[derive(Default)]
struct Effects {
    attempts: Vec<NewAttempt>,
    failures: NewFailures,
    /// Sealed runs that a failure came for, with their projects.
    late: HashMap<i64, String>,
    given_back: Vec<NewBatch>,
    /// Leases whose unsettled cases have to be queued again.
    unfinished: HashSet<i64>,
    /// Leases and positions whose failure in company arrived after they had been requeued.
    late_doubts: HashSet<(i64, i32)>,
    /// Leases that were taken to be lost with their host, until now.
    survived: Vec<i64>,
    /// Runs and positions that were settled under a lease which had been lost.
    ended_unseen: Vec<(i64, i32)>,
}

impl Effects {
    /// A lease that was lost is no longer its agent's to give back or end, but its attempts are
    /// still evidence.
    fn take(&mut self, lease: &mut Locked, held: &HashSet<i32>, record: Record) {
        let Some(sequence) = i32::try_from(record.sequence).ok().filter(|it| *it > lease.watermark) else {
            return;
        };
        lease.watermark = sequence;
        match record.entry {
            Some(Entry::Attempt(made)) if held.contains(&(made.position as i32)) => {
                self.take_attempt(lease, made)
            }
            Some(Entry::Attempt(made)) => {
                tracing::warn!("set aside: lease {} has no position {}", lease.id, made.position)
            }
            Some(Entry::GiveBack(back)) if lease.open => {
                let back: HashSet<i32> = back.positions.into_iter().map(|position| position as i32).collect();
                let (back, kept): (Vec<i32>, _) =
                    lease.positions.iter().partition(|position| back.contains(position));
                if !back.is_empty() && !lease.sealed {
                    self.given_back.push(NewBatch::from_lease(lease, &back, lease.handling.0.clone()));
                    lease.positions = kept;
                }
            }
            Some(Entry::Listing(listed)) if held.is_empty() => match listed.listing {
                Some(listing::Listing::Blob(blob)) => {
                    lease.listing_blob = blob.parse().ok().map(|it: Digest| it.to_string())
                }
                Some(listing::Listing::Error(mut error)) if lease.taint.is_none() => {
                    text::bound(&mut error, limits::MESSAGE);
                    lease.listing_error = Some(error);
                }
                Some(listing::Listing::Error(_)) | None => {}
            },
            Some(Entry::Begin(_)) => lease.begun = true,
            Some(Entry::End(end)) => {
                if std::mem::take(&mut lease.open) && (end.unfinished || lease.taint.is_some()) {
                    self.unfinished.insert(lease.id);
                }
                self.survived.extend(std::mem::take(&mut lease.went_down).then_some(lease.id));
            }
            Some(Entry::GiveBack(_) | Entry::Listing(_) | Entry::Finding(_)) | None => {}
        }
    }

    fn take_attempt(&mut self, lease: &Locked, made: CaseAttempt) {
        if !lease.open && made.company.is_some() && lease.taint.is_none() && !lease.handling.chained {
            self.late_doubts.insert((lease.id, made.position as i32));
        }
        if !lease.open
            && !lease.sealed
            && made.settles
            && lease.taint.is_none()
            && lease.handling.probe.is_none()
        {
            self.ended_unseen.push((lease.run_id, made.position as i32));
        }
        let attempt = NewAttempt::leased(lease, lease.watermark, made);
        let is_suspicious = attempt.is_suspicious() && !lease.expects_failures;
        if is_suspicious && lease.sealed {
            self.late.insert(lease.run_id, lease.project.clone());
        } else if is_suspicious {
            let (count, first) =
                self.failures.entry((lease.run_id, lease.device_id)).or_insert((0, lease.id));
            (*count, *first) = (*count + 1, lease.id.min(*first));
        }
        self.attempts.push(attempt);
    }

    async fn save(mut self, db: &mut PgConnection, leases: &[Locked]) -> Result<()> {
        store::attempts::insert(db, self.attempts).await?;
        store::leases::update(db, leases).await?;
        store::queue::add_batches(db, &self.given_back).await?;
        if !self.ended_unseen.is_empty() {
            store::voiding::pardon_cases(db, &self.ended_unseen).await?;
        }
        if !self.survived.is_empty() {
            self.unfinished.extend(store::voiding::pardon_hosts(db, &self.survived).await?);
        }
        let doubting: HashSet<i64> = self.late_doubts.iter().map(|(lease, _)| *lease).collect();
        let owing = leases.iter().filter(|it| self.unfinished.contains(&it.id) || doubting.contains(&it.id));
        let is_owed = |lease, position| {
            self.unfinished.contains(&lease) || self.late_doubts.contains(&(lease, position))
        };
        requeue(db, owing.collect(), Loss::Blameless, is_owed).await?;
        for (run, project) in self.late {
            store::outbox::add(db, Event::LateFailure { run: RunId(run) }, &[Topic::Failure], Some(&project))
                .await?;
        }
        store::suspicions::add(db, self.failures).await
    }
}

impl Coordinator {
    /// Returns once the records are committed. A finding takes effect at its place among them: after
    /// the attempts that it may void, and before the ends that would let their run be sealed.
    pub(crate) async fn deliver(&self, agent_key: Digest, records: Vec<Record>) -> Result<()> {
        let mut before = Vec::with_capacity(records.len());
        for record in records {
            if let Some(Entry::Finding(finding)) = record.entry {
                self.commit(agent_key, std::mem::take(&mut before)).await?;
                self.take_finding(agent_key, finding).await?;
            } else {
                before.push(record);
            }
        }
        self.commit(agent_key, before).await
    }

    async fn commit(&self, agent_key: Digest, records: Vec<Record>) -> Result<()> {
        if records.is_empty() {
            return Ok(());
        }
        let stopped = || Error::Unavailable("the coordinator is stopping".into());
        let ((stored, outcome), arrived) = (oneshot::channel(), std::time::Instant::now());
        self.deliveries.send(Delivery { agent_key, records, stored }).await.map_err(|_| stopped())?;
        let outcome = outcome.await.map_err(|_| stopped())?;
        self.metrics.ingest_lag.observe(arrived.elapsed().as_secs_f64());
        outcome
    }

    pub(crate) async fn ingest(self: Arc<Self>, mut delivered: mpsc::Receiver<Delivery>) {
        let mut deliveries = Vec::new();
        while delivered.recv_many(&mut deliveries, WAITING_DELIVERIES).await > 0 {
            let (records, senders): (Vec<_>, Vec<_>) =
                deliveries.drain(..).map(|it| ((it.agent_key, it.records), it.stored)).unzip();
            let count: usize = records.iter().map(|(_, records)| records.len()).sum();
            let (start, is_light) = (std::time::Instant::now(), count < FULL_COMMIT);
            let failure =
                promptly(COMMIT_TIME, self.store_records(records)).await.err().map(|error| error.to_string());
            for sender in senders {
                let _ = sender.send(failure.clone().map(Error::Unavailable).map_or(Ok(()), Err));
            }
            if is_light {
                self.rest_after(start).await;
            }
        }
    }

    async fn store_records(&self, deliveries: Vec<(Digest, Vec<Record>)>) -> Result<()> {
        let ids: HashSet<i64> =
            deliveries.iter().flat_map(|(_, records)| records).map(|record| record.lease).collect();
        let mut transaction = self.ingest_db.begin_with(store::BEGIN_BY_KEYS).await?;
        // Lock the leases first, or the reaper can requeue what we are recording.
        let locked = store::leases::lock(&mut transaction, &Vec::from_iter(ids)).await?;
        let with_positions = |lease: Locked| (lease.id, (HashSet::from_iter(lease.positions.clone()), lease));
        let mut leases: HashMap<i64, _> = locked.into_iter().map(with_positions).collect();

        let mut effects = Effects::default();
        for (agent_key, records) in deliveries {
            for record in records {
                match leases
                    .get_mut(&record.lease)
                    .filter(|(_, lease)| lease.key_hash == agent_key.as_bytes())
                {
                    Some((held, lease)) => effects.take(lease, held, record),
                    None => tracing::warn!(
                        "set aside: a record for lease {}, which its sender never held",
                        record.lease
                    ),
                }
            }
        }
        let leases: Vec<Locked> = leases.into_values().map(|(_, lease)| lease).collect();
        let (attempts, has_failures) = (effects.attempts.len() as u64, !effects.failures.is_empty());
        effects.save(&mut transaction, &leases).await?;
        transaction.commit().await?;

        self.metrics.attempts.inc_by(attempts);
        if has_failures || leases.iter().any(|lease| !lease.open) {
            self.signals.lease_ended.notify_one();
        }
        Ok(())
    }
}
