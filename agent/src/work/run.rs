//! What a host keeps for a run between its leases.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hipfarm_proto::Case;
use hipfarm_proto::wire::{Checkout, Lease};
use tokio::sync::OnceCell;

use super::Host;
use crate::bundle;

/// So that a build which fails everywhere does not cost hours. Past either, a failure stands.
const MOST_CONFIRMATIONS: u32 = 64;
const MOST_CONFIRMING_TIME: Duration = Duration::from_secs(30 * 60);
/// How many rounds of tidying a run is kept for without a lease.
const IDLE_ROUNDS: u32 = 15;

pub struct Run {
    pub id: i64,
    pub suite: String,
    bundle: String,
    folder: PathBuf,
    /// None for a built-in suite.
    checkout: OnceCell<Option<Checkout>>,
    /// How many confirmations have begun, and how long those that have ended took.
    confirming: Mutex<(u32, Duration)>,
    idle_rounds: AtomicU32,
}

/// A case to run.
pub struct Task {
    pub run: Arc<Run>,
    pub lease: i64,
    pub position: u32,
    pub case: Case,
    pub known_failure: bool,
}

impl Run {
    pub fn new(lease: &Lease, scratch: &Path) -> Arc<Run> {
        Arc::new(Run {
            id: lease.run,
            suite: lease.suite.clone(),
            bundle: lease.bundle.clone(),
            // The lease's number sets it apart from an earlier copy that is still being removed.
            folder: scratch.join(format!("run-{}-{}", lease.run, lease.id)),
            checkout: OnceCell::new(),
            confirming: Mutex::default(),
            idle_rounds: AtomicU32::new(0),
        })
    }

    /// Checks the suite out, the first time that it is asked for.
    pub async fn prepare(&self, host: &Host) -> anyhow::Result<()> {
        self.idle_rounds.store(0, Ordering::Relaxed);
        let check_out = async {
            if self.bundle.is_empty() {
                return Ok(None);
            }
            // A try that was revoked half way may have left files.
            bundle::remove_folder(&self.folder);
            host.cache.check_out(&host.uplink, self.bundle.parse()?, &self.folder).await.map(Some)
        };
        self.checkout.get_or_try_init(|| check_out).await.map(drop)
    }

    pub fn checkout(&self) -> Option<Checkout> {
        self.checkout.get()?.clone()
    }

    /// Asked once in each round of tidying.
    pub fn is_in_use(self: &Arc<Self>) -> bool {
        if Arc::strong_count(self) > 1 {
            self.idle_rounds.store(0, Ordering::Relaxed);
        }
        self.idle_rounds.fetch_add(1, Ordering::Relaxed) < IDLE_ROUNDS
    }

    pub fn may_confirm(&self) -> bool {
        let (count, time) = *self.confirming.lock().unwrap();
        count < MOST_CONFIRMATIONS && time < MOST_CONFIRMING_TIME
    }

    pub fn count_confirming(&self, begun: u32, took: Duration) {
        let (count, time) = &mut *self.confirming.lock().unwrap();
        (*count, *time) = (*count + begun, *time + took);
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        let folder = std::mem::take(&mut self.folder);
        std::thread::spawn(move || bundle::remove_folder(&folder));
    }
}
