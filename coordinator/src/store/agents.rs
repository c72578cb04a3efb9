use std::collections::HashSet;
use std::time::Duration;

use hipfarm_proto::Digest;
use hipfarm_proto::wire::{Finding, Hello};
use sqlx::{PgConnection, PgPool};

use super::column;
use crate::Result;

/// One connection of an agent.
#[derive(Clone, Copy, sqlx::FromRow)]
pub struct Connection {
    pub id: i32,
    pub epoch: i64,
    /// The agent has been started again since its last connection.
    pub restarted: bool,
    pub newest_lease: i64,
}

pub async fn connect(
    db: &mut PgConnection,
    key_hash: Digest,
    hello: &Hello,
    period: Duration,
) -> Result<Connection> {
    let connection = sqlx::query_as(
        "INSERT INTO agents (key_hash, version, catalogue, boot, takes_uploads, is_lent, expires_at)
         VALUES ($1, $2, $3, $4, $5, $7, now() + make_interval(secs => $6))
         ON CONFLICT (key_hash) DO UPDATE
         SET (version, catalogue, boot, takes_uploads, is_lent, expires_at, epoch, connected, last_seen, findings)
           = ($2, $3, $4, $5, $7, excluded.expires_at, agents.epoch + 1, true, now(), agents.findings * (agents.boot = $4)::int)
         RETURNING id, epoch, EXISTS (SELECT FROM agents WHERE key_hash = $1 AND boot <> $4) AS restarted,
                   (SELECT coalesce(max(id), 0) FROM leases) AS newest_lease",
    )
    .bind(key_hash.as_bytes())
    .bind(&hello.version)
    .bind(&hello.catalogue)
    .bind(hello.boot)
    .bind(hello.takes_uploads)
    .bind(period.as_secs_f64())
    .bind(hello.is_lent);
    Ok(connection.fetch_one(db).await?)
}

/// What a heartbeat says of the agent itself.
pub struct Touch {
    pub connection: Connection,
    pub token: i64,
    pub trouble: String,
    pub clock_ms: i64,
}

/// Notes heartbeats, and gives the id and epoch of the connections that are still rightful. One is not if it
/// has been replaced, its token has ended, or it was silent for so long that its devices may have gone to another agent.
pub async fn touch(db: &PgPool, touches: &[&Touch], period: Duration) -> Result<HashSet<(i32, i64)>> {
    // An agent that is locked must not hold up the others, and its next heartbeat will do as well.
    let touched = sqlx::query_as(
        "WITH rightful AS MATERIALIZED (
             SELECT * FROM unnest($1::int[], $2::bigint[], $3::bigint[], $4::text[], $5::bigint[]) AS given (id, epoch, token, trouble, clock_ms)
             WHERE (SELECT epoch = given.epoch AND expires_at > now() FROM agents WHERE id = given.id)
               AND (SELECT coalesce(expires_at > now(), true) FROM tokens WHERE id = token)
         ), touched AS (
             UPDATE agents a SET last_seen = now(), expires_at = now() + make_interval(secs => $6), trouble = nullif(r.trouble, ''),
                                 clock_skew_s = round(clock_ms / 1e3 - date_part('epoch', now()))
             FROM rightful r, LATERAL (SELECT id FROM agents WHERE (id, epoch) = (r.id, r.epoch) FOR NO KEY UPDATE SKIP LOCKED) free
             WHERE a.id = free.id
         ) SELECT id, epoch FROM rightful",
    )
    // A plan that was kept from when there were few agents would read all of them for each.
    .persistent(false)
    .bind(column(touches, |it| it.connection.id))
    .bind(column(touches, |it| it.connection.epoch))
    .bind(column(touches, |it| it.token))
    .bind(column(touches, |it| it.trouble.as_str()))
    .bind(column(touches, |it| it.clock_ms))
    .bind(period.as_secs_f64());
    Ok(touched.fetch_all(db).await?.into_iter().collect())
}

pub async fn disconnect(db: &PgPool, connection: Connection) -> Result<()> {
    let disconnected = sqlx::query("UPDATE agents SET connected = false WHERE id = $1 AND epoch = $2");
    disconnected.bind(connection.id).bind(connection.epoch).execute(db).await?;
    Ok(())
}

/// False if the finding, or a later one, has been taken already.
pub async fn count_finding(db: &mut PgConnection, key_hash: Digest, finding: &Finding) -> Result<bool> {
    let counted =
        sqlx::query("UPDATE agents SET findings = $3 WHERE key_hash = $1 AND boot = $2 AND findings < $3");
    Ok(counted
        .bind(key_hash.as_bytes())
        .bind(finding.boot)
        .bind(finding.number)
        .execute(db)
        .await?
        .rows_affected()
        > 0)
}
