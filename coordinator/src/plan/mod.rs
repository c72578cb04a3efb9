//! Freezes a run's cases and queues their batches.

pub mod batches;
mod choice;
pub mod handling;
#[cfg(test)]
mod histories;
pub mod lesson;
pub mod listing;
pub mod loss;
pub mod turns;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use hipfarm_proto::{Attempt, Case, Outcome, Selector, limits, text};
use sqlx::PgConnection;

use self::batches::{Batch, Capacity};
use self::lesson::Lesson;
use crate::fleet::{Fleet, Member};
use crate::store::attempts::NewAttempt;
use crate::store::case_lists::Frozen;
use crate::store::queue::NewQueue;
use crate::store::runs::RunRow;
use crate::{Coordinator, Result, store, working_through};

/// Each executable may take minutes to list, and there may be many.
const LISTING_TIME: Duration = Duration::from_secs(3600);
/// Lease periods that a lease gets on top of its longest case, as for starting a worker.
const SLACK_PERIODS: u32 = 10;

impl Coordinator {
    /// How long a lease of these cases may go without starting one.
    pub(crate) fn patience_for(&self, cases: &[Case]) -> Duration {
        cases.iter().map(Case::timeout).max().unwrap_or(LISTING_TIME) + SLACK_PERIODS * self.lease_period
    }

    pub(crate) async fn plan_or_list(&self, db: &mut PgConnection, run: RunRow) -> Result<()> {
        match run.is_built_in().then(|| (self.built_in.catalogue)(&run.suite)) {
            Some(cases) => self.plan(db, run, cases).await,
            None => self.queue_listing(db, &run).await,
        }
    }

    /// Plans a run that the caller has locked, or seals it if there is nothing to wait for.
    pub(crate) async fn plan(&self, db: &mut PgConnection, mut run: RunRow, listed: Vec<Case>) -> Result<()> {
        let (request, available) = (run.request.0.clone(), listed.len());
        let cases = self.choose(db, &run, listed).await?;
        if cases.is_empty() {
            let advice = "see `hipfarm cases` for their names, and change --filter, --exclude or --tag";
            let reason =
                format!("nothing is selected of the suite's {}; {advice}", text::plural(available, "case"));
            return self.seal(db, &run, Some(reason)).await;
        }
        let fleet = self.fleet(&mut *db).await?;
        let mut targets = fleet.targets(&request.on, request.each);
        let unmatched = targets.is_empty();
        if unmatched {
            targets.insert("", Vec::new());
        }
        if cases.len() * targets.len() > limits::RESULTS_PER_RUN {
            let (results, most) = (cases.len() * targets.len(), limits::RESULTS_PER_RUN);
            return self
                .seal(
                    db,
                    &run,
                    Some(format!("the run would have {results} results, and the limit is {most}")),
                )
                .await;
        }

        let plan = store::suites::count_plan(db, run.suite_id, !run.is_aside()).await?;
        let cases = Arc::new(cases);
        let Frozen { list, ids } = self.case_lists.freeze(db, run.suite_id, &cases).await?;
        let lanes =
            targets.values().flatten().filter(|it| it.takes_work).map(|it| it.device.lanes as usize).sum();
        let names = targets.keys().filter(|name| !name.is_empty()).map(|name| name.to_string()).collect();
        store::runs::set_plan(db, &mut run, list, names, cases.len() * targets.len(), lanes).await?;
        let mismatch = (unmatched && !request.wait_for_device).then(|| fleet.explain_mismatch(&request.on));
        if mismatch.is_none() {
            let lessons = store::lessons::load(db, &run, &ids).await?;
            let (queues, unrunnable) = self.share_out(&run, plan, &cases, lessons, &fleet, &targets);
            store::attempts::insert(db, unrunnable).await?;
            if !queues.is_empty() {
                return store::queue::add(db, run.id(), &queues).await;
            }
        }
        // Sealing needs the ids, and no other transaction can see the list yet to give it them.
        store::case_lists::index(db, run.suite_id, list, &cases).await?;
        self.seal(db, &run, mismatch).await
    }

    /// The queues for the targets, and the attempts of the cases that no device of theirs can run.
    fn share_out(
        &self,
        run: &RunRow,
        plan: i64,
        cases: &[Case],
        mut lessons: Vec<Lesson>,
        fleet: &Fleet,
        targets: &BTreeMap<&str, Vec<&Member>>,
    ) -> (Vec<NewQueue>, Vec<NewAttempt>) {
        let request = &run.request;
        if let Some(times) = request.repeat {
            let repeated = |lesson: &Lesson| Lesson {
                fresh_ns: Some(
                    lesson.fresh_ns.unwrap_or(batches::UNKNOWN_FRESH_NS).min(1 << 36) * u64::from(times),
                ),
                ..Lesson::default()
            };
            lessons = lessons.iter().map(repeated).collect();
        }
        let (mut cuts, patience) = (HashMap::new(), self.patience_for(cases));
        let (mut queues, mut unrunnable) = (Vec::new(), Vec::new());
        for (index, (name, members)) in targets.iter().enumerate() {
            let lanes = members.iter().map(|member| member.device.lanes as usize).sum::<usize>();
            let capacity = Capacity {
                devices: members.len().max(1),
                lanes: lanes.max(1),
                fleet: fleet.all().len(),
                is_simulated: run.is_simulated(),
            };
            let cut = || batches::cut(cases, &lessons, run.occasion(plan), capacity);
            let batches: &Vec<Batch> = cuts
                .entry((capacity.devices, capacity.lanes))
                .or_insert_with(|| working_through(cases.len(), cut));
            let most_peers = members.iter().map(|member| fleet.peers_of(member)).max().unwrap_or(u32::MAX);
            let first_position = (index * cases.len()) as u32;
            let selector =
                request.each.map_or(request.on.clone(), |each| request.on.narrowed(&each.to_string(), name));
            let mut by_peers = HashMap::<u32, Vec<Batch>>::new();
            for batch in batches {
                by_peers.entry(batch.terms.peers).or_default().push(batch.clone());
            }
            for (peers, batches) in by_peers {
                let hopeless = self.hopeless(fleet, run, &selector, peers);
                if peers <= most_peers && hopeless.is_none() {
                    let batches = batches.iter().map(|batch| batch.at(first_position)).collect();
                    queues.push(NewQueue {
                        selector: selector.clone(),
                        peers,
                        patience,
                        probes: None,
                        batches,
                    });
                    continue;
                }
                for case in batches.into_iter().flat_map(|batch| batch.cases) {
                    let attempt = match hopeless.as_ref().filter(|_| peers <= most_peers) {
                        Some(why) => Attempt::new(Outcome::NotRun, why),
                        None => lacking_peers(&cases[case as usize], peers, most_peers),
                    };
                    unrunnable.push(NewAttempt::without_device(run, first_position + case, 0, attempt));
                }
            }
        }
        (queues, unrunnable)
    }

    /// Why work would wait for ever, on a farm that no further agent will join.
    fn hopeless(&self, fleet: &Fleet, run: &RunRow, selector: &Selector, peers: u32) -> Option<String> {
        self.only_for.as_ref().and_then(|_| fleet.explain_wait(selector, peers, run.catalogue()))
    }
}

fn lacking_peers(case: &Case, needed: u32, most: u32) -> Attempt {
    let outcome = if case.skip_without_peers { Outcome::Skipped } else { Outcome::NotRun };
    let reason = format!(
        "it needs {} devices of one kind on a host, and no matching host has more than {}",
        needed + 1,
        most + 1
    );
    Attempt::new(outcome, reason)
}
