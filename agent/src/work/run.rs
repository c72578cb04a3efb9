//! What a host keeps for a run between its leases.

use std::borrow::Cow;
use std::collections::HashMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use hipfarm_proto::wire::lease::Runtime;
use hipfarm_proto::wire::worker_event::Event;
use hipfarm_proto::wire::worker_request::Request;
use hipfarm_proto::wire::{Checkout, Discover, Lease};
use hipfarm_proto::{Attempt, Case, Device, Expect, Outcome};
use tokio::sync::{OnceCell, watch};

use super::Host;
use crate::devices::DISCOVERY_TIME;
use crate::worker::{Overlay, Worker};
use crate::{bundle, runtime};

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
    folder: Folder,
    environment: HashMap<String, String>,
    wanted_runtime: Option<Runtime>,
    pub only_disabled: bool,
    pub fails_fast: bool,
    /// Set once a run with variables or a runtime of its own has been prepared.
    setting: OnceCell<Setting>,
    /// One for each device, so that cases on different devices never meet in a working directory.
    checkouts: Vec<OnceCell<Checkout>>,
    /// How many failures have been confirmed, and how much device time confirming has taken.
    confirming: watch::Sender<(u32, Duration)>,
    idle_rounds: AtomicU32,
    most_idle_rounds: u32,
}

struct Setting {
    overlay: Overlay,
    /// Where the build's runtime is, and its version if it gave one.
    runtime: Option<(PathBuf, String)>,
}

pub struct UntouchedCopy {
    pub checkout: Checkout,
    _folder: Folder,
}

/// Dropping it removes it.
struct Folder(PathBuf);

/// A case to run.
pub struct Task {
    pub run: Arc<Run>,
    pub lease: i64,
    pub position: u32,
    pub case: Case,
    pub known_failure: bool,
}

impl Task {
    /// Cases that run only as its company.
    pub fn companions(&self, cases: Vec<Case>) -> Vec<Arc<Task>> {
        let Task { run, lease, position, .. } = self;
        let companion =
            |case| Task { run: run.clone(), lease: *lease, position: *position, case, known_failure: false };
        cases.into_iter().map(companion).map(Arc::new).collect()
    }

    /// Holds an attempt against the runtime that it should have had, and against what is expected of it.
    pub fn hold_to_run(&self, attempt: &mut Attempt, device: &Device) {
        if let Some(stray) = self.run.runtime().and_then(|root| runtime::stray(root, &attempt.libraries)) {
            let message = format!("it loaded {stray}, which is not the build's runtime");
            return attempt.conclude(Outcome::NotRun, message);
        }
        match self.case.expectation(&self.run.sees(device)).map(|it| (it.kind(), &it.reason)) {
            Some((Expect::Failure, reason)) => attempt.expectation.clone_from(reason),
            Some((Expect::Flake, reason)) if attempt.outcome().is_failure() => {
                attempt.expectation.clone_from(reason)
            }
            _ => {}
        }
    }
}

impl Run {
    pub fn new(lease: &Lease, scratch: &Path, devices: usize) -> Arc<Run> {
        Arc::new(Run {
            id: lease.run,
            suite: lease.suite.clone(),
            bundle: lease.bundle.clone(),
            // The lease's number sets it apart from an earlier copy that is still being removed.
            folder: Folder(scratch.join(format!("run-{}-{}", lease.run, lease.id))),
            environment: lease.environment.clone(),
            wanted_runtime: lease.runtime.clone(),
            only_disabled: lease.only_disabled,
            fails_fast: lease.fails_fast,
            setting: OnceCell::new(),
            checkouts: vec![OnceCell::new(); devices],
            confirming: watch::Sender::default(),
            idle_rounds: AtomicU32::new(0),
            most_idle_rounds: if lease.is_last { 1 } else { IDLE_ROUNDS },
        })
    }

    /// Checks the suite out for the device, the first time that it is asked for.
    pub async fn prepare(&self, host: &Host, device: usize) -> anyhow::Result<()> {
        let has_setting = self.wanted_runtime.is_some() || !self.environment.is_empty();
        anyhow::ensure!(
            host.takes_uploads || (self.bundle.is_empty() && !has_setting),
            "this agent takes no uploads"
        );
        if has_setting {
            self.setting.get_or_try_init(|| self.make_setting(host, device)).await?;
        }
        if self.bundle.is_empty() {
            return Ok(());
        }
        let check_out = || self.check_out(host, self.folder.0.join(device.to_string()));
        self.checkouts[device].get_or_try_init(check_out).await.map(drop)
    }

    /// A copy of the suite that no case has changed. None for a built-in suite.
    pub async fn untouched_copy(&self, host: &Host, lease: i64) -> anyhow::Result<Option<UntouchedCopy>> {
        if self.bundle.is_empty() {
            return Ok(None);
        }
        let folder = Folder(self.folder.0.join(format!("lease-{lease}")));
        Ok(Some(UntouchedCopy { checkout: self.check_out(host, folder.0.clone()).await?, _folder: folder }))
    }

    async fn check_out(&self, host: &Host, into: PathBuf) -> anyhow::Result<Checkout> {
        let sibling = || self.checkouts.iter().find_map(OnceCell::get).map(|it| PathBuf::from(&it.folder));
        host.cache
            .check_out(&host.uplink, self.bundle.parse()?, into, host.place.account.clone(), sibling)
            .await
    }

    async fn make_setting(&self, host: &Host, device: usize) -> anyhow::Result<Setting> {
        let kernel_cache = self.folder.0.join("kernels");
        host.place.make_folder(&kernel_cache)?;
        std::fs::set_permissions(&self.folder.0, PermissionsExt::from_mode(0o755))?;
        let environment = self.environment.iter().map(|(name, value)| (name.into(), value.into())).collect();
        let mut overlay = Overlay { environment, kernel_cache };
        let root = match &self.wanted_runtime {
            None => return Ok(Setting { overlay, runtime: None }),
            Some(Runtime::RuntimePath(path)) => PathBuf::from(path),
            Some(Runtime::RuntimeBundle(bundle)) => {
                let (into, owner) = (self.folder.0.join("runtime"), host.place.account.clone());
                host.cache.check_out(&host.uplink, bundle.parse()?, into, owner, || None).await?.folder.into()
            }
        };
        let usual = host
            .place
            .environment
            .iter()
            .chain(&overlay.environment)
            .rfind(|(name, _)| name == "LD_LIBRARY_PATH");
        let usual = usual.into_iter().flat_map(|(_, path)| std::env::split_paths(path));
        let path = std::env::join_paths(runtime::library_folders(&root)?.into_iter().chain(usual))?;
        overlay.environment.push(("LD_LIBRARY_PATH".into(), path));
        overlay.environment.extend(["ROCM_PATH", "CUDA_PATH"].map(|name| (name.into(), root.clone().into())));

        let mut worker = Worker::spawn(&host.place, &host.devices.narrow_to(&[device]), Some(&overlay))?;
        let version = match worker.ask(Request::Discover(Discover {}), DISCOVERY_TIME).await {
            Ok(Some(Event::Discovered(mut found))) => found.devices.pop().map(|device| device.runtime),
            _ => None,
        };
        worker.end().await;
        Ok(Setting { overlay, runtime: Some((root, version.unwrap_or_default())) })
    }

    pub fn overlay(&self) -> Option<&Overlay> {
        self.setting.get().map(|setting| &setting.overlay)
    }

    /// Where the build's runtime is, if it has one.
    pub fn runtime(&self) -> Option<&Path> {
        Some(&self.setting.get()?.runtime.as_ref()?.0)
    }

    /// The device, with the version of the runtime that this run has on it.
    pub fn sees<'a>(&self, device: &'a Device) -> Cow<'a, Device> {
        match self.setting.get().and_then(|setting| setting.runtime.as_ref()) {
            Some((_, version)) => Cow::Owned(Device { runtime: version.clone(), ..device.clone() }),
            None => Cow::Borrowed(device),
        }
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
        self.idle_rounds.fetch_add(1, Ordering::Relaxed) < self.most_idle_rounds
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

impl Drop for Folder {
    fn drop(&mut self) {
        let folder = std::mem::take(&mut self.0);
        std::thread::spawn(move || bundle::remove_folder(&folder));
    }
}
