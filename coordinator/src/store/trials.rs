//! When quarantined devices are tried again.

use std::time::Duration;

use sqlx::{PgConnection, PgExecutor};

use crate::Result;

#[derive(sqlx::FromRow)]
pub struct Trial {
    pub device_id: i32,
    pub uuid: String,
    pub source_run: i64,
    pub positions: Vec<i32>,
    pub failed: i32,
    pub run_id: Option<i64>,
    pub conclusion: Option<String>,
}

pub async fn add(
    db: &mut PgConnection,
    device: i32,
    run: i64,
    positions: &[i32],
    wait: Duration,
) -> Result<()> {
    let trial = sqlx::query(
        "INSERT INTO trials (device_id, source_run, positions, due_at) VALUES ($1, $2, $3, now() + make_interval(secs => $4))",
    );
    trial.bind(device).bind(run).bind(positions).bind(wait.as_secs_f64()).execute(db).await?;
    Ok(())
}

/// A trial that has ended, or one to start on a device that is online.
pub async fn next_due(db: impl PgExecutor<'_>) -> Result<Option<Trial>> {
    let due = sqlx::query_as(
        "SELECT t.*, uuid, conclusion FROM trials t JOIN devices d ON d.id = t.device_id JOIN agents a ON a.id = d.agent_id
         LEFT JOIN runs r ON r.id = t.run_id
         WHERE NOT retired AND (conclusion IS NOT NULL OR t.run_id IS NULL AND due_at <= now() AND present AND a.expires_at > now())
         LIMIT 1",
    );
    Ok(due.fetch_optional(db).await?)
}

pub async fn start(db: &mut PgConnection, device: i32, run: i64) -> Result<()> {
    let started = sqlx::query(
        "WITH marked AS (UPDATE runs SET is_trial = true WHERE id = $2) UPDATE trials SET run_id = $2 WHERE device_id = $1",
    );
    started.bind(device).bind(run).execute(db).await?;
    Ok(())
}

pub async fn put_off(db: &mut PgConnection, device: i32, wait: Duration) -> Result<()> {
    let later = sqlx::query(
        "UPDATE trials SET run_id = NULL, failed = failed + 1, due_at = now() + make_interval(secs => $2) WHERE device_id = $1",
    );
    later.bind(device).bind(wait.as_secs_f64()).execute(db).await?;
    Ok(())
}
