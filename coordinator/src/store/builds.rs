use hipfarm_proto::api::Build;
use sqlx::types::Json;
use sqlx::{PgConnection, PgPool};

use crate::Result;

/// Adds to what is known of the build, and returns that with `build` on top. What is stored already
/// changes only if it `overwrites`. None if the build has another runtime.
pub async fn merge(
    db: &mut PgConnection,
    project: &str,
    build: &Build,
    overwrites: bool,
) -> Result<Option<Build>> {
    let merged: Option<Json<Build>> = sqlx::query_scalar(
        "INSERT INTO builds AS b (project, label, details) VALUES ($1, $2, jsonb_strip_nulls($3))
         ON CONFLICT (project, label) DO UPDATE
         SET details = CASE WHEN $4 THEN b.details || excluded.details ELSE excluded.details || b.details END
         WHERE coalesce(b.details -> 'runtime' = excluded.details -> 'runtime', true) RETURNING details || jsonb_strip_nulls($3)",
    )
    .bind(project)
    .bind(&build.label)
    .bind(Json(build))
    .bind(overwrites)
    .fetch_optional(db)
    .await?;
    Ok(merged.map(|build| build.0))
}

/// The label of the one with the highest position, or else of the newest.
pub async fn latest(db: &mut PgConnection, project: &str, branch: &str) -> Result<Option<String>> {
    let latest = sqlx::query_scalar(
        "SELECT label FROM builds WHERE project = $1 AND details ->> 'branch' = $2
         ORDER BY (details ->> 'position')::bigint DESC NULLS LAST, id DESC LIMIT 1",
    );
    Ok(latest.bind(project).bind(branch).fetch_optional(db).await?)
}

pub async fn list(db: &PgPool, before: i64, limit: i64) -> Result<Vec<(i64, Json<Build>)>> {
    let builds = sqlx::query_as("SELECT id, details FROM builds WHERE id < $1 ORDER BY id DESC LIMIT $2");
    Ok(builds.bind(before).bind(limit).fetch_all(db).await?)
}
