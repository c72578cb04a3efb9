//! Work that is waiting for a device.

use hipfarm_proto::{RunId, Selector};
use sqlx::PgConnection;
use sqlx::types::Json;

use super::column;
use super::notices::{self, Notice};
use crate::Result;
use crate::dispatch::Seat;
use crate::plan::batches::Batch;

pub struct NewQueue {
    pub selector: Selector,
    pub peers: u32,
    /// The position of the first case on the queue's target.
    pub first_position: u32,
    /// In the order in which they should go out.
    pub batches: Vec<Batch>,
}

/// Arrays of arrays must be rectangular, so each batch's positions travel as an array's text.
pub(super) fn array_text(positions: impl Iterator<Item = i32>) -> String {
    format!("{{{}}}", positions.map(|position| position.to_string()).collect::<Vec<_>>().join(","))
}

pub async fn add(db: &mut PgConnection, run: RunId, queues: &[NewQueue]) -> Result<()> {
    let ids: Vec<i64> = sqlx::query_scalar(
        "WITH added AS (
             INSERT INTO queues (run_id, selector, peers)
             SELECT $1, selector, peers FROM unnest($2::jsonb[], $3::int[]) WITH ORDINALITY AS given (selector, peers, place)
             ORDER BY place RETURNING id
         ) SELECT id FROM added ORDER BY id",
    )
    .bind(run.0)
    .bind(column(queues, |queue| Json(&queue.selector)))
    .bind(column(queues, |queue| queue.peers as i32))
    .fetch_all(&mut *db)
    .await?;

    let mut rows = Vec::new();
    for (id, queue) in ids.into_iter().zip(queues) {
        for (rank, batch) in (0_i32..).zip(&queue.batches) {
            let positions = array_text(batch.cases.iter().map(|case| (queue.first_position + case) as i32));
            rows.push((id, rank, positions, batch.terms));
        }
    }
    sqlx::query(
        "INSERT INTO batches (queue_id, rank, positions, isolation, known_failure, chained)
         SELECT queue_id, rank, positions::int[], isolation, known_failure, chained
         FROM unnest($1::bigint[], $2::int[], $3::text[], $4::smallint[], $5::bool[], $6::bool[])
              AS given (queue_id, rank, positions, isolation, known_failure, chained)",
    )
    .bind(column(&rows, |(queue, ..)| *queue))
    .bind(column(&rows, |(_, rank, ..)| *rank))
    .bind(column(&rows, |(_, _, positions, _)| positions.as_str()))
    .bind(column(&rows, |(.., terms)| terms.isolation as i16))
    .bind(column(&rows, |(.., terms)| terms.known_failure))
    .bind(column(&rows, |(.., terms)| terms.chained))
    .execute(&mut *db)
    .await?;
    notices::send(db, Notice::Work).await
}

#[derive(sqlx::FromRow)]
pub struct OpenQueue {
    pub id: i64,
    pub run_id: i64,
    pub selector: Json<Selector>,
    pub peers: i32,
    pub suite: String,
    pub bundle: Option<String>,
    /// The built-in cases that an agent must have to take it.
    pub catalogue: Option<String>,
    pub case_list_id: Option<i64>,
}

macro_rules! select_open_queues {
    ($rest:literal) => {
        concat!(
            "SELECT q.*, s.name AS suite, r.case_list_id,
                    CASE WHEN source = 'bundle' THEN digest END AS bundle,
                    CASE WHEN source = 'built_in' THEN digest END AS catalogue
             FROM queues q JOIN runs r ON r.id = q.run_id JOIN suites s ON s.id = r.suite_id
             WHERE r.sealed_at IS NULL AND (SELECT min(rank) FROM batches WHERE queue_id = q.id) IS NOT NULL ",
            $rest
        )
    };
}

/// The queues that have batches: the oldest run's first, and of those the ones that need most devices.
pub async fn open(db: &mut PgConnection, only_for: Option<&str>) -> Result<Vec<OpenQueue>> {
    Ok(sqlx::query_as(select_open_queues!(
        "AND submitted_by = coalesce($1, submitted_by) ORDER BY q.run_id, q.peers DESC, q.id"
    ))
    .bind(only_for)
    .fetch_all(db)
    .await?)
}

/// Some of the run's open queues, if no device is working on it.
pub async fn stalled(db: &mut PgConnection, run: RunId) -> Result<Vec<OpenQueue>> {
    let queues = sqlx::query_as(select_open_queues!(
        "AND q.run_id = $1 AND NOT EXISTS (SELECT FROM leases WHERE run_id = $1 AND open) ORDER BY q.id LIMIT 20"
    ));
    Ok(queues.bind(run.0).fetch_all(db).await?)
}

#[derive(sqlx::FromRow)]
pub struct Claimed {
    pub id: i64,
    pub uuid: String,
    pub positions: Vec<i32>,
    pub isolation: i16,
    pub known_failure: bool,
}

/// Leases the queue's first batches, one to each seat in turn. A seat whose connection has been
/// replaced, or whose device has gone to another agent, gets none.
pub async fn claim(db: &mut PgConnection, queue: &OpenQueue, seats: &[&Seat]) -> Result<Vec<Claimed>> {
    let claimed = sqlx::query_as(
        "WITH run AS (
             SELECT FROM runs WHERE id = $1 AND sealed_at IS NULL FOR SHARE SKIP LOCKED
         ), seats AS (
             SELECT d.agent_id, d.id AS device_id, d.variant_id, row_number() OVER (ORDER BY place) AS turn
             FROM unnest($3::int[], $4::int[], $5::bigint[]) WITH ORDINALITY AS given (device_id, agent_id, epoch, place)
             JOIN devices d ON d.id = given.device_id AND d.agent_id = given.agent_id
             JOIN agents a ON a.id = given.agent_id AND a.epoch = given.epoch
         ), taken AS (
             DELETE FROM batches WHERE id = ANY(ARRAY(
                 SELECT id FROM batches WHERE queue_id = $2 AND EXISTS (SELECT FROM run)
                 ORDER BY rank LIMIT (SELECT count(*) FROM seats) FOR UPDATE SKIP LOCKED))
             RETURNING *
         )
         INSERT INTO leases (run_id, queue_id, agent_id, device_id, variant_id, rank, positions, isolation, known_failure, chained)
         SELECT $1, $2, agent_id, device_id, variant_id, rank, positions, isolation, known_failure, chained
         FROM (SELECT *, row_number() OVER (ORDER BY rank) AS turn FROM taken) taken JOIN seats USING (turn)
         RETURNING id, (SELECT uuid FROM devices WHERE id = device_id), positions, isolation, known_failure",
    )
    .bind(queue.run_id)
    .bind(queue.id)
    .bind(column(seats, |seat| seat.device))
    .bind(column(seats, |seat| seat.agent))
    .bind(column(seats, |seat| seat.epoch));
    Ok(claimed.fetch_all(db).await?)
}
