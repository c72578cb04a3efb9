//! Checks that this host can be a node, and says how to fix what keeps it from being one.

use std::fmt::Display;
use std::path::Path;

use chrono::{DateTime, Utc};
use hipfarm_agent::{Account, Agent, DeviceFile, Farm, Reception};
use hipfarm_proto::api::NOTABLE_SKEW_S;
use hipfarm_proto::{Backend, Device, Invalid, Outcome, text};
use nix::unistd::AccessFlags;

use crate::address::Address;
use crate::exit::{Exit, Failure};
use crate::farm::{AgentOptions, Data};

#[derive(clap::Args)]
#[command(after_help = "Give it the agent's options and variables. It exits 1 if a check fails.")]
pub struct Arguments {
    #[command(flatten)]
    data: Data,
    #[command(flatten)]
    agent: AgentOptions,
    #[command(flatten)]
    address: Address,
}

pub async fn execute(Arguments { data, agent, address }: Arguments) -> Result<Exit, Failure> {
    let mut checkup = Checkup::default();
    checkup.folder(&data.path());
    checkup.host(&agent).await?;
    match address.resolve() {
        Ok(farm) => checkup.farm(&farm).await,
        Err(Invalid(why)) if !address.names_a_farm() => checkup.say("skip", "connection", why),
        Err(why) => {
            checkup.fail("connection", why, "correct that; an admin's fleet page shows a whole command")
        }
    }
    Ok(if checkup.has_failed { Exit::Failed } else { Exit::Passed })
}

/// Prints each finding as it is made, since a later check may hang for a minute.
#[derive(Default)]
pub struct Checkup {
    pub has_failed: bool,
}

impl Checkup {
    fn say(&self, mark: &str, check: &str, found: impl Display) {
        let found = text::printable(&found.to_string()).replace('\n', &format!("\n{:18}", ""));
        println!("{mark:5} {check:11} {found}");
    }

    fn pass(&self, check: &str, found: impl Display) {
        self.say("ok", check, found);
    }

    /// An agent would work all the same.
    fn warn(&self, check: &str, found: impl Display, fix: impl Display) {
        self.say("warn", check, format!("{found}\nfix: {fix}"));
    }

    fn fail(&mut self, check: &str, found: impl Display, fix: impl Display) {
        self.has_failed = true;
        self.say("FAIL", check, format!("{found}\nfix: {fix}"));
    }

    fn folder(&mut self, data: &Path) {
        let nearest = data.ancestors().find(|folder| folder.exists()).unwrap_or(".".as_ref());
        match nix::unistd::access(nearest, AccessFlags::W_OK | AccessFlags::X_OK) {
            Ok(()) if nearest.is_dir() => self.pass("data", format!("{} can be written", data.display())),
            _ => self.fail("data", format!("can't write in {}", nearest.display()), "choose another --data"),
        }
    }

    pub async fn host(&mut self, options: &AgentOptions) -> Result<(), Failure> {
        let account = options.account()?;
        if options.simulate.is_none() {
            self.masks();
            self.permissions(account.as_ref());
        }
        // A folder of its own, so that it works beside a running agent and finds no kernel in a cache.
        let folder = tempfile::tempdir()?;
        match options.discover(&Data { folder: Some(folder.path().into()) }, |_| ()).await {
            Ok(agent) => self.devices(&agent).await,
            Err(error) => self.fail(
                "runtime",
                format!("{error:#}"),
                "install the driver, and ROCm 6 or 7 or CUDA 12.8 or later; ROCM_PATH or CUDA_PATH names an unusual folder",
            ),
        }
        Ok(())
    }

    fn masks(&mut self) {
        let masks = hipfarm_agent::inherited_masks();
        let is_amd = Path::new("/dev/kfd").exists() || !Path::new("/dev/nvidiactl").exists();
        let shown = Vec::from_iter(masks.iter().map(|(name, value)| format!("{name}={value}"))).join(" ");
        match hipfarm_agent::mask_mistake(&masks, is_amd) {
            Some(mistake) => self.fail("masks", format!("{shown}\n{mistake}"), "unset that variable"),
            None if masks.is_empty() => self.pass("masks", "none is set, so every GPU is offered"),
            None => self.pass("masks", shown),
        }
    }

    fn permissions(&mut self, account: Option<&Account>) {
        let (files, user) = (DeviceFile::all(account), account.map_or("$USER", |it| &it.name));
        let who = account.map_or("this user".into(), |it| format!("the cases' user, {},", it.name));
        match files.iter().find(|file| !file.is_open) {
            Some(DeviceFile { path, group, .. }) => {
                let fix = match &**group {
                    "root" => "give the file the group render and mode 660, with a udev rule".into(),
                    _ => format!("run `sudo usermod -aG {group} {user}`, and log in again"),
                };
                self.warn("permissions", format!("{who} can't use {}", path.display()), fix)
            }
            None if files.is_empty() => self.warn(
                "permissions",
                "there is no /dev/kfd or /dev/nvidiactl",
                "load the amdgpu or nvidia module; in a container, pass the GPUs in",
            ),
            None => self
                .pass("permissions", format!("{who} can use {}", text::plural(files.len(), "device file"))),
        }
    }

    async fn devices(&mut self, agent: &Agent) {
        for (index, device) in agent.devices().iter().enumerate() {
            let Device { uuid, name, arch, driver, runtime, .. } = device;
            self.pass("runtime", format!("{uuid}: {name}, {arch}, driver {driver}, runtime {runtime}"));
            let compiler = if device.backend() == Backend::Cuda { "libnvrtc" } else { "libhiprtc" };
            let repair =
                "look for the driver's errors in `dmesg`; reset the GPU, or leave it out with a mask";
            match agent.try_device(index).await {
                Ok(attempt) if attempt.outcome() == Outcome::Passed => {
                    self.pass("kernels", "one was loaded and run, and gave the right values")
                }
                Ok(attempt) => self.warn(
                    "kernels",
                    attempt.message,
                    format!("install a {compiler} that knows {arch}, beside the runtime; only built-in cases need it"),
                ),
                Err(error) => self.fail("kernels", format!("the canary failed: {error:#}"), repair),
            }
        }
    }

    pub async fn farm(&mut self, farm: &Farm) {
        for (index, url) in farm.urls.iter().enumerate() {
            let (reception, date) = farm
                .knock(index)
                .await
                .unwrap_or_else(|error| (Reception::Unreachable(format!("{error:#}")), None));
            match reception {
                Reception::Unreachable(why) => self.fail(
                    "connection",
                    format!("{url}: {why}"),
                    "check the URL, its scheme and any firewall. The certificate must name this host name, and \
                     --ca-cert a private authority. A proxy must carry HTTP/2",
                ),
                Reception::OtherProtocol(why) => self.fail("connection", format!("{url}: {why}"), "upgrade the older one"),
                Reception::TokenRefused(why) => {
                    self.pass("connection", format!("{url} answers"));
                    self.fail("token", why, "make one with `hipfarm token create NAME --role agent`");
                }
                Reception::Admitted => {
                    self.pass("connection", format!("{url} answers"));
                    self.pass("token", "it may take work");
                }
            }
            if let Some(theirs) = date.and_then(|date| DateTime::parse_from_rfc2822(&date).ok()) {
                self.clock(Utc::now().signed_duration_since(theirs).as_seconds_f64());
            }
        }
    }

    fn clock(&self, skew_s: f64) {
        let way = if skew_s > 0.0 { "ahead of" } else { "behind" };
        match skew_s.abs() {
            skew if skew < NOTABLE_SKEW_S => self.pass("clock", format!("within {NOTABLE_SKEW_S} s of the coordinator's")),
            skew => self.warn(
                "clock",
                format!("it is {} {way} the coordinator's", text::seconds(skew)),
                "run `timedatectl set-ntp true` on both; verdicts don't depend on it, but certificates and logs do",
            ),
        }
    }
}
