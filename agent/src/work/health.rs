//! Judges this host's devices by the canary, and tells the coordinator, which decides on quarantine.

use std::collections::VecDeque;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use hipfarm_proto::wire::{self, Evidence, Finding, OutOfService};
use hipfarm_proto::{Outcome, limits};

use super::Host;
use super::gate::{Needs, Pass};
use super::run::Task;
use crate::worker::Unsound;
use crate::{processes, telemetry};

const IDLE_TIME: Duration = Duration::from_secs(300);
/// A faulty device is tried again after the first, and then less and less often.
const FIRST_RETRY: Duration = Duration::from_secs(2);
const PASSES_TO_RECOVER: u32 = 3;
const RECOVERY_TIME: Duration = Duration::from_secs(600);
const LOOK: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub enum Found {
    Sound,
    Fault(String),
    /// The canary could not be run, or failed for what may be the host's own reasons.
    Nothing,
}

#[derive(Default)]
pub struct Health {
    /// When the last canary began, and what it found. Locked while one runs, so that crashes which
    /// come together share the next.
    canary: tokio::sync::Mutex<Option<(Instant, Found)>>,
    notes: Mutex<Notes>,
}

#[derive(Default)]
struct Notes {
    is_faulty: bool,
    /// Earlier leases had ended when the canary last passed.
    since_lease: i64,
    recent: VecDeque<(String, Outcome)>,
}

impl Health {
    fn notes(&self) -> std::sync::MutexGuard<'_, Notes> {
        self.notes.lock().unwrap()
    }

    pub fn remember(&self, case: &str, outcome: Outcome) {
        let recent = &mut self.notes().recent;
        recent.drain(..recent.len().saturating_sub(limits::EVIDENCE_LINES - 1));
        recent.push_back((case.into(), outcome));
    }
}

impl Host {
    /// What a canary that began after this call found. The caller has a place on the device.
    pub(super) async fn canary(&self, device: usize) -> Found {
        let (asked, health) = (Instant::now(), &self.health[device]);
        let mut last = health.canary.lock().await;
        if let Some((_, found)) = last.as_ref().filter(|(began, _)| *began >= asked) {
            return found.clone();
        }
        let (began, first_open) =
            (Instant::now(), self.uplink.first_open_lease(&self.devices.all[device].uuid));
        let found = match self.pool.survivor_on(device) {
            Some(survivor) => {
                Found::Fault(format!("process {} ({}) can't be killed", survivor.id, survivor.name))
            }
            None => self.run_canary(device).await,
        };
        if let Found::Sound = found {
            health.notes().since_lease = first_open;
        }
        last.insert((began, found)).1.clone()
    }

    async fn run_canary(&self, device: usize) -> Found {
        let frozen = self.pulse.frozen();
        let Ok(mut hired) = self.pool.spawn(&self.devices, None, &[device], true).await else {
            return Found::Nothing;
        };
        let found = match hired.worker().run_canary(&self.devices.all[device]).await {
            Ok(_) => return Found::Sound,
            Err(Unsound::Died) => format!("its process {}", hired.end().await.describe()),
            Err(Unsound::Overdue(_)) if self.pulse.frozen() > frozen => return Found::Nothing,
            Err(unsound) => unsound.to_string(),
        };
        if self.trouble().is_some() {
            Found::Nothing
        } else {
            Found::Fault(format!("the canary failed: {found}"))
        }
    }

    async fn clear_device(&self, device: usize) -> Pass<'_, Arc<Task>> {
        let mut pass = self.gate.queue(Needs { devices: vec![device], alone: true, ..Needs::default() });
        pass.admitted().await;
        self.vacate(&[device]).await;
        pass
    }

    /// Runs the canary with the device to itself, since a neighbour may have taken all the memory.
    async fn examine(&self, device: usize) -> Found {
        let _pass = match self.pool.survivor_on(device) {
            Some(_) => None,
            None => Some(self.clear_device(device).await),
        };
        self.canary(device).await
    }

    /// Follows up a canary that failed on a lane. The caller has left the device.
    pub(super) async fn doubt_device(&self, device: usize, fault: String) {
        let is_known = self.health[device].notes().is_faulty;
        if let Found::Fault(fault) = if is_known { Found::Fault(fault) } else { self.examine(device).await } {
            self.announce(device, wire::Health::Faulty, fault).await;
        }
    }

    async fn announce(&self, device: usize, health: wire::Health, reason: String) {
        let (uuid, mut evidence) = (self.devices.all[device].uuid.clone(), None);
        if health != wire::Health::Sound {
            let telemetry = self.gauge(&[]).await.and_then(|mut readings| readings.devices.remove(&uuid));
            let recent_cases = self.health[device]
                .notes()
                .recent
                .iter()
                .rev()
                .map(|(case, outcome)| format!("{outcome}: {case}"))
                .collect();
            evidence = Some(Evidence { telemetry, kernel_log: telemetry::kernel_log(), recent_cases });
        }
        let mut notes = self.health[device].notes();
        if health != wire::Health::Unstated
            && std::mem::replace(&mut notes.is_faulty, health == wire::Health::Faulty) != notes.is_faulty
        {
            tracing::warn!("{uuid}: {reason}");
        }
        let since_lease = notes.since_lease;
        self.uplink.report_finding(Finding {
            device: uuid,
            health: health.into(),
            reason,
            since_lease,
            evidence,
            ..Finding::default()
        });
    }

    /// True once the coordinator has heard how the device is.
    pub(super) async fn first_check(&self, device: usize) -> bool {
        if !self.uplink.holds_device(&self.devices.all[device].uuid) || self.trouble().is_some() {
            return false;
        }
        match self.examine(device).await {
            Found::Sound => {
                self.announce(device, wire::Health::Sound, "the canary passed when its agent started".into())
                    .await
            }
            Found::Fault(fault) => self.announce(device, wire::Health::Faulty, fault).await,
            Found::Nothing => return false,
        }
        self.uplink.spool.delivered().await;
        true
    }

    /// Checks the device when it is idle, and a faulty one until it is sound again.
    pub(super) async fn watch(&self, device: usize) {
        let uuid = &self.devices.all[device].uuid;
        let mut standing = self.uplink.out_of_service.subscribe();
        // A quarantine from before this start gets no recovery, which may be what restarted the host.
        let first = standing.wait_for(Option::is_some).await.map(|out| out.clone().unwrap_or_default());
        let mut was_quarantined = first.is_ok_and(|out| out.is_quarantined(uuid));
        let (mut passes, mut retry) = (0, FIRST_RETRY);
        loop {
            tokio::time::sleep(LOOK).await;
            let out: OutOfService = standing.borrow().clone().unwrap_or_default();
            let is_farms_doing = out.quarantined_by_farm.contains(uuid);
            if !std::mem::replace(&mut was_quarantined, out.is_quarantined(uuid)) && was_quarantined {
                self.announce(device, wire::Health::Unstated, String::new()).await;
                if is_farms_doing {
                    self.recover(device).await;
                }
            }
            let is_faulty = self.health[device].notes().is_faulty;
            let is_due = match is_faulty {
                // Its operator may be resetting it.
                _ if (out.contains(uuid) && !is_farms_doing) || !self.uplink.holds_device(uuid) => false,
                true => self.gate.idle_for(device) >= retry,
                false => self.gate.idle_for(device) >= IDLE_TIME || self.pool.survivor_on(device).is_some(),
            };
            if !is_due || self.trouble().is_some() || (is_faulty && self.pool.survivor_on(device).is_some()) {
                continue;
            }
            match self.examine(device).await {
                Found::Sound if !is_faulty => {}
                Found::Sound if passes + 1 < PASSES_TO_RECOVER => (passes, retry) = (passes + 1, FIRST_RETRY),
                Found::Nothing => {}
                Found::Sound => {
                    passes = 0;
                    self.announce(
                        device,
                        wire::Health::Sound,
                        format!("the canary passed {PASSES_TO_RECOVER} times in a row"),
                    )
                    .await;
                }
                Found::Fault(fault) => {
                    (passes, retry) = (0, IDLE_TIME.min(2 * retry));
                    self.announce(device, wire::Health::Faulty, fault).await;
                }
            }
        }
    }

    /// Runs the operator's own command, if there is one, with nothing else on the device.
    async fn recover(&self, device: usize) {
        let (Some(script), gpu) = (&self.recovery_command, &self.devices.all[device]) else { return };
        let _pass = self.clear_device(device).await;
        // The evidence has to be safe first, since the command may restart the host.
        self.uplink.spool.sync().await;
        let mut command = tokio::process::Command::new("sh");
        command
            .args(["-c", script])
            .env("HIPFARM_DEVICES", &gpu.uuid)
            .env("HIPFARM_PCI_ADDRESS", &gpu.pci_address);
        command.env_remove("HIPFARM_TOKEN").stdin(Stdio::null()).kill_on_drop(true);
        let ending = match tokio::time::timeout(RECOVERY_TIME, command.status()).await {
            Ok(Ok(status)) => processes::describe(status),
            Ok(Err(error)) => format!("could not be started: {error}"),
            Err(_) => format!("was killed after {RECOVERY_TIME:?}"),
        };
        tracing::warn!("the recovery command for {} {ending}", gpu.uuid);
    }
}
