use std::time::Duration;

use chrono::{DateTime, Utc};
use hipfarm_proto::api::Token;
use hipfarm_proto::{Digest, Role};
use sqlx::{PgConnection, PgPool};

use crate::{Caller, Error, Result};

#[derive(sqlx::FromRow)]
struct Row {
    id: i64,
    name: String,
    role: String,
    created_at: DateTime<Utc>,
    expires_at: Option<DateTime<Utc>>,
}

impl Row {
    fn role(&self) -> Result<Role> {
        self.role.parse().map_err(Error::corrupt)
    }
}

pub struct NewToken<'a> {
    pub name: &'a str,
    pub role: Role,
    /// None lasts until it is revoked, or as long as its parent.
    pub life: Option<Duration>,
    pub is_session: bool,
    pub parent: Option<i64>,
}

pub async fn insert(db: &mut PgConnection, hash: Digest, token: &NewToken<'_>) -> Result<()> {
    sqlx::query(
        "INSERT INTO tokens (name, role, hash, is_session, parent_id, expires_at)
         VALUES ($1, $2, $3, $4, $5, least(now() + make_interval(secs => $6), (SELECT expires_at FROM tokens WHERE id = $5)))",
    )
    .bind(token.name)
    .bind(token.role.to_string())
    .bind(hash.as_bytes())
    .bind(token.is_session)
    .bind(token.parent)
    .bind(token.life.map(|life| life.as_secs_f64()))
    .execute(db)
    .await?;
    Ok(())
}

pub async fn find(db: &PgPool, hash: Digest) -> Result<Option<Caller>> {
    let row: Option<Row> =
        sqlx::query_as("SELECT * FROM tokens WHERE hash = $1 AND coalesce(expires_at > now(), true)")
            .bind(hash.as_bytes())
            .fetch_optional(db)
            .await?;
    row.map(|row| Ok(Caller { token: row.id, role: row.role()?, name: row.name })).transpose()
}

/// The live tokens, without sessions.
pub async fn list(db: &PgPool) -> Result<Vec<Token>> {
    let rows: Vec<Row> = sqlx::query_as(
        "SELECT * FROM tokens WHERE NOT is_session AND coalesce(expires_at > now(), true) ORDER BY id",
    )
    .fetch_all(db)
    .await?;
    let token = |row: Row| {
        Ok(Token {
            role: row.role()?,
            name: row.name,
            created_at: row.created_at,
            expires_at: row.expires_at,
        })
    };
    rows.into_iter().map(token).collect()
}

pub async fn delete_named(db: &mut PgConnection, name: &str) -> Result<u64> {
    Ok(sqlx::query("DELETE FROM tokens WHERE name = $1").bind(name).execute(db).await?.rows_affected())
}

pub async fn delete_session(db: &PgPool, id: i64) -> Result<()> {
    sqlx::query("DELETE FROM tokens WHERE id = $1 AND is_session").bind(id).execute(db).await?;
    Ok(())
}
