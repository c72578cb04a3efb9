//! The coordinator: plans runs, leases their batches to devices, stores what comes back and seals
//! the verdicts. All of its state is in PostgreSQL and the blob store, so any number may run.

mod access;
mod benchmarks;
mod blobs;
mod dispatch;
mod error;
mod experiment;
mod fleet;
mod gate;
mod grpc;
mod health;
mod heartbeats;
mod history;
mod import;
mod ingest;
mod keeper;
mod metrics;
mod outbox;
mod overview;
mod plan;
mod positions;
mod recent;
mod requeue;
mod results;
mod retention;
mod runs;
mod seal;
mod settings;
mod signals;
mod store;
mod submit;
mod suites;
mod sweeps;
mod triage;

use std::sync::Arc;
use std::time::{Duration, Instant};

use hipfarm_proto::Case;
pub use sqlx::postgres::PgConnectOptions;
use tokio::sync::{Semaphore, mpsc};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::recent::Recent;
pub use access::{Access, Caller};
pub use blobs::Blobs;
pub use error::{Error, Result};
pub use import::Upload;
pub use results::ResultFilter;
pub use retention::Retention;
pub use store::alerts::AlertFilter;
pub use store::runs::RunFilter;
pub use store::schema;
pub use store::series::SeriesFilter;
pub use triage::GroupFilter;

/// The actor in the audit log, for what the farm does by itself.
pub const FARM: &str = "hipfarm";
const REMEMBERED_LISTINGS: usize = 1000;

pub struct Settings {
    pub database: PgConnectOptions,
    pub blobs: Blobs,
    pub built_in: BuiltIn,
    /// How long an agent may be silent before its work goes to others.
    pub lease_period: Duration,
    /// The percentage of a variant's devices that the farm may quarantine by itself.
    pub quarantine_cap: u8,
    /// The device time that one failure group's experiments may take. With none there are none.
    pub diagnosis_budget: Duration,
    pub retention: Retention,
    /// Set for a farm that exists for one submitter's run. It leaves others' runs alone, and waits
    /// for no device that is offline, since no further agent will come.
    pub only_for: Option<String>,
}

/// The suites that are compiled into the agents.
pub struct BuiltIn {
    pub digest: String,
    /// Gives a suite's cases.
    pub catalogue: fn(&str) -> Vec<Case>,
}

pub struct Coordinator {
    /// For pages, submissions and sealing.
    db: sqlx::PgPool,
    /// For heartbeats and claims, which must not queue behind anything else.
    control_db: sqlx::PgPool,
    /// For agents' records, which must not queue behind pages.
    ingest_db: sqlx::PgPool,
    lease_period: Duration,
    quarantine_cap: u8,
    diagnosis_budget: Duration,
    pub access: Access,
    pub blobs: Blobs,
    built_in: BuiltIn,
    only_for: Option<String>,
    retention: Retention,
    recounts: Arc<Recent<seal::Provisional>>,
    outlook: Arc<Recent<Vec<plan::turns::Load>>>,
    timelines: Arc<Recent<hipfarm_proto::api::Timeline>>,
    fleet_view: Arc<Recent<fleet::Fleet>>,
    /// An import holds a connection for long, and must not take them all.
    imports: Semaphore,
    findings: Semaphore,
    case_lists: store::case_lists::Cache,
    listings: plan::listing::Listings,
    signals: signals::Signals,
    metrics: metrics::Metrics,
    wants: mpsc::UnboundedSender<dispatch::Want>,
    beats: mpsc::UnboundedSender<heartbeats::Waiting>,
    deliveries: mpsc::Sender<ingest::Delivery>,
    /// Each ends by marking its agent as gone.
    pub sessions: TaskTracker,
    /// Cancelled to end the background tasks and every stream.
    pub stopping: CancellationToken,
}

impl Coordinator {
    /// Migrates the database and starts the background tasks.
    pub async fn start(settings: Settings) -> Result<Arc<Coordinator>> {
        let db = store::open(&settings.database).await?;
        let (wants, wanted) = mpsc::unbounded_channel();
        let (beats, beaten) = mpsc::unbounded_channel();
        let (deliveries, delivered) = mpsc::channel(ingest::WAITING_DELIVERIES);
        let coordinator = Arc::new(Coordinator {
            control_db: store::control_pool(&settings.database),
            ingest_db: store::ingest_pool(&settings.database),
            lease_period: settings.lease_period,
            quarantine_cap: settings.quarantine_cap,
            diagnosis_budget: settings.diagnosis_budget,
            access: Access::new(db.clone()),
            recounts: Recent::new(&db),
            outlook: Recent::new(&db),
            timelines: Recent::new(&db),
            fleet_view: Recent::new(&db),
            case_lists: store::case_lists::Cache::new(&db),
            db,
            blobs: settings.blobs,
            built_in: settings.built_in,
            only_for: settings.only_for,
            retention: settings.retention,
            imports: Semaphore::new(2),
            findings: Semaphore::new(1),
            listings: plan::listing::Listings::new(REMEMBERED_LISTINGS),
            signals: signals::Signals::default(),
            metrics: metrics::Metrics::new(),
            wants,
            beats,
            deliveries,
            sessions: TaskTracker::new(),
            stopping: CancellationToken::new(),
        });
        coordinator.spawn(coordinator.clone().relay_signals());
        coordinator.spawn(coordinator.clone().dispatch(wanted));
        coordinator.spawn(coordinator.clone().record_beats(beaten));
        // It outlasts `stopping`, so that reports which are under way get their answer.
        tokio::spawn(coordinator.clone().ingest(delivered));
        coordinator.spawn(coordinator.clone().keep());
        Ok(coordinator)
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stopping.clone().run_until_cancelled_owned(task));
    }

    /// How many agents it has beyond a handful.
    fn crowd(&self) -> u32 {
        (self.metrics.agents.get() - 16).max(0) as u32
    }

    /// In a large fleet there is always more for a loop to do. A rest lets it gather, so that one round serves many.
    async fn rest_after(&self, start: Instant) {
        let rest =
            (2 * start.elapsed()).min(Duration::from_micros(100) * self.crowd()).min(self.lease_period / 200);
        if !rest.is_zero() {
            tokio::time::sleep(rest).await;
        }
    }

    /// Whether the database answers.
    pub async fn is_ready(&self) -> bool {
        !self.stopping.is_cancelled()
            && promptly(self.lease_period / 4, store::ping(&self.control_db)).await.is_ok()
    }
}

/// A database that is cut off never answers, and would keep a task waiting for a quarter of an hour.
async fn promptly<T>(limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    let silence = |_| Error::Unavailable(format!("database: no answer in {limit:?}"));
    tokio::time::timeout(limit, work).await.map_err(silence)?
}

/// For work on this many cases. With many, the thread's other tasks move to another meanwhile.
fn working_through<T>(cases: usize, work: impl FnOnce() -> T) -> T {
    if cases < 20_000 { work() } else { tokio::task::block_in_place(work) }
}
