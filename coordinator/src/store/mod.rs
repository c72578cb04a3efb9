//! All of the farm's SQL, a module for each table or so.
//!
//! Locks are taken in one order: settings, health, a diagnosis, the pursuit of alerts or a comparison, run, suite, leases by id,
//! suspicions, a suite's failure groups, series. Whatever adds
//! to a run holds its row `FOR SHARE`, and planning and sealing hold it `FOR UPDATE`.

pub mod agents;
pub mod alerts;
pub mod attempts;
pub mod audit;
pub mod backlog;
pub mod builds;
pub mod bundles;
pub mod case_lists;
pub mod cases;
pub mod comparisons;
mod copy;
pub mod devices;
pub mod diagnoses;
pub mod evidence;
pub mod experiments;
pub mod failure_groups;
pub mod failures;
pub mod health;
pub mod history;
pub mod leases;
pub mod lessons;
pub mod live;
pub mod measurements;
pub mod nights;
pub mod notices;
pub mod outbox;
pub mod queue;
pub mod retention;
pub mod runs;
pub mod schema;
pub mod series;
pub mod settings;
pub mod siblings;
pub mod suites;
pub mod suspicions;
pub mod tokens;
pub mod trials;
pub mod voiding;

use std::time::Duration;

use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{ConnectOptions, Connection, PgConnection, PgPool};

use crate::Result;

const PARTITION_DAYS_AHEAD: i32 = 3;
const IDLE_LIMIT: &str = "20s";
const PING_TIME: Duration = Duration::from_secs(2);

/// A column of an `UNNEST` insert: one value from each row.
fn column<'a, Row, T>(rows: &'a [Row], value: impl Fn(&'a Row) -> T) -> Vec<T> {
    rows.iter().map(value).collect()
}

/// A coordinator that freezes in a transaction holds its locks until `idle_limit`.
async fn configure(db: &mut PgConnection, idle_limit: &str) -> sqlx::Result<()> {
    // Compiling these queries costs more than running them.
    let settings = sqlx::query(
        "SELECT set_config('idle_in_transaction_session_timeout', $1, false), set_config('jit', 'off', false)",
    );
    settings.bind(idle_limit).execute(db).await.map(drop)
}

fn pool(database: &PgConnectOptions, connections: u32, idle_limit: &'static str) -> PgPool {
    PgPoolOptions::new()
        .max_connections(connections)
        .acquire_timeout(Duration::from_secs(10))
        .test_before_acquire(false)
        // A new connection has to prepare every statement again.
        .max_lifetime(None)
        // A connection that has only just been used needs no round trip to prove that it works.
        .before_acquire(|connection, state| {
            Box::pin(async move {
                let works = tokio::time::timeout(PING_TIME, connection.ping());
                match state.idle_for < Duration::from_millis(200) {
                    true => Ok(true),
                    // An error drops the connection, where a refusal would wait to close it politely.
                    false => works.await.map_err(|_| sqlx::Error::PoolTimedOut)?.map(|()| true),
                }
            })
        })
        // Each connection would otherwise keep room for the largest message that it ever carried.
        .after_release(|connection, _| {
            connection.shrink_buffers();
            Box::pin(async { Ok(true) })
        })
        .after_connect(move |connection, _| Box::pin(configure(connection, idle_limit)))
        .connect_lazy_with(database.clone().application_name("hipfarm").disable_statement_logging())
}

/// Brings the schema up to date, and returns the main pool.
pub async fn open(database: &PgConnectOptions) -> Result<PgPool> {
    // A pool would retry until it timed out, and hide the cause.
    let mut connection = database.clone().disable_statement_logging().connect().await?;
    schema::migrate(&mut connection).await?;
    keep_up(&mut connection).await?;
    connection.close().await?;
    Ok(pool(database, 12, IDLE_LIMIT))
}

pub fn control_pool(database: &PgConnectOptions) -> PgPool {
    pool(database, 6, "3s")
}

pub fn ingest_pool(database: &PgConnectOptions) -> PgPool {
    pool(database, 1, "3s")
}

/// Begins a transaction whose statements all go by key. PostgreSQL would plan each of them anew at least five
/// times on every connection, which takes longer than a small run does.
pub const BEGIN_BY_KEYS: &str = "BEGIN; SET LOCAL plan_cache_mode = force_generic_plan";

/// For a transaction that makes tables grow. A plan that was kept from when one was small scans all of
/// it for each row, and nothing corrects that until the transaction has ended.
pub async fn plan_afresh(db: &mut PgConnection) -> Result<()> {
    sqlx::query("SET LOCAL plan_cache_mode = force_custom_plan").execute(db).await?;
    Ok(())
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
