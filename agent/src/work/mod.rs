//! What runs when on this host.
//!
//! Each device asks for a lease whenever it has room (here). A lease becomes jobs (`lease`), which
//! wait their turn (`gate`) and run in a worker (`execution`). A failure in company is then looked
//! into (`confirm`), and after a crash so is the device (`health`).

mod artifacts;
mod company;
mod confirm;
mod execution;
mod gate;
mod gauges;
mod health;
mod lease;
mod mps;
mod pool;
mod pulse;
mod replay;
mod reporter;
mod run;
mod taint;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::join_all;
use hipfarm_proto::wire::{Lease, Readings, Want};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::gate::Gate;
use self::run::{Run, Task};
use crate::Settings;
use crate::bundle::Cache;
use crate::devices::Devices;
use crate::uplink::{self, Uplink};
use crate::workplace::Workplace;

const TIDY_INTERVAL: Duration = Duration::from_secs(1);
/// After a suite did not fit, so that other hosts take its work.
const STANDING_BACK: Duration = Duration::from_secs(10);

pub struct Host {
    devices: Devices,
    place: Arc<Workplace>,
    uplink: Arc<Uplink>,
    gate: Gate<Arc<Task>>,
    pool: pool::Pool,
    cache: Cache,
    runs: Mutex<HashMap<i64, Arc<Run>>>,
    leases: TaskTracker,
    /// For each device.
    health: Vec<health::Health>,
    mps: Vec<mps::Slot>,
    last_readings: Mutex<Arc<Readings>>,
    pulse: pulse::Pulse,
    /// Held by the lease whose cases are suspected of taking a host down.
    suspect: tokio::sync::Mutex<()>,
    /// When a suite last did not fit on the disk, and what was said.
    out_of_room: Mutex<Option<(Instant, String)>>,
    takes_uploads: bool,
    recovery_command: Option<String>,
    drain_time: Duration,
    idle_time: Option<Duration>,
    /// When it joined, or last had a lease.
    worked_at: Mutex<Instant>,
    /// No more cases start after the first, and those that are running end at the second.
    draining: CancellationToken,
    halted: CancellationToken,
}

impl Host {
    /// It drains once `stop` is cancelled.
    pub fn new(
        settings: Settings,
        devices: Devices,
        place: Workplace,
        uplink: Arc<Uplink>,
        takes_uploads: bool,
        stop: CancellationToken,
    ) -> Result<Arc<Host>> {
        let place = Arc::new(place);
        Ok(Arc::new(Host {
            gate: Gate::new(devices.all.iter().map(|device| device.lanes as usize).collect()),
            pool: pool::Pool::new(place.clone(), devices.all.len()),
            cache: Cache::open(settings.data.join("cache"), settings.cache_bytes)?,
            health: devices.all.iter().map(|_| health::Health::default()).collect(),
            mps: devices.all.iter().map(|it| mps::Slot::new(settings.mps_control.as_deref(), it)).collect(),
            devices,
            place,
            uplink,
            runs: Mutex::default(),
            leases: TaskTracker::new(),
            last_readings: Mutex::default(),
            pulse: pulse::Pulse::new(),
            suspect: tokio::sync::Mutex::default(),
            out_of_room: Mutex::default(),
            takes_uploads,
            recovery_command: settings.recovery_command,
            drain_time: settings.drain_time,
            idle_time: settings.idle_time,
            worked_at: Mutex::new(Instant::now()),
            draining: stop.child_token(),
            halted: CancellationToken::new(),
        }))
    }

    /// Works until it has drained. `joined` is cancelled once the coordinator knows how each device is.
    pub async fn work(self: &Arc<Self>, joined: &CancellationToken) {
        let devices = || 0..self.devices.all.len();
        let (checked, unchecked): (Vec<_>, Vec<_>) = devices().map(|_| oneshot::channel::<()>()).unzip();
        let join = async {
            drop(self.uplink.out_of_service.subscribe().wait_for(Option::is_some).await);
            join_all(unchecked).await;
            self.note_work();
            joined.cancel();
        };
        let feeds = join_all(devices().zip(checked).map(|(device, checked)| self.feed(device, checked)));
        let serve = async {
            tokio::join!(join, feeds, join_all(devices().map(|it| self.watch(it))), self.keep_gauging())
        };
        let serve_and_drain = async {
            self.draining.run_until_cancelled(serve).await;
            self.uplink.set_trouble(self.trouble());
            self.leases.close();
            let _ = tokio::time::timeout(self.drain_time, self.leases.wait()).await;
            self.halted.cancel();
            self.leases.wait().await;
            join_all(self.mps.iter().map(mps::Slot::empty)).await;
            self.pool.close().await;
        };
        tokio::select! {
            () = serve_and_drain => {}
            () = self.tidy() => {}
            () = self.feel_pulse() => {}
        }
    }

    /// Why the host can't take work now, if it can't.
    fn trouble(&self) -> Option<String> {
        let scratch = &self.place.scratch;
        let is_stopping = self.draining.is_cancelled().then(|| "it is stopping".into());
        is_stopping
            .or_else(|| self.uplink.spool.trouble())
            .or_else(|| {
                self.out_of_room
                    .lock()
                    .unwrap()
                    .clone()
                    .filter(|(at, _)| at.elapsed() < STANDING_BACK)
                    .map(|(_, why)| why)
            })
            .or_else(|| {
                uplink::is_disk_full(scratch).then(|| format!("the disk of {} is full", scratch.display()))
            })
    }

    /// Keeps one device supplied. `checked` is dropped once it has had its first canary, or
    /// can't have that yet.
    async fn feed(self: &Arc<Self>, device: usize, checked: oneshot::Sender<()>) {
        drop(self.uplink.out_of_service.subscribe().wait_for(Option::is_some).await);
        let mut checked = Some(checked);
        while !self.first_check(device).await {
            drop(checked.take());
            tokio::time::sleep(TIDY_INTERVAL).await;
        }
        drop(checked);
        loop {
            while self.trouble().is_some() {
                tokio::time::sleep(TIDY_INTERVAL).await;
            }
            let ahead = self.gate.appetite(device).await == gate::Appetite::Ahead;
            let want = Want { device: self.devices.all[device].uuid.clone(), ahead };
            let Some(granted) = self.uplink.lease(want).await else { continue };
            self.note_work();
            // The gate can only say whether there is room for more once this lease's jobs are at it.
            let (queuing, queued) = oneshot::channel();
            self.leases.spawn(lease::serve(self.clone(), device, granted, queuing));
            let _ = queued.await;
        }
    }

    async fn tidy(&self) {
        loop {
            let trouble = self.trouble();
            if self.uplink.set_trouble(trouble.clone())
                && let Some(trouble) = trouble.filter(|_| !self.draining.is_cancelled())
            {
                tracing::warn!("taking no work: {trouble}");
            }
            tokio::time::sleep(TIDY_INTERVAL).await;
            self.pool.retire_idle();
            if self.leases.is_empty() && !self.draining.is_cancelled() {
                self.pool.ready_spare(&self.devices);
            }
            self.mps.iter().for_each(mps::Slot::empty_if_idle);
            self.uplink.spool.forget_orphans();
            self.runs.lock().unwrap().retain(|_, run| run.is_in_use());
            self.leave_if_idle();
        }
    }

    /// Waits until nothing of the farm's has a context on these devices, which the caller has to itself.
    async fn vacate(&self, devices: &[usize]) {
        join_all(devices.iter().map(|&device| self.mps[device].empty())).await;
        self.pool.vacate(devices).await;
    }

    fn note_work(&self) {
        *self.worked_at.lock().unwrap() = Instant::now();
    }

    fn leave_if_idle(&self) {
        let Some(limit) = self.idle_time.filter(|_| !self.draining.is_cancelled()) else { return };
        if !self.leases.is_empty() {
            self.note_work();
        } else if self.worked_at.lock().unwrap().elapsed() >= limit {
            tracing::info!("leaving, after {limit:?} without work");
            self.draining.cancel();
        }
    }

    async fn feel_pulse(&self) {
        loop {
            self.pulse.frozen();
            tokio::time::sleep(pulse::INTERVAL).await;
        }
    }

    fn run_of(&self, lease: &Lease) -> Arc<Run> {
        let mut runs = self.runs.lock().unwrap();
        runs.entry(lease.run)
            .or_insert_with(|| Run::new(lease, &self.place.scratch, self.devices.all.len()))
            .clone()
    }
}
