//! The workers of a host, which stay warm between the jobs of one run.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::{OwnedRwLockReadGuard, RwLock};
use tokio_util::task::TaskTracker;

use super::run::{Run, Task};
use crate::bundle;
use crate::devices::Devices;
use crate::processes::{KILL_TIME, Survivor};
use crate::worker::{Remains, Worker};
use crate::workplace::Workplace;

/// A run's next batch comes within milliseconds, if it comes.
const IDLE_TIME: Duration = Duration::from_millis(500);

pub struct Pool {
    place: Arc<Workplace>,
    survivors: Survivors,
    idle: Mutex<Vec<(Instant, Hired)>>,
    /// It has yet to open the first device, which is where an idle host's next work goes.
    spare: Mutex<Option<Worker>>,
    /// For each device, read-locked by every worker with a context on it until that worker is gone.
    contexts: Vec<Arc<RwLock<()>>>,
    ending: TaskTracker,
    spawned: AtomicU64,
}

/// Processes that would not die, each with its device.
#[derive(Clone, Default)]
struct Survivors(Arc<Mutex<Vec<(usize, Survivor)>>>);

impl Survivors {
    async fn end(&self, worker: Worker, device: usize) -> Remains {
        let remains = worker.end().await;
        self.0.lock().unwrap().extend(remains.survivors.iter().map(|survivor| (device, survivor.clone())));
        remains
    }
}

/// A worker and what goes with it. Dropping it ends the worker.
pub struct Hired {
    /// Taken only to end it.
    worker: Option<Worker>,
    run: i64,
    devices: Vec<usize>,
    pub artifacts: PathBuf,
    pub loader_logs: Option<PathBuf>,
    /// The cases that have run in its process.
    pub history: Vec<Arc<Task>>,
    /// It has been told which suite its jobs are of.
    pub has_suite: bool,
    context: Option<OwnedRwLockReadGuard<()>>,
    contexts: Arc<RwLock<()>>,
    survivors: Survivors,
    ending: TaskTracker,
}

impl Hired {
    pub fn worker(&mut self) -> &mut Worker {
        self.worker.as_mut().expect("it is there until the end")
    }

    /// What the pool waits for when it closes.
    pub fn ending(&self) -> TaskTracker {
        self.ending.clone()
    }

    pub async fn end(mut self) -> Remains {
        self.survivors.end(self.worker.take().expect("it is there until the end"), self.devices[0]).await
    }
}

impl Drop for Hired {
    fn drop(&mut self) {
        let (worker, context, artifacts) =
            (self.worker.take(), self.context.take(), std::mem::take(&mut self.artifacts));
        // A supervisor that is cut short has a program on the device until it has ended.
        let context = context.or_else(|| self.contexts.clone().try_read_owned().ok());
        let (survivors, device, logs) = (self.survivors.clone(), self.devices[0], self.loader_logs.take());
        self.ending.spawn(async move {
            if let Some(worker) = worker {
                survivors.end(worker, device).await;
            }
            drop(context);
            logs.iter().chain([&artifacts]).for_each(|folder| bundle::remove_folder(folder));
        });
    }
}

impl Pool {
    pub fn new(place: Arc<Workplace>, devices: usize) -> Pool {
        let contexts = (0..devices).map(|_| Arc::default()).collect();
        Pool {
            place,
            survivors: Survivors::default(),
            idle: Mutex::default(),
            spare: Mutex::default(),
            contexts,
            ending: TaskTracker::new(),
            spawned: AtomicU64::new(0),
        }
    }

    /// A worker that this run has used on these devices, if one is idle.
    pub fn warm(&self, run: i64, devices: &[usize]) -> Option<Hired> {
        let mut idle = self.idle.lock().unwrap();
        let place = idle.iter().rposition(|(_, hired)| hired.run == run && hired.devices == devices)?;
        let mut hired = idle.swap_remove(place).1;
        hired.worker().is_alive().then_some(hired)
    }

    /// Starts a worker ahead of need, unless there is one.
    pub fn ready_spare(&self, all: &Devices) {
        let mut spare = self.spare.lock().unwrap();
        if spare.is_none() && !all.all.is_empty() {
            *spare = Worker::spawn(&self.place, &all.narrow_to(&[0]), None).ok();
        }
    }

    /// `holds_context` is for a worker that will open the device itself.
    pub async fn spawn(
        &self,
        all: &Devices,
        run: Option<&Run>,
        devices: &[usize],
        holds_context: bool,
    ) -> Result<Hired> {
        let context = match holds_context {
            true => Some(self.contexts[devices[0]].clone().read_owned().await),
            false => None,
        };
        let artifacts =
            self.place.scratch.join(format!("artifacts-{}", self.spawned.fetch_add(1, Ordering::Relaxed)));
        self.place.make_folder(&artifacts)?;
        let loader_logs = run.and_then(Run::runtime).map(|_| artifacts.with_extension("loaded"));
        loader_logs.iter().try_for_each(|logs| self.place.make_folder(logs))?;
        let overlay = run.and_then(Run::overlay);
        let mut spare = self.spare.lock().unwrap().take_if(|_| devices == [0] && overlay.is_none());
        let worker = match spare.take_if(Worker::is_alive) {
            Some(spare) => spare,
            None => Worker::spawn(&self.place, &all.narrow_to(devices), overlay)?,
        };
        Ok(Hired {
            worker: Some(worker),
            run: run.map_or(0, |run| run.id),
            loader_logs,
            devices: devices.into(),
            artifacts,
            history: Vec::new(),
            has_suite: false,
            context,
            contexts: self.contexts[devices[0]].clone(),
            survivors: self.survivors.clone(),
            ending: self.ending.clone(),
        })
    }

    pub fn keep(&self, hired: Hired) {
        self.idle.lock().unwrap().push((Instant::now(), hired));
    }

    /// Waits until no worker has a context on these devices, which the caller has to itself.
    pub async fn vacate(&self, devices: &[usize]) {
        self.idle
            .lock()
            .unwrap()
            .retain(|(_, hired)| hired.context.is_none() || !devices.contains(&hired.devices[0]));
        for &device in devices {
            let _ = tokio::time::timeout(KILL_TIME, self.contexts[device].write()).await;
        }
    }

    /// A process on the device that outlived SIGKILL, and is still there.
    pub fn survivor_on(&self, device: usize) -> Option<Survivor> {
        let mut survivors = self.survivors.0.lock().unwrap();
        survivors.retain(|(_, survivor)| survivor.is_alive());
        survivors.iter().find(|(on, _)| *on == device).map(|(_, survivor)| survivor.clone())
    }

    pub fn retire_idle(&self) {
        self.idle.lock().unwrap().retain(|(since, _)| since.elapsed() < IDLE_TIME);
    }

    pub async fn close(&self) {
        self.idle.lock().unwrap().clear();
        self.spare.lock().unwrap().take().map(|spare| self.ending.spawn(spare.end()));
        self.ending.close();
        self.ending.wait().await;
    }
}
