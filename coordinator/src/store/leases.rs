//! Work that is out with an agent.

use std::collections::HashMap;

use chrono::NaiveDate;
use hipfarm_proto::wire::Company;
use hipfarm_proto::{Outcome, RunId};
use sqlx::types::Json;
use sqlx::{PgConnection, PgPool};

use super::column;
use super::queue::array_text;
use crate::Result;
use crate::plan::handling::{Doubt, Handling};

/// A lease under lock. Changes to the fields from `positions` on are saved by [`update`].
#[derive(sqlx::FromRow)]
pub struct Locked {
    pub id: i64,
    pub run_id: i64,
    pub queue_id: i64,
    pub rank: i32,
    pub day: NaiveDate,
    pub sealed: bool,
    /// Its run is a trial or an experiment, whose failures cast no doubt on the device.
    pub expects_failures: bool,
    pub project: String,
    pub agent_id: i32,
    pub key_hash: Vec<u8>,
    pub device_id: i32,
    pub variant_id: i16,
    pub lanes: i32,
    pub handling: Json<Handling>,
    /// How many positions it had when it was locked.
    held: i32,
    pub positions: Vec<i32>,
    pub watermark: i32,
    pub open: bool,
    pub begun: bool,
    pub went_down: bool,
    #[sqlx(rename = "current_taint")]
    pub taint: Option<String>,
    pub listing_blob: Option<String>,
    pub listing_error: Option<String>,
}

/// Locks the leases, and keeps their runs from being sealed meanwhile.
pub async fn lock(db: &mut PgConnection, ids: &[i64]) -> Result<Vec<Locked>> {
    sqlx::query("SELECT FROM runs WHERE id = ANY(ARRAY(SELECT run_id FROM leases WHERE id = ANY($1))) ORDER BY id FOR SHARE")
        .bind(ids)
        .execute(&mut *db)
        .await?;
    // A claim that began just before a quarantine was committed does not see it.
    let leases = sqlx::query_as(
        "SELECT l.*, cardinality(positions) AS held, r.day, r.sealed_at IS NOT NULL AS sealed, r.project,
                r.is_trial OR r.is_experiment AS expects_failures, a.key_hash, d.lanes,
                coalesce(taint, CASE WHEN open AND NOT is_trial AND standing NOT IN ('in_service', 'drained')
                                     THEN 'its device was quarantined' END) AS current_taint
         FROM leases l JOIN runs r ON r.id = l.run_id JOIN agents a ON a.id = l.agent_id JOIN devices d ON d.id = l.device_id
         WHERE l.id = ANY($1) ORDER BY l.id FOR UPDATE OF l",
    );
    Ok(leases.bind(ids).fetch_all(db).await?)
}

pub async fn update(db: &mut PgConnection, leases: &[Locked]) -> Result<()> {
    let shrunk = |it: &Locked| (it.positions.len() != it.held as usize).then(|| array_text(&it.positions));
    sqlx::query(
        "UPDATE leases l
         SET (positions, watermark, open, begun, went_down, taint, listing_blob, listing_error, advanced_at)
           = (coalesce(new.positions::int[], l.positions), new.watermark, new.open, new.begun, new.went_down, new.taint,
              new.blob, new.error, CASE WHEN new.watermark > l.watermark THEN now() ELSE advanced_at END)
         FROM unnest($1::bigint[], $2::text[], $3::int[], $4::bool[], $5::bool[], $6::bool[], $7::text[], $8::text[], $9::text[])
              AS new (id, positions, watermark, open, begun, went_down, taint, blob, error)
         WHERE l.id = new.id AND l.id = ANY($1)",
    )
    .bind(column(leases, |lease| lease.id))
    .bind(column(leases, shrunk))
    .bind(column(leases, |lease| lease.watermark))
    .bind(column(leases, |lease| lease.open))
    .bind(column(leases, |lease| lease.begun))
    .bind(column(leases, |lease| lease.went_down))
    .bind(column(leases, |lease| lease.taint.as_deref()))
    .bind(column(leases, |lease| lease.listing_blob.as_deref()))
    .bind(column(leases, |lease| lease.listing_error.as_deref()))
    .execute(db)
    .await?;
    Ok(())
}

#[derive(sqlx::FromRow)]
struct Owed {
    id: i64,
    position: i32,
    outcome: Option<i32>,
    company: Option<Json<Company>>,
}

/// Each lease's unsettled positions. A probe is settled only by its own attempts, and settles nothing else.
/// A failure in company is settled only by confirming it, or by giving that up while it counts.
pub async fn owed(db: &mut PgConnection, ids: &[i64]) -> Result<HashMap<i64, Vec<(i32, Option<Doubt>)>>> {
    let rows: Vec<Owed> = sqlx::query_as(
        "SELECT l.id, at AS position, doubt.*
         FROM leases l JOIN runs r ON r.id = l.run_id CROSS JOIN unnest(positions) WITH ORDINALITY AS held (at, place)
         LEFT JOIN LATERAL (
             SELECT outcome::int, extras -> 'suspects' AS company FROM attempts
             WHERE day = r.day AND run_id = r.id AND position = at AND voided IS NULL AND extras ? 'suspects'
               AND NOT handling ? 'probe' LIMIT 1
         ) doubt ON true
         WHERE l.id = ANY($1) AND (
             SELECT true FROM attempts WHERE day = r.day AND run_id = r.id AND position = at AND settles
                AND CASE WHEN handling ? 'probe' THEN lease_id = l.id
                         WHEN doubt.company IS NOT NULL THEN purpose NOT IN (0, 4)
                         ELSE purpose <> 4 AND (outcome, purpose) <> (0, 1) END LIMIT 1) IS NULL
         ORDER BY l.id, place",
    )
    .bind(ids)
    .fetch_all(db)
    .await?;
    let mut owed = HashMap::<_, Vec<_>>::new();
    for Owed { id, position, outcome, company } in rows {
        let outcome = outcome.and_then(|outcome| Outcome::try_from(outcome).ok());
        let doubt = outcome.zip(company).map(|(outcome, Json(company))| Doubt { outcome, company });
        owed.entry(id).or_default().push((position, doubt));
    }
    Ok(owed)
}

pub async fn hosts_of(db: &mut PgConnection, agents: &[i32]) -> Result<Vec<String>> {
    let hosts = sqlx::query_scalar(
        "SELECT coalesce((SELECT min(host) FROM devices WHERE agent_id = agent), 'a host') FROM unnest($1::int[]) agent",
    );
    Ok(hosts.bind(agents).fetch_all(db).await?)
}

#[derive(sqlx::FromRow)]
pub struct Expired {
    pub id: i64,
    /// If not, its agent is alive and the lease is past its progress deadline.
    pub is_silent: bool,
}

pub async fn expired(db: &PgPool) -> Result<Vec<Expired>> {
    let expired = sqlx::query_as(
        "SELECT id, is_silent FROM leases, LATERAL (SELECT agent_id IN (SELECT id FROM agents WHERE expires_at < now()) AS is_silent) agent
         WHERE open AND (is_silent OR advanced_at < now() - (SELECT min(patience) FROM queues)
                                      AND advanced_at < now() - (SELECT patience FROM queues WHERE id = queue_id))",
    );
    Ok(expired.fetch_all(db).await?)
}

/// Restarts the leases' progress deadlines. One that is locked is having records stored, which restarts it too.
pub async fn advance(db: &PgPool, ids: &[i64]) -> Result<()> {
    if ids.is_empty() {
        return Ok(());
    }
    let advanced = sqlx::query(
        "UPDATE leases SET advanced_at = now()
         WHERE id = ANY(ARRAY(SELECT id FROM leases WHERE id = ANY($1) FOR NO KEY UPDATE SKIP LOCKED))",
    );
    Ok(advanced.persistent(false).bind(ids).execute(db).await.map(drop)?)
}

#[derive(sqlx::FromRow)]
pub struct Open {
    pub id: i64,
    pub agent_id: i32,
    pub age_s: f64,
    /// Since its progress deadline was restarted.
    pub quiet_s: f64,
    pub sealed: bool,
}

pub async fn open_of(db: &PgPool, agents: &[i32]) -> Result<Vec<Open>> {
    let leases = sqlx::query_as(
        "SELECT id, agent_id, date_part('epoch', clock_timestamp() - granted_at) AS age_s,
                date_part('epoch', now() - advanced_at) AS quiet_s,
                run_id <> ALL(ARRAY(SELECT id FROM runs WHERE sealed_at IS NULL)) AS sealed
         FROM leases WHERE agent_id = ANY($1) AND open",
    );
    Ok(leases.bind(agents).fetch_all(db).await?)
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

/// The agents that went down while they were listing the run's suite.
pub async fn lost_listings(db: &mut PgConnection, run: RunId) -> Result<Vec<i32>> {
    let agents = sqlx::query_scalar(
        "SELECT agent_id FROM leases WHERE run_id = $1 AND positions = '{}' AND begun AND went_down",
    );
    Ok(agents.bind(run.0).fetch_all(db).await?)
}
