//! What a host keeps for a run between its leases.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use hipfarm_proto::Case;
use hipfarm_proto::wire::{Checkout, Lease};
use tokio::sync::{OnceCell, watch};

use super::Host;
use crate::bundle;

/// So that a build which fails everywhere does not cost hours. Past either, a failure stands.
/// Only failures that turn out to be the case's own are counted.
const MOST_CONFIRMED: u32 = 64;
const MOST_CONFIRMING_TIME: Duration = Duration::from_secs(30 * 60);
/// How many rounds of tidying a run is kept for without a lease.
const IDLE_ROUNDS: u32 = 15;

pub struct Run {
    pub id: i64,
    pub suite: String,
    bundle: String,
    folder: PathBuf,
    /// One for each device, so that cases on different devices never meet in a working directory.
    checkouts: Vec<OnceCell<Checkout>>,
    /// How many failures have been confirmed, and how much device time confirming has taken.
    confirming: watch::Sender<(u32, Duration)>,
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
    pub fn new(lease: &Lease, scratch: &Path, devices: usize) -> Arc<Run> {
        Arc::new(Run {
            id: lease.run,
            suite: lease.suite.clone(),
            bundle: lease.bundle.clone(),
            // The lease's number sets it apart from an earlier copy that is still being removed.
            folder: scratch.join(format!("run-{}-{}", lease.run, lease.id)),
            checkouts: vec![OnceCell::new(); devices],
            confirming: watch::Sender::default(),
            idle_rounds: AtomicU32::new(0),
        })
    }

    /// Checks the suite out for the device, the first time that it is asked for.
    pub async fn prepare(&self, host: &Host, device: usize) -> anyhow::Result<()> {
        if self.bundle.is_empty() {
            return Ok(());
        }
        anyhow::ensure!(host.takes_uploads, "this agent takes no uploaded suites");
        let check_out = async {
            let folder = self.folder.join(device.to_string());
            let sibling =
                || self.checkouts.iter().find_map(OnceCell::get).map(|it| PathBuf::from(&it.folder));
            host.cache
                .check_out(&host.uplink, self.bundle.parse()?, folder, host.place.account.clone(), sibling)
                .await
        };
        self.checkouts[device].get_or_try_init(|| check_out).await.map(drop)
    }

    /// None for a built-in suite.
    pub fn checkout(&self, device: usize) -> Option<Checkout> {
        self.checkouts[device].get().cloned()
    }

    /// Asked once in each round of tidying.
    pub fn is_in_use(self: &Arc<Self>) -> bool {
        if Arc::strong_count(self) > 1 {
            self.idle_rounds.store(0, Ordering::Relaxed);
        }
        self.idle_rounds.fetch_add(1, Ordering::Relaxed) < IDLE_ROUNDS
    }

    pub fn may_confirm(&self) -> bool {
        is_within_caps(&self.confirming.borrow())
    }

    pub async fn out_of_confirmations(&self) {
        drop(self.confirming.subscribe().wait_for(|spent| !is_within_caps(spent)).await);
    }

    pub fn count_confirming(&self, confirmed: bool, took: Duration) {
        self.confirming
            .send_modify(|(count, time)| (*count, *time) = (*count + u32::from(confirmed), *time + took));
    }
}

fn is_within_caps(&(confirmed, time): &(u32, Duration)) -> bool {
    confirmed < MOST_CONFIRMED && time < MOST_CONFIRMING_TIME
}

impl Drop for Run {
    fn drop(&mut self) {
        let folder = std::mem::take(&mut self.folder);
        std::thread::spawn(move || bundle::remove_folder(&folder));
    }
}
