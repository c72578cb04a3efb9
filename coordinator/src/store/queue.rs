//! Work that is waiting for a device.

use std::collections::BTreeMap;
use std::time::Duration;

use hipfarm_proto::api::Runtime;
use hipfarm_proto::{RunId, Selector};
use sqlx::PgConnection;
use sqlx::types::Json;

use super::column;
use super::leases::Locked;
use super::notices::{Notice, after};
use super::runs::queue_has_batches;
use crate::Result;
use crate::dispatch::Seat;
use crate::plan::handling::Handling;
use crate::plan::turns::Load;

const BATCHES_AT_ONCE: usize = 2000;

pub struct NewQueue {
    pub selector: Selector,
    pub peers: u32,
    /// How long a lease may go without starting a case.
    pub patience: Duration,
    /// The device that its probes are about.
    pub probes: Option<i32>,
    /// In the order in which they should go out.
    pub batches: Vec<(Vec<i32>, Handling)>,
}

pub struct NewBatch {
    queue: i64,
    rank: i32,
    positions: String,
    handling: Handling,
}

impl NewBatch {
    /// It takes the place in the queue that the lease had.
    pub fn from_lease(lease: &Locked, positions: &[i32], handling: Handling) -> NewBatch {
        NewBatch { queue: lease.queue_id, rank: lease.rank, positions: array_text(positions), handling }
    }
}

/// Arrays of arrays must be rectangular, so each batch's positions travel as an array's text.
pub(super) fn array_text(positions: &[i32]) -> String {
    serde_json::to_string(positions).expect("numbers").replace('[', "{").replace(']', "}")
}

pub async fn add(db: &mut PgConnection, run: RunId, queues: &[NewQueue]) -> Result<()> {
    let ids: Vec<i64> = sqlx::query_scalar(
        "WITH added AS (
             INSERT INTO queues (run_id, selector, peers, patience, probes)
             SELECT $1, selector, peers, make_interval(secs => patience), probes
             FROM unnest($2::jsonb[], $3::int[], $4::float8[], $5::int[])
                  WITH ORDINALITY AS given (selector, peers, patience, probes, place)
             ORDER BY place RETURNING id
         ) SELECT id FROM added ORDER BY id",
    )
    .bind(run.0)
    .bind(column(queues, |queue| Json(&queue.selector)))
    .bind(column(queues, |queue| queue.peers as i32))
    .bind(column(queues, |queue| queue.patience.as_secs_f64()))
    .bind(column(queues, |queue| queue.probes))
    .fetch_all(&mut *db)
    .await?;

    let mut batches = Vec::new();
    for (queue, new) in ids.into_iter().zip(queues) {
        for (rank, (positions, handling)) in (0..).zip(&new.batches) {
            // All of a large run's at once would take a hundred megabytes.
            if batches.len() == BATCHES_AT_ONCE {
                add_batches(db, &std::mem::take(&mut batches)).await?;
            }
            batches.push(NewBatch {
                queue,
                rank,
                positions: array_text(positions),
                handling: handling.clone(),
            });
        }
    }
    add_batches(db, &batches).await
}

pub async fn add_batches(db: &mut PgConnection, batches: &[NewBatch]) -> Result<()> {
    if batches.is_empty() {
        return Ok(());
    }
    Notice::Work.with(after!(
        "added AS (
             INSERT INTO batches (queue_id, rank, positions, handling) SELECT queue_id, rank, positions::int[], handling
             FROM unnest($2::bigint[], $3::int[], $4::text[], $5::jsonb[]) AS given (queue_id, rank, positions, handling))"
    ))
    .bind(column(batches, |batch| batch.queue))
    .bind(column(batches, |batch| batch.rank))
    .bind(column(batches, |batch| batch.positions.as_str()))
    .bind(column(batches, |batch| Json(&batch.handling)))
    .execute(&mut *db)
    .await?;
    Ok(())
}

#[derive(sqlx::FromRow)]
pub struct OpenQueue {
    pub id: i64,
    pub run_id: i64,
    pub selector: Json<Selector>,
    pub peers: i32,
    pub probes: Option<i32>,
    pub is_trial: bool,
    pub is_experiment: bool,
    pub priority: i16,
    pub fail_fast: bool,
    pub runtime: Option<Json<Runtime>>,
    pub env: Json<BTreeMap<String, String>>,
    pub repeats: Option<i32>,
    pub only_disabled: bool,
    pub suite: String,
    pub bundle: Option<String>,
    /// The built-in cases that an agent must have to take it.
    pub catalogue: Option<String>,
    pub case_list_id: Option<i64>,
}

impl OpenQueue {
    /// Variables and runtimes can bring code into a built-in suite too.
    pub fn runs_users_code(&self) -> bool {
        self.bundle.is_some() || self.runtime.is_some() || !self.env.is_empty()
    }
}

macro_rules! select_open_queues {
    ($rest:literal) => {
        concat!(
            "SELECT q.*, s.name AS suite, r.case_list_id, r.is_trial, r.is_experiment, r.priority, r.fail_fast,
                    nullif(build -> 'runtime', 'null') AS runtime, request -> 'env' AS env,
                    (request ->> 'repeat')::int AS repeats, request -> 'only_disabled' = 'true' AS only_disabled,
                    CASE WHEN source = 'bundle' THEN digest END AS bundle,
                    CASE WHEN source = 'built_in' THEN digest END AS catalogue
             FROM queues q JOIN runs r ON r.id = q.run_id JOIN suites s ON s.id = r.suite_id
             WHERE r.sealed_at IS NULL AND ",
            queue_has_batches!(),
            $rest
        )
    };
}

/// The queues that have batches: run by run, and of a run's the probes first, and then the ones that need
/// most devices.
pub async fn open(db: &mut PgConnection, only_for: Option<&str>) -> Result<Vec<OpenQueue>> {
    Ok(sqlx::query_as(select_open_queues!(
        "AND submitted_by = coalesce($1, submitted_by) ORDER BY q.run_id, probes IS NULL, q.peers DESC, q.id"
    ))
    .bind(only_for)
    .fetch_all(db)
    .await?)
}

/// The run's open queues, if no device is working on it.
pub async fn stalled(db: &mut PgConnection, run: RunId) -> Result<Vec<OpenQueue>> {
    let queues = sqlx::query_as(select_open_queues!(
        "AND q.run_id = $1 AND NOT EXISTS (SELECT FROM leases WHERE run_id = $1 AND open) ORDER BY q.id"
    ));
    Ok(queues.bind(run.0).fetch_all(db).await?)
}

/// What each run that is going has of the fleet now. `left_ms` is only worked out if it is asked for.
pub async fn loads(db: &mut PgConnection, with_work_left: bool) -> Result<Vec<Load>> {
    let loads = sqlx::query_as(
        "SELECT id AS run, project, priority, lanes, request -> 'on' AS selector,
                (SELECT count(*) FROM leases WHERE run_id = r.id AND open) AS leases,
                coalesce((SELECT (content ->> 'share')::int FROM settings WHERE kind = 'project' AND name = project), 1) AS share,
                CASE WHEN $1 THEN (
                    SELECT coalesce(sum(part * cardinality(positions) * (handling ->> 'case_ms')::float8), 0) FROM (
                        SELECT 1 AS part, positions, handling FROM queues q JOIN batches ON queue_id = q.id WHERE run_id = r.id
                        UNION ALL SELECT 0.5, positions, handling FROM leases WHERE run_id = r.id AND open) work
                ) ELSE 0 END AS left_ms
         FROM runs r WHERE sealed_at IS NULL ORDER BY id",
    );
    Ok(loads.bind(with_work_left).fetch_all(db).await?)
}

#[derive(sqlx::FromRow)]
pub struct Claimed {
    pub id: i64,
    pub uuid: String,
    pub positions: Vec<i32>,
    pub handling: Json<Handling>,
    /// Of the oldest batch that was claimed with it. A queue's batches are mostly of one age.
    pub waited_s: f64,
}

/// The key of the advisory lock on a device's claims. Devices share them, since PostgreSQL has no room for one each.
macro_rules! claims_of {
    ($device:literal) => {
        concat!("hashtext('hipfarm claims'), ", $device, " % 64")
    };
}

/// Waits for the claims for this device that are under way, and keeps others off until the transaction ends.
/// A claim waits for no lock, so this may come anywhere in the order of locks.
pub async fn stop_claims(db: &mut PgConnection, device: i32) -> Result<()> {
    let lock = sqlx::query(concat!("SELECT pg_advisory_xact_lock(", claims_of!("$1"), ")"));
    Ok(lock.bind(device).execute(db).await.map(drop)?)
}

/// Leases the queue's first batches, one to each seat in turn. A seat whose connection has been
/// replaced, or whose device is out of service or has gone to another agent, gets none.
pub async fn claim(
    db: &mut PgConnection,
    queue: &OpenQueue,
    seats: &[&Seat],
    most: usize,
) -> Result<Vec<Claimed>> {
    if seats.is_empty() {
        return Ok(Vec::new());
    }
    let claimed = sqlx::query_as(concat!(
        "WITH run AS (
             SELECT FROM runs WHERE id = $1 AND sealed_at IS NULL FOR SHARE SKIP LOCKED
         ), seats AS (
             SELECT d.agent_id, d.id AS device_id, d.variant_id, row_number() OVER (ORDER BY place) AS turn
             FROM unnest($3::int[], $4::int[], $5::bigint[]) WITH ORDINALITY AS given (device_id, agent_id, epoch, place)
             JOIN devices d ON d.id = given.device_id AND d.agent_id = given.agent_id
                           AND d.standing = CASE WHEN $6 THEN 'unlike_its_peers' ELSE 'in_service' END
             JOIN agents a ON a.id = given.agent_id AND a.epoch = given.epoch AND a.expires_at > now() AND a.trouble IS NULL
             WHERE pg_try_advisory_xact_lock_shared(", claims_of!("given.device_id"), ")
         ), taken AS (
             DELETE FROM batches WHERE id = ANY(ARRAY(
                 SELECT id FROM batches WHERE queue_id = $2 AND EXISTS (SELECT FROM run)
                 ORDER BY rank LIMIT least($7, (SELECT count(*) FROM seats)) FOR UPDATE SKIP LOCKED))
             RETURNING *
         )
         INSERT INTO leases (run_id, queue_id, agent_id, device_id, variant_id, rank, positions, handling)
         SELECT $1, $2, agent_id, device_id, variant_id, rank, positions, handling
         FROM (SELECT *, row_number() OVER (ORDER BY rank) AS turn FROM taken) taken JOIN seats USING (turn)
         RETURNING id, (SELECT uuid FROM devices WHERE id = device_id), positions, handling,
                   (SELECT date_part('epoch', now() - min(queued_at)) FROM taken) AS waited_s",
    ))
    .bind(queue.run_id)
    .bind(queue.id)
    .bind(column(seats, |seat| seat.device))
    .bind(column(seats, |seat| seat.agent))
    .bind(column(seats, |seat| seat.epoch)).bind(queue.is_trial).bind(most.min(seats.len()) as i64);
    Ok(claimed.fetch_all(db).await?)
}
