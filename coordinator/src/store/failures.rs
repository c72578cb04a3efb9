//! Writing a sealed run's failures into their groups.

use std::collections::{HashMap, HashSet};

use hipfarm_proto::Outcome;
use sqlx::postgres::PgArguments;
use sqlx::{Arguments, PgConnection};

use super::column;
use super::runs::RunRow;
use crate::triage::signature::Signature;
use crate::{Error, Result};

/// A group called `g` is one that the run's failures may join, given [`scope`].
macro_rules! in_scope {
    () => {
        " (g.suite_id, g.project, g.simulated) = ($1, $2, $3) "
    };
}

/// A group called `g` still has its cases' passes counted.
macro_rules! is_recent {
    () => {
        " g.last_at > now() - interval '30 days' "
    };
}

/// The first three arguments of a query about the run's groups.
fn scope(run: &RunRow) -> Result<PgArguments> {
    let mut scope = PgArguments::default();
    let added =
        scope.add(run.suite_id).and(scope.add(run.request.project())).and(scope.add(run.is_simulated()));
    added.map(|()| scope).map_err(Error::corrupt)
}

/// Two runs of a suite must not each make a group for the same failure.
pub async fn lock(db: &mut PgConnection, suite: i32) -> Result<()> {
    sqlx::query("SELECT pg_advisory_xact_lock(hashtext('hipfarm failures'), $1)")
        .bind(suite)
        .execute(db)
        .await?;
    Ok(())
}

pub async fn has_groups(db: &mut PgConnection, run: &RunRow) -> Result<bool> {
    let any =
        concat!("SELECT EXISTS (SELECT FROM failure_groups g WHERE", in_scope!(), "AND", is_recent!(), ")");
    Ok(sqlx::query_scalar_with(any, scope(run)?).fetch_one(db).await?)
}

#[derive(sqlx::FromRow)]
pub struct Telling {
    pub position: i32,
    pub device_id: Option<i32>,
    pub variant_id: i16,
    #[sqlx(try_from = "i32")]
    pub outcome: Outcome,
    /// The case has taken a host down, or a device that it crashed or hung on was found faulty.
    pub does_harm: bool,
    pub duration_ns: i64,
    pub message: String,
}

/// Each position's last failure that counts, or else its last attempt that could not be started.
pub async fn telling_attempts(
    db: &mut PgConnection,
    run: &RunRow,
    positions: &[i32],
) -> Result<Vec<Telling>> {
    let told = sqlx::query_as(
        "SELECT a.* FROM unnest($3::int[]) wanted, LATERAL (
             SELECT position, device_id, variant_id, outcome::int, does_harm, duration_ns, coalesce(message, '') AS message
             FROM (SELECT *, bool_or(purpose = 5 OR victim AND outcome IN (3, 4)) OVER () AS does_harm
                   FROM attempts WHERE day = $1 AND run_id = $2 AND position = wanted OFFSET 0) own
             WHERE outcome IN (0, 2, 3, 4) AND purpose NOT IN (3, 4) AND voided IS NULL AND NOT late
             ORDER BY outcome = 0, lease_id DESC, sequence DESC LIMIT 1) a",
    );
    Ok(told.bind(run.day).bind(run.id).bind(positions).fetch_all(db).await?)
}

/// A signature's key, and for a vague one the case.
pub type Identity = (i64, Option<i32>);

pub async fn groups_of(
    db: &mut PgConnection,
    run: &RunRow,
    wanted: HashSet<Identity>,
) -> Result<HashMap<Identity, i64>> {
    let (keys, cases): (Vec<i64>, Vec<Option<i32>>) = wanted.into_iter().unzip();
    let query =
        concat!(
        "SELECT w.key, w.case_id, found.id FROM unnest($4::bigint[], $5::int[]) w (key, case_id), LATERAL (
             SELECT id FROM failure_groups g WHERE w.case_id IS NULL AND g.key = w.key AND", in_scope!(),
            "UNION ALL SELECT id FROM failure_cases c JOIN failure_groups g ON g.id = group_id
             WHERE c.case_id = w.case_id AND g.key = w.key AND", in_scope!(), "LIMIT 1) found"
    );
    let found: Vec<(i64, Option<i32>, i64)> =
        sqlx::query_as_with(query, scope(run)?).bind(keys).bind(cases).fetch_all(db).await?;
    Ok(found.into_iter().map(|(key, case, group)| ((key, case), group)).collect())
}

pub async fn add_group(
    db: &mut PgConnection,
    run: &RunRow,
    outcome: Outcome,
    signature: &Signature,
) -> Result<i64> {
    let added = sqlx::query_scalar_with(
        "INSERT INTO failure_groups (suite_id, project, simulated, key, signature, outcome, first_run, last_run, since_run, lineages, is_vague)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $7, $7, ARRAY[$8], $9) RETURNING id",
        scope(run)?,
    );
    Ok(added
        .bind(signature.key)
        .bind(&signature.shown)
        .bind(outcome as i16)
        .bind(run.id)
        .bind(run.lineage())
        .bind(signature.is_vague)
        .fetch_one(db)
        .await?)
}

pub struct NewFailure {
    pub group: i64,
    pub case: i32,
    pub position: i32,
    pub device: Option<i32>,
    pub cost: i64,
    pub message: String,
}

pub async fn insert(db: &mut PgConnection, run: &RunRow, rows: &[NewFailure]) -> Result<()> {
    sqlx::query(
        "WITH given AS (
             SELECT * FROM unnest($2::bigint[], $3::int[], $4::int[], $5::int[], $6::bigint[], $7::text[])
                      AS given (group_id, case_id, position, device_id, cost, message)
         ), joined AS (
             INSERT INTO failure_cases SELECT DISTINCT group_id, case_id FROM given ON CONFLICT DO NOTHING RETURNING group_id
         ), counted AS (
             UPDATE failure_groups SET cases = cases + new.count
             FROM (SELECT group_id, count(*) FROM joined GROUP BY 1) new WHERE id = group_id
         )
         INSERT INTO failures (run_id, group_id, case_id, position, device_id, cost, message)
         SELECT $1, * FROM given",
    )
    .bind(run.id)
    .bind(column(rows, |row| row.group))
    .bind(column(rows, |row| row.case))
    .bind(column(rows, |row| row.position))
    .bind(column(rows, |row| row.device))
    .bind(column(rows, |row| row.cost))
    .bind(column(rows, |row| row.message.as_str()))
    .execute(db)
    .await?;
    Ok(())
}

/// Each case's groups, of the recent ones and these.
pub async fn members(db: &mut PgConnection, run: &RunRow, also: &[i64]) -> Result<HashMap<i32, Vec<i64>>> {
    let query = concat!(
        "SELECT case_id, array_agg(id) FROM failure_groups g JOIN failure_cases ON group_id = id WHERE",
        in_scope!(),
        "AND (id = ANY($4) OR",
        is_recent!(),
        ") GROUP BY 1"
    );
    Ok(sqlx::query_as_with(query, scope(run)?).bind(also).fetch_all(db).await?.into_iter().collect())
}

#[derive(Default)]
pub struct Exposure {
    pub variant: i16,
    pub failures: i32,
    pub results: i32,
}

/// Stores the exposures, given by group and device, and brings their groups up to date. Returns the groups that
/// are new or have come back, the largest first.
///
/// A group comes back after a run without it, or after ten unless it was steady, and when it first reaches a
/// sweep. A rerun or a repeat adds to the counts and changes nothing else, since it may be of an old build.
pub async fn roll_up(
    db: &mut PgConnection,
    run: &RunRow,
    exposures: &[((i64, i32), Exposure)],
) -> Result<Vec<i64>> {
    let appeared = sqlx::query_scalar(
        "WITH added AS (
             INSERT INTO exposures (run_id, group_id, device_id, variant_id, failures, results, driver)
             SELECT $1, given.*, (SELECT driver FROM devices WHERE id = device_id)
             FROM unnest($2::bigint[], $3::int[], $4::smallint[], $5::int[], $6::int[])
                  AS given (group_id, device_id, variant_id, failures, results) RETURNING *
         ), run AS (
             SELECT group_id, sum(failures) AS failures, sum(results) AS results FROM added GROUP BY 1
         ), news AS (
             SELECT run.*, $7 AND run.failures > 0 AS failed, $7 AND last_run < $1 AND run.failures = 0 AS is_clean,
                    -- A sweep that no longer has it outranks branches, which may have been abandoned.
                    ARRAY(SELECT other FROM unnest(lineages) other WHERE other <> $8
                             AND NOT (other >= 0 AND $9 AND run.failures = 0 AND $8 = ANY(lineages)) LIMIT 50) AS others,
                    last_run < $1 AND (clean_runs >= CASE WHEN is_steady IS FALSE THEN 10 ELSE 1 END OR ($9 AND NOT in_sweep)
                                       OR last_at < now() - interval '30 days') AS was_away
             FROM run JOIN failure_groups g ON g.id = run.group_id LEFT JOIN diagnoses d ON d.group_id = g.id
         ), updated AS (
             UPDATE failure_groups g
             SET failures = g.failures + news.failures, results = g.results + news.results,
                 in_sweep = CASE WHEN failed THEN $9 OR in_sweep AND NOT was_away ELSE in_sweep END,
                 clean_runs = CASE WHEN failed THEN 0 ELSE clean_runs + (is_clean AND others = '{}')::int END,
                 since_run = CASE WHEN failed AND was_away THEN $1 ELSE since_run END,
                 last_run = CASE WHEN failed THEN greatest($1, last_run) ELSE last_run END,
                 last_at = CASE WHEN failed THEN now() ELSE last_at END,
                 lineages = CASE WHEN failed THEN $8 || others WHEN is_clean THEN others ELSE lineages END
             FROM news WHERE id = group_id RETURNING id, since_run, news.failures
         )
         SELECT id FROM updated WHERE since_run = $1 ORDER BY failures DESC, id",
    )
    .bind(run.id)
    .bind(column(exposures, |((group, _), _)| *group))
    .bind(column(exposures, |((_, device), _)| *device))
    .bind(column(exposures, |(_, it)| it.variant))
    .bind(column(exposures, |(_, it)| it.failures))
    .bind(column(exposures, |(_, it)| it.results))
    .bind(!run.request.is_experiment())
    .bind(run.lineage())
    .bind(run.sweep.is_some());
    Ok(appeared.fetch_all(db).await?)
}

/// The group of each of these results that has one, and whether that is diagnosed as a flaky test.
pub async fn at(db: &mut PgConnection, places: &[(i64, i32)]) -> Result<HashMap<(i64, i32), (i64, bool)>> {
    let found = sqlx::query_as(
        "SELECT f.run_id, position, f.group_id, coalesce(finding ->> 'cause' = 'flaky_test', false)
         FROM unnest($1::bigint[], $2::int[]) wanted (run_id, position) JOIN failures f USING (run_id, position)
         LEFT JOIN diagnoses USING (group_id)",
    );
    let found = found.bind(column(places, |(run, _)| *run)).bind(column(places, |(_, position)| *position));
    Ok(found
        .fetch_all(db)
        .await?
        .into_iter()
        .map(|(run, position, group, is_flake)| ((run, position), (group, is_flake)))
        .collect())
}

/// The run's failures that are in this group, or have this text in their message.
pub async fn positions(
    db: &mut PgConnection,
    run: i64,
    group: Option<i64>,
    text: Option<&str>,
) -> Result<HashSet<i32>> {
    let found = sqlx::query_scalar(
        "SELECT position FROM failures WHERE run_id = $1 AND (group_id = $2 OR strpos(lower(message), lower($3)) > 0)",
    );
    Ok(found.bind(run).bind(group).bind(text).fetch_all(db).await?.into_iter().collect())
}
