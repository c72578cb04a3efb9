//! Runs as users see them: looking them up, following them and cancelling them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use futures::Stream;
use hipfarm_proto::api::{Page, Run};
use hipfarm_proto::{Counts, RunId, text};
use sqlx::PgConnection;
use tokio::sync::broadcast;

use crate::plan::turns::{self, Load};
use crate::recent::Summary;
use crate::store::runs::{RunFilter, RunRow};
use crate::{Coordinator, Error, Result, store};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);
/// Following a run takes no more than one part in this many of the database's time.
const PROGRESS_THRIFT: u32 = 20;

/// A run that has had no device for this long says what it is waiting behind.
const NOTICEABLE_WAIT: TimeDelta = TimeDelta::seconds(2);

/// The work that is left of every run.
impl Summary for Vec<Load> {
    type Of = ();

    async fn make(db: &mut PgConnection, (): (), _: Option<&Self>) -> Result<Self> {
        store::queue::loads(db, true).await
    }

    fn is_small(&self) -> bool {
        self.iter().all(|load| load.leases < 1000)
    }
}

impl Coordinator {
    /// The runs that have the devices while this one has none, and when it should end.
    async fn prospects(
        &self,
        db: &mut PgConnection,
        run: &RunRow,
    ) -> Result<(Option<String>, Option<DateTime<Utc>>)> {
        let (loads, now) = (self.outlook.of(db, ()).await?, Utc::now());
        let Some(own) = loads.iter().find(|load| load.run == run.id) else { return Ok((None, None)) };
        let busy: Vec<_> = loads
            .iter()
            .filter(|it| it.leases > 0 && it.competes_with(own))
            .take(3)
            .map(|it| format!("run {}", it.run))
            .collect();
        let is_waiting = own.leases == 0 && !busy.is_empty() && now - run.created_at > NOTICEABLE_WAIT;
        let left = turns::seconds_left(&loads, own)
            .and_then(|left| TimeDelta::try_seconds(left.min(1e9).ceil() as i64));
        Ok((
            is_waiting.then(|| format!("the devices are busy with {}", busy.join(", "))),
            left.map(|left| (now + left).round_subsecs(0)),
        ))
    }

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
    pub async fn runs(&self, filter: &RunFilter, before: Option<i64>, limit: usize) -> Result<Page<Run>> {
        [&filter.suite, &filter.project, &filter.branch]
            .into_iter()
            .flatten()
            .try_for_each(|it| text::check_label("a filter", it))?;
        let mut db = self.db.acquire().await?;
        let mut runs = Vec::new();
        for row in store::runs::list(&mut db, filter, before.unwrap_or(i64::MAX), limit as i64 + 1).await? {
            runs.push(self.describe(&mut db, row).await?);
        }
        Ok(Page::of(runs, limit, |run| run.id.0))
    }

    pub(crate) async fn describe(&self, db: &mut PgConnection, row: RunRow) -> Result<Run> {
        let (counts, reason, expected_end) = match &row.counts {
            Some(sealed) => (sealed.0.clone(), row.reason.clone(), None),
            None => {
                let counts: Counts =
                    self.recounts.of(db, (&row).into()).await?.iter().flatten().copied().collect();
                let (why, end) = match self.why_waiting(db, row.id()).await? {
                    Some(why) => (Some(why), None),
                    None => self.prospects(db, &row).await?,
                };
                (counts, why.map(|why| format!("waiting: {why}")), end)
            }
        };
        Ok(Run {
            id: row.id(),
            url: format!("/runs/{}", row.id()),
            built_in: row.is_built_in(),
            simulated: row.is_simulated(),
            pruned: row.is_pruned(),
            imported: row.source == store::runs::Source::Import,
            conclusion: row.conclusion.as_deref().map(str::parse).transpose().map_err(Error::corrupt)?,
            reason,
            planned: row.planned as u64,
            counts,
            late_failures: row.late_failures as u64,
            build: row.request.build.clone(),
            build_details: row.build.map(|build| build.0),
            baseline: row.baseline_id.map(RunId),
            gate: row.gate.map(|gate| gate.0),
            sweep: row.sweep,
            experiment_of: row.experiment_of,
            round_of: row.round_of,
            expected_end,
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
        let reasons = stalled.iter().map(|it| {
            fleet.explain_wait(
                &it.selector,
                it.peers as u32,
                it.catalogue.as_deref().filter(|_| !it.runs_users_code()),
            )
        });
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
        self.cut_short(id, by, format!("cancelled by {by}")).await?;
        self.run(id).await
    }

    pub(crate) async fn cut_short(&self, id: RunId, by: &str, reason: String) -> Result<()> {
        let mut transaction = self.db.begin().await?;
        if let Some(run) = store::runs::lock_unsealed(&mut transaction, id).await? {
            self.seal(&mut transaction, &run, Some(reason)).await?;
            store::audit::record(&mut transaction, by, "run.cancel", &format!("run {id}")).await?;
        }
        Ok(transaction.commit().await?)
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
