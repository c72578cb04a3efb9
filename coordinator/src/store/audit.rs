use chrono::{DateTime, Utc};
use hipfarm_proto::api::AuditEntry;
use sqlx::{PgConnection, PgPool};

use crate::Result;

/// Goes in the transaction that makes the change.
pub async fn record(db: &mut PgConnection, actor: &str, action: &str, subject: &str) -> Result<()> {
    let entry = sqlx::query("INSERT INTO audit (actor, action, subject) VALUES ($1, $2, $3)");
    entry.bind(actor).bind(action).bind(subject).execute(db).await?;
    Ok(())
}

#[derive(sqlx::FromRow)]
struct Row {
    id: i64,
    at: DateTime<Utc>,
    actor: String,
    action: String,
    subject: String,
}

pub async fn list(db: &PgPool, before: i64, limit: i64) -> Result<Vec<AuditEntry>> {
    let rows = sqlx::query_as("SELECT * FROM audit WHERE id < $1 ORDER BY id DESC LIMIT $2");
    let entry = |Row { id, at, actor, action, subject }| AuditEntry { id, at, actor, action, subject };
    Ok(rows.bind(before).bind(limit).fetch_all(db).await?.into_iter().map(entry).collect())
}
