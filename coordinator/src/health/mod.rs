//! Takes devices out of service and brings them back, at the word of an operator, of their agent,
//! or of an `inquest`. What a faulty device did to cases is voided, and they run again.

pub mod inquest;
mod trial;

use std::collections::HashSet;

use hipfarm_proto::api::{DeviceAction, DeviceEvent, DeviceOrder, Event, FleetDevice, Page};
use hipfarm_proto::settings::Topic;
use hipfarm_proto::wire::{Finding, Health};
use hipfarm_proto::{Digest, limits, require, text};
use sqlx::PgConnection;

use crate::plan::loss::Loss;
use crate::requeue::requeue;
use crate::store::health::{NewEvent, Patient, Standing};
use crate::{Coordinator, Error, FARM, Result, store};

/// Voids the device's failures from that lease on, and takes its work away. Returns how many attempts that voided.
async fn evacuate(
    db: &mut PgConnection,
    device: i32,
    standing: Standing,
    why: &str,
    since: i64,
) -> Result<u64> {
    // A lease that began and ended before this is committed would keep its failures.
    store::queue::stop_claims(db, device).await?;
    let at_risk = store::voiding::leases_at_risk(db, device, since).await?;
    let mut leases = store::leases::lock(db, &at_risk).await?;
    let taint = format!("its device was quarantined: {why}");
    let recent: Vec<i64> = at_risk.into_iter().filter(|lease| *lease >= since).collect();
    let victims = store::voiding::void(db, &recent, &taint, standing == Standing::Faulty).await?;
    let were_open: HashSet<i64> = leases.iter().filter(|lease| lease.open).map(|lease| lease.id).collect();
    leases.iter_mut().for_each(|lease| (lease.open, lease.taint) = (false, Some(taint.clone())));
    store::leases::update(db, &leases).await?;
    let voided: HashSet<(i64, i32)> = victims.iter().map(|it| (it.lease_id, it.position)).collect();
    let is_owed = |lease, position| were_open.contains(&lease) || voided.contains(&(lease, position));
    requeue(db, leases.iter().collect(), Loss::Blameless, is_owed).await?;
    Ok(victims.iter().map(|victim| victim.attempts as u64).sum())
}

/// The caller holds the health lock. `since` matters only to a quarantine.
async fn change(
    db: &mut PgConnection,
    device: &Patient,
    to: Standing,
    actor: &str,
    reason: Option<&str>,
    since: i64,
) -> Result<()> {
    let (action, voided) = match to {
        Standing::InService => (DeviceAction::Restore, 0),
        Standing::Drained => (DeviceAction::Drain, 0),
        Standing::Condemned | Standing::Faulty | Standing::UnlikeItsPeers => {
            let by = format!("by {actor}");
            (DeviceAction::Quarantine, evacuate(db, device.id, to, reason.unwrap_or(&by), since).await?)
        }
    };
    tracing::warn!("{action} {}, by {actor}: {}", device.uuid, reason.unwrap_or("no reason was given"));
    store::health::set(db, device.id, to, reason.filter(|_| to != Standing::InService)).await?;
    store::health::add_event(db, device.id, NewEvent { action: Some(action), actor, reason, voided }).await?;
    if action == DeviceAction::Quarantine {
        let event = Event::Quarantine {
            device: device.uuid.clone(),
            reason: reason.map_or(format!("by {actor}"), Into::into),
        };
        store::outbox::add(db, event, &[Topic::Quarantine], None).await?;
    }
    store::audit::record(db, actor, &format!("device.{action}"), &device.uuid).await
}

impl Coordinator {
    /// Quarantines the device, unless the farm has taken its share of such devices out already: then
    /// the fault is more likely in what they have in common. Says whether it did.
    async fn convict(
        &self,
        db: &mut PgConnection,
        device: &Patient,
        of: Standing,
        why: &str,
        since: i64,
    ) -> Result<bool> {
        let kin = store::health::kin(db, device.id).await?;
        let cap =
            (kin.enrolled * i64::from(self.quarantine_cap) / 100).max(self.quarantine_cap.min(1).into());
        if kin.quarantined < cap {
            return change(db, device, of, FARM, Some(why), since).await.map(|()| true);
        }
        if device.trouble.is_none() {
            let reason = format!(
                "{why}; left in service, since {} of {} like it are quarantined",
                kin.quarantined, kin.enrolled
            );
            tracing::warn!("{}: {reason}", device.uuid);
            store::health::set(db, device.id, Standing::InService, Some(&reason)).await?;
            store::health::add_event(
                db,
                device.id,
                NewEvent { action: None, actor: FARM, reason: Some(&reason), voided: 0 },
            )
            .await?;
        }
        Ok(false)
    }

    /// Taking a finding again changes nothing.
    pub(crate) async fn take_finding(&self, agent_key: Digest, mut finding: Finding) -> Result<()> {
        text::bound(&mut finding.device, limits::LABEL);
        text::bound(&mut finding.reason, limits::KIB);
        // Waiting for the lock takes a connection, and a whole fleet may be starting.
        let _turn = self.findings.acquire().await;
        let mut transaction = self.db.begin().await?;
        let db = &mut *transaction;
        store::health::lock(db).await?;
        let Some(device) = store::health::find(db, &finding.device, Some(agent_key)).await? else {
            return Ok(());
        };
        if !store::agents::count_finding(db, agent_key, &finding).await? {
            return Ok(());
        }
        let is_restored = match (finding.health(), device.standing) {
            (Health::Faulty, Standing::InService) => {
                self.convict(db, &device, Standing::Faulty, &finding.reason, finding.since_lease).await?;
                false
            }
            (Health::Sound, Standing::Faulty) => true,
            (Health::Sound, Standing::InService) => device.trouble.is_some(),
            // A farm for one run does not last long enough to hold a trial.
            (Health::Sound, Standing::UnlikeItsPeers) => self.only_for.is_some(),
            _ => false,
        };
        if is_restored {
            change(db, &device, Standing::InService, FARM, Some(&finding.reason), 0).await?;
        }
        if let Some(evidence) = &mut finding.evidence {
            evidence.bound();
            store::health::add_evidence(db, device.id, evidence).await?;
        }
        transaction.commit().await?;
        self.signals.lease_ended.notify_one();
        Ok(())
    }

    /// The cap does not bind an operator.
    pub async fn order(
        &self,
        actor: &str,
        uuid: &str,
        DeviceOrder { action, reason }: &DeviceOrder,
    ) -> Result<FleetDevice> {
        text::check_label("the device", uuid)?;
        let reason = reason.as_deref().and_then(text::given);
        require!(
            reason.is_none_or(|it| it.len() <= limits::KIB),
            "the reason is longer than {} bytes",
            limits::KIB
        );
        require!(
            reason.is_none_or(|it| !it.contains(char::is_control)),
            "the reason holds a control character"
        );
        let mut transaction = self.db.begin().await?;
        let db = &mut *transaction;
        store::health::lock(db).await?;
        let device = store::health::find(db, uuid, None)
            .await?
            .ok_or_else(|| Error::NotFound(format!("device {uuid}")))?;
        let to = match action {
            DeviceAction::Drain => Standing::Drained,
            DeviceAction::Quarantine => Standing::Condemned,
            DeviceAction::Restore => Standing::InService,
        };
        if (to, reason.filter(|_| to != Standing::InService)) != (device.standing, device.trouble.as_deref())
        {
            change(db, &device, to, actor, reason, 0).await?;
        }
        transaction.commit().await?;
        self.device(uuid).await
    }

    /// Newest first.
    pub async fn device_events(
        &self,
        uuid: &str,
        before: Option<i64>,
        limit: usize,
    ) -> Result<Page<DeviceEvent>> {
        let device = self.member(uuid).await?.id;
        let events =
            store::health::events(&self.db, device, before.unwrap_or(i64::MAX), limit as i64 + 1).await?;
        Ok(Page::of(events, limit, |event| event.id))
    }
}
