//! Finding the runs that a run has to do with: its baseline, those that it supersedes, its probe.

use hipfarm_proto::RunId;
use hipfarm_proto::api::RunRequest;
use sqlx::types::Json;
use sqlx::{PgConnection, PgPool};

use super::runs::{RunRow, select_runs};
use crate::Result;

/// A run called `r` is of the suite named $1 and the project $2, and has the variables of the request $3.
macro_rules! is_alike {
    () => {
        "r.suite_id = (SELECT id FROM suites WHERE name = $1) AND r.project = $2 AND r.request -> 'env' = $3 -> 'env' AND NOT r.is_trial
         AND r.request @> '{\"failures_of\": null, \"repeat\": null, \"only_disabled\": false}' "
    };
}

/// The branch's latest run that went to its end and selected the same cases, or all. One on the same
/// devices is preferred, among the last hundred.
pub async fn baseline_on(
    db: &mut PgConnection,
    suite: &str,
    request: &RunRequest,
    branch: &str,
) -> Result<Option<i64>> {
    let candidates: Vec<(i64, Json<hipfarm_proto::Selector>)> = sqlx::query_as(concat!(
        "SELECT id, request -> 'on' FROM (SELECT * FROM runs r WHERE ",
        is_alike!(),
        "AND build ->> 'branch' = $4 AND conclusion IN ('passed', 'failed') AND reason IS NULL
             AND (request -> 'filter', request -> 'exclude', request -> 'tags') IN (('[]', '[]', '[]'), ($3 -> 'filter', $3 -> 'exclude', $3 -> 'tags'))
             ORDER BY id DESC LIMIT 100) r
         ORDER BY request -> 'on' = $3 -> 'on' DESC, (build ->> 'position')::bigint DESC NULLS LAST, id DESC"
    ))
    .bind(suite)
    .bind(request.project())
    .bind(Json(request))
    .bind(branch)
    .fetch_all(db)
    .await?;
    Ok(candidates
        .into_iter()
        .find(|(_, on)| on.is_simulated() == request.on.is_simulated())
        .map(|(id, _)| id))
}

/// The same run of the sweep's last night on which it gave an answer.
pub async fn night_before(db: &mut PgConnection, run: &RunRow) -> Result<Option<i64>> {
    let before = sqlx::query_scalar(concat!(
        "SELECT id FROM runs r WHERE ",
        is_alike!(),
        "AND sweep = $4 AND id < $5 AND request -> 'on' = $3 -> 'on' AND counts ?| '{passed, failed, crashed, timed_out}' ORDER BY id DESC LIMIT 1"
    ));
    Ok(before
        .bind(&run.suite)
        .bind(run.request.project())
        .bind(&run.request)
        .bind(&run.sweep)
        .bind(run.id)
        .fetch_optional(db)
        .await?)
}

/// Earlier runs on its branch that are going, ask the same, and test no later build, nor another of its commit.
pub async fn superseded_by(db: &mut PgConnection, run: &RunRow) -> Result<Vec<RunId>> {
    let older = sqlx::query_scalar(concat!(
        "SELECT id FROM runs r WHERE sealed_at IS NULL AND ",
        is_alike!(),
        "AND id < $5 AND sweep IS NULL AND build ->> 'branch' = $4 ->> 'branch'
         AND coalesce((build ->> 'position')::bigint <= ($4 ->> 'position')::bigint, true)
         AND (build ->> 'label' = $4 ->> 'label' OR coalesce(build ->> 'commit' <> $4 ->> 'commit', true))
         AND NOT EXISTS (SELECT FROM unnest('{on, each, filter, exclude, tags}'::text[]) key WHERE request -> key <> $3 -> key)"
    ));
    let older =
        older.bind(&run.suite).bind(run.request.project()).bind(&run.request).bind(&run.build).bind(run.id);
    Ok(older.fetch_all(db).await?.into_iter().map(RunId).collect())
}

/// Takes a sealed run whose suite wants its disabled cases probed.
pub async fn take_probe_due(db: &mut PgConnection) -> Result<Option<RunRow>> {
    let due = sqlx::query_as(concat!(
        "WITH r AS (UPDATE runs SET probe_due = false WHERE id = (
             SELECT id FROM runs WHERE probe_due AND sealed_at IS NOT NULL LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED) RETURNING *) ",
        select_runs!("FROM r")
    ));
    Ok(due.fetch_optional(db).await?)
}

/// Whether the suite has been probed on those devices within the day. A little less, so that a nightly sweep is every night.
pub async fn was_probed_lately(db: &mut PgConnection, run: &RunRow) -> Result<bool> {
    let lately = sqlx::query_scalar(
        "SELECT EXISTS (SELECT FROM runs WHERE suite_id = $1 AND request -> 'only_disabled' = 'true' AND request -> 'on' = $2
                        AND created_at > now() - interval '20 hours')",
    );
    Ok(lately.bind(run.suite_id).bind(Json(&run.request.on)).fetch_one(db).await?)
}

/// The last for each suite and choice of devices.
pub async fn latest_probes(db: &PgPool) -> Result<Vec<(i64, String)>> {
    let latest = sqlx::query_as(
        "SELECT max(r.id), s.name FROM runs r JOIN suites s ON s.id = suite_id
         WHERE request -> 'only_disabled' = 'true' AND sealed_at > now() - interval '7 days' GROUP BY s.name, request -> 'on' ORDER BY 2",
    );
    Ok(latest.fetch_all(db).await?)
}
