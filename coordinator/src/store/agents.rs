use hipfarm_proto::Digest;
use hipfarm_proto::wire::Hello;
use sqlx::{PgConnection, PgPool};

use crate::{LEASE_PERIOD, Result};

/// One connection of an agent.
#[derive(Clone, Copy, sqlx::FromRow)]
pub struct Connection {
    pub id: i32,
    pub epoch: i64,
}

pub async fn connect(db: &mut PgConnection, key_hash: Digest, hello: &Hello) -> Result<Connection> {
    let connection = sqlx::query_as(
        "INSERT INTO agents (key_hash, version, catalogue) VALUES ($1, $2, $3)
         ON CONFLICT (key_hash) DO UPDATE
         SET version = $2, catalogue = $3, epoch = agents.epoch + 1, connected = true, last_seen = now()
         RETURNING id, epoch",
    );
    Ok(connection.bind(key_hash.as_bytes()).bind(&hello.version).bind(&hello.catalogue).fetch_one(db).await?)
}

/// Notes a heartbeat. False if the connection has been replaced, or was silent for so long that its
/// devices may have gone to another agent.
pub async fn touch(db: &PgPool, connection: Connection) -> Result<bool> {
    let touched = sqlx::query(
        "UPDATE agents SET last_seen = now() WHERE id = $1 AND epoch = $2 AND last_seen > now() - $3",
    );
    Ok(touched
        .bind(connection.id)
        .bind(connection.epoch)
        .bind(LEASE_PERIOD)
        .execute(db)
        .await?
        .rows_affected()
        > 0)
}

pub async fn disconnect(db: &PgPool, connection: Connection) -> Result<()> {
    let disconnected = sqlx::query("UPDATE agents SET connected = false WHERE id = $1 AND epoch = $2");
    disconnected.bind(connection.id).bind(connection.epoch).execute(db).await?;
    Ok(())
}
