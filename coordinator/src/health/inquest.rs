//! Finds the device that fails cases which pass on its peers.
//!
//! A few of its failures are repeated on a peer. Those that keep passing there are repeated on the
//! device itself, and if two keep failing it is at fault. A wrong finding would void real failures,
//! so the counts are set for flakes: a coin toss gets through one case's probes once in 256 times.

use hipfarm_proto::wire::Probe;
use hipfarm_proto::{Case, Isolation, PROBE_REPEATS, RunId, Selector, text};
use serde::{Deserialize, Serialize};
use sqlx::PgConnection;

use crate::fleet::{Fleet, Member};
use crate::plan::handling::Handling;
use crate::store::health::Standing;
use crate::store::queue::NewQueue;
use crate::store::runs::RunRow;
use crate::store::suspicions::{self, Suspicion};
use crate::{Coordinator, Result, store};

/// Failures that are tried on a peer. Some may be the build's, and fail there too.
const SAMPLE: usize = 6;
const WITNESSES: usize = 3;
const WITNESSES_NEEDED: usize = 2;
/// A longer case would hold up the verdict of every run in which it fails.
const LONGEST_NS: i64 = 60_000_000_000;
/// A longer one, such as a hang, is tried only in the first of the runs that it fails.
const LONGEST_KNOWN_NS: i64 = 2_000_000_000;
/// In one transaction, which keeps other changes of health waiting.
const HEARINGS_AT_ONCE: i64 = 64;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Inquest {
    /// Passes are expected on the peers, and then failures on the device.
    stage: Probe,
    positions: Vec<i32>,
}

#[derive(sqlx::FromRow)]
pub struct Probed {
    position: i32,
    passes: i64,
    failures: i64,
}

/// The cases that ended as the stage expects, every time.
fn as_expected(stage: Probe, probed: Vec<Probed>) -> Vec<i32> {
    let agrees = |Probed { passes, failures, .. }: &Probed| {
        let (expected, other) =
            if stage == Probe::ExpectingPasses { (passes, failures) } else { (failures, passes) };
        *expected >= PROBE_REPEATS as i64 && *other == 0
    };
    probed.into_iter().filter(agrees).map(|probed| probed.position).collect()
}

/// The devices that a stage's probes may go to. A failure that only another driver or runtime is
/// spared is a finding about the software, so a peer has the same.
fn selector(run: &RunRow, Member { labels, .. }: &Member, stage: Probe) -> Selector {
    if stage != Probe::ExpectingPasses {
        return run.request.on.narrowed("device", &labels.device);
    }
    let same = [
        ("arch", &labels.arch),
        ("name", &labels.name),
        ("driver", &labels.driver),
        ("runtime", &labels.runtime),
    ];
    let selectable =
        same.into_iter().filter(|(_, value)| !value.contains(',') && text::check_label("", value).is_ok());
    selectable.fold(run.request.on.clone(), |on, (key, value)| on.narrowed(key, value))
}

struct Hearing<'a> {
    run: RunRow,
    cases: &'a [Case],
    device: &'a Member,
}

impl Hearing<'_> {
    fn case(&self, position: i32) -> &Case {
        &self.cases[position as usize % self.cases.len()]
    }

    /// Adds different cases that need nothing but their own device, up to `most` in all.
    fn choose(&self, chosen: &mut Vec<i32>, from: Vec<i32>, most: usize) {
        for position in from {
            let case = self.case(position);
            let is_plain = case.chain.is_none() && case.peers == 0 && case.isolation() < Isolation::Host;
            if is_plain && chosen.len() < most && chosen.iter().all(|other| self.case(*other) != case) {
                chosen.push(position);
            }
        }
    }

    fn has_taker(&self, fleet: &Fleet, stage: Probe) -> bool {
        let is_taker = |it: &Member| {
            it.is_expected
                && it.suits(self.run.catalogue())
                && (it.id == self.device.id) == (stage == Probe::ExpectingFailures)
        };
        self.device.is_expected && fleet.matching(&selector(&self.run, self.device, stage)).any(is_taker)
    }

    /// A device that took few cases is also given some that its peers passed.
    async fn turn_to_device(&self, db: &mut PgConnection, mut positions: Vec<i32>) -> Result<Inquest> {
        positions.truncate(WITNESSES);
        if (1..WITNESSES_NEEDED).contains(&positions.len()) {
            let passed = suspicions::passed_on_peers(db, &self.run, self.device.id, LONGEST_NS).await?;
            self.choose(&mut positions, passed, WITNESSES);
        }
        Ok(Inquest { stage: Probe::ExpectingFailures, positions })
    }
}

impl Coordinator {
    /// Moves inquests on. With `or_waiting` it also ends those whose probes no device is left to take.
    pub(crate) async fn hold_inquests(&self, or_waiting: bool) -> Result<()> {
        if !suspicions::exist(&self.db).await? {
            return Ok(());
        }
        let mut transaction = self.db.begin().await?;
        let db = &mut *transaction;
        store::health::lock(db).await?;
        let due = suspicions::due(db, self.only_for.as_deref(), or_waiting, HEARINGS_AT_ONCE).await?;
        let fleet = if due.is_empty() { Fleet::new(Vec::new()) } else { self.fleet(&mut *db).await? };
        // Saved last, since ingest locks leases before suspicions.
        let mut steps = Vec::new();
        for suspicion in &due {
            let Some(run) = store::runs::share_unsealed(db, RunId(suspicion.run_id)).await? else { continue };
            let cases = self.case_lists.cases(db, run.case_list_id.unwrap_or_default()).await?;
            let Some(device) = fleet.by_id(suspicion.device_id) else {
                steps.push((suspicion, None));
                continue;
            };
            let hearing = Hearing { run, cases: &cases, device };
            match &suspicion.inquest {
                Some(inquest) if suspicion.is_waiting && hearing.has_taker(&fleet, inquest.stage) => {}
                _ => steps.push((suspicion, self.hear(db, &fleet, &hearing, suspicion).await?)),
            }
            // A second conviction would lock leases out of their order.
            if suspicion.inquest.as_ref().is_some_and(|it| it.stage == Probe::ExpectingFailures)
                && !suspicion.is_waiting
            {
                break;
            }
        }
        if !steps.is_empty() {
            self.signals.lease_ended.notify_one();
        }
        for (suspicion, next) in steps {
            suspicions::save(db, suspicion, next.as_ref().map(|(inquest, _)| inquest)).await?;
            if let Some((_, probes)) = next {
                store::queue::add(db, RunId(suspicion.run_id), &[probes]).await?;
            }
        }
        Ok(transaction.commit().await?)
    }

    /// The next stage and its probes, if there is to be one.
    async fn hear(
        &self,
        db: &mut PgConnection,
        fleet: &Fleet,
        hearing: &Hearing<'_>,
        suspicion: &Suspicion,
    ) -> Result<Option<(Inquest, NewQueue)>> {
        let Hearing { run, cases, device } = hearing;
        let next = match suspicion.inquest.as_deref() {
            None if !hearing.has_taker(fleet, Probe::ExpectingPasses) => return Ok(None),
            None => self.open_inquest(db, hearing, suspicion.first_lease.unwrap_or(0)).await?,
            Some(&Inquest { stage, ref positions }) => {
                let on_device = stage == Probe::ExpectingFailures;
                let witnesses =
                    as_expected(stage, suspicions::probed(db, run, device.id, on_device, positions).await?);
                if on_device {
                    return self.judge(db, hearing, &suspicion.uuid, &witnesses).await.map(|()| None);
                }
                hearing.turn_to_device(db, witnesses).await?
            }
        };
        let needed = if next.stage == Probe::ExpectingPasses { 1 } else { WITNESSES_NEEDED };
        if next.positions.len() < needed {
            return Ok(None);
        }
        let handling =
            Handling { isolation: Isolation::Fresh, probe: Some(next.stage), ..Handling::default() };
        let probes = NewQueue {
            selector: selector(run, device, next.stage),
            peers: 0,
            patience: self.patience_for(cases),
            probes: Some(device.id),
            batches: next.positions.iter().map(|&position| (vec![position], handling.clone())).collect(),
        };
        Ok(Some((next, probes)))
    }

    async fn open_inquest(
        &self,
        db: &mut PgConnection,
        hearing: &Hearing<'_>,
        since_lease: i64,
    ) -> Result<Inquest> {
        let (Hearing { run, device, .. }, mut positions) = (hearing, Vec::new());
        let mut failed = suspicions::failed_on(db, run, device.id, since_lease, LONGEST_NS).await?;
        if failed.iter().any(|(_, ns)| *ns > LONGEST_KNOWN_NS) {
            let ids = self.ids_of(db, run).await?;
            let lessons = store::lessons::load(db, run, &ids).await?;
            let is_known = |position: i32| lessons[position as usize % ids.len()].failed_alone.is_some();
            failed.retain(|&(position, ns)| ns <= LONGEST_KNOWN_NS || !is_known(position));
        }
        hearing.choose(&mut positions, failed.into_iter().map(|(position, _)| position).collect(), SAMPLE);
        Ok(Inquest { stage: Probe::ExpectingPasses, positions })
    }

    async fn judge(
        &self,
        db: &mut PgConnection,
        hearing: &Hearing<'_>,
        uuid: &str,
        witnesses: &[i32],
    ) -> Result<()> {
        let device = store::health::find(db, uuid, None).await?;
        let Some(device) =
            device.filter(|it| it.standing == Standing::InService && witnesses.len() >= WITNESSES_NEEDED)
        else {
            return Ok(());
        };
        let names: Vec<&str> =
            witnesses.iter().map(|&position| hearing.case(position).name.as_str()).collect();
        let why = format!(
            "in run {} it failed cases that pass on its peers, {PROBE_REPEATS} times out of {PROBE_REPEATS} each: {}",
            hearing.run.id,
            names.join(", ")
        );
        let since = suspicions::first_lease(db, device.id).await?;
        if self.convict(db, &device, Standing::UnlikeItsPeers, &why, since).await? {
            store::trials::add(db, device.id, hearing.run.id, witnesses, self.wait_for_trial(0)).await?;
        }
        Ok(())
    }
}
