//! Series of measurements, and their points.

use std::collections::{BTreeMap, HashMap, HashSet};

use chrono::{DateTime, Utc};
use hipfarm_proto::api::{Card, Series, SeriesPoint};
use hipfarm_proto::{Better, RunId};
use sqlx::types::Json;
use sqlx::{PgConnection, PgExecutor};

use super::column;
use super::runs::RunRow;
use crate::Result;

/// How many of a series' latest points are judged and shown.
const HISTORY: i64 = 500;

/// Gives each of the run's fit measurements a point, and makes its series due.
pub async fn add_points(db: &mut PgConnection, run: &RunRow) -> Result<()> {
    let any = sqlx::query_scalar("SELECT EXISTS (SELECT FROM measurements WHERE run_id = $1)");
    if !any.bind(run.id).fetch_one(&mut *db).await? {
        return Ok(());
    }
    // Two runs that share series would otherwise lock them in any order.
    lock(db, run.suite_id).await?;
    super::plan_afresh(db).await?;
    let build = run.build.as_deref();
    let added = sqlx::query(
        "WITH taken AS MATERIALIZED (
             SELECT DISTINCT ON (family, device_id) * FROM (
                 SELECT m.position, lease_id, sequence, name, unit, median, better, device_id, case_id,
                        sha256(convert_to(jsonb_build_array(case_id, name, unit, $3::text, $4::text, $5::jsonb)::text, 'UTF8')) AS family
                 FROM measurements m JOIN (
                     SELECT case_id, place - 1 AS index FROM case_lists, unnest(case_ids) WITH ORDINALITY AS cases (case_id, place) WHERE id = $2
                 ) cases ON index = m.position % (SELECT cardinality(case_ids) FROM case_lists WHERE id = $2)
                 WHERE run_id = $1 AND device_id IS NOT NULL AND taint IS NULL
             ) fit ORDER BY family, device_id, lease_id DESC, sequence DESC
         ), fed AS (
             INSERT INTO series AS s (family, case_id, name, unit, project, branch, env, device_id, better, build_position, last_run, level)
             SELECT family, case_id, name, unit, $3, $4, $5, device_id, better, coalesce($6, 0), $1, median FROM taken
             ON CONFLICT (family, device_id) DO UPDATE
             SET (better, build_position, last_run, is_due) = (excluded.better, greatest(s.build_position, $6), $1, true)
             RETURNING id, family, device_id, build_position
         )
         INSERT INTO points (series_id, build_position, run_id, value, position, driver)
         SELECT fed.id, coalesce($6, build_position), $1, median, position, d.driver || ', runtime ' || d.runtime
         FROM fed JOIN taken USING (family, device_id) LEFT JOIN devices d ON d.id = device_id",
    );
    let added = added.bind(run.id).bind(run.case_list_id).bind(run.request.project());
    let added = added.bind(build.and_then(|it| it.branch.as_deref())).bind(Json(&run.request.env));
    Ok(added.bind(build.and_then(|it| it.position)).persistent(false).execute(db).await.map(drop)?)
}

/// Whoever writes a suite's series holds this.
async fn lock(db: &mut PgConnection, suite: i32) -> Result<()> {
    let lock = sqlx::query("SELECT pg_advisory_xact_lock(hashtext('hipfarm series'), $1)");
    Ok(lock.bind(suite).execute(db).await.map(drop)?)
}

#[derive(sqlx::FromRow)]
pub struct SeriesRow {
    pub id: i64,
    pub family: Vec<u8>,
    suite: String,
    case_id: i32,
    case_name: String,
    name: String,
    unit: String,
    #[sqlx(try_from = "i32")]
    direction: Better,
    project: String,
    branch: Option<String>,
    env: Json<BTreeMap<String, String>>,
    card: Option<Json<Card>>,
    simulated: bool,
    level: f64,
    noise: Option<f64>,
    apart: Option<f64>,
    pub scatter: Option<f64>,
    pub last_build: Option<String>,
}

impl From<SeriesRow> for Series {
    fn from(row: SeriesRow) -> Series {
        let SeriesRow {
            id, suite, case_id, name, unit, project, branch, simulated, level, noise, apart, ..
        } = row;
        let (case, better, env, card) =
            (row.case_name, row.direction, row.env.0, row.card.map(|card| card.0));
        Series {
            id,
            suite,
            case_id,
            case,
            name,
            unit,
            better,
            project,
            branch,
            env,
            card,
            simulated,
            level,
            noise,
            apart,
        }
    }
}

macro_rules! select_series {
    ($rest:literal) => {
        concat!(
            "SELECT s.*, better::int AS direction, suites.name AS suite, c.name AS case_name, coalesce(backend = 0, false) AS simulated,
                    CASE WHEN d.id IS NOT NULL THEN jsonb_build_object('uuid', uuid, 'host', host, 'model', d.name) END AS card
             FROM series s JOIN cases c ON c.id = case_id JOIN suites ON suites.id = suite_id
             LEFT JOIN devices d ON d.id = device_id LEFT JOIN variants v ON v.id = variant_id WHERE ",
            $rest
        )
    };
}

pub async fn by_ids(db: impl PgExecutor<'_>, ids: &[i64]) -> Result<Vec<SeriesRow>> {
    Ok(sqlx::query_as(select_series!("s.id = ANY($1)")).bind(ids).fetch_all(db).await?)
}

/// Those of cards that are in the fleet, family by family and model by model.
pub async fn of_families(db: impl PgExecutor<'_>, families: &[&[u8]]) -> Result<Vec<SeriesRow>> {
    let kin =
        sqlx::query_as(select_series!("family = ANY($1) AND NOT retired ORDER BY family, d.name, s.id"));
    Ok(kin.bind(families).fetch_all(db).await?)
}

/// Which series to list. By default, all.
#[derive(Clone, Default)]
pub struct SeriesFilter {
    /// Text in the name of the suite, case, measurement, branch, host or device.
    pub search: Option<String>,
    pub case: Option<i32>,
    /// Only cards that are worse than others of their model.
    pub only_slow: bool,
}

pub async fn list(
    db: impl PgExecutor<'_>,
    filter: &SeriesFilter,
    after: i64,
    limit: i64,
) -> Result<Vec<SeriesRow>> {
    let found = sqlx::query_as(select_series!(
        "s.id > $1 AND case_id = coalesce($3, case_id) AND (NOT $4 OR NOT retired AND apart IS NOT NULL AND better = CASE WHEN apart > 0 THEN 1 ELSE 2 END)
         AND ($5::text IS NULL OR strpos(lower(concat_ws(' ', suites.name, c.name, '/', s.name, branch, host, uuid)), lower($5)) > 0)
         ORDER BY s.id LIMIT $2"
    ));
    let found = found.bind(after).bind(limit).bind(filter.case).bind(filter.only_slow).bind(&filter.search);
    Ok(found.persistent(false).fetch_all(db).await?)
}

/// Some due series of one suite, which is locked for judging them.
pub async fn take_due(db: &mut PgConnection, most: i64) -> Result<Vec<SeriesRow>> {
    let suite = sqlx::query_scalar(
        "SELECT (SELECT suite_id FROM cases WHERE id = case_id) FROM series WHERE is_due ORDER BY id LIMIT 1",
    );
    let Some(suite) = suite.fetch_optional(&mut *db).await? else { return Ok(Vec::new()) };
    lock(db, suite).await?;
    let due = sqlx::query_as(select_series!("is_due AND suite_id = $1 ORDER BY s.id LIMIT $2"));
    Ok(due.bind(suite).bind(most).persistent(false).fetch_all(db).await?)
}

/// A series' latest points, oldest first.
#[derive(sqlx::FromRow)]
pub struct History {
    id: i64,
    pub runs: Vec<i64>,
    pub values: Vec<f64>,
}

pub async fn histories(db: &mut PgConnection, ids: &[i64]) -> Result<HashMap<i64, History>> {
    let histories = sqlx::query_as(
        "SELECT * FROM unnest($1::bigint[]) id, LATERAL (
             SELECT array_agg(run_id ORDER BY build_position, run_id) AS runs, array_agg(value ORDER BY build_position, run_id) AS values
             FROM (SELECT * FROM points WHERE series_id = id ORDER BY build_position DESC, run_id DESC LIMIT $2) latest) history",
    );
    Ok(histories
        .bind(ids)
        .bind(HISTORY)
        .fetch_all(db)
        .await?
        .into_iter()
        .map(|it: History| (it.id, it))
        .collect())
}

pub async fn points(db: impl PgExecutor<'_>, id: i64) -> Result<Vec<SeriesPoint>> {
    type Row = (i64, i32, Option<String>, Option<String>, DateTime<Utc>, f64);
    let points = sqlx::query_as(
        "SELECT run_id, position, request ->> 'build', driver, created_at, value FROM points JOIN runs r ON r.id = run_id
         WHERE series_id = $1 ORDER BY build_position DESC, run_id DESC LIMIT $2",
    );
    let point = |(run, position, build, driver, at, value): Row| SeriesPoint {
        run: RunId(run),
        position: position as u32,
        build,
        driver,
        at,
        value,
    };
    Ok(points.bind(id).bind(HISTORY).fetch_all(db).await?.into_iter().rev().map(point).collect())
}

pub struct Summary {
    pub id: i64,
    pub level: f64,
    pub noise: Option<f64>,
    pub scatter: Option<f64>,
    pub newest_run: i64,
}

pub async fn sum_up(db: &mut PgConnection, summaries: &[Summary]) -> Result<()> {
    let updated = sqlx::query(
        "UPDATE series s SET (is_due, level, noise, scatter) = (false, given.level, given.noise, given.scatter),
                last_build = (SELECT coalesce(request ->> 'build', digest) FROM runs WHERE id = newest_run)
         FROM unnest($1::bigint[], $2::float8[], $3::float8[], $4::bigint[], $5::float8[])
              AS given (id, level, noise, newest_run, scatter) WHERE s.id = given.id",
    );
    let updated = updated.bind(column(summaries, |it| it.id)).bind(column(summaries, |it| it.level));
    Ok(updated
        .bind(column(summaries, |it| it.noise))
        .bind(column(summaries, |it| it.newest_run))
        .bind(column(summaries, |it| it.scatter))
        .execute(db)
        .await
        .map(drop)?)
}

pub async fn set_apart(db: &mut PgConnection, distances: &[(i64, Option<f64>)]) -> Result<()> {
    let updated = sqlx::query(
        "UPDATE series s SET apart = given.apart FROM unnest($1::bigint[], $2::float8[]) AS given (id, apart)
         WHERE s.id = given.id AND s.apart IS DISTINCT FROM given.apart",
    );
    Ok(updated
        .bind(column(distances, |it| it.0))
        .bind(column(distances, |it| it.1))
        .execute(db)
        .await
        .map(drop)?)
}

/// The groups and names of the suite's cases that have a series, or have measured in the run's comparison.
pub async fn measuring_cases(db: &mut PgConnection, run: &RunRow) -> Result<HashSet<(String, String)>> {
    super::plan_afresh(db).await?;
    let cases = sqlx::query_as(
        r#"SELECT "group", name FROM cases WHERE suite_id = $1 AND id IN (
               SELECT case_id FROM series UNION
               SELECT case_ids[position + 1] FROM measurements JOIN runs r ON r.id = run_id JOIN case_lists l ON l.id = case_list_id
               WHERE run_id = (SELECT run_ids[1] FROM comparisons WHERE id = $2))"#,
    );
    Ok(cases
        .bind(run.suite_id)
        .bind(run.round_of)
        .persistent(false)
        .fetch_all(db)
        .await?
        .into_iter()
        .collect())
}
