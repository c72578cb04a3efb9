use hipfarm_proto::Digest;
use hipfarm_proto::api::Suite;
use sqlx::PgConnection;

use crate::Result;

/// The suite's id. It is created on first use.
pub async fn id(db: &mut PgConnection, name: &str) -> Result<i32> {
    loop {
        if let Some(id) = sqlx::query_scalar("SELECT id FROM suites WHERE name = $1")
            .bind(name)
            .fetch_optional(&mut *db)
            .await?
        {
            return Ok(id);
        }
        sqlx::query("INSERT INTO suites (name) VALUES ($1) ON CONFLICT DO NOTHING")
            .bind(name)
            .execute(&mut *db)
            .await?;
    }
}

/// Keeps others from adding cases to the suite until the transaction ends.
pub async fn lock(db: &mut PgConnection, id: i32) -> Result<()> {
    sqlx::query("SELECT FROM suites WHERE id = $1 FOR NO KEY UPDATE").bind(id).execute(db).await?;
    Ok(())
}

/// Counts one more plan if it `counts`, and locks the suite as [`lock`] does.
pub async fn count_plan(db: &mut PgConnection, id: i32, counts: bool) -> Result<i64> {
    Ok(sqlx::query_scalar("UPDATE suites SET planned = planned + $2::int WHERE id = $1 RETURNING planned")
        .bind(id)
        .bind(counts)
        .fetch_one(db)
        .await?)
}

pub async fn plans(db: &mut PgConnection, id: i32) -> Result<i64> {
    Ok(sqlx::query_scalar("SELECT planned FROM suites WHERE id = $1").bind(id).fetch_one(db).await?)
}

pub async fn register(db: &mut PgConnection, name: &str, bundle: Digest) -> Result<()> {
    sqlx::query(
        "INSERT INTO suites (name, bundle) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET bundle = $2",
    )
    .bind(name)
    .bind(bundle.to_string())
    .execute(db)
    .await?;
    Ok(())
}

pub async fn registered(db: impl sqlx::PgExecutor<'_>) -> Result<Vec<Suite>> {
    let rows: Vec<(String, String)> =
        sqlx::query_as("SELECT name, bundle FROM suites WHERE bundle IS NOT NULL ORDER BY name")
            .fetch_all(db)
            .await?;
    rows.into_iter().map(|(name, bundle)| Ok(Suite { name, bundle: Some(bundle.parse()?) })).collect()
}
