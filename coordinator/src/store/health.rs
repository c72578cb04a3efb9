//! Devices' standing, what has happened to them, and their telemetry.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use hipfarm_proto::Digest;
use hipfarm_proto::api::{DeviceAction, DeviceEvent};
use hipfarm_proto::wire::{Evidence, OutOfService, Telemetry};
use sqlx::types::Json;
use sqlx::{PgConnection, PgPool};

use super::column;
use super::notices::{Notice, after};
use crate::Result;

/// The last three are the kinds of quarantine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, sqlx::Type)]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum Standing {
    InService,
    Drained,
    /// By an operator, who alone restores it.
    Condemned,
    /// Its agent found it so, and will say when that has changed.
    Faulty,
    /// It returns when it passes a trial.
    UnlikeItsPeers,
}

#[derive(sqlx::FromRow)]
pub struct Patient {
    pub id: i32,
    pub uuid: String,
    pub standing: Standing,
    pub trouble: Option<String>,
}

/// Makes changes of standing one at a time across the farm, so that the cap holds.
pub async fn lock(db: &mut PgConnection) -> Result<()> {
    sqlx::query("SELECT pg_advisory_xact_lock(hashtext('hipfarm health'))").execute(db).await?;
    Ok(())
}

/// With `holder`, only if the agent of that key holds it.
pub async fn find(db: &mut PgConnection, uuid: &str, holder: Option<Digest>) -> Result<Option<Patient>> {
    let found = sqlx::query_as(
        "SELECT d.* FROM devices d JOIN agents a ON a.id = d.agent_id
         WHERE uuid = $1 AND NOT retired AND key_hash = coalesce($2, key_hash)",
    );
    Ok(found.bind(uuid).bind(holder.as_ref().map(Digest::as_bytes)).fetch_optional(db).await?)
}

#[derive(sqlx::FromRow)]
pub struct Kin {
    pub enrolled: i64,
    /// By the farm itself.
    pub quarantined: i64,
}

/// The devices of this one's variant.
pub async fn kin(db: &mut PgConnection, device: i32) -> Result<Kin> {
    let kin = sqlx::query_as(
        "SELECT count(*) AS enrolled, count(*) FILTER (WHERE standing IN ('faulty', 'unlike_its_peers')) AS quarantined
         FROM devices WHERE NOT retired AND variant_id = (SELECT variant_id FROM devices WHERE id = $1)",
    );
    Ok(kin.bind(device).fetch_one(db).await?)
}

pub async fn set(
    db: &mut PgConnection,
    device: i32,
    standing: Standing,
    trouble: Option<&str>,
) -> Result<()> {
    let update = Notice::Work.with(after!(
        "ended AS (DELETE FROM trials WHERE device_id = $2), changed AS (UPDATE devices SET standing = $3, trouble = $4 WHERE id = $2)"
    ));
    Ok(update.bind(device).bind(standing).bind(trouble).execute(db).await.map(drop)?)
}

pub struct NewEvent<'a> {
    pub action: Option<DeviceAction>,
    pub actor: &'a str,
    pub reason: Option<&'a str>,
    pub voided: u64,
}

pub async fn add_event(db: &mut PgConnection, device: i32, event: NewEvent<'_>) -> Result<()> {
    sqlx::query(
        "INSERT INTO device_events (device_id, action, actor, reason, voided) VALUES ($1, $2, $3, $4, $5)",
    )
    .bind(device)
    .bind(event.action.map(|action| action.to_string()))
    .bind(event.actor)
    .bind(event.reason)
    .bind(event.voided as i64)
    .execute(db)
    .await?;
    Ok(())
}

/// Gives the evidence to the device's latest event, if that is a fault and has none yet.
pub async fn add_evidence(db: &mut PgConnection, device: i32, evidence: &Evidence) -> Result<()> {
    let update = sqlx::query(
        "UPDATE device_events SET evidence = $2
         WHERE id = (SELECT max(id) FROM device_events WHERE device_id = $1)
           AND evidence IS NULL AND coalesce(action = 'quarantine', true)",
    );
    update.bind(device).bind(Json(evidence)).execute(db).await?;
    Ok(())
}

#[derive(sqlx::FromRow)]
struct EventRow {
    id: i64,
    at: DateTime<Utc>,
    action: Option<String>,
    actor: String,
    reason: Option<String>,
    voided: i64,
    evidence: Option<Json<Evidence>>,
}

/// Newest first.
pub async fn events(db: &PgPool, device: i32, before: i64, limit: i64) -> Result<Vec<DeviceEvent>> {
    let rows = sqlx::query_as(
        "SELECT * FROM device_events WHERE device_id = $1 AND id < $2 ORDER BY id DESC LIMIT $3",
    );
    let event = |EventRow { id, at, action, actor, reason, voided, evidence }| DeviceEvent {
        id,
        at,
        action: action.and_then(|action| action.parse().ok()),
        actor,
        reason,
        voided: voided as u64,
        evidence: evidence.map(|evidence| evidence.0),
    };
    Ok(rows.bind(device).bind(before).bind(limit).fetch_all(db).await?.into_iter().map(event).collect())
}

/// By agent, for those that have any.
pub async fn out_of_service(db: &PgPool, agents: &[i32]) -> Result<HashMap<i32, OutOfService>> {
    let devices = sqlx::query_as(
        "SELECT agent_id, uuid, standing FROM devices WHERE agent_id = ANY($1) AND standing <> 'in_service' ORDER BY id",
    );
    let mut all = HashMap::<i32, OutOfService>::new();
    for (agent, uuid, standing) in devices.bind(agents).fetch_all(db).await? {
        let out = all.entry(agent).or_default();
        match standing {
            Standing::InService => {}
            Standing::Drained => out.drained.push(uuid),
            Standing::Condemned => out.quarantined_by_operator.push(uuid),
            Standing::Faulty | Standing::UnlikeItsPeers => out.quarantined_by_farm.push(uuid),
        }
    }
    Ok(all)
}

pub async fn save_telemetry(db: &PgPool, readings: &[(i32, Telemetry)]) -> Result<()> {
    if readings.is_empty() {
        return Ok(());
    }
    sqlx::query(
        "INSERT INTO telemetry (device_id, reading) SELECT DISTINCT ON (1) * FROM unnest($1::int[], $2::jsonb[]) ORDER BY 1
         ON CONFLICT (device_id) DO UPDATE SET reading = excluded.reading, read_at = now()",
    )
    .bind(column(readings, |(device, _)| *device))
    .bind(column(readings, |(_, reading)| Json(reading)))
    .execute(db)
    .await?;
    Ok(())
}
