//! One process's worth of cases in a worker, held to their time limits.
//!
//! Overlap must not cause a timeout. So a case that reaches its limit with neighbours is not killed:
//! the device is cleared, and the case gets its whole limit alone. If it ends meanwhile it was only
//! slowed, and the attempt is voided. If it does not, it would have timed out alone too.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::BoxFuture;
use hipfarm_proto::wire::worker_event::Event;
use hipfarm_proto::wire::worker_request::Request;
use hipfarm_proto::wire::{Checkout, Execute, Finished, Started, Stop};
use hipfarm_proto::{Attempt, Backend, Isolation, Outcome, text};

use super::company::Company;
use super::gate::{Neighbours, Pass};
use super::mps::{Client, Server};
use super::pool::Hired;
use super::run::Task;
use super::{Host, artifacts};
use crate::processes::KILL_TIME;

/// For a worker to open its device, or to answer between cases.
const WORKER_TIME: Duration = Duration::from_secs(120);
/// A built-in case that has run for this long is shown as running.
const LONG_CASE: Duration = Duration::from_secs(1);

pub struct Ended {
    pub task: Arc<Task>,
    pub attempt: Attempt,
    /// Kept only for a failure.
    pub company: Company,
    /// Its attempt is voided, and it is among the unfinished.
    pub runs_again: bool,
}

impl Ended {
    pub fn has_measured_alone(&self) -> bool {
        !self.attempt.measurements.is_empty()
            && self.attempt.outcome() == Outcome::Passed
            && self.task.case.isolation() >= Isolation::Exclusive
    }
}

/// Where a job runs. Without a pass, its cases are nobody's neighbours.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub host: &'a Host,
    pub devices: &'a [usize],
    pub pass: Option<&'a Pass<'a, Arc<Task>>>,
    pub mps: Option<&'a Server>,
    /// In place of the device's copy of the suite.
    pub checkout: Option<&'a Checkout>,
    /// A fixture's set-up may start a service, which then lives as long as its worker.
    pub keeps_leftovers: bool,
}

impl<'a> Place<'a> {
    pub fn new(host: &'a Host, pass: &'a Pass<'a, Arc<Task>>) -> Place<'a> {
        Place {
            host,
            devices: &pass.devices,
            pass: Some(pass),
            mps: None,
            checkout: None,
            keeps_leftovers: false,
        }
    }
}

struct Running {
    index: usize,
    since: Instant,
    expectation: String,
    is_shown: bool,
}

/// What the agent saw of a case from outside.
#[derive(Default)]
struct Seen {
    took: Duration,
    neighbours: Neighbours<Arc<Task>>,
    /// It was given more time, for the sake of its neighbours.
    overtime: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Awaited,
    /// It passed in a process that did not end properly, or whose GPU context another process broke.
    Unproven,
    Ended,
}

enum Phase<'a> {
    /// Until this moment, nothing is wrong.
    Until(Instant),
    /// Past its limit; the future ends when it has had that long alone.
    Overtime(BoxFuture<'a, ()>),
    /// The case of this index was told to stop, and its worker has until the moment to obey.
    Stopping(usize, Instant),
}

pub struct Execution<'a> {
    place: Place<'a>,
    tasks: &'a [Arc<Task>],
    /// None once the worker is done.
    hired: Option<Hired>,
    /// Why no case can run.
    trouble: Option<String>,
    running: Option<Running>,
    phase: Phase<'a>,
    /// How long the agent had been frozen for in all, when the phase began.
    frozen: Duration,
    seen: HashMap<usize, Seen>,
    states: Vec<State>,
    /// Its process, if that is a client of an MPS server.
    client: Option<Client<'a>>,
    is_lone: bool,
    is_replay: bool,
    is_reusable: bool,
    /// The cases that did not end each need a process of their own.
    unshareable: bool,
    /// The worker, if it is done and has processes that are to live on.
    pub service: Option<Hired>,
}

impl<'a> Execution<'a> {
    /// `apart` asks for a process that no other job has used or will.
    pub async fn start(place: Place<'a>, tasks: &'a [Arc<Task>], apart: bool) -> Execution<'a> {
        let (Place { host, devices, .. }, Task { run, case, .. }) = (place, &*tasks[0]);
        let shares_worker = !case.is_built_in() || (!apart && case.isolation() == Isolation::Shared);
        let is_reusable = shares_worker && place.checkout.is_none();
        let mut hired = match is_reusable.then(|| host.pool.warm(run.id, devices)).flatten() {
            Some(warm) => Ok(warm),
            None => host.pool.spawn(&host.devices, Some(run), devices, case.is_built_in()).await,
        };
        let begins_unsaid = !case.is_built_in() && hired.as_ref().is_ok_and(|hired| hired.has_suite);
        if let Ok(hired) = &mut hired {
            let job = Execute {
                suite: run.suite.clone(),
                checkout: (!std::mem::replace(&mut hired.has_suite, true))
                    .then(|| place.checkout.cloned().or_else(|| run.checkout(devices[0])))
                    .flatten()
                    .map(|checkout| Checkout { config: String::new(), ..checkout }),
                cases: tasks.iter().map(|task| task.case.clone()).collect(),
                device: Some(host.devices.all[devices[0]].clone()),
                artifacts: hired.artifacts.to_string_lossy().into(),
                loader_logs: hired
                    .loader_logs
                    .as_ref()
                    .map(|logs| logs.to_string_lossy().into())
                    .unwrap_or_default(),
                mps_folder: place.mps.map(|it| it.folder.to_string_lossy().into()).unwrap_or_default(),
                keeps_leftovers: place.keeps_leftovers,
            };
            hired.worker().send(Request::Execute(job)).await;
        }
        let mut execution = Execution {
            place,
            tasks,
            trouble: hired.as_ref().err().map(|error| format!("{error:#}")),
            hired: hired.ok(),
            running: None,
            phase: Phase::Until(Instant::now() + WORKER_TIME),
            frozen: host.pulse.frozen(),
            seen: HashMap::new(),
            states: vec![State::Awaited; tasks.len()],
            client: None,
            is_lone: tasks.len() == 1 && place.mps.is_none() && (!case.is_built_in() || !shares_worker),
            is_replay: apart,
            is_reusable,
            unshareable: false,
            service: None,
        };
        if begins_unsaid {
            execution.on_started(Started::default());
        }
        execution
    }

    /// The cases that have not ended, as lists for further processes to take. The unproven get a
    /// process apart from the rest, so that more failures don't make them run yet again.
    pub fn unfinished(&self) -> Vec<Vec<Arc<Task>>> {
        let in_state = |wanted| {
            let tasks = self.tasks.iter().zip(&self.states).filter(move |(_, state)| **state == wanted);
            tasks.map(|(task, _)| task.clone()).collect::<Vec<_>>()
        };
        let lists =
            [State::Awaited, State::Unproven].map(in_state).into_iter().filter(|list| !list.is_empty());
        if self.unshareable { lists.flatten().map(|task| vec![task]).collect() } else { lists.collect() }
    }

    /// The next case to end, in the order in which they ran.
    pub async fn next(&mut self) -> Option<Ended> {
        loop {
            if let Some(trouble) = self.trouble.clone() {
                let index = self.states.iter().position(|state| *state != State::Ended)?;
                return Some(self.end(index, Attempt::new(Outcome::NotRun, trouble), &[]));
            }
            let (worker, phase) = (self.hired.as_mut()?.worker(), &mut self.phase);
            let show_at = self.running.as_ref().filter(|it| !it.is_shown).map(|it| it.since + LONG_CASE);
            let alarm = async {
                match phase {
                    Phase::Until(moment) | Phase::Stopping(_, moment) => {
                        tokio::time::sleep_until((*moment).into()).await
                    }
                    Phase::Overtime(alone) => alone.await,
                }
            };
            let ended = tokio::select! {
                biased;
                event = worker.event() => self.on_event(event).await,
                () = alarm => self.on_alarm().await,
                () = async { tokio::time::sleep_until(show_at.unwrap_or_else(Instant::now).into()).await }, if show_at.is_some() => {
                    self.show(Vec::new());
                    None
                }
            };
            if ended.is_some() {
                return ended;
            }
        }
    }

    async fn on_event(&mut self, event: Option<Event>) -> Option<Ended> {
        let stopped = if let Phase::Stopping(index, _) = self.phase { Some(index) } else { None };
        match event {
            // What began after a stop is cut short through no fault of its own, and will run again.
            Some(Event::Started(_)) if stopped.is_some() => {}
            Some(Event::Started(started)) => self.on_started(started),
            // A broken server may never answer its clients.
            Some(Event::Tail(_)) if self.client.as_ref().is_some_and(Client::is_victim) => {
                self.hired.as_mut()?.worker().send(Request::Stop(Stop {})).await
            }
            Some(Event::Tail(tail)) => self.show(tail),
            Some(Event::Client(process)) => self.client = Some(Client::new(self.place.mps?, process)),
            Some(Event::Doomed(_)) => self.client.as_mut()?.doom(),
            Some(Event::Finished(Finished { index, attempt, unproven, segfaulted })) => {
                let (index, attempt) = (index as usize, attempt?);
                let has_failed = attempt.outcome().is_failure() || stopped == Some(index);
                // A process that dies of a bad address, with a kernel running, may itself be what broke the server.
                let is_victim = self.is_victim() && !segfaulted;
                if has_failed || !(unproven || is_victim) {
                    let ended = self.on_finished(index, attempt).await?;
                    return Some(if is_victim { self.void(index, ended) } else { ended });
                }
                self.states[index] = State::Unproven;
                self.hired.as_mut()?.history.push(self.tasks[index].clone());
            }
            Some(Event::Done(done)) => {
                self.unshareable = done.unshareable;
                self.turn_to(None);
                let mut hired = self.hired.take()?;
                if done.has_leftovers {
                    self.service = Some(hired);
                } else if self.is_reusable && stopped.is_none() && !done.unshareable {
                    hired.history.retain(|task| task.case.is_built_in());
                    self.place.host.pool.keep(hired);
                }
            }
            Some(Event::Error(trouble)) => (self.trouble, self.hired) = (Some(trouble), None),
            Some(Event::Discovered(_) | Event::Listed(_) | Event::Readings(_)) | None => {
                return self.on_death().await;
            }
        }
        None
    }

    fn on_started(&mut self, Started { index, expectation }: Started) {
        let (index, since) = (index as usize, Instant::now());
        if self.running.as_ref().is_none_or(|running| running.index != index) {
            self.turn_to(Some(Running { index, since, expectation, is_shown: false }));
        }
    }

    /// A replay is not voided, since what its company does to it is the question.
    fn is_victim(&self) -> bool {
        !self.is_replay && self.client.as_ref().is_some_and(Client::is_victim)
    }

    fn void(&mut self, index: usize, mut ended: Ended) -> Ended {
        self.states[index] = State::Awaited;
        ended.attempt.voided = "another process broke the MPS server that they shared".into();
        Ended { runs_again: true, ..ended }
    }

    async fn on_finished(&mut self, index: usize, mut attempt: Attempt) -> Option<Ended> {
        if self.running.as_ref().is_some_and(|running| running.index == index) {
            self.turn_to(None);
        } else if !self.seen.contains_key(&index) {
            return None;
        }
        let (task, mut hired) = (&self.tasks[index], self.hired.take()?);
        if task.case.is_built_in() {
            self.is_reusable &= !attempt.outcome().is_failure();
        } else if self.tasks.len() == 1 {
            artifacts::collect(self.place.host, &hired.artifacts, &mut attempt).await;
        }
        let ended = self.end(index, attempt, &hired.history);
        hired.history.push(ended.task.clone());
        self.hired = Some(hired);
        Some(ended)
    }

    /// The worker has died, or has to.
    async fn on_death(&mut self) -> Option<Ended> {
        let running = self.running.as_mut().map(|it| (it.index, std::mem::take(&mut it.expectation)));
        self.turn_to(None);
        let mut hired = self.hired.take()?;
        let history = std::mem::take(&mut hired.history);
        let mut remains = hired.end().await;
        let Some((index, expectation)) = running else {
            // With no case to blame, the rest go to a new worker, unless this one never got going.
            if history.is_empty() && !matches!(self.phase, Phase::Stopping(..)) {
                let said = String::from_utf8_lossy(&remains.output.end()).trim().to_owned();
                self.trouble =
                    Some(format!("the worker {} before it could start a case. {said}", remains.describe()));
            }
            return None;
        };
        let mut attempt = Attempt {
            expectation,
            ..Attempt::new(Outcome::Crashed, format!("the process {}", remains.describe()))
        };
        attempt.duration_ns = self.seen.get(&index).map_or(0, |seen| seen.took.as_nanos() as u64);
        remains.output.give_to(&mut attempt);
        Some(self.end(index, attempt, &history))
    }

    async fn on_alarm(&mut self) -> Option<Ended> {
        // While the agent stood still, so may have the case, and its end could not be seen.
        let frozen = self.place.host.pulse.frozen();
        let lost = frozen.saturating_sub(std::mem::replace(&mut self.frozen, frozen));
        if !lost.is_zero() {
            self.phase = match self.phase {
                Phase::Stopping(index, _) => Phase::Stopping(index, Instant::now() + lost),
                Phase::Until(_) | Phase::Overtime(_) => Phase::Until(Instant::now() + lost),
            };
            return None;
        }
        let worker = self.hired.as_mut()?.worker();
        let (Some(running), Phase::Until(_) | Phase::Overtime(_)) = (&self.running, &self.phase) else {
            worker.kill();
            return self.on_death().await;
        };
        let task = &self.tasks[running.index];
        let deserves_overtime =
            matches!(self.phase, Phase::Until(_)) && !task.known_failure && task.run.may_confirm();
        if let Some(pass) = self.place.pass.filter(|pass| deserves_overtime && pass.has_had_neighbours()) {
            let limit = task.case.timeout();
            self.seen.entry(running.index).or_default().overtime = true;
            let waiting = self.place.host.uplink.waiting(task.lease);
            let alone = async move {
                let since = pass.clear_device().await;
                drop(waiting);
                tokio::time::sleep_until((since + limit).into()).await
            };
            self.phase = Phase::Overtime(alone.boxed());
            return None;
        }
        self.phase = Phase::Stopping(running.index, Instant::now() + 2 * KILL_TIME);
        self.client.iter_mut().for_each(Client::doom);
        match task.case.is_built_in() {
            true => worker.kill(),
            false => worker.send(Request::Stop(Stop {})).await,
        }
        None
    }

    /// Closes the books on the running case, and opens them on the next.
    fn turn_to(&mut self, next: Option<Running>) {
        let task = next.as_ref().map(|next| &self.tasks[next.index]);
        let neighbours = self.place.pass.map(|pass| pass.turn_to(task.cloned())).unwrap_or_default();
        if !matches!(self.phase, Phase::Stopping(..)) {
            self.phase = Phase::Until(Instant::now() + task.map_or(WORKER_TIME, |task| task.case.timeout()));
            self.frozen = self.place.host.pulse.frozen();
        }
        task.into_iter().for_each(|task| self.place.host.uplink.note_progress(task.lease));
        if let Some(Running { index, since, is_shown, .. }) = std::mem::replace(&mut self.running, next) {
            let seen = self.seen.entry(index).or_default();
            (seen.took, seen.neighbours) = (since.elapsed(), neighbours);
            if is_shown {
                self.place.host.uplink.show_live(self.tasks[index].lease, self.tasks[index].position, None);
            }
        }
    }

    fn show(&mut self, tail: Vec<u8>) {
        if let Some(running) = &mut self.running {
            let task = &self.tasks[running.index];
            self.place.host.uplink.show_live(task.lease, task.position, Some((running.since, tail)));
            running.is_shown = true;
        }
    }

    /// Adds to the worker's account what only the agent knows.
    fn end(&mut self, index: usize, mut attempt: Attempt, before: &[Arc<Task>]) -> Ended {
        let (task, Seen { took, mut neighbours, overtime }) =
            (self.tasks[index].clone(), self.seen.remove(&index).unwrap_or_default());
        self.states[index] = State::Ended;
        let limit = || text::seconds(task.case.timeout().as_secs_f64());
        if matches!(self.phase, Phase::Stopping(stopped, _) if stopped == index) {
            attempt.conclude(Outcome::TimedOut, format!("it was still running at its limit of {}", limit()));
            attempt.expectation.clear();
            if overtime && neighbours.hung {
                attempt.voided = "another case on its device was past its limit too".into();
            } else if overtime {
                attempt.message += ", and after as long again with the device to itself";
                neighbours = Neighbours::default();
            }
        } else if overtime && !attempt.outcome().is_failure() {
            attempt.conclude(
                Outcome::TimedOut,
                format!("it took {}, past its limit of {}", text::seconds(took.as_secs_f64()), limit()),
            );
            attempt.voided = "it shared its device, and ended once that was being cleared".into();
        }
        task.hold_to_run(&mut attempt, &self.place.host.devices.all[self.place.devices[0]]);
        (attempt.own_process, attempt.predecessors, attempt.neighbours) =
            (self.is_lone, before.len() as u32, neighbours.count);
        self.place.host.health[self.place.devices[0]].remember(&task.case.name, attempt.outcome());
        if !attempt.outcome().is_failure() {
            attempt.reproduce.clear();
            return Ended { task, attempt, company: Company::default(), runs_again: false };
        }
        if task.case.is_built_in() {
            attempt.reproduce = self.built_in_command(&task, if self.is_replay { before } else { &[] });
        }
        let company = Company { before: before.to_vec(), beside: neighbours.latest, ..Company::default() };
        Ended { task, attempt, company, runs_again: false }
    }

    fn built_in_command(&self, task: &Task, before: &[Arc<Task>]) -> String {
        let device = &self.place.host.devices.all[self.place.devices[0]];
        let names = before
            .iter()
            .map(|task| &**task)
            .chain([task])
            .map(|task| format!(" --filter {}", task.case.name));
        let simulated = if device.backend() == Backend::Sim { " --on backend=sim" } else { "" };
        format!(
            "hipfarm run --suite {}{}{simulated} --on device={}",
            task.run.suite,
            names.collect::<String>(),
            device.uuid
        )
    }
}

impl Drop for Execution<'_> {
    fn drop(&mut self) {
        self.turn_to(None);
    }
}
