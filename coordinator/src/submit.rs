//! Turns a request into a run.

use std::time::Duration;

use hipfarm_proto::api::{Build, Each, Event, Page, Priority, Run, RunRequest, Runtime};
use hipfarm_proto::settings::Topic;
use hipfarm_proto::suite::{BUILT_IN_SUITES, DEFAULT_SUITE, parse_duration};
use hipfarm_proto::{Digest, Invalid, RunId, require, text};
use sqlx::{Connection, PgConnection};

use crate::store::runs::{Context, NewRun, RunRow, Source};
use crate::{Caller, Coordinator, Error, Result, store};

const DEFAULT_DEADLINE: Duration = Duration::from_secs(6 * 3600);
/// A disabled case may be a flake, so one pass says little.
const PROBE_PASSES: u32 = 5;

/// Who asks for a run.
#[derive(Clone, Copy)]
pub struct Submitter<'a> {
    pub name: &'a str,
    /// Sending it again gives the same run.
    pub key: Option<&'a str>,
    pub sweep: Option<&'a str>,
}

impl Coordinator {
    pub async fn submit(&self, caller: &Caller, request: &RunRequest, key: Option<&str>) -> Result<Run> {
        key.map_or(Ok(()), |key| text::check_label("Idempotency-Key", key))?;
        let mut db = self.db.acquire().await?;
        let mut transaction = db.begin_with(store::BEGIN_BY_KEYS).await?;
        let (run, is_new) = self
            .start_run(&mut transaction, Submitter { name: &caller.name, key, sweep: None }, request)
            .await?;
        match is_new {
            true => transaction.commit().await?,
            false => transaction.rollback().await?,
        }
        let row = self.run_row(&mut db, run).await?;
        let older =
            if request.supersede { store::siblings::superseded_by(&mut db, &row).await? } else { Vec::new() };
        let described = self.describe(&mut db, row).await;
        drop(db);
        for older in older {
            self.cut_short(older, &caller.name, format!("superseded by run {run}")).await?;
        }
        described
    }

    /// Also says whether the run is new.
    pub(crate) async fn start_run(
        &self,
        db: &mut PgConnection,
        by: Submitter<'_>,
        request: &RunRequest,
    ) -> Result<(RunId, bool)> {
        request.check()?;
        let (mut suite, bundle) = self.resolve(db, request).await?;
        let mut context = Context { sweep: by.sweep, ..Context::default() };
        let mut lasting = None;
        if let Some(bundle) = bundle {
            let config = self.config_of(db, bundle).await?;
            lasting = config.has_lasting_cases().then_some(bundle);
            (suite, context.probes_disabled) =
                (config.name, config.probe_disabled && !request.is_experiment() && self.only_for.is_none());
        }
        if let Some(earlier) = request.failures_of {
            let row = store::runs::get(db, earlier)
                .await?
                .filter(|it| it.suite == suite && it.sealed_at.is_some() && it.planned > 0);
            require!(row.is_some(), "run {earlier} is not a run of {suite} that has ended with results");
        }
        context.baseline = self.find_baseline(db, &suite, request).await?;
        if let Some(build) = request.described_build() {
            context.build = Some(self.merge_build(db, &build, false).await?);
        }
        let has_branch = context.build.as_ref().is_some_and(|build| build.branch.is_some());
        require!(
            has_branch || !request.supersede,
            "only a run of a build with a branch can supersede others"
        );
        let (source, digest) = match bundle {
            Some(bundle) => (Source::Bundle, bundle.to_string()),
            None => (Source::BuiltIn, self.built_in.digest.clone()),
        };
        let time = request.deadline.as_deref().map_or(Ok(DEFAULT_DEADLINE), parse_duration)?;
        let new = NewRun {
            suite: &suite,
            source,
            digest: Some(&digest),
            request,
            key: by.key,
            submitted_by: by.name,
            time,
            context,
        };
        let Some(run) = store::runs::insert(db, new).await? else {
            let earlier = store::runs::by_key(db, by.name, by.key.unwrap_or_default()).await?;
            return match earlier.request.0 == *request {
                true => Ok((earlier.id(), false)),
                false => Err(Error::Conflict(format!(
                    "that Idempotency-Key made run {} from a different request",
                    earlier.id
                ))),
            };
        };
        let id = run.id();
        store::audit::record(db, by.name, "run.start", &format!("run {id} of {suite}")).await?;
        if run.has_status() {
            store::outbox::add(db, Event::RunStarted { run: id }, &[Topic::Status], Some(request.project()))
                .await?;
        }
        match self.earlier_listing(&run, lasting).await {
            Some(cases) => self.plan(db, run, cases).await?,
            None => self.plan_or_list(db, run).await?,
        }
        Ok((id, true))
    }

    /// The name that was asked for, and the suite's bundle unless it is built in.
    pub(crate) async fn resolve(
        &self,
        db: &mut PgConnection,
        request: &RunRequest,
    ) -> Result<(String, Option<Digest>)> {
        let name = request.suite.as_deref().unwrap_or(DEFAULT_SUITE);
        if request.bundle.is_some() || BUILT_IN_SUITES.contains(&name) {
            return Ok((name.into(), request.bundle));
        }
        let suites = store::suites::registered(db).await?;
        let names: Vec<_> =
            BUILT_IN_SUITES.into_iter().chain(suites.iter().map(|suite| suite.name.as_str())).collect();
        let unknown =
            || Invalid(format!("no suite is registered as {name:?}; there are: {}", names.join(", ")));
        Ok((name.into(), suites.iter().find(|suite| suite.name == name).ok_or_else(unknown)?.bundle))
    }

    async fn merge_build(&self, db: &mut PgConnection, build: &Build, overwrites: bool) -> Result<Build> {
        let project = build.project.as_deref().unwrap_or(hipfarm_proto::api::DEFAULT_PROJECT);
        let merged = store::builds::merge(db, project, build, overwrites).await?;
        if let Some(Build { runtime: Some(Runtime::Bundle(bundle)), .. }) = merged {
            self.config_of(db, bundle).await?;
        }
        merged.ok_or_else(|| {
            Error::Conflict(format!(
                "the build {:?} has another runtime; give this one its own label",
                build.label
            ))
        })
    }

    /// Stores a build for later runs and sweeps, or adds to what is known of it.
    pub async fn add_build(&self, actor: &str, build: &Build) -> Result<Build> {
        build.check()?;
        let mut transaction = self.db.begin().await?;
        let merged = self.merge_build(&mut transaction, build, true).await?;
        store::audit::record(&mut transaction, actor, "build.add", &build.label).await?;
        transaction.commit().await?;
        Ok(merged)
    }

    /// Newest first.
    pub async fn builds(&self, before: Option<i64>, limit: usize) -> Result<Page<Build>> {
        let builds = store::builds::list(&self.db, before.unwrap_or(i64::MAX), limit as i64 + 1).await?;
        Ok(Page::of(builds, limit, |(id, _)| *id).map(|(_, build)| build.0))
    }

    /// Runs what an earlier run did, on the same upload and build: its failures and unfinished cases, or `all`.
    pub async fn rerun(&self, caller: &Caller, id: RunId, all: bool, key: Option<&str>) -> Result<Run> {
        let earlier = self.run_row(&mut *self.db.acquire().await?, id).await?;
        require!(
            earlier.source != Source::Import && !earlier.is_trial && !earlier.is_experiment,
            "run {id} is an import, a trial or an experiment, so it can't be run again"
        );
        let mut request = earlier.again()?;
        if !all && earlier.planned > 0 {
            let counts = earlier
                .counts
                .as_ref()
                .ok_or_else(|| Error::Conflict(format!("run {id} has not ended yet")))?;
            let has_any = counts
                .0
                .0
                .keys()
                .any(|it| it.fails_run(earlier.is_built_in()) || *it == hipfarm_proto::Verdict::NotRun);
            require!(has_any, "run {id} has no failed or unfinished case; to run it again, ask for all");
            (request.failures_of, request.baseline) = (Some(id), None);
        }
        self.submit(caller, &request, key).await
    }

    /// Starts a probe of a suite's disabled cases, if one is due.
    pub(crate) async fn probe_disabled(&self) -> Result<()> {
        let mut transaction = self.db.begin().await?;
        let db = &mut *transaction;
        let Some(run) = store::siblings::take_probe_due(db).await? else { return Ok(()) };
        store::suites::lock(db, run.suite_id).await?;
        if run.planned > 0 && !store::siblings::was_probed_lately(db, &run).await? {
            let RunRequest { bundle, on, env, project, build, .. } = run.again()?;
            let (each, priority, repeat) = (Some(Each::Arch), Some(Priority::Idle), Some(PROBE_PASSES));
            let request = RunRequest {
                bundle,
                on,
                env,
                project,
                build,
                each,
                priority,
                repeat,
                only_disabled: true,
                ..RunRequest::default()
            };
            match self
                .start_run(
                    db,
                    Submitter { name: "a probe of disabled cases", key: None, sweep: None },
                    &request,
                )
                .await
            {
                Err(error @ Error::Unavailable(_)) => return Err(error),
                Err(error) => tracing::warn!("can't probe the disabled cases of {}: {error}", run.suite),
                Ok(_) => {}
            }
        }
        Ok(transaction.commit().await?)
    }
}

impl RunRow {
    /// Its request, held to the very upload that it ran.
    pub(crate) fn again(&self) -> Result<RunRequest> {
        let mut request = RunRequest { supersede: false, ..self.request.0.clone() };
        if let Some(bundle) = self.digest.as_ref().filter(|_| self.source == Source::Bundle) {
            (request.suite, request.bundle) = (None, Some(bundle.parse()?));
        }
        Ok(request)
    }
}
