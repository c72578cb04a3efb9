//! Devices' failures in runs that are going, and the probes that compare them with their peers.

use std::collections::BTreeMap;

use sqlx::types::Json;
use sqlx::{PgConnection, PgPool};

use super::column;
use super::runs::{RunRow, is_examined_enough, queue_has_batches, run_is_idle};
use crate::Result;
use crate::health::inquest::{Inquest, Probed};

/// By run and device: how many failures, and the first lease with one.
pub type NewFailures = BTreeMap<(i64, i32), (i64, i64)>;

pub async fn add(db: &mut PgConnection, failures: NewFailures) -> Result<()> {
    if failures.is_empty() {
        return Ok(());
    }
    let rows = Vec::from_iter(failures);
    sqlx::query(
        "INSERT INTO suspicions AS s (run_id, device_id, failures, first_lease)
         SELECT * FROM unnest($1::bigint[], $2::int[], $3::bigint[], $4::bigint[])
         ON CONFLICT (run_id, device_id) DO UPDATE
         SET failures = s.failures + excluded.failures, first_lease = least(s.first_lease, excluded.first_lease)",
    )
    .bind(column(&rows, |((run, _), _)| *run))
    .bind(column(&rows, |((_, device), _)| *device))
    .bind(column(&rows, |(_, (failures, _))| *failures))
    .bind(column(&rows, |(_, (_, lease))| *lease))
    .execute(db)
    .await?;
    Ok(())
}

#[derive(sqlx::FromRow)]
pub struct Suspicion {
    pub run_id: i64,
    pub device_id: i32,
    pub uuid: String,
    pub failures: i64,
    pub first_lease: Option<i64>,
    pub inquest: Option<Json<Inquest>>,
    /// Some of its probes are still queued.
    pub is_waiting: bool,
}

/// Some of those that are due an inquest, or whose probes have all ended. An inquest is due each time
/// that the failures double, and before the run is sealed. `or_waiting` adds those with probes queued and none out.
pub async fn due(
    db: &mut PgConnection,
    only_for: Option<&str>,
    or_waiting: bool,
    most: i64,
) -> Result<Vec<Suspicion>> {
    let due = sqlx::query_as(concat!(
        "WITH going AS MATERIALIZED (SELECT id, fail_fast, baseline_id, ",
        run_is_idle!(),
        "AS is_idle FROM runs r WHERE sealed_at IS NULL AND submitted_by = coalesce($1, submitted_by)
                AND EXISTS (SELECT FROM suspicions WHERE run_id = r.id))
         SELECT s.*, uuid, is_waiting FROM going JOIN suspicions s ON s.run_id = going.id JOIN devices d ON d.id = s.device_id,
              LATERAL (SELECT inquest IS NOT NULL AND EXISTS (SELECT FROM queues q WHERE run_id = going.id AND probes = d.id AND ",
        queue_has_batches!(),
        ") AS is_waiting) probes
         WHERE CASE WHEN inquest IS NULL THEN failures > examined AND (is_idle OR CASE WHEN fail_fast THEN NOT ", is_examined_enough!(), " ELSE failures >= 2 * examined END)
                    ELSE ($2 OR NOT is_waiting) AND NOT EXISTS (
                        SELECT FROM queues q JOIN leases l ON l.queue_id = q.id WHERE q.run_id = going.id AND probes = d.id AND open) END
         ORDER BY is_waiting, random() LIMIT $3"
    ));
    Ok(due.bind(only_for).bind(or_waiting).bind(most).fetch_all(db).await?)
}

/// The device's first lease, in any run that is going, with a failure that probes have not cleared it of.
pub async fn first_lease(db: &mut PgConnection, device: i32) -> Result<i64> {
    let first =
        sqlx::query_scalar("SELECT coalesce(min(first_lease), 0) FROM suspicions WHERE device_id = $1");
    Ok(first.bind(device).fetch_one(db).await?)
}

pub async fn exist(db: &PgPool) -> Result<bool> {
    let any = sqlx::query_scalar(
        "SELECT EXISTS (SELECT FROM suspicions WHERE inquest IS NOT NULL OR failures > examined)",
    );
    Ok(any.fetch_one(db).await?)
}

/// Saves the next stage or the end of the inquest, and drops the probes of the stage before.
pub async fn save(db: &mut PgConnection, suspicion: &Suspicion, inquest: Option<&Inquest>) -> Result<()> {
    // Failures that were counted since the row was read are left for the next inquest.
    sqlx::query(
        "WITH unwanted AS (DELETE FROM batches WHERE queue_id IN (SELECT id FROM queues WHERE run_id = $1 AND probes = $2))
         UPDATE suspicions SET inquest = $3, examined = coalesce($4, examined),
                               first_lease = CASE WHEN $5 AND failures = examined THEN NULL ELSE first_lease END
         WHERE run_id = $1 AND device_id = $2",
    )
    .bind(suspicion.run_id)
    .bind(suspicion.device_id)
    .bind(inquest.map(Json))
    .bind(suspicion.inquest.is_none().then_some(suspicion.failures)).bind(suspicion.inquest.is_some() && inquest.is_none() && !suspicion.is_waiting)
    .execute(db)
    .await?;
    Ok(())
}

/// Quick cases that have only failed, on this device from that lease on, and have not been probed.
pub async fn failed_on(
    db: &mut PgConnection,
    run: &RunRow,
    device: i32,
    since: i64,
    longest_ns: i64,
) -> Result<Vec<(i32, i64)>> {
    let failures = sqlx::query_as(
        "SELECT position, duration_ns FROM (
             SELECT * FROM attempts WHERE day = $1 AND run_id = $2 AND device_id = $3 AND lease_id >= $4 AND outcome IN (2, 3, 4)
                AND purpose = 0 AND voided IS NULL AND expectation IS NULL AND duration_ns <= $5 ORDER BY duration_ns LIMIT 200
         ) a WHERE NOT EXISTS (
             SELECT FROM attempts WHERE day = $1 AND run_id = $2 AND position = a.position AND (outcome = 1 OR purpose = 4))",
    );
    Ok(failures.bind(run.day).bind(run.id).bind(device).bind(since).bind(longest_ns).fetch_all(db).await?)
}

/// Quick cases that passed on this device's peers.
pub async fn passed_on_peers(
    db: &mut PgConnection,
    run: &RunRow,
    device: i32,
    longest_ns: i64,
) -> Result<Vec<i32>> {
    let positions = sqlx::query_scalar(
        "SELECT position FROM attempts WHERE day = $1 AND run_id = $2 AND outcome = 1 AND purpose = 0 AND duration_ns <= $4
            AND device_id IN (SELECT peer.id FROM devices d JOIN devices peer USING (variant_id, name, driver, runtime)
                          WHERE d.id = $3 AND peer.id <> $3)
         LIMIT 200",
    );
    Ok(positions.bind(run.day).bind(run.id).bind(device).bind(longest_ns).fetch_all(db).await?)
}

/// What the probes of these cases came to, on the device itself or else on its peers.
pub async fn probed(
    db: &mut PgConnection,
    run: &RunRow,
    device: i32,
    on_it: bool,
    positions: &[i32],
) -> Result<Vec<Probed>> {
    let probed = sqlx::query_as(
        "SELECT position, count(*) FILTER (WHERE outcome = 1) AS passes, count(*) FILTER (WHERE outcome IN (2, 3, 4)) AS failures
         FROM attempts WHERE day = $1 AND run_id = $2 AND position = ANY($5) AND purpose = 4 AND voided IS NULL
            AND (device_id = $3) = $4
         GROUP BY position ORDER BY position",
    );
    Ok(probed.bind(run.day).bind(run.id).bind(device).bind(on_it).bind(positions).fetch_all(db).await?)
}
