//! Notifications, from the transaction that they tell of until they are delivered.

use std::time::Duration;

use chrono::{DateTime, Utc};
use hipfarm_proto::api::{Event, Notification};
use hipfarm_proto::settings::Topic;
use sqlx::types::Json;
use sqlx::{PgConnection, PgPool};

use crate::Result;

/// Adds one for each destination that wants any of these topics.
pub async fn add(db: &mut PgConnection, event: Event, topics: &[Topic], project: Option<&str>) -> Result<()> {
    let added = sqlx::query(
        "INSERT INTO outbox (destination, event) SELECT name, $1 FROM settings
         WHERE kind = 'destination' AND content -> 'topics' ?| $2 AND coalesce(content ->> 'project' = $3, true)",
    );
    added.bind(Json(event)).bind(super::column(topics, Topic::to_string)).bind(project).execute(db).await?;
    Ok(())
}

#[derive(sqlx::FromRow)]
struct Row {
    id: i64,
    destination: String,
    event: Json<Event>,
    created_at: DateTime<Utc>,
    tries: i32,
    due_at: Option<DateTime<Utc>>,
    error: Option<String>,
}

fn notification(Row { id, destination, event, created_at, tries, due_at, error }: Row) -> Notification {
    Notification { id, destination, event: event.0, created_at, tries: tries as u32, due_at, error }
}

/// Each destination's oldest, if that is due. No other coordinator gets them for `lent`.
pub async fn claim(db: &PgPool, lent: Duration) -> Result<Vec<Notification>> {
    let claimed = sqlx::query_as(
        "UPDATE outbox SET due_at = now() + make_interval(secs => $1), tries = tries + 1 WHERE id IN (
             SELECT id FROM outbox WHERE due_at <= now() AND id IN (SELECT min(id) FROM outbox WHERE due_at IS NOT NULL GROUP BY destination)
             FOR UPDATE SKIP LOCKED)
         RETURNING *",
    );
    Ok(claimed.bind(lent.as_secs_f64()).fetch_all(db).await?.into_iter().map(notification).collect())
}

/// With no `retry`, or once it is older than `patience`, that is the end of it.
pub async fn settle(
    db: &PgPool,
    id: i64,
    error: Option<&str>,
    retry: Option<Duration>,
    patience: Duration,
) -> Result<()> {
    let settled = sqlx::query(
        "UPDATE outbox SET error = $2,
                due_at = CASE WHEN created_at > now() - make_interval(secs => $4) THEN now() + make_interval(secs => $3) END
         WHERE id = $1",
    );
    settled
        .bind(id)
        .bind(error)
        .bind(retry.map(|it| it.as_secs_f64()))
        .bind(patience.as_secs_f64())
        .execute(db)
        .await?;
    Ok(())
}

pub async fn list(db: &PgPool, before: i64, limit: i64) -> Result<Vec<Notification>> {
    let rows = sqlx::query_as("SELECT * FROM outbox WHERE id < $1 ORDER BY id DESC LIMIT $2");
    Ok(rows.bind(before).bind(limit).fetch_all(db).await?.into_iter().map(notification).collect())
}
