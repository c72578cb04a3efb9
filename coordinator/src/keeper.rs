//! Moves runs on when nothing else will: plans them once listed, seals them once done or overdue,
//! and takes leases from silent agents. Each step is safe to repeat, here or on another coordinator.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use hipfarm_proto::wire::CaseList;
use hipfarm_proto::{Case, Invalid, RunId, limits};
use prost::Message;

use crate::store::leases::Listed;
use crate::{Coordinator, Error, LEASE_PERIOD, Result, store};

const TICK: Duration = Duration::from_secs(1);
const UPKEEP: Duration = Duration::from_secs(3600);
const RUNS_AT_ONCE: usize = 4;

impl Coordinator {
    pub(crate) async fn keep(self: Arc<Self>) {
        tokio::join!(self.advance_runs(), self.reap_leases(), self.keep_up());
    }

    async fn advance_runs(&self) {
        loop {
            let due = store::runs::due(&self.db, self.only_for.as_deref()).await.unwrap_or_default();
            let advance = async |id| {
                if let Err(error) = self.advance(id).await {
                    tracing::warn!("run {id} is stuck for now: {error}");
                }
            };
            futures::stream::iter(due).for_each_concurrent(RUNS_AT_ONCE, advance).await;
            let _ = tokio::time::timeout(TICK, self.signals.lease_ended.notified()).await;
        }
    }

    async fn advance(&self, id: RunId) -> Result<()> {
        let mut transaction = self.db.begin().await?;
        let db = &mut *transaction;
        let Some(run) = store::runs::lock_unsealed(db, id).await? else { return Ok(()) };
        let progress = store::runs::progress(db, id).await?;
        if progress.overdue {
            let waiting = self.why_waiting(db, &run).await?.map(|why| format!(": {why}")).unwrap_or_default();
            self.seal(db, &run, Some(format!("the deadline passed{waiting}"))).await?;
        } else if progress.quiet && run.case_list_id.is_some() {
            self.seal(db, &run, None).await?;
        } else if progress.quiet {
            match store::leases::listing(db, id).await? {
                Some(listed) => match self.read_listing(listed).await {
                    Ok(cases) => self.plan(db, run, cases).await?,
                    Err(error @ Error::Unavailable(_)) => return Err(error),
                    Err(error) => {
                        self.seal(db, &run, Some(format!("the suite could not be listed: {error}"))).await?
                    }
                },
                None => self.queue_listing(db, &run).await?,
            }
        }
        Ok(transaction.commit().await?)
    }

    async fn read_listing(&self, listed: Listed) -> Result<Vec<Case>> {
        let blob = listed.listing_blob.ok_or(Invalid(listed.listing_error.unwrap_or_default()))?;
        let encoded = self.blobs.read(blob.parse()?, limits::CASE_LIST).await?;
        let CaseList { cases } = CaseList::decode(&*encoded).map_err(|error| Invalid(error.to_string()))?;
        Case::check_list(&cases)?;
        Ok(cases)
    }

    /// After an outage every agent looks silent, so they all get a lease period to be heard.
    async fn reap_leases(&self) {
        let mut listening_since = Instant::now();
        loop {
            let started = Instant::now();
            let reaped = match listening_since.elapsed() > LEASE_PERIOD {
                true => store::leases::of_silent_agents(&self.control_db).await,
                false => store::ping(&self.control_db).await.map(|()| Vec::new()),
            };
            let steady = match reaped {
                Ok(leases) => started.elapsed() < LEASE_PERIOD / 4 && self.lose(&leases).await.is_ok(),
                Err(_) => false,
            };
            tokio::time::sleep(TICK).await;
            if !steady || started.elapsed() > LEASE_PERIOD / 4 {
                listening_since = Instant::now();
            }
        }
    }

    /// Closes leases that their agent won't finish, and requeues their unfinished cases.
    pub(crate) async fn lose(&self, leases: &[i64]) -> Result<()> {
        if !leases.is_empty() {
            let mut transaction = self.control_db.begin().await?;
            let lost = store::leases::lose(&mut transaction, leases).await?;
            transaction.commit().await?;
            self.metrics.lost_leases.inc_by(lost);
            self.signals.lease_ended.notify_one();
        }
        Ok(())
    }

    async fn keep_up(&self) {
        loop {
            tokio::time::sleep(UPKEEP).await;
            if let Err(error) = store::keep_up(&self.db).await {
                tracing::warn!("upkeep failed: {error}");
            }
        }
    }
}
