//! Carries out one lease, and accounts for every case of it: each is settled, given back, or left
//! for the coordinator to requeue.

mod job;
mod list;

use std::collections::{BTreeMap, HashSet};
use std::io::ErrorKind::{QuotaExceeded, ReadOnlyFilesystem, StorageFull};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures::future::join_all;
use hipfarm_proto::wire::{Assignment, Doubt, Probe};
use hipfarm_proto::{Attempt, Case, Isolation, Outcome, PROBE_REPEATS};
use tokio::sync::oneshot;

use self::job::Job;
use super::Host;
use super::company::Company;
use super::execution::Ended;
use super::gate::Needs;
use super::pool::Hired;
use super::reporter::Reporter;
use super::run::{Run, Task};
use crate::uplink::Granted;

/// A job that has not started this long after its turn should have come goes back, for a device that is free.
const START_WITHIN: Duration = Duration::from_secs(2);
/// How long a suspect waits for the one before it. Long cases would take hours one at a time.
const SUSPECT_WAIT: Duration = Duration::from_secs(10);

/// `queuing` is dropped once the lease's first jobs are at the gate.
pub async fn serve(host: Arc<Host>, device: usize, granted: Granted, queuing: oneshot::Sender<()>) {
    let Granted { lease, revoked } = granted;
    let (run, id, probe) = (host.run_of(&lease), lease.id, lease.probe());
    let (mut tasks, mut doubts) = (Vec::new(), Vec::new());
    for Assignment { position, case, known_failure, doubt } in lease.cases {
        let task = Arc::new(Task {
            run: run.clone(),
            lease: id,
            position,
            case: case.unwrap_or_default(),
            known_failure,
        });
        doubts.extend(doubt.map(|doubt| resumed(&task, doubt)));
        tasks.push(task);
    }
    let reporter = Reporter::new(&host.uplink, id, &tasks, probe != Probe::None);
    // A chain that is cut short would miss its clean-up.
    let yields = lease.yields && tasks.iter().all(|task| task.case.chain.is_none());
    let work = Work {
        host: &host,
        device,
        run: &run,
        lease: id,
        is_suspect: lease.suspect,
        yields,
        probe,
        repeats: if probe == Probe::None { lease.repeats as usize } else { PROBE_REPEATS },
        // A device asks for other work only once it expects to have room.
        case_time: Duration::from_millis(if yields { 0 } else { lease.case_ms as u64 }),
        set_ups: tasks
            .iter()
            .flat_map(|task| &task.case.chain)
            .flat_map(|it| &it.requires)
            .map(String::as_str)
            .collect(),
        services: Mutex::default(),
        reporter,
    };

    tokio::select! {
        () = work.carry_out(&tasks, doubts, queuing) => {}
        () = revoked.cancelled() => {}
        () = host.gate.displaces(id), if yields => {}
        () = host.halted.cancelled() => {}
    }
    join_all(work.services.into_inner().unwrap().into_iter().map(Hired::end)).await;
    work.reporter.close();
}

/// A failure that an earlier lease reported, and did not live to confirm.
fn resumed(task: &Arc<Task>, doubt: Doubt) -> Ended {
    let attempt = Attempt::new(doubt.outcome(), "");
    let [before, beside] = [doubt.before, doubt.beside].map(|cases| task.companions(cases));
    Ended {
        task: task.clone(),
        attempt,
        company: Company { before, beside, ..Company::default() },
        runs_again: false,
    }
}

struct Work<'a> {
    host: &'a Host,
    device: usize,
    run: &'a Run,
    lease: i64,
    /// A host went down with its cases.
    is_suspect: bool,
    /// It is given up when other work waits for its device.
    yields: bool,
    probe: Probe,
    repeats: usize,
    /// Of a lane's time, as expected.
    case_time: Duration,
    /// The names of the cases that others of the lease require.
    set_ups: HashSet<&'a str>,
    /// Workers whose set-ups left processes, which end with the lease.
    services: Mutex<Vec<Hired>>,
    reporter: Reporter<'a>,
}

impl Work<'_> {
    async fn carry_out(&self, tasks: &[Arc<Task>], doubts: Vec<Ended>, queuing: oneshot::Sender<()>) {
        let prepared = self.run.prepare(self.host, self.device).await.map_err(|error| {
            let (why, kind) = (
                format!("can't get the suite or its runtime ready: {error:#}"),
                error.downcast_ref().map(std::io::Error::kind),
            );
            if matches!(kind, Some(StorageFull | QuotaExceeded | ReadOnlyFilesystem)) {
                *self.host.out_of_room.lock().unwrap() = Some((Instant::now(), why.clone()));
            }
            why
        });
        // These are the host's fault and will pass, or another host can do the work.
        let lacks_peers =
            tasks.iter().any(|task| self.devices_for(&task.case).len() <= task.case.peers as usize);
        if lacks_peers || self.host.trouble().is_some() {
            self.host.draining.run_until_cancelled(tokio::time::sleep(START_WITHIN / 4)).await;
            return;
        }
        if tasks.is_empty() {
            drop(queuing);
            return self.report_listing(prepared).await;
        }
        let _turn = match self.is_suspect {
            true => tokio::time::timeout(SUSPECT_WAIT, self.host.suspect.lock()).await.ok(),
            false => None,
        };
        if prepared.is_ok() && !doubts.is_empty() {
            drop(queuing);
            self.announce().await;
            return drop(join_all(doubts.into_iter().map(|failure| self.look_into(failure))).await);
        }
        let mut stages = BTreeMap::<u32, Vec<&Arc<Task>>>::new();
        tasks.iter().for_each(|task| {
            stages.entry(task.case.chain.as_ref().map_or(0, |it| it.stage)).or_default().push(task)
        });
        let mut queuing = Some(queuing);
        for stage in stages.into_values() {
            let mut jobs = Vec::<Vec<Arc<Task>>>::new();
            for task in stage {
                let shares = task.case.isolation() == Isolation::Shared;
                match (self.excuse(&task.case, &prepared), jobs.last_mut().filter(|_| shares)) {
                    (Some(excuse), _) => self.reporter.attempt(task, excuse, true).await,
                    (None, Some(job)) => job.push(task.clone()),
                    (None, None) => jobs.push(vec![task.clone()]),
                }
            }
            // One job stays if the device had room when it came, or work that needs the device
            // cleared would be passed around for ever.
            let keeps_first = !self.yields && self.host.gate.has_room(self.device);
            let queue = |(nth, tasks): (usize, Vec<Arc<Task>>)| {
                let stays = tasks[0].case.chain.is_some() || self.is_suspect || (nth == 0 && keeps_first);
                let ahead = self.case_time * (nth as u32 / self.host.devices.all[self.device].lanes);
                self.queue_job(Job { tasks, patience: (!stays).then_some(START_WITHIN + ahead), take: 1 })
            };
            let jobs: Vec<_> = jobs.into_iter().enumerate().map(queue).collect();
            drop(queuing.take());
            join_all(jobs).await;
        }
    }

    /// The attempt for a case that must not start.
    fn excuse(&self, case: &Case, prepared: &Result<(), String>) -> Option<Attempt> {
        if let Some(reason) = case
            .skip_reason(
                &self.run.sees(&self.host.devices.all[self.device]),
                self.run.only_disabled && !case.is_fixture(),
            )
            .filter(|_| prepared.is_ok())
        {
            return Some(Attempt::new(Outcome::Skipped, reason));
        }
        let broken =
            case.chain.iter().flat_map(|chain| &chain.requires).find(|name| self.reporter.is_broken(name));
        let trouble = prepared
            .clone()
            .err()
            .or(broken.map(|name| format!("its fixture's set-up, {name}, did not pass")));
        trouble.map(|trouble| Attempt::new(Outcome::NotRun, trouble))
    }

    /// The lease's device first, then the others that the case takes.
    fn devices_for(&self, case: &Case) -> Vec<usize> {
        let (all, whole_host) = (&self.host.devices.all, case.isolation() == Isolation::Host);
        let others = (1..all.len()).map(|step| (self.device + step) % all.len());
        let usable = others.filter(|&other| {
            (whole_host || all[other].arch == all[self.device].arch)
                && self.host.uplink.may_use_device(&all[other].uuid)
        });
        [self.device]
            .into_iter()
            .chain(usable.take(if whole_host { all.len() } else { case.peers as usize }))
            .collect()
    }

    fn needs(&self, case: &Case, confirming: bool) -> Needs {
        let alone = confirming || case.isolation() >= Isolation::Exclusive;
        let (devices, yielding_lease) = (self.devices_for(case), self.yields.then_some(self.lease));
        Needs { devices, alone, locks: case.locks.clone(), polite: confirming, yielding_lease }
    }

    async fn announce(&self) {
        if self.is_suspect {
            self.reporter.begin().await;
        }
    }
}
