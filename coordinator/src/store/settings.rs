use hipfarm_proto::settings::{Document, Expectation, Setting};
use serde_json::Value;
use sqlx::types::Json;
use sqlx::{PgConnection, PgExecutor};

use crate::Result;

#[derive(sqlx::FromRow)]
pub struct Stored {
    pub kind: String,
    pub name: String,
    pub source: Option<String>,
    pub content: Value,
}

/// Keeps others from changing settings, or starting a sweep, until the transaction ends.
pub async fn lock(db: &mut PgConnection) -> Result<()> {
    sqlx::query("SELECT pg_advisory_xact_lock(hashtext('hipfarm settings'))").execute(db).await?;
    Ok(())
}

pub async fn lock_all(db: &mut PgConnection) -> Result<Vec<Stored>> {
    lock(db).await?;
    Ok(sqlx::query_as("SELECT * FROM settings ORDER BY kind, name").fetch_all(db).await?)
}

pub async fn put(db: &mut PgConnection, document: &Document, source: Option<&str>) -> Result<()> {
    let put = sqlx::query(
        "INSERT INTO settings (kind, name, content, source) VALUES ($1, $2, $3, $4)
         ON CONFLICT (kind, name) DO UPDATE SET content = $3, source = coalesce($4, settings.source)",
    );
    put.bind(document.kind).bind(&document.name).bind(&document.content).bind(source).execute(db).await?;
    Ok(())
}

pub async fn remove(db: &mut PgConnection, kind: &str, name: &str) -> Result<()> {
    sqlx::query("DELETE FROM settings WHERE kind = $1 AND name = $2")
        .bind(kind)
        .bind(name)
        .execute(db)
        .await?;
    Ok(())
}

/// With `name`, only that one.
pub async fn all<T: Setting>(db: impl PgExecutor<'_>, name: Option<&str>) -> Result<Vec<T>> {
    let all = sqlx::query_scalar(
        "SELECT content FROM settings WHERE kind = $1 AND name = coalesce($2, name) ORDER BY name",
    );
    Ok(all.bind(T::KIND).bind(name).fetch_all(db).await?.into_iter().map(|Json(one)| one).collect())
}

/// Those that have not expired.
pub async fn expectations_of(db: &mut PgConnection, suite: &str) -> Result<Vec<Expectation>> {
    let all = sqlx::query_scalar(
        "SELECT content FROM settings WHERE kind = 'expectation' AND content ->> 'suite' = $1
            AND coalesce(content ->> 'expires' >= to_char(now() AT TIME ZONE 'UTC', 'YYYY-MM-DD'), true) ORDER BY name",
    );
    Ok(all.bind(suite).fetch_all(db).await?.into_iter().map(|Json(one)| one).collect())
}
