//! A device that failed what its peers passed may pass the canary all along. So it is given those
//! cases again, in a run of their own, until it passes them.

use std::time::Duration;

use hipfarm_proto::api::RunRequest;
use hipfarm_proto::{Conclusion, Isolation, RunId};
use sqlx::PgConnection;

use crate::store::health::Standing;
use crate::store::runs::{Context, NewRun};
use crate::store::trials::Trial;
use crate::{Coordinator, FARM, Result, store};

const FIRST_WAIT_PERIODS: u32 = 3;
const LONGEST_WAIT: Duration = Duration::from_secs(6 * 3600);
const TRIAL_TIME: Duration = Duration::from_secs(3600);

impl Coordinator {
    pub(super) fn wait_for_trial(&self, failed: i32) -> Duration {
        (self.lease_period * (FIRST_WAIT_PERIODS << failed.min(16))).min(LONGEST_WAIT)
    }

    /// Starts or concludes a trial, if one is due.
    pub(crate) async fn hold_trial(&self) -> Result<()> {
        if self.only_for.is_some() || store::trials::next_due(&self.db).await?.is_none() {
            return Ok(());
        }
        let mut transaction = self.db.begin().await?;
        let db = &mut *transaction;
        store::health::lock(db).await?;
        let Some(trial) = store::trials::next_due(&mut *db).await? else { return Ok(()) };
        match (trial.run_id, store::health::find(db, &trial.uuid, None).await?) {
            (Some(run), Some(device)) if trial.conclusion == Some(Conclusion::Passed.to_string()) => {
                let reason = format!("it passed the same cases in run {run}");
                super::change(db, &device, Standing::InService, FARM, Some(&reason), 0).await?
            }
            (Some(_), _) => {
                store::trials::put_off(db, trial.device_id, self.wait_for_trial(trial.failed + 1)).await?
            }
            (None, _) => self.start_trial(db, &trial).await?,
        }
        Ok(transaction.commit().await?)
    }

    async fn start_trial(&self, db: &mut PgConnection, trial: &Trial) -> Result<()> {
        let source = self.run_row(db, RunId(trial.source_run)).await?;
        let all = self.case_lists.cases(db, source.case_list_id.unwrap_or_default()).await?;
        let mut cases: Vec<_> =
            trial.positions.iter().map(|&at| all[at as usize % all.len()].clone()).collect();
        cases.iter_mut().for_each(|case| case.isolate(Isolation::Fresh));
        let RunRequest { suite, bundle, on, build, env, project, .. } = source.request.0.clone();
        let request = RunRequest {
            suite,
            bundle,
            build,
            env,
            project,
            on: on.narrowed("device", &trial.uuid),
            ..RunRequest::default()
        };
        let new = NewRun {
            suite: &source.suite,
            source: source.source,
            digest: if source.is_built_in() { Some(&self.built_in.digest) } else { source.digest.as_deref() },
            request: &request,
            key: None,
            submitted_by: "a trial of a quarantined device",
            time: TRIAL_TIME,
            context: Context { build: source.build.clone().map(|build| build.0), ..Context::default() },
        };
        let mut run = store::runs::insert(db, new).await?.expect("a run without a key has no twin");
        store::trials::start(db, trial.device_id, run.id).await?;
        run.is_trial = true;
        self.plan(db, run, cases).await
    }
}
