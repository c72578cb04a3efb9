//! Work that is out with an agent.

use chrono::NaiveDate;
use hipfarm_proto::RunId;
use sqlx::{PgConnection, PgPool};

use super::column;
use super::notices::{self, Notice};
use super::queue::array_text;
use crate::{LEASE_PERIOD, Result};

/// A lease under lock. Changes to its last four fields are saved by [`update`].
#[derive(sqlx::FromRow)]
pub struct Locked {
    pub id: i64,
    pub run_id: i64,
    pub day: NaiveDate,
    pub sealed: bool,
    pub key_hash: Vec<u8>,
    pub device_id: i32,
    pub variant_id: i16,
    pub positions: Vec<i32>,
    pub watermark: i32,
    pub open: bool,
    pub listing_blob: Option<String>,
    pub listing_error: Option<String>,
}

/// Locks the leases, and keeps their runs from being sealed meanwhile.
pub async fn lock(db: &mut PgConnection, ids: &[i64]) -> Result<Vec<Locked>> {
    sqlx::query("SELECT FROM runs WHERE id = ANY(ARRAY(SELECT run_id FROM leases WHERE id = ANY($1))) ORDER BY id FOR SHARE")
        .bind(ids)
        .execute(&mut *db)
        .await?;
    let leases = sqlx::query_as(
        "SELECT l.*, r.day, r.sealed_at IS NOT NULL AS sealed, a.key_hash
         FROM leases l JOIN runs r ON r.id = l.run_id JOIN agents a ON a.id = l.agent_id
         WHERE l.id = ANY($1) ORDER BY l.id FOR UPDATE OF l",
    );
    Ok(leases.bind(ids).fetch_all(db).await?)
}

pub async fn update(db: &mut PgConnection, leases: &[Locked]) -> Result<()> {
    sqlx::query(
        "UPDATE leases l
         SET watermark = new.watermark, open = new.open, listing_blob = new.blob, listing_error = new.error
         FROM unnest($1::bigint[], $2::int[], $3::bool[], $4::text[], $5::text[]) AS new (id, watermark, open, blob, error)
         WHERE l.id = new.id AND l.id = ANY($1)",
    )
    .bind(column(leases, |lease| lease.id))
    .bind(column(leases, |lease| lease.watermark))
    .bind(column(leases, |lease| lease.open))
    .bind(column(leases, |lease| lease.listing_blob.as_deref()))
    .bind(column(leases, |lease| lease.listing_error.as_deref()))
    .execute(db)
    .await?;
    Ok(())
}

/// Moves positions of locked leases back to their queues.
pub async fn give_back(db: &mut PgConnection, given: &[(i64, Vec<i32>)]) -> Result<()> {
    if given.is_empty() {
        return Ok(());
    }
    sqlx::query(
        "WITH given AS (
             SELECT id, array_agg(position) AS back
             FROM unnest($1::bigint[], $2::text[]) AS given (id, back), unnest(back::int[]) position GROUP BY id
         ), shrunk AS (
             UPDATE leases l SET positions = ARRAY(SELECT unnest(positions) EXCEPT SELECT unnest(back) ORDER BY 1)
             FROM given WHERE l.id = given.id RETURNING l.*, back
         )
         INSERT INTO batches (queue_id, rank, positions, isolation, known_failure, chained)
         SELECT queue_id, rank, back, isolation, known_failure, chained FROM shrunk",
    )
    .bind(column(given, |(lease, _)| *lease))
    .bind(column(given, |(_, positions)| array_text(positions.iter().copied())))
    .execute(&mut *db)
    .await?;
    notices::send(db, Notice::Work).await
}

/// Closes the leases that are still open, and requeues their unsettled cases. Returns how many there were.
pub async fn lose(db: &mut PgConnection, ids: &[i64]) -> Result<u64> {
    let mut leases = lock(db, ids).await?;
    leases.retain(|lease| lease.open);
    leases.iter_mut().for_each(|lease| lease.open = false);
    update(db, &leases).await?;
    leases.retain(|lease| !lease.sealed);
    // The lease keeps its positions, so that its agent's evidence is still taken if it turns up.
    sqlx::query(
        "INSERT INTO batches (queue_id, rank, positions, isolation, known_failure, chained)
         SELECT queue_id, rank, CASE WHEN chained THEN positions ELSE unsettled END, isolation, known_failure, chained
         FROM leases l JOIN runs r ON r.id = l.run_id, LATERAL (SELECT ARRAY(
             SELECT at FROM unnest(positions) at WHERE NOT EXISTS (
                 SELECT FROM attempts a WHERE a.day = r.day AND a.run_id = r.id AND a.position = at AND settles)
         ) AS unsettled) remaining
         WHERE l.id = ANY($1) AND unsettled <> '{}'",
    )
    .bind(column(&leases, |lease| lease.id))
    .execute(&mut *db)
    .await?;
    notices::send(db, Notice::Work).await?;
    Ok(leases.len() as u64)
}

pub async fn of_silent_agents(db: &PgPool) -> Result<Vec<i64>> {
    let ids = sqlx::query_scalar(
        "SELECT l.id FROM agents a JOIN leases l ON l.agent_id = a.id AND l.open WHERE a.last_seen < now() - $1",
    );
    Ok(ids.bind(LEASE_PERIOD).fetch_all(db).await?)
}

#[derive(sqlx::FromRow)]
pub struct Open {
    pub id: i64,
    pub age_s: f64,
    pub sealed: bool,
}

pub async fn open_of(db: &PgPool, agent: i32) -> Result<Vec<Open>> {
    let leases = sqlx::query_as(
        "SELECT l.id, date_part('epoch', clock_timestamp() - granted_at) AS age_s, r.sealed_at IS NOT NULL AS sealed
         FROM leases l JOIN runs r ON r.id = l.run_id WHERE agent_id = $1 AND open",
    );
    Ok(leases.bind(agent).fetch_all(db).await?)
}

#[derive(sqlx::FromRow)]
pub struct Listed {
    pub listing_blob: Option<String>,
    pub listing_error: Option<String>,
}

/// What came of listing the run's suite. None if the lease for it ended without an answer.
pub async fn listing(db: &mut PgConnection, run: RunId) -> Result<Option<Listed>> {
    let listed = sqlx::query_as(
        "SELECT listing_blob, listing_error FROM leases
         WHERE run_id = $1 AND positions = '{}' AND coalesce(listing_blob, listing_error) IS NOT NULL LIMIT 1",
    );
    Ok(listed.bind(run.0).fetch_optional(db).await?)
}
