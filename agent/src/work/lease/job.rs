//! One job of a lease: its wait at the gate, its attempts, and the look into its failures.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use hipfarm_proto::wire::{self, Probe};
use hipfarm_proto::{Attempt, Isolation, Outcome};

use super::{START_WITHIN, Work};
use crate::processes;
use crate::work::confirm::{Finding, Inquiry};
use crate::work::execution::{Ended, Execution, Place};
use crate::work::gate::Pass;
use crate::work::health::Found;
use crate::work::replay;
use crate::work::run::Task;

/// How long a confirmation waits for its device to fall idle, before it has the device cleared.
const POLITE_WAIT: Duration = Duration::from_secs(60);
/// Clearing a device wastes it. So while the run has other cases there, and can't end anyway, the wait is longer.
const LONGEST_POLITE_WAIT: Duration = Duration::from_secs(600);
/// A signal to all of a host's processes may reach a case a moment before it reaches the agent.
const SIGNAL_LAG: Duration = Duration::from_millis(20);

/// Cases for one process.
pub struct Job {
    pub tasks: Vec<Arc<Task>>,
    /// How long it waits before it is given back, if it ever is.
    pub patience: Option<Duration>,
    /// Counts the tries at an untainted measurement.
    pub take: u32,
}

impl Job {
    /// What an earlier job of the lease left to do.
    fn rest(tasks: Vec<Arc<Task>>, take: u32) -> Job {
        Job { tasks, patience: None, take }
    }
}

impl<'a> Work<'a> {
    fn length_of(&self, job: &[Arc<Task>]) -> Duration {
        let is_alone = job[0].case.isolation() >= Isolation::Exclusive;
        self.case_time * job.len() as u32
            / if is_alone { self.host.devices.all[self.device].lanes } else { 1 }
    }

    /// It takes its place at the gate at once.
    pub(super) fn queue_job(&self, job: Job) -> BoxFuture<'_, ()> {
        let pass =
            self.host.gate.queue_for(self.length_of(&job.tasks), self.needs(&job.tasks[0].case, false));
        self.run_job(pass, job).boxed()
    }

    async fn run_job(&self, mut pass: Pass<'a, Arc<Task>>, Job { tasks, patience, take }: Job) {
        let (waiting, is_chained) = (self.host.uplink.waiting(self.lease), tasks[0].case.chain.is_some());
        // A chain is no good unless it is whole, so it goes on for as long as a drain allows.
        let is_draining = || self.host.draining.is_cancelled() && !is_chained;
        let queued = Instant::now();
        while tokio::time::timeout(START_WITHIN, pass.admitted()).await.is_err() {
            let is_overdue = patience.is_some_and(|patience| queued.elapsed() + START_WITHIN / 2 > patience);
            if is_draining() || (is_overdue && self.host.uplink.is_connected()) {
                return self.reporter.give_back(tasks.iter().map(|task| task.position).collect());
            }
        }
        drop(waiting);
        if tasks[0].case.isolation() >= Isolation::Exclusive {
            self.host.vacate(&pass.devices).await;
        }
        self.announce().await;
        let place = Place {
            keeps_leftovers: tasks[0].case.is_fixture() || self.set_ups.contains(&*tasks[0].case.name),
            ..Place::new(self.host, &pass)
        };
        if tasks[0].case.replay.is_some() || (self.repeats > 1 && !tasks[0].case.is_fixture()) {
            self.repeat(Place { keeps_leftovers: false, ..place }, &tasks[0]).await;
            return self.leave(pass).await;
        }
        if is_draining() {
            return;
        }
        let readings = self.host.last_readings.lock().unwrap().clone();
        let server = match self.host.mps[self.device].would_serve(&tasks[0].case) {
            true => self.host.mps_server(self.device).await,
            false => None,
        };
        let (mut execution, mut doubtful, mut measured) = (
            Execution::start(Place { mps: server.as_deref(), ..place }, &tasks, false).await,
            Vec::new(),
            None,
        );
        while let Some(ended) = execution.next().await {
            match ended.has_measured_alone() {
                true => measured = Some(ended),
                false => doubtful.extend(self.report(ended).await),
            }
        }
        let mut unfinished =
            Vec::from_iter(execution.unfinished().into_iter().map(|tasks| Job::rest(tasks, 1)));
        self.services.lock().unwrap().extend(execution.service.take());
        drop(execution);
        drop(server);
        if let Some(Ended { task, mut attempt, .. }) = measured {
            self.host.vet_measurements(place.devices, &readings, &mut attempt, take).await;
            let settles = attempt.voided.is_empty();
            self.reporter.attempt(&task, attempt, settles).await;
            unfinished.extend((!settles).then(|| Job::rest(vec![task], take + 1)));
        }
        self.leave(pass).await;
        let rest = join_all(unfinished.into_iter().map(|job| self.queue_job(job)));
        tokio::join!(rest, join_all(doubtful.into_iter().map(|failure| self.look_into(failure))));
    }

    /// The device is judged before the lease ends, so that its run can't be sealed with a victim's failure in it.
    async fn leave(&self, pass: Pass<'a, Arc<Task>>) {
        let found =
            if self.reporter.needs_canary() { self.host.canary(self.device).await } else { Found::Nothing };
        drop(pass);
        if let Found::Fault(fault) = found {
            let _waiting = self.host.uplink.waiting(self.lease);
            self.host.doubt_device(self.device, fault).await;
        }
    }

    /// A probe goes on only while its case ends as expected. It has its own copy of the suite, or what
    /// other cases did to the device's would pass for a fault of the device.
    async fn repeat(&self, place: Place<'_>, task: &Arc<Task>) {
        let copy = if self.probe == Probe::None {
            Ok(None)
        } else {
            self.run.untouched_copy(self.host, self.lease).await
        };
        let place = match &copy {
            Ok(copy) => Place { checkout: copy.as_ref().map(|copy| &copy.checkout), ..place },
            Err(error) => {
                let attempt = Attempt::new(Outcome::NotRun, format!("can't copy the suite: {error:#}"));
                return self.reporter.attempt(task, attempt, true).await;
            }
        };
        for nth in 1.. {
            let attempt = replay::as_asked(place, task).await;
            let is_expected = match self.probe {
                Probe::ExpectingFailures => attempt.outcome().is_failure(),
                Probe::ExpectingPasses => attempt.outcome() == Outcome::Passed,
                Probe::None if self.run.only_disabled => attempt.outcome() == Outcome::Passed,
                Probe::None => !matches!(attempt.outcome(), Outcome::Skipped | Outcome::NotRun),
            };
            let settles = !is_expected || nth >= self.repeats;
            self.reporter.attempt(task, attempt, settles).await;
            if settles {
                return;
            }
        }
    }

    /// Reports a planned attempt, and hands it back if it is a failure to look into.
    async fn report(&self, mut ended: Ended) -> Option<Ended> {
        let Ended { task, attempt, company, runs_again } = &mut ended;
        if *runs_again {
            self.reporter.attempt(task, std::mem::take(attempt), false).await;
            return None;
        }
        if attempt.outcome() == Outcome::Crashed
            && processes::was_stopped(&attempt.message)
            && tokio::time::timeout(SIGNAL_LAG, self.host.draining.cancelled()).await.is_ok()
        {
            attempt.voided =
                "its agent was being stopped, and so may all of its host's processes have been".into();
            self.reporter.attempt(task, std::mem::take(attempt), false).await;
            return None;
        }
        if attempt.outcome() == Outcome::NotRun && self.host.trouble().is_some() {
            return None;
        }
        let is_doubtful = attempt.outcome().is_failure()
            && attempt.had_company()
            && attempt.expectation.is_empty()
            && !task.known_failure;
        let positions = |tasks: &[Arc<Task>]| {
            let repeatable = tasks.iter().filter(|it| it.run.id == task.run.id && it.case.chain.is_none());
            repeatable.map(|it| it.position).collect()
        };
        let company = is_doubtful.then(|| wire::Company {
            before: positions(&company.before),
            beside: positions(&company.beside),
        });
        // What looking into it needs, without the output.
        let kept = Attempt { voided: attempt.voided.clone(), ..Attempt::new(attempt.outcome(), "") };
        self.reporter.attempt_in(company, task, std::mem::replace(attempt, kept), !is_doubtful).await;
        is_doubtful.then_some(ended)
    }

    async fn wait_politely(&self, pass: &mut Pass<'a, Arc<Task>>) {
        let (_waiting, since) = (self.host.uplink.waiting(self.lease), Instant::now());
        while tokio::time::timeout(START_WITHIN, pass.admitted()).await.is_err() {
            let can_wait =
                !self.run.fails_fast && self.host.gate.runs(self.device, |task| task.run.id == self.run.id);
            if since.elapsed() >= if can_wait { LONGEST_POLITE_WAIT } else { POLITE_WAIT } {
                pass.insist();
            }
        }
    }

    pub(super) async fn look_into(&self, failure: Ended) {
        for clears_device in [false, true].into_iter().filter(|clears| *clears || failure.may_be_spoilt()) {
            let mut pass = self.host.gate.queue(self.needs(&failure.task.case, clears_device));
            // A voided attempt is no answer, so it has to be made again whatever that costs.
            tokio::select! {
                biased;
                () = self.host.draining.cancelled() => return,
                () = self.run.out_of_confirmations(), if failure.attempt.voided.is_empty() => return self.reporter.settle(&failure.task).await,
                () = self.wait_politely(&mut pass) => {}
            }
            let place = Place { pass: (!clears_device).then_some(&pass), ..Place::new(self.host, &pass) };
            let (inquiry, start) =
                (Inquiry { place, reporter: &self.reporter, failure: &failure }, Instant::now());
            let finding =
                if clears_device { inquiry.on_a_clear_device().await } else { inquiry.on_a_lane().await };
            // A lane is only a share of its device.
            let lanes = if clears_device { 1 } else { self.host.devices.all[self.device].lanes };
            self.run.count_confirming(finding == Finding::OwnFault, start.elapsed() / lanes);
            self.leave(pass).await;
            if finding != Finding::Open {
                return;
            }
        }
    }
}
