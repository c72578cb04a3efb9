//! Reading failure groups, and what users add to them.

use chrono::{DateTime, Utc};
use hipfarm_proto::api::{Appearance, Comment, FailureGroup, Finding, GroupInRun, Share, Spread};
use hipfarm_proto::{Outcome, RunId};
use sqlx::types::Json;
use sqlx::{PgConnection, PgPool};

use crate::triage::GroupFilter;
use crate::{Error, Result};

/// With its id, it names the expectation that was made from a group.
pub const EXPECTATION_PREFIX: &str = "failure-group-";
/// A search reads the messages of this many of the latest failures.
const SEARCHED_FAILURES: i64 = 200_000;

#[derive(sqlx::FromRow)]
struct Row {
    id: i64,
    suite: String,
    project: String,
    simulated: bool,
    signature: String,
    is_vague: bool,
    #[sqlx(try_from = "i32")]
    kind: Outcome,
    status: String,
    cases: i64,
    example: String,
    failures: i64,
    results: i64,
    latest_failures: i64,
    first: Json<Appearance>,
    last: Json<Appearance>,
    assignee: Option<String>,
    bug: Option<String>,
    diagnosing: bool,
    finding: Option<Json<Finding>>,
}

/// The run of this id as an [`Appearance`].
macro_rules! appearance {
    ($run:literal) => {
        concat!("(SELECT jsonb_build_object('run', id, 'at', created_at, 'build', request -> 'build') FROM runs WHERE id = ", $run, ")")
    };
}

pub async fn list(
    db: &PgPool,
    id: Option<i64>,
    filter: &GroupFilter,
    skip: i64,
    limit: i64,
) -> Result<Vec<FailureGroup>> {
    let rows = sqlx::query_as(concat!(
        "WITH last_nights AS MATERIALIZED (
             SELECT sweep, max(run_ids[1]) AS first_run FROM nights WHERE digested GROUP BY 1
         ), chosen AS (
             SELECT g.*, outcome::int AS kind, s.name AS suite, finding, d.group_id IS NOT NULL AND ended_at IS NULL AS diagnosing,
                    CASE WHEN expected_at > (SELECT created_at FROM runs WHERE id = last_run) AND EXISTS (
                              SELECT FROM settings WHERE kind = 'expectation' AND name = $1 || g.id) THEN 'expected'
                         WHEN clean_runs > 0 OR last_at < now() - interval '7 days' THEN 'quiet'
                         WHEN (SELECT CASE WHEN r.sweep IS NULL THEN sealed_at > now() - interval '1 day' ELSE id >= coalesce(n.first_run, 0) END
                               FROM runs r LEFT JOIN last_nights n USING (sweep) WHERE id = since_run) THEN 'new'
                         ELSE 'ongoing' END AS status
             FROM failure_groups g JOIN suites s ON s.id = suite_id LEFT JOIN diagnoses d ON d.group_id = g.id
             WHERE ($2::bigint IS NULL OR g.id = $2) AND ($4::text IS NULL OR s.name = $4) AND ($5::text IS NULL OR lower(assignee) = lower($5))
               AND ($6::text IS NULL OR finding ->> 'cause' = $6)
               AND ($7::bigint IS NULL OR g.id IN (SELECT group_id FROM exposures WHERE run_id = $7 AND failures > 0))
               AND ($8::text IS NULL OR g.id IN (
                   SELECT group_id FROM exposures WHERE device_id = (SELECT id FROM devices WHERE uuid = $8) AND failures > 0))
               AND ($9::text IS NULL OR strpos(lower(signature), lower($9)) > 0 OR g.id IN (
                   SELECT group_id FROM (SELECT * FROM failures ORDER BY run_id DESC LIMIT $10) f WHERE strpos(lower(message), lower($9)) > 0))
         ), page AS (
             SELECT *, array_position('{new, ongoing, expected, quiet}', status) AS rank,
                    (SELECT coalesce(sum(failures), 0) FROM exposures WHERE group_id = id AND run_id = coalesce($7, last_run)) AS latest_failures
             FROM chosen WHERE $3::text IS NULL OR status = $3
             ORDER BY rank, latest_failures DESC, id DESC OFFSET $11 LIMIT $12
         )
         SELECT *, ", appearance!("first_run"), " AS first, ", appearance!("last_run"), " AS last,
                (SELECT name FROM cases WHERE id = (SELECT min(case_id) FROM failure_cases WHERE group_id = page.id)) AS example
         FROM page ORDER BY rank, latest_failures DESC, id DESC"
    ))
    // Most of the conditions fall away once their arguments are known.
    .persistent(false)
    .bind(EXPECTATION_PREFIX)
    .bind(id)
    .bind(filter.status.map(|status| status.to_string()))
    .bind(&filter.suite)
    .bind(&filter.assignee)
    .bind(filter.cause.map(|cause| cause.to_string()))
    .bind(filter.run.map(|run| run.0))
    .bind(&filter.device)
    .bind(&filter.search)
    .bind(SEARCHED_FAILURES)
    .bind(skip)
    .bind(limit);
    let group = |row: Row| {
        let Row { id, suite, project, simulated, signature, example, assignee, bug, diagnosing, .. } = row;
        Ok(FailureGroup {
            id,
            suite,
            project,
            simulated,
            signature,
            vague: row.is_vague,
            outcome: row.kind,
            status: row.status.parse().map_err(Error::corrupt)?,
            cases: row.cases as u64,
            example,
            failures: row.failures as u64,
            results: row.results as u64,
            latest_failures: row.latest_failures as u64,
            first: row.first.0,
            last: row.last.0,
            assignee,
            bug,
            diagnosing,
            finding: row.finding.map(|finding| finding.0),
        })
    };
    rows.fetch_all(db).await?.into_iter().map(group).collect()
}

pub async fn spread(db: &PgPool, group: i64) -> Result<Spread> {
    let rows = sqlx::query_as(
        "SELECT facet, name, failures, results FROM (
             SELECT facet, facets.name, sum(failures) AS failures, sum(results) AS results,
                    row_number() OVER (PARTITION BY facet ORDER BY sum(failures) DESC, max(run_id) DESC, facets.name) AS rank
             FROM exposures e JOIN runs r ON r.id = run_id LEFT JOIN variants v ON v.id = e.variant_id LEFT JOIN devices d ON d.id = device_id,
                  unnest(ARRAY[v.arch, d.uuid, e.driver, request ->> 'build']) WITH ORDINALITY AS facets (name, facet)
             WHERE group_id = $1 AND facets.name <> '' GROUP BY 1, 2
         ) shares WHERE rank <= 50 ORDER BY rank",
    );
    let mut facets: [Vec<Share>; 4] = Default::default();
    for (facet, name, failures, results) in rows.bind(group).fetch_all(db).await? as Vec<(i64, _, i64, i64)> {
        facets[facet as usize - 1].push(Share { name, failures: failures as u64, results: results as u64 });
    }
    let [archs, devices, drivers, builds] = facets;
    Ok(Spread { archs, devices, drivers, builds })
}

pub async fn runs(db: &PgPool, group: i64) -> Result<Vec<GroupInRun>> {
    let rows = sqlx::query_as(concat!(
        "SELECT ",
        appearance!("run_id"),
        ", sum(failures), sum(results) FROM exposures WHERE group_id = $1
         GROUP BY run_id ORDER BY run_id DESC LIMIT 50"
    ));
    let entry = |(Json(run), failures, results): (_, i64, i64)| GroupInRun {
        run,
        failures: failures as u64,
        results: results as u64,
    };
    Ok(rows.bind(group).fetch_all(db).await?.into_iter().map(entry).collect())
}

pub async fn comments(db: &PgPool, group: i64) -> Result<Vec<Comment>> {
    let rows = sqlx::query_as("SELECT at, author, text FROM comments WHERE group_id = $1 ORDER BY id");
    let comment = |(at, author, text): (DateTime<Utc>, _, _)| Comment { at, author, text };
    Ok(rows.bind(group).fetch_all(db).await?.into_iter().map(comment).collect())
}

/// The names of the cases that failed in the group's last run or the rest of its night, and the architectures where they did.
pub async fn latest_cases(db: &PgPool, group: i64) -> Result<(Vec<String>, Vec<String>)> {
    let latest = sqlx::query_as(
        "WITH latest AS (
             SELECT unnest(coalesce((SELECT run_ids FROM nights WHERE sweep = r.sweep AND r.id = ANY(run_ids)), ARRAY[r.id])) AS run_id, g.id AS group_id
             FROM failure_groups g JOIN runs r ON r.id = last_run WHERE g.id = $1)
         SELECT ARRAY(SELECT DISTINCT name FROM latest JOIN failures USING (run_id, group_id) JOIN cases ON id = case_id ORDER BY 1),
                ARRAY(SELECT DISTINCT arch FROM latest JOIN exposures USING (run_id, group_id) JOIN variants ON id = variant_id WHERE failures > 0)",
    );
    Ok(latest.bind(group).fetch_one(db).await?)
}

pub async fn rerun_of(db: &PgPool, group: i64) -> Result<Option<RunId>> {
    let run: Option<i64> = sqlx::query_scalar("SELECT rerun_id FROM failure_groups WHERE id = $1")
        .bind(group)
        .fetch_one(db)
        .await?;
    Ok(run.map(RunId))
}

pub enum Mark<'a> {
    Assignee(Option<&'a str>),
    Bug(Option<&'a str>),
    Comment {
        author: &'a str,
        text: &'a str,
    },
    Expected,
    Rerun(RunId),
    /// Of its failures in this run.
    Diagnosis(i64),
}

pub async fn mark(db: &mut PgConnection, group: i64, mark: Mark<'_>) -> Result<()> {
    let change = |sql| sqlx::query::<sqlx::Postgres>(sql).bind(group);
    let change = match mark {
        Mark::Assignee(name) => change("UPDATE failure_groups SET assignee = $2 WHERE id = $1").bind(name),
        Mark::Bug(link) => change("UPDATE failure_groups SET bug = $2 WHERE id = $1").bind(link),
        Mark::Comment { author, text } => {
            change("INSERT INTO comments (group_id, author, text) VALUES ($1, $2, $3)")
                .bind(author)
                .bind(text)
        }
        Mark::Expected => change("UPDATE failure_groups SET expected_at = now() WHERE id = $1"),
        Mark::Rerun(run) => change("UPDATE failure_groups SET rerun_id = $2 WHERE id = $1").bind(run.0),
        Mark::Diagnosis(run) => return super::diagnoses::open(db, &[group], run).await,
    };
    Ok(change.execute(db).await.map(drop)?)
}
