//! Runs one case in a new process, alone or in a company of others whose own results are not kept.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::future::join_all;
use hipfarm_proto::wire::Relation;
use hipfarm_proto::{Attempt, Outcome};

use super::company::{Company, Sharing};
use super::execution::{Execution, Place};
use super::mps::Server;
use super::run::Task;

/// Lets replayed neighbours get going before the case does.
const HEAD_START: Duration = Duration::from_millis(100);

/// In the company that the case itself names, if it names any. For that it has its device to itself.
pub async fn as_asked(place: Place<'_>, task: &Arc<Task>) -> Attempt {
    let Some(replay) = &task.case.replay else {
        return attempt_of_last(place, std::slice::from_ref(task)).await;
    };
    let (place, others) = (Place { pass: None, ..place }, task.companions(replay.cases.clone()));
    match replay.relation() {
        Relation::SameProcess => {
            in_company(place, task, &Company { before: others, ..Company::default() }).await
        }
        Relation::Beside => in_company(place, task, &Company { beside: others, ..Company::default() }).await,
        Relation::Earlier => {
            for earlier in others.chunks(1) {
                attempt_of_last(place, earlier).await;
            }
            let company = Company { before: others, ..Company::default() }.describe();
            Attempt { company, ..attempt_of_last(place, std::slice::from_ref(task)).await }
        }
    }
}

pub async fn in_company(place: Place<'_>, task: &Arc<Task>, company: &Company) -> Attempt {
    let (tasks, is_over) =
        ([&company.before[..], std::slice::from_ref(task)].concat(), AtomicBool::new(false));
    if place.pass.is_none() {
        place.host.vacate(place.devices).await;
    }
    let (host, device) = (place.host, place.devices[0]);
    let server = if company.device == Sharing::Mps { host.mps_server(device).await } else { None };
    let (place, mut hog) = (Place { mps: server.as_deref(), ..place }, None);
    if company.device == Sharing::Busy {
        hog = host.pool.spawn(&host.devices, None, &[device], true).await.ok();
    }
    let mut occupy = async || match &mut hog {
        Some(hog) => hog.worker().occupy(&host.devices.all[device]).await,
        None => false,
    };
    let is_busy = occupy().await;
    let keep_busy = async {
        let mut can_go_on = is_busy;
        while can_go_on && !is_over.load(Ordering::Relaxed) {
            can_go_on = occupy().await;
        }
    };
    let case = async {
        if !company.beside.is_empty() {
            tokio::time::sleep(HEAD_START).await;
        }
        let attempt = attempt_of_last(place, &tasks).await;
        is_over.store(true, Ordering::Relaxed);
        attempt
    };
    // A neighbour is left to finish, since half a case may leave what spoils the next trial.
    let keep_running = async |neighbour: &Arc<Task>| {
        while !is_over.load(Ordering::Relaxed) && place.mps.is_none_or(Server::is_sound) {
            if attempt_of_last(place, std::slice::from_ref(neighbour)).await.outcome() == Outcome::NotRun {
                break;
            }
        }
    };
    let (mut attempt, ..) = tokio::join!(case, join_all(company.beside.iter().map(keep_running)), keep_busy);
    attempt.neighbours += company.beside.len() as u32 + u32::from(is_busy);
    Attempt { company: company.describe(), ..attempt }
}

async fn attempt_of_last(place: Place<'_>, tasks: &[Arc<Task>]) -> Attempt {
    let mut execution = Execution::start(place, tasks, true).await;
    let mut attempt = Attempt::new(Outcome::NotRun, "its process ended before it began");
    while let Some(ended) = execution.next().await {
        if tasks.last().is_some_and(|last| Arc::ptr_eq(last, &ended.task)) {
            attempt = ended.attempt;
        }
    }
    attempt
}
