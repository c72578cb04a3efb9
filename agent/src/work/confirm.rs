//! Finds out whether a case that failed in company is at fault itself.
//!
//! It runs alone. If it passes there, its company is replayed and narrowed down, and then both
//! experiments are repeated until one contradicts itself or a flake is too unlikely.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{Either, join_all, select};
use hipfarm_proto::{ALONE_RUNS, Attempt, Outcome, Purpose, REPLAYS};

use super::execution::{Company, Ended, Execution, Place};
use super::lease::Reporter;
use super::run::Task;

/// Lets replayed neighbours get going before the case does.
const HEAD_START: Duration = Duration::from_millis(100);

/// The place must be the case's alone. The failed attempt has been reported, and this settles the case.
pub async fn confirm(place: Place<'_>, reporter: &Reporter<'_>, failure: Ended) {
    let Ended { task, attempt: planned, company } = failure;
    let lab = Lab { place, task: &task };
    let report = |attempt: Attempt, settles| reporter.attempt(&task, attempt, settles, None);

    let alone = lab.run(Purpose::Alone, &Company::default()).await;
    let is_answer = alone.outcome() != Outcome::Passed && alone.outcome() != Outcome::Skipped
        || !planned.voided.is_empty();
    let suspects = suspects(company);
    let settles = is_answer || suspects.is_empty();
    report(alone, settles).await;
    if settles {
        return;
    }

    let mut blamed = None;
    for (nth, suspect) in suspects.iter().enumerate() {
        let searched = lab.run(Purpose::Search, suspect).await;
        let fails = searched.outcome().is_failure();
        report(searched, !fails && nth + 1 == suspects.len()).await;
        if fails {
            blamed = Some(suspect.clone());
            break;
        }
    }
    let Some(mut blamed) = blamed else { return };
    'narrowing: while blamed.before.len() > 1 {
        let (older, newer) = blamed.before.split_at(blamed.before.len() / 2);
        for before in [newer.to_vec(), older.to_vec()] {
            let narrower = Company { before, beside: blamed.beside.clone() };
            let searched = lab.run(Purpose::Search, &narrower).await;
            let fails = searched.outcome().is_failure();
            report(searched, false).await;
            if fails {
                blamed = narrower;
                continue 'narrowing;
            }
        }
        break;
    }

    let spoiler = match (&blamed.before[..], &blamed.beside[..]) {
        ([spoiler], []) => Some(spoiler.position),
        _ => None,
    };
    // In turns, so that a device or a clock that changes meanwhile can't pass for company.
    let trials = REPLAYS + ALONE_RUNS - 1;
    for nth in 0..trials {
        let is_replay = nth % 2 == 0 && nth / 2 < REPLAYS;
        let attempt = match is_replay {
            true => lab.run(Purpose::Replay, &blamed).await,
            false => lab.run(Purpose::Alone, &Company::default()).await,
        };
        let settles = attempt.outcome().is_failure() != is_replay || nth + 1 == trials;
        reporter.attempt(&task, attempt, settles, spoiler.filter(|_| settles)).await;
        if settles {
            return;
        }
    }
}

/// The companies to try, the likelier first. Cases of a chain have effects, and are never replayed.
fn suspects(Company { before, mut beside }: Company) -> Vec<Company> {
    beside.retain(|neighbour| neighbour.case.chain.is_none());
    let in_process = (!before.is_empty()).then(|| Company { before: before.clone(), beside: Vec::new() });
    in_process.into_iter().chain((!beside.is_empty()).then_some(Company { before, beside })).collect()
}

fn describe(company: &Company) -> String {
    let part = |word, tasks: &[Arc<Task>]| match tasks {
        [] => None,
        [only] => Some(format!("{word} {}", only.case.name)),
        [.., last] => Some(format!("{word} {} and {} more", last.case.name, tasks.len() - 1)),
    };
    [part("after", &company.before), part("beside", &company.beside)]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(", ")
}

struct Lab<'a> {
    place: Place<'a>,
    task: &'a Arc<Task>,
}

impl Lab<'_> {
    /// Runs the case in a new process, in this company.
    async fn run(&self, purpose: Purpose, company: &Company) -> Attempt {
        self.place.host.pool.vacate(self.place.devices).await;
        let tasks = [&company.before[..], std::slice::from_ref(self.task)].concat();
        let case = async {
            if !company.beside.is_empty() {
                tokio::time::sleep(HEAD_START).await;
            }
            let mut execution = Execution::start(self.place, &tasks, true).await;
            let mut attempt = Attempt::new(Outcome::NotRun, "its company ended the process first");
            while let Some(ended) = execution.next().await {
                if Arc::ptr_eq(&ended.task, self.task) {
                    attempt = ended.attempt;
                }
            }
            attempt
        };
        let neighbours = async {
            join_all(company.beside.iter().map(|neighbour| self.keep_running(neighbour))).await;
            std::future::pending::<std::convert::Infallible>().await
        };
        let attempt = match select(std::pin::pin!(case), std::pin::pin!(neighbours)).await {
            Either::Left((attempt, _)) => attempt,
            Either::Right((never, _)) => match never {},
        };
        Attempt {
            purpose: purpose.into(),
            neighbours: company.beside.len() as u32,
            company: describe(company),
            ..attempt
        }
    }

    async fn keep_running(&self, neighbour: &Arc<Task>) {
        loop {
            let mut execution = Execution::start(self.place, std::slice::from_ref(neighbour), true).await;
            while let Some(ended) = execution.next().await {
                if ended.attempt.outcome() == Outcome::NotRun {
                    return;
                }
            }
        }
    }
}
