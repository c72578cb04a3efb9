//! Carries out one lease, and accounts for every case of it: each is settled or given back.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use futures::future::join_all;
use hipfarm_proto::wire::record::Entry;
use hipfarm_proto::wire::worker_event::Event;
use hipfarm_proto::wire::worker_request::Request;
use hipfarm_proto::wire::{Assignment, Listing, listing};
use hipfarm_proto::{Attempt, Case, Isolation, Outcome};
use prost::Message;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::Host;
use super::confirm::{Finding, Inquiry};
use super::execution::{Ended, Execution, Place};
use super::gate::{Needs, Pass};
use super::reporter::Reporter;
use super::run::{Run, Task};
use crate::uplink::Granted;

/// A job that has not started by then goes back, for a device that is free.
const START_WITHIN: Duration = Duration::from_secs(2);
/// How long a confirmation waits for its device to fall idle, before it has the device cleared.
const POLITE_WAIT: Duration = Duration::from_secs(60);

/// `queuing` is dropped once the lease's first jobs are at the gate.
pub async fn serve(
    host: Arc<Host>,
    device: usize,
    granted: Granted,
    queuing: oneshot::Sender<()>,
    stop: CancellationToken,
) {
    let Granted { lease, revoked } = granted;
    let (run, id) = (host.run_of(&lease), lease.id);
    let task = |Assignment { position, case, known_failure }| {
        Arc::new(Task {
            run: run.clone(),
            lease: id,
            position,
            case: case.unwrap_or_default(),
            known_failure,
        })
    };
    let tasks: Vec<Arc<Task>> = lease.cases.into_iter().map(task).collect();
    let work = Work { host: &host, device, run: &run, reporter: Reporter::new(&host.uplink, id, &tasks) };

    tokio::select! {
        () = work.carry_out(&tasks, queuing) => {}
        () = revoked.cancelled() => {}
        () = stop.cancelled() => {}
    }
    work.reporter.close();
}

struct Work<'a> {
    host: &'a Host,
    device: usize,
    run: &'a Run,
    reporter: Reporter<'a>,
}

impl<'a> Work<'a> {
    async fn carry_out(&self, tasks: &[Arc<Task>], queuing: oneshot::Sender<()>) {
        let prepared = self
            .run
            .prepare(self.host, self.device)
            .await
            .map_err(|error| format!("can't fetch the suite: {error:#}"));
        if tasks.is_empty() {
            drop(queuing);
            let listed = async {
                prepared?;
                self.list().await.map_err(|error| format!("{error:#}"))
            }
            .await;
            let listing = Some(listed.map_or_else(listing::Listing::Error, listing::Listing::Blob));
            return self.reporter.record(Entry::Listing(Listing { listing }));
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
            let keeps_first = self.host.gate.has_room(self.device);
            let queue = |(nth, job): (usize, Vec<Arc<Task>>)| {
                let (pass, stays) = (
                    self.queue(&job[0].case, false),
                    job[0].case.chain.is_some() || (nth == 0 && keeps_first),
                );
                self.run_job(pass, job, stays)
            };
            let jobs: Vec<_> = jobs.into_iter().enumerate().map(queue).collect();
            drop(queuing.take());
            join_all(jobs).await;
        }
    }

    /// The attempt for a case that must not start.
    fn excuse(&self, case: &Case, prepared: &Result<(), String>) -> Option<Attempt> {
        if let Some(reason) = case.skip_reason(&self.host.devices.all[self.device]) {
            return Some(Attempt::new(Outcome::Skipped, reason));
        }
        let broken =
            case.chain.iter().flat_map(|chain| &chain.requires).find(|name| self.reporter.is_broken(name));
        let trouble = prepared
            .clone()
            .err()
            .or(broken.map(|name| format!("its fixture's set-up, {name}, did not pass")));
        let too_few = (self.devices_for(case).len() <= case.peers as usize)
            .then(|| "its host has too few devices".into());
        trouble.or(too_few).map(|trouble| Attempt::new(Outcome::NotRun, trouble))
    }

    /// The lease's device first, then the others that the case takes.
    fn devices_for(&self, case: &Case) -> Vec<usize> {
        let (all, whole_host) = (&self.host.devices.all, case.isolation() == Isolation::Host);
        let others = (1..all.len()).map(|step| (self.device + step) % all.len());
        let usable = others.filter(|&other| {
            (whole_host || all[other].arch == all[self.device].arch)
                && self.host.uplink.holds_device(&all[other].uuid)
        });
        [self.device]
            .into_iter()
            .chain(usable.take(if whole_host { all.len() } else { case.peers as usize }))
            .collect()
    }

    fn queue(&self, case: &Case, confirming: bool) -> Pass<'a, Arc<Task>> {
        let alone = confirming || case.isolation() >= Isolation::Exclusive;
        self.host.gate.queue(Needs {
            devices: self.devices_for(case),
            alone,
            locks: case.locks.clone(),
            polite: confirming,
        })
    }

    async fn run_job(&self, mut pass: Pass<'a, Arc<Task>>, tasks: Vec<Arc<Task>>, stays: bool) {
        while tokio::time::timeout(START_WITHIN, pass.admitted()).await.is_err() {
            if !stays && self.host.uplink.is_connected() {
                return self.reporter.give_back(tasks.iter().map(|task| task.position).collect());
            }
        }
        if tasks[0].case.isolation() >= Isolation::Exclusive {
            self.host.pool.vacate(&pass.devices).await;
        }
        let place = Place { host: self.host, devices: &pass.devices, pass: Some(&pass) };
        let (mut processes, mut doubtful) = (vec![tasks], Vec::new());
        while let Some(tasks) = processes.pop() {
            let mut execution = Execution::start(place, &tasks, false).await;
            while let Some(ended) = execution.next().await {
                doubtful.extend(self.report(ended).await);
            }
            processes.extend(execution.unfinished().into_iter().rev());
        }
        drop(pass);
        join_all(doubtful.into_iter().map(|failure| self.look_into(failure))).await;
    }

    /// Reports a planned attempt, and hands it back if it does not settle its case.
    async fn report(&self, mut ended: Ended) -> Option<Ended> {
        let Ended { task, attempt, .. } = &mut ended;
        let is_doubtful = attempt.outcome().is_failure()
            && attempt.had_company()
            && attempt.expectation.is_empty()
            && !task.known_failure;
        // What looking into it needs, without the output.
        let kept = Attempt { voided: attempt.voided.clone(), ..Attempt::new(attempt.outcome(), "") };
        self.reporter.attempt(task, std::mem::replace(attempt, kept), !is_doubtful).await;
        is_doubtful.then_some(ended)
    }

    async fn look_into(&self, failure: Ended) {
        for clears_device in [false, true].into_iter().filter(|clears| *clears || failure.may_be_spoilt()) {
            let mut pass = self.queue(&failure.task.case, clears_device);
            let admitted = async {
                if tokio::time::timeout(POLITE_WAIT, pass.admitted()).await.is_err() {
                    pass.insist();
                    pass.admitted().await;
                }
            };
            // A voided attempt is no answer, so it has to be made again whatever that costs.
            tokio::select! {
                biased;
                () = self.run.out_of_confirmations(), if failure.attempt.voided.is_empty() => return self.reporter.settle(&failure.task).await,
                () = admitted => {}
            }
            let place =
                Place { host: self.host, devices: &pass.devices, pass: (!clears_device).then_some(&pass) };
            let (inquiry, start) =
                (Inquiry { place, reporter: &self.reporter, failure: &failure }, Instant::now());
            let finding =
                if clears_device { inquiry.on_a_clear_device().await } else { inquiry.on_a_lane().await };
            // A lane is only a share of its device.
            let lanes = if clears_device { 1 } else { self.host.devices.all[self.device].lanes };
            self.run.count_confirming(finding == Finding::OwnFault, start.elapsed() / lanes);
            if finding != Finding::Open {
                return;
            }
        }
    }

    /// Returns the digest of the uploaded listing.
    async fn list(&self) -> Result<String> {
        let mut pass = self.queue(&Case::default(), false);
        pass.admitted().await;
        let mut hired = self.host.pool.spawn(&self.host.devices, self.run.id, &pass.devices, false).await?;
        hired.worker().send(Request::List(self.run.checkout(self.device).unwrap_or_default())).await;
        let listed = match hired.worker().event().await {
            Some(Event::Listed(listed)) => listed,
            Some(Event::Error(error)) => bail!(error),
            _ => bail!("the worker {}", hired.end().await.describe()),
        };
        let mut file = tempfile::tempfile_in(&self.host.scratch)?;
        file.write_all(&listed.encode_to_vec())?;
        Ok(self.host.uplink.upload(file).await?.to_string())
    }
}
