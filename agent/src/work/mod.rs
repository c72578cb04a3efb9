//! What runs when on this host.
//!
//! Each device asks for a lease whenever it has room (here). A lease becomes jobs (`lease`), which
//! wait their turn (`gate`) and run in a worker (`execution`). A failure in company is then looked
//! into (`confirm`).

mod artifacts;
mod confirm;
mod execution;
mod gate;
mod lease;
mod pool;
mod reporter;
mod run;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use hipfarm_proto::wire::{Lease, Want};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::gate::Gate;
use self::run::{Run, Task};
use crate::Settings;
use crate::bundle::{self, Cache};
use crate::devices::Devices;
use crate::uplink::Uplink;

const TIDY_INTERVAL: Duration = Duration::from_secs(1);

pub struct Host {
    devices: Devices,
    uplink: Arc<Uplink>,
    gate: Gate<Arc<Task>>,
    pool: pool::Pool,
    cache: Cache,
    runs: Mutex<HashMap<i64, Arc<Run>>>,
    /// Holds checkouts and artifacts, none of which outlive the agent.
    scratch: PathBuf,
    kernel_cache: PathBuf,
    leases: TaskTracker,
}

impl Host {
    pub fn new(settings: &Settings, devices: Devices, uplink: Arc<Uplink>) -> Result<Arc<Host>> {
        let data = settings.data.canonicalize()?;
        let scratch = data.join("scratch");
        bundle::remove_folder(&scratch);
        std::fs::create_dir_all(&scratch)?;
        Ok(Arc::new(Host {
            gate: Gate::new(devices.all.iter().map(|device| device.lanes as usize).collect()),
            pool: pool::Pool::new(settings.inherit.variables(), scratch.clone(), devices.all.len()),
            cache: Cache::open(data.join("cache"), settings.cache_bytes)?,
            devices,
            uplink,
            runs: Mutex::default(),
            scratch,
            kernel_cache: data.join("kernels"),
            leases: TaskTracker::new(),
        }))
    }

    /// Works until `stop`, then gives back what is unfinished and ends its workers.
    pub async fn work(self: &Arc<Self>, stop: &CancellationToken) {
        let devices = (0..self.devices.all.len()).map(|device| self.feed(device, stop));
        stop.run_until_cancelled(futures::future::join(futures::future::join_all(devices), self.tidy()))
            .await;
        self.leases.close();
        self.leases.wait().await;
        self.pool.close().await;
        bundle::remove_folder(&self.scratch);
    }

    /// Keeps one device supplied.
    async fn feed(self: &Arc<Self>, device: usize, stop: &CancellationToken) {
        loop {
            self.uplink.spool.room().await;
            let ahead = self.gate.appetite(device).await == gate::Appetite::Ahead;
            let want = Want { device: self.devices.all[device].uuid.clone(), ahead };
            let Some(granted) = self.uplink.lease(want).await else { continue };
            // The gate can only say whether there is room for more once this lease's jobs are at it.
            let (queuing, queued) = oneshot::channel();
            self.leases.spawn(lease::serve(self.clone(), device, granted, queuing, stop.clone()));
            let _ = queued.await;
        }
    }

    async fn tidy(&self) {
        loop {
            tokio::time::sleep(TIDY_INTERVAL).await;
            self.pool.retire_idle();
            self.runs.lock().unwrap().retain(|_, run| run.is_in_use());
        }
    }

    fn run_of(&self, lease: &Lease) -> Arc<Run> {
        let mut runs = self.runs.lock().unwrap();
        runs.entry(lease.run)
            .or_insert_with(|| Run::new(lease, &self.scratch, self.devices.all.len()))
            .clone()
    }
}
