//! The agent: offers a host's GPUs to the farm, and runs the leased cases in child workers.
//!
//! `uplink` talks to the coordinator, `work` decides what runs when, and `worker` is the child's
//! side, the only part that loads a GPU runtime or starts a suite's programs.

mod adapters;
mod bundle;
mod devices;
mod environment;
mod processes;
mod uplink;
mod work;
mod worker;

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use hipfarm_proto::{Device, Digest};
use tokio_util::sync::CancellationToken;

pub use adapters::{list_folder, recognise};
pub use bundle::{pack, read_config};
pub use environment::Inherit;
pub use hipfarm_cases::{CATALOGUE_DIGEST, catalogue};
pub use worker::{main as worker_main, run_here};

/// How long a stopping agent tries to deliver what it still holds.
const FAREWELL: Duration = Duration::from_secs(5);

pub struct Settings {
    pub data: PathBuf,
    /// This many simulated devices, in place of the real ones.
    pub simulate: Option<usize>,
    pub workers_per_device: Option<u32>,
    pub cache_bytes: u64,
    pub inherit: Inherit,
}

/// An agent that has found its devices.
pub struct Agent {
    settings: Settings,
    /// Held for as long as the agent lives, so that no second one shares its key.
    _lock: File,
    key: String,
    host: String,
    devices: devices::Devices,
}

impl Agent {
    pub async fn discover(settings: Settings) -> Result<Agent> {
        let data = &settings.data;
        let (lock, key) =
            claim_folder(data).with_context(|| format!("can't use {} for the agent", data.display()))?;
        let host = nix::unistd::gethostname()?.to_string_lossy().into_owned();
        let devices = devices::discover(&settings, &host, &short_name(&key)).await?;
        Ok(Agent { settings, _lock: lock, key, host, devices })
    }

    /// Tells this agent from others, without giving its key away.
    pub fn short_name(&self) -> String {
        short_name(&self.key)
    }

    pub fn devices(&self) -> &[Device] {
        &self.devices.all
    }

    /// Works for the farm until `stop`, or until the farm turns the agent away. `joined` is cancelled
    /// once the coordinator has enrolled the devices.
    pub async fn run(
        self,
        url: &str,
        token: &str,
        joined: CancellationToken,
        stop: CancellationToken,
    ) -> Result<()> {
        let hello = hipfarm_proto::wire::Hello {
            protocol: hipfarm_proto::PROTOCOL_VERSION,
            agent_key: self.key,
            host: self.host,
            version: env!("CARGO_PKG_VERSION").into(),
            catalogue: CATALOGUE_DIGEST.into(),
            devices: self.devices.all.clone(),
            leases: Vec::new(),
        };
        let uplink = Arc::new(uplink::Uplink::new(url, token, hello)?);
        let host = work::Host::new(&self.settings, self.devices, uplink.clone())?;
        let work = async {
            host.work(&stop).await;
            if tokio::time::timeout(FAREWELL, uplink.spool.emptied()).await.is_err() {
                tracing::warn!(
                    "stopping with results that the coordinator has not taken; their cases will run again"
                );
            }
        };
        tokio::select! {
            () = work => Ok(()),
            refusal = uplink.run(&joined) => Err(refusal),
        }
    }
}

fn short_name(key: &str) -> String {
    format!("{:.8}", Digest::of(format!("name {key}").as_bytes()).to_string())
}

/// Locks the agent's folder, and reads the key by which the farm knows it.
fn claim_folder(data: &Path) -> Result<(File, String)> {
    use std::io::{Read, Write};
    use std::os::unix::fs::OpenOptionsExt;

    std::fs::create_dir_all(data)?;
    let mut file = File::options().read(true).append(true).create(true).mode(0o600).open(data.join("key"))?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => bail!("another agent is using it; give this one its own --data"),
        locked => locked?,
    }
    let mut key = String::new();
    if file.read_to_string(&mut key)? == 0 {
        key = Digest::of(&rand::random::<[u8; 32]>()).to_string();
        file.write_all(key.as_bytes())?;
        file.sync_all()?;
    }
    Ok((file, key))
}
