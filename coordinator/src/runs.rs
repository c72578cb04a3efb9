//! Runs as users see them: looking them up, following them and cancelling them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::Stream;
use hipfarm_proto::api::{Page, Run};
use hipfarm_proto::{Counts, RunId};
use sqlx::PgConnection;
use tokio::sync::broadcast;

use crate::store::runs::RunRow;
use crate::{Coordinator, Error, Result, store};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);
/// Following a run takes no more than one part in this many of the database's time.
const PROGRESS_THRIFT: u32 = 20;

impl Coordinator {
    pub(crate) async fn run_row(&self, db: &mut PgConnection, id: RunId) -> Result<RunRow> {
        store::runs::get(db, id).await?.ok_or_else(|| Error::NotFound(format!("run {id}")))
    }

    /// The run's `url` is its page's path.
    pub async fn run(&self, id: RunId) -> Result<Run> {
        let mut db = self.db.acquire().await?;
        let row = self.run_row(&mut db, id).await?;
        self.describe(&mut db, row).await
    }

    /// Newest first.
    pub async fn runs(&self, before: Option<i64>, limit: usize) -> Result<Page<Run>> {
        let mut db = self.db.acquire().await?;
        let mut runs = Vec::new();
        for row in store::runs::list(&mut db, before.unwrap_or(i64::MAX), limit as i64 + 1).await? {
            runs.push(self.describe(&mut db, row).await?);
        }
        Ok(Page::of(runs, limit, |run| run.id.0))
    }

    async fn describe(&self, db: &mut PgConnection, row: RunRow) -> Result<Run> {
        let (counts, reason) = match &row.counts {
            Some(sealed) => (sealed.0.clone(), row.reason.clone()),
            None => {
                let counts: Counts = self.recounts.of(db, &row).await?.iter().flatten().copied().collect();
                (counts, self.why_waiting(db, row.id()).await?.map(|why| format!("waiting: {why}")))
            }
        };
        Ok(Run {
            id: row.id(),
            url: format!("/runs/{}", row.id()),
            built_in: row.is_built_in(),
            simulated: row.is_simulated(),
            imported: row.source == store::runs::Source::Import,
            conclusion: row.conclusion.as_deref().map(str::parse).transpose().map_err(Error::corrupt)?,
            reason,
            planned: row.planned as u64,
            counts,
            late_failures: row.late_failures as u64,
            build: row.request.build.clone(),
            suite: row.suite,
            digest: row.digest,
            request: row.request.0,
            submitted_by: row.submitted_by,
            created_at: row.created_at,
            deadline: row.deadline,
            finished_at: row.sealed_at,
        })
    }

    /// Why no device can take the run's queued work, if none is working on it and none can.
    pub(crate) async fn why_waiting(&self, db: &mut PgConnection, run: RunId) -> Result<Option<String>> {
        let mut stalled = store::queue::stalled(db, run).await?;
        stalled.retain(|queue| !queue.is_trial);
        if stalled.is_empty() {
            return Ok(None);
        }
        let fleet = self.fleet(db).await?;
        // One queue that can be taken is enough to keep the run going.
        let reasons = stalled
            .iter()
            .map(|it| fleet.explain_wait(&it.selector, it.peers as u32, it.catalogue.as_deref()));
        Ok(reasons.collect::<Option<Vec<_>>>().and_then(|reasons| reasons.into_iter().next()))
    }

    /// The run as it changes, ending with its conclusion.
    pub fn follow(self: Arc<Self>, id: RunId) -> impl Stream<Item = Result<Run>> {
        let start = Some((self.signals.sealed.subscribe(), None::<Run>, Duration::ZERO));
        futures::stream::try_unfold(start, move |state| {
            let this = self.clone();
            async move {
                let Some((mut sealed, shown, mut pause)) = state else { return Ok(None) };
                loop {
                    let waited = tokio::time::timeout(pause, sealing_of(id, &mut sealed));
                    if this.stopping.run_until_cancelled(waited).await.is_none() {
                        return Ok(None);
                    }
                    let started = Instant::now();
                    let run = this.run(id).await?;
                    pause = PROGRESS_INTERVAL.max(started.elapsed() * PROGRESS_THRIFT);
                    if shown.as_ref() != Some(&run) {
                        let next = run.conclusion.is_none().then(|| (sealed, Some(run.clone()), pause));
                        return Ok(Some((run, next)));
                    }
                }
            }
        })
    }

    /// Seals the run as it stands. Agents drop its leases at their next heartbeat.
    pub async fn cancel(&self, id: RunId, by: &str) -> Result<Run> {
        let mut transaction = self.db.begin().await?;
        if let Some(run) = store::runs::lock_unsealed(&mut transaction, id).await? {
            self.seal(&mut transaction, &run, Some(format!("cancelled by {by}"))).await?;
            store::audit::record(&mut transaction, by, "run.cancel", &format!("run {id}")).await?;
        }
        transaction.commit().await?;
        self.run(id).await
    }

    /// Cancels every run that this submitter left going.
    pub async fn cancel_runs_of(&self, submitter: &str, by: &str) -> Result<()> {
        for id in store::runs::unsealed_of(&self.db, submitter).await? {
            self.cancel(id, by).await?;
        }
        Ok(())
    }
}

async fn sealing_of(id: RunId, sealed: &mut broadcast::Receiver<RunId>) {
    while sealed.recv().await.is_ok_and(|run| run != id) {}
}
