use std::time::Duration;

use chrono::{DateTime, NaiveDate, Utc};
use hipfarm_proto::api::{Build, Changes, RunRequest};
use hipfarm_proto::{Conclusion, Counts, Digest, RunId, Verdict, limits, text};
use sqlx::types::Json;
use sqlx::{PgConnection, PgPool};

use super::notices::{Notice, after};
use crate::Result;
use crate::plan::lesson::Occasion;

#[derive(Clone, Copy, Debug, PartialEq, Eq, sqlx::Type)]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum Source {
    BuiltIn,
    Bundle,
    Import,
}

#[derive(sqlx::FromRow)]
pub struct RunRow {
    pub id: i64,
    pub suite_id: i32,
    pub suite: String,
    pub source: Source,
    pub digest: Option<String>,
    pub request: Json<RunRequest>,
    pub submitted_by: String,
    pub created_at: DateTime<Utc>,
    pub day: NaiveDate,
    pub deadline: DateTime<Utc>,
    pub case_list_id: Option<i64>,
    pub targets: Vec<String>,
    pub planned: i32,
    pub sealed_at: Option<DateTime<Utc>>,
    pub conclusion: Option<String>,
    pub reason: Option<String>,
    pub counts: Option<Json<Counts>>,
    pub late_failures: i64,
    pub is_trial: bool,
    pub build: Option<Json<Build>>,
    pub baseline_id: Option<i64>,
    pub gate: Option<Json<Changes<u64>>>,
    pub sweep: Option<String>,
    pub experiment_of: Option<i64>,
    pub round_of: Option<i64>,
    pub is_experiment: bool,
}

/// A query for [`RunRow`]s, from a table or subquery called `r`.
macro_rules! select_runs {
    ($($rest:literal),+) => {
        concat!(
            "SELECT r.*, (SELECT name FROM suites WHERE id = r.suite_id) AS suite,
                    (SELECT count(*) FROM attempts a
                     WHERE a.day = r.day AND a.run_id = r.id AND late AND outcome IN (2, 3, 4)
                       AND purpose NOT IN (3, 4) AND voided IS NULL AND expectation IS NULL) AS late_failures ",
            $($rest),+
        )
    };
}
pub(super) use select_runs;

impl RunRow {
    pub fn id(&self) -> RunId {
        RunId(self.id)
    }

    pub fn is_built_in(&self) -> bool {
        self.source == Source::BuiltIn
    }

    /// The built-in cases that an agent must have to work on it. None for an uploaded suite.
    pub fn catalogue(&self) -> Option<&str> {
        self.digest.as_deref().filter(|_| self.is_built_in())
    }

    /// Whether the farm made it to try something out, so that its failures are no news and teach nothing.
    pub fn is_aside(&self) -> bool {
        self.is_trial || self.is_experiment || self.request.only_disabled
    }

    pub fn is_pruned(&self) -> bool {
        self.day == super::retention::KEPT
    }

    pub fn is_simulated(&self) -> bool {
        self.request.on.is_simulated()
    }

    pub fn occasion(&self, plan: i64) -> Occasion {
        let bundle = self.digest.as_ref().filter(|_| self.source == Source::Bundle);
        Occasion { plan, bundle: bundle.map(|digest| Digest::of(digest.as_bytes()).short()) }
    }
}

pub struct NewRun<'a> {
    pub suite: &'a str,
    pub source: Source,
    pub digest: Option<&'a str>,
    pub request: &'a RunRequest,
    pub key: Option<&'a str>,
    pub submitted_by: &'a str,
    /// Until its deadline.
    pub time: Duration,
    pub context: Context<'a>,
}

/// What ties a run to others.
#[derive(Default)]
pub struct Context<'a> {
    pub build: Option<Build>,
    pub baseline: Option<i64>,
    pub sweep: Option<&'a str>,
    pub probes_disabled: bool,
    pub experiment_of: Option<i64>,
    pub round_of: Option<i64>,
}

/// None if the key has made a run already.
pub async fn insert(db: &mut PgConnection, new: NewRun<'_>) -> Result<Option<RunRow>> {
    let suite = super::suites::id(db, new.suite).await?;
    let inserted = sqlx::query_as(concat!(
        "WITH r AS (
             INSERT INTO runs (suite_id, source, digest, request, request_key, submitted_by, deadline,
                               project, priority, fail_fast, build, baseline_id, sweep, probe_due, experiment_of, round_of)
             VALUES ($1, $2, $3, $4, $5, $6, now() + make_interval(secs => $7), $8, $9, $10, $11, $12, $13, $14, $15, $16)
             ON CONFLICT DO NOTHING RETURNING *
         ) ",
        select_runs!("FROM r")
    ))
    .bind(suite)
    .bind(new.source)
    .bind(new.digest)
    .bind(Json(new.request))
    .bind(new.key)
    .bind(new.submitted_by)
    .bind(new.time.as_secs_f64())
    .bind(new.request.project())
    .bind(new.request.priority() as i16)
    .bind(new.request.fail_fast)
    .bind(new.context.build.map(Json))
    .bind(new.context.baseline)
    .bind(new.context.sweep)
    .bind(new.context.probes_disabled)
    .bind(new.context.experiment_of).bind(new.context.round_of);
    Ok(inserted.fetch_optional(db).await?)
}

pub async fn get(db: &mut PgConnection, id: RunId) -> Result<Option<RunRow>> {
    Ok(sqlx::query_as(select_runs!("FROM runs r WHERE id = $1")).bind(id.0).fetch_optional(db).await?)
}

pub async fn by_key(db: &mut PgConnection, submitted_by: &str, key: &str) -> Result<RunRow> {
    let run = sqlx::query_as(select_runs!("FROM runs r WHERE submitted_by = $1 AND request_key = $2"));
    Ok(run.bind(submitted_by).bind(key).fetch_one(db).await?)
}

/// Which runs to list. By default, all but the farm's experiments.
#[derive(Default)]
pub struct RunFilter {
    pub suite: Option<String>,
    pub project: Option<String>,
    pub branch: Option<String>,
    pub only_going: bool,
}

pub async fn list(db: &mut PgConnection, filter: &RunFilter, before: i64, limit: i64) -> Result<Vec<RunRow>> {
    let runs = sqlx::query_as(select_runs!(
        "FROM runs r WHERE id < $1 AND NOT is_experiment AND (NOT $6 OR sealed_at IS NULL) AND ($3::text IS NULL OR suite_id = (SELECT id FROM suites WHERE name = $3))
            AND project = coalesce($4, project) AND ($5::text IS NULL OR build ->> 'branch' = $5) ORDER BY id DESC LIMIT $2"
    ));
    Ok(runs
        .bind(before)
        .bind(limit)
        .bind(&filter.suite)
        .bind(&filter.project)
        .bind(&filter.branch)
        .bind(filter.only_going)
        .persistent(!filter.only_going)
        .fetch_all(db)
        .await?)
}

/// Waits for every claim and ingest of the run that is under way, and keeps further ones out.
pub async fn lock_unsealed(db: &mut PgConnection, id: RunId) -> Result<Option<RunRow>> {
    let run = sqlx::query_as(select_runs!("FROM runs r WHERE id = $1 AND sealed_at IS NULL FOR UPDATE"));
    Ok(run.bind(id.0).fetch_optional(db).await?)
}

/// Keeps the run from being sealed meanwhile.
pub async fn share_unsealed(db: &mut PgConnection, id: RunId) -> Result<Option<RunRow>> {
    let run = sqlx::query_as(select_runs!("FROM runs r WHERE id = $1 AND sealed_at IS NULL FOR SHARE"));
    Ok(run.bind(id.0).fetch_optional(db).await?)
}

pub async fn unsealed_of(db: &PgPool, submitter: &str) -> Result<Vec<RunId>> {
    let ids = sqlx::query_scalar("SELECT id FROM runs WHERE sealed_at IS NULL AND submitted_by = $1");
    Ok(ids.bind(submitter).fetch_all(db).await?.into_iter().map(RunId).collect())
}

#[derive(sqlx::FromRow)]
pub struct Progress {
    pub id: i64,
    pub overdue: bool,
    /// It has no work waiting, none out, and no failure that could still be put down to a device.
    pub quiet: bool,
    /// It is to end at its first failure, and has had some, for which no device is under suspicion.
    pub may_fail_fast: bool,
}

/// A condition on a queue called `q`.
macro_rules! queue_has_batches {
    () => {
        "(SELECT min(rank) FROM batches WHERE queue_id = q.id) IS NOT NULL "
    };
}
pub(super) use queue_has_batches;

/// A condition on a run called `r`.
macro_rules! run_is_idle {
    () => {
        concat!(
            "NOT EXISTS (SELECT FROM leases WHERE run_id = r.id AND open)
             AND NOT EXISTS (SELECT FROM queues q WHERE run_id = r.id AND ",
            queue_has_batches!(),
            ") "
        )
    };
}
pub(super) use run_is_idle;

/// A condition on a suspicion in a fail-fast run. With a baseline, the first failures may be known ones
/// that say nothing of the device.
macro_rules! is_examined_enough {
    () => {
        "(failures = examined OR examined >= CASE WHEN baseline_id IS NULL THEN 1 ELSE 8 END)"
    };
}
pub(super) use is_examined_enough;

macro_rules! progress_of_unsealed {
    () => {
        concat!(
            "(SELECT id, submitted_by, deadline <= now() AS overdue, ",
            run_is_idle!(),
            "AND NOT EXISTS (SELECT FROM suspicions WHERE run_id = r.id AND (inquest IS NOT NULL OR failures > examined)) AS quiet,
             fail_fast AND (SELECT coalesce(bool_and(inquest IS NULL AND ", is_examined_enough!(), "), false) FROM suspicions WHERE run_id = r.id) AS may_fail_fast
             FROM runs r WHERE sealed_at IS NULL) progress"
        )
    };
}

/// The runs that are ready to be planned or sealed.
pub async fn due(db: &PgPool, only_for: Option<&str>) -> Result<Vec<Progress>> {
    let due = sqlx::query_as(concat!(
        "SELECT * FROM ",
        progress_of_unsealed!(),
        " WHERE (overdue OR quiet OR may_fail_fast) AND submitted_by = coalesce($1, submitted_by)"
    ));
    Ok(due.bind(only_for).fetch_all(db).await?)
}

pub async fn progress(db: &mut PgConnection, id: RunId) -> Result<Progress> {
    Ok(sqlx::query_as(concat!("SELECT * FROM ", progress_of_unsealed!(), " WHERE id = $1"))
        .bind(id.0)
        .fetch_one(db)
        .await?)
}

pub async fn set_plan(
    db: &mut PgConnection,
    run: &mut RunRow,
    list: i64,
    targets: Vec<String>,
    planned: usize,
    lanes: usize,
) -> Result<()> {
    (run.case_list_id, run.targets, run.planned) = (Some(list), targets, planned as i32);
    let update = sqlx::query(
        "UPDATE runs SET case_list_id = $2, targets = $3, planned = $4, lanes = $5 WHERE id = $1",
    );
    update
        .bind(run.id)
        .bind(list)
        .bind(&run.targets)
        .bind(run.planned)
        .bind(lanes as i32)
        .execute(db)
        .await?;
    Ok(())
}

/// Writes the verdicts and all that follows from them, and drops the work that is still waiting.
pub async fn seal(
    db: &mut PgConnection,
    run: &RunRow,
    verdicts: &[Verdict],
    variant_ids: &[i16],
    conclusion: Conclusion,
    gate: Option<Changes<u64>>,
    mut reason: Option<String>,
) -> Result<()> {
    super::history::write(db, run.id(), verdicts, variant_ids).await?;
    let counts: Counts = verdicts.iter().copied().collect();
    reason.iter_mut().for_each(|reason| text::bound(reason, limits::MESSAGE));
    Notice::Sealed(run.id()).with(after!(
        "waiting AS (DELETE FROM queues WHERE run_id = $2), moot AS (DELETE FROM suspicions WHERE run_id = $2),
         sealed AS (UPDATE runs SET sealed_at = clock_timestamp(), conclusion = $3, counts = $4, reason = $5, gate = $6 WHERE id = $2)"
    ))
    .bind(run.id)
    .bind(conclusion.to_string())
    .bind(Json(&counts))
    .bind(reason).bind(gate.map(Json))
    .execute(&mut *db)
    .await?;
    Ok(())
}
