//! Carries out one lease, and accounts for every case of it: each is settled or given back.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use futures::future::join_all;
use hipfarm_proto::wire::record::Entry;
use hipfarm_proto::wire::worker_event::Event;
use hipfarm_proto::wire::worker_request::Request;
use hipfarm_proto::wire::{Assignment, CaseAttempt, End, GiveBack, Listing, Record, listing};
use hipfarm_proto::{Attempt, Case, Isolation, Outcome};
use prost::Message;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::Host;
use super::confirm::confirm;
use super::execution::{Ended, Execution, Place};
use super::gate::{Needs, Pass};
use super::run::{Run, Task};
use crate::uplink::{Granted, Uplink};

/// A job that has not started by then goes back, for a device that is free.
const START_WITHIN: Duration = Duration::from_secs(2);
/// How long a confirmation waits for its device to fall idle, before it has the device cleared.
const POLITE_WAIT: Duration = Duration::from_secs(60);

/// Writes a lease's records.
pub struct Reporter<'a> {
    uplink: &'a Uplink,
    lease: i64,
    books: Mutex<Books>,
}

#[derive(Default)]
struct Books {
    sequence: u32,
    unsettled: BTreeSet<u32>,
    /// Names of the chained cases that failed or did not run.
    broken: BTreeSet<String>,
}

impl Reporter<'_> {
    fn record(&self, entry: Entry) {
        let mut books = self.books.lock().unwrap();
        books.sequence += 1;
        self.uplink.spool.push(Record { lease: self.lease, sequence: books.sequence, entry: Some(entry) });
    }

    pub async fn attempt(&self, task: &Task, mut attempt: Attempt, settles: bool, spoiler: Option<u32>) {
        if settles {
            let mut books = self.books.lock().unwrap();
            books.unsettled.remove(&task.position);
            if task.case.chain.is_some() && !matches!(attempt.outcome(), Outcome::Passed | Outcome::Skipped) {
                books.broken.insert(task.case.name.clone());
            }
        }
        attempt.bound();
        self.record(Entry::Attempt(CaseAttempt {
            position: task.position,
            attempt: Some(attempt),
            settles,
            spoiler,
        }));
        self.uplink.spool.room().await;
    }

    fn give_back(&self, positions: Vec<u32>) {
        self.books.lock().unwrap().unsettled.retain(|position| !positions.contains(position));
        self.record(Entry::GiveBack(GiveBack { positions }));
    }
}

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
    let all: BTreeSet<u32> = tasks.iter().map(|task| task.position).collect();
    let books = Mutex::new(Books { unsettled: all.clone(), ..Books::default() });
    let work = Work {
        host: &host,
        device,
        run: &run,
        reporter: Reporter { uplink: &host.uplink, lease: id, books },
    };

    tokio::select! {
        () = work.carry_out(&tasks, queuing) => {}
        () = revoked.cancelled() => {}
        () = stop.cancelled() => {}
    }
    let unsettled = std::mem::take(&mut work.reporter.books.lock().unwrap().unsettled);
    if !unsettled.is_empty() {
        // The rest of a chain is no good without its start.
        let is_chain = tasks[0].case.chain.is_some();
        work.reporter.give_back(Vec::from_iter(if is_chain { all } else { unsettled }));
    }
    work.reporter.record(Entry::End(End {}));
}

struct Work<'a> {
    host: &'a Host,
    device: usize,
    run: &'a Run,
    reporter: Reporter<'a>,
}

impl<'a> Work<'a> {
    async fn carry_out(&self, tasks: &[Arc<Task>], queuing: oneshot::Sender<()>) {
        let prepared =
            self.run.prepare(self.host).await.map_err(|error| format!("can't fetch the suite: {error:#}"));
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
                    (Some(excuse), _) => self.reporter.attempt(task, excuse, true, None).await,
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
        let books = self.reporter.books.lock().unwrap();
        let broken =
            case.chain.iter().flat_map(|chain| &chain.requires).find(|name| books.broken.contains(*name));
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
        let confirms = !attempt.voided.is_empty() || (is_doubtful && self.run.may_confirm());
        if is_doubtful && !confirms {
            attempt
                .notes
                .push("not confirmed alone: the run has had its share of confirmations on this host".into());
        }
        self.run.count_confirming(confirms.into(), Duration::ZERO);
        let kept = Attempt { voided: attempt.voided.clone(), ..Attempt::default() };
        self.reporter.attempt(task, std::mem::replace(attempt, kept), !confirms, None).await;
        confirms.then_some(ended)
    }

    async fn look_into(&self, failure: Ended) {
        let mut pass = self.queue(&failure.task.case, true);
        if tokio::time::timeout(POLITE_WAIT, pass.admitted()).await.is_err() {
            pass.insist();
            pass.admitted().await;
        }
        let start = Instant::now();
        confirm(Place { host: self.host, devices: &pass.devices, pass: None }, &self.reporter, failure).await;
        self.run.count_confirming(0, start.elapsed());
    }

    /// Returns the digest of the uploaded listing.
    async fn list(&self) -> Result<String> {
        let mut pass = self.queue(&Case::default(), false);
        pass.admitted().await;
        let mut hired = self.host.pool.spawn(&self.host.devices, self.run.id, &pass.devices, false).await?;
        hired.worker().send(Request::List(self.run.checkout().unwrap_or_default())).await;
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
