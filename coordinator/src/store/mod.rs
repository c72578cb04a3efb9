//! All of the farm's SQL, a module for each table or so.
//!
//! Locks are taken in one order: run, suite, leases by id. Whatever adds to a run holds its row
//! `FOR SHARE`, and planning and sealing hold it `FOR UPDATE`.

pub mod agents;
pub mod attempts;
pub mod case_lists;
pub mod cases;
pub mod devices;
pub mod history;
pub mod leases;
pub mod lessons;
pub mod live;
pub mod measurements;
pub mod notices;
pub mod queue;
pub mod runs;
pub mod suites;
pub mod tokens;

use std::time::Duration;

use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{ConnectOptions, Connection, PgPool};

use crate::{Error, Result};

const PARTITION_DAYS_AHEAD: i32 = 3;

/// A column of an `UNNEST` insert: one value from each row.
fn column<'a, Row, T>(rows: &'a [Row], value: impl Fn(&'a Row) -> T) -> Vec<T> {
    rows.iter().map(value).collect()
}

fn pool(database: &PgConnectOptions, connections: u32) -> PgPool {
    PgPoolOptions::new()
        .max_connections(connections)
        .acquire_timeout(Duration::from_secs(10))
        .test_before_acquire(false)
        // A connection that has only just been used needs no round trip to prove that it works.
        .before_acquire(|connection, state| {
            Box::pin(async move {
                Ok(state.idle_for < Duration::from_millis(200) || connection.ping().await.is_ok())
            })
        })
        .after_connect(|connection, _| {
            // An abandoned transaction would hold its locks and its snapshot for ever. Compiling
            // these queries costs more than running them.
            let settings = "SET idle_in_transaction_session_timeout = '60s'; SET jit = off";
            Box::pin(async move { sqlx::raw_sql(settings).execute(connection).await.map(drop) })
        })
        .connect_lazy_with(database.clone().application_name("hipfarm").disable_statement_logging())
}

/// Brings the schema up to date, and returns the main pool.
pub async fn open(database: &PgConnectOptions) -> Result<PgPool> {
    // A pool would retry until it timed out, and hide the cause.
    let mut connection = database.clone().disable_statement_logging().connect().await?;
    let migrated = sqlx::migrate!("../migrations").run(&mut connection).await;
    migrated.map_err(|error| Error::Unavailable(format!("can't migrate the database: {error}")))?;
    keep_up(&mut connection).await?;
    connection.close().await?;
    Ok(pool(database, 12))
}

pub fn control_pool(database: &PgConnectOptions) -> PgPool {
    pool(database, 6)
}

pub async fn ping(db: &PgPool) -> Result<()> {
    sqlx::query("SELECT 1").execute(db).await?;
    Ok(())
}

/// Makes the coming days' partitions, and forgets expired tokens.
pub async fn keep_up(db: impl sqlx::PgExecutor<'_>) -> Result<()> {
    sqlx::query(
        "WITH expired AS (DELETE FROM tokens WHERE expires_at < now()) SELECT add_attempt_partitions($1)",
    )
    .bind(PARTITION_DAYS_AHEAD)
    .execute(db)
    .await?;
    Ok(())
}
