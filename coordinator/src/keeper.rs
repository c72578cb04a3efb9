//! Moves runs on when nothing else will: plans them once listed, seals them once done or overdue,
//! looks into devices that fail cases, and takes leases from agents that get nowhere with them. Each
//! step is safe to repeat, here or on another coordinator.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use hipfarm_proto::RunId;
use sqlx::PgConnection;

use crate::plan::loss::Loss;
use crate::recent::Summary;
use crate::seal::Provisional;
use crate::store::runs::RunRow;
use crate::{Coordinator, Result, promptly, store};

const TICK: Duration = Duration::from_secs(1);
/// For what is woken sooner when it matters, or can wait. It keeps an idle farm idle.
const SLOW_TICK: Duration = Duration::from_secs(2);
const ANSWERING_TIME: Duration = Duration::from_millis(3);
const UPKEEP: Duration = Duration::from_secs(3600);
const RUNS_AT_ONCE: usize = 4;
/// No step takes this long, unless the database has been cut off in the middle of it.
const STEP_TIME: Duration = Duration::from_secs(300);

impl Coordinator {
    pub(crate) async fn keep(self: Arc<Self>) {
        tokio::join!(
            self.advance_runs(),
            self.reap_leases(),
            self.keep_appointments(),
            self.experiment(),
            self.retain(),
            self.keep_up()
        );
    }

    /// A farm for one run leaves these to a lasting one.
    async fn keep_appointments(&self) {
        let mut sealed = self.signals.sealed.subscribe();
        while self.only_for.is_none() {
            let _ = tokio::time::timeout(SLOW_TICK + TICK, sealed.recv()).await;
            // However many runs end, there is at most one round in a tick.
            tokio::time::sleep(TICK).await;
            sealed = sealed.resubscribe();
            let steps = [
                promptly(STEP_TIME, self.start_due_sweeps()).await,
                promptly(STEP_TIME, self.announce_ended_nights()).await,
                promptly(STEP_TIME, self.probe_disabled()).await,
            ];
            steps
                .into_iter()
                .filter_map(Result::err)
                .take(1)
                .for_each(|error| tracing::warn!("sweeps are stuck for now: {error}"));
        }
    }

    /// Diagnoses, comparisons and alerts all move on when a run ends.
    async fn experiment(&self) {
        let (mut sealed, is_lasting) = (self.signals.sealed.subscribe(), self.only_for.is_none());
        loop {
            let _ = tokio::time::timeout(SLOW_TICK, sealed.recv()).await;
            // Those who wait for the run are answered first, and one round serves for all that were sealed meanwhile.
            tokio::time::sleep(ANSWERING_TIME).await;
            sealed = sealed.resubscribe();
            let mut steps = vec![promptly(STEP_TIME, self.advance_comparisons()).await];
            if is_lasting {
                steps.push(promptly(STEP_TIME, self.end_stranded_experiments()).await);
                steps.push(promptly(STEP_TIME, self.judge_series()).await);
                steps.push(promptly(STEP_TIME, self.pursue_alerts()).await);
            }
            if is_lasting && !self.diagnosis_budget.is_zero() {
                steps.push(promptly(STEP_TIME, self.advance_diagnoses()).await);
            }
            if let Some(error) = steps.into_iter().find_map(Result::err) {
                tracing::warn!("experiments are stuck for now: {error}");
            }
        }
    }

    async fn advance_runs(&self) {
        let mut ticked = Instant::now();
        loop {
            // Rounds can come by the hundred each second, and some things need not be looked at in each.
            let (start, is_tick) = (Instant::now(), ticked.elapsed() >= TICK);
            if is_tick {
                ticked = Instant::now();
            }

            let round = async {
                let advance = async |id| {
                    if let Err(error) = self.advance(id).await {
                        tracing::warn!("run {id} is stuck for now: {error}");
                    }
                };
                futures::stream::iter(self.runs_to_advance(is_tick).await?)
                    .for_each_concurrent(RUNS_AT_ONCE, advance)
                    .await;
                if let Err(error) = self.hold_inquests(is_tick).await {
                    tracing::warn!("can't look into failing devices for now: {error}");
                }
                if is_tick {
                    self.hold_trial().await?;
                }
                Ok(())
            };
            if let Err(error) = promptly(STEP_TIME, round).await {
                tracing::debug!("runs are stuck for now: {error}");
            }
            self.rest_after(start).await;
            let _ = tokio::time::timeout(TICK, self.signals.lease_ended.notified()).await;
        }
    }

    async fn runs_to_advance(&self, is_tick: bool) -> Result<Vec<RunId>> {
        let mut due = Vec::new();
        for progress in store::runs::due(&self.db, self.only_for.as_deref()).await? {
            // Locking a run holds up its work, so one that may go on is looked at first without.
            let is_doomed = async {
                let db = &mut *self.db.acquire().await?;
                let run = self.run_row(db, RunId(progress.id)).await?;
                let verdicts = self.recounts.of(db, (&run).into()).await?;
                self.is_doomed(db, &run, &verdicts).await
            };
            due.extend(
                (progress.overdue || progress.quiet || is_doomed.await?).then_some(RunId(progress.id)),
            );
        }
        if let Some(submitter) = self.only_for.as_deref().filter(|_| is_tick && due.is_empty()) {
            // Its only device may have been quarantined, and no other agent will come.
            for id in store::runs::unsealed_of(&self.db, submitter).await? {
                due.extend(self.why_waiting(&mut *self.db.acquire().await?, id).await?.map(|_| id));
            }
        }
        Ok(due)
    }

    async fn advance(&self, id: RunId) -> Result<()> {
        let mut transaction = self.db.begin_with(store::BEGIN_BY_KEYS).await?;
        let db = &mut *transaction;
        let Some(run) = store::runs::lock_unsealed(db, id).await? else { return Ok(()) };
        let progress = store::runs::progress(db, id).await?;
        if progress.overdue {
            let waiting = self.why_waiting(db, id).await?.map(|why| format!(": {why}")).unwrap_or_default();
            self.seal(db, &run, Some(format!("the deadline passed{waiting}"))).await?;
        } else if progress.quiet && run.case_list_id.is_some() {
            self.seal(db, &run, None).await?;
        } else if progress.may_fail_fast && self.is_doomed_now(db, &run).await? {
            self.seal(db, &run, Some("it stopped at its first failure".into())).await?;
        } else if progress.quiet {
            self.after_listing(db, run).await?;
        } else if let (Some(_), Some(why)) = (&self.only_for, self.why_waiting(db, id).await?) {
            self.seal(db, &run, Some(why)).await?;
        }
        Ok(transaction.commit().await?)
    }

    /// A recent count may have failures in it that have been voided since.
    async fn is_doomed_now(&self, db: &mut PgConnection, run: &RunRow) -> Result<bool> {
        let verdicts = Provisional::make(db, run.into(), None).await?;
        self.is_doomed(db, run, &verdicts).await
    }

    /// After an outage every agent looks silent, so they all get a lease period to be heard.
    async fn reap_leases(&self) {
        let (mut listening_since, hiccup) = (Instant::now(), self.lease_period / 4);
        loop {
            let started = Instant::now();
            let reaped = async {
                let expired = promptly(hiccup, store::leases::expired(&self.control_db)).await?;
                if listening_since.elapsed() > self.lease_period && started.elapsed() < hiccup {
                    for (is_silent, loss) in [(true, Loss::HostDown), (false, Loss::Stalled)] {
                        let ids =
                            expired.iter().filter(|lease| lease.is_silent == is_silent).map(|lease| lease.id);
                        self.lose(&Vec::from_iter(ids), loss).await?;
                    }
                }
                Ok(())
            };
            let steady = promptly(STEP_TIME, reaped).await.is_ok();
            let rested = Instant::now();
            tokio::time::sleep(SLOW_TICK.min(hiccup / 2)).await;
            if !steady || rested.elapsed() > hiccup {
                listening_since = Instant::now();
            }
        }
    }

    async fn keep_up(&self) {
        loop {
            tokio::time::sleep(UPKEEP).await;
            if let Err(error) = promptly(STEP_TIME, store::keep_up(&self.db)).await {
                tracing::warn!("upkeep failed: {error}");
            }
        }
    }
}
