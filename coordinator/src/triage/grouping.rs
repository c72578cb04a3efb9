//! Puts a run's failures into groups, in the transaction that seals it.

use std::collections::{BTreeMap, HashMap};

use hipfarm_proto::api::RunRequest;
use hipfarm_proto::suite::{DRILLS_SUITE, FAULTS_SUITE};
use hipfarm_proto::{Digest, Outcome, Verdict, limits, text};
use sqlx::PgConnection;

use super::signature::Signature;
use crate::gate::Outcomes;
use crate::store::failures::{self, Exposure, NewFailure};
use crate::store::runs::{RunRow, Source};
use crate::{Coordinator, Result, store};

/// Failures whose messages are held at once.
const CHUNK: usize = 2000;
/// The largest of a run's new groups. Others wait until someone asks.
const DIAGNOSES_PER_RUN: usize = 20;
/// A failure that came every time serves a diagnosis better than a quicker one that did not.
const FLAKY_COST: i64 = 1 << 52;

impl RunRow {
    /// Stands for the runs that are like it, of which a later one can show that a failure has gone. It is
    /// negative for a sweep's.
    pub(crate) fn lineage(&self) -> i64 {
        let RunRequest { env, on, filter, exclude, tags, .. } = &*self.request;
        let parts = (self.build.as_ref().and_then(|it| it.branch.as_ref()), env, on, filter, exclude, tags);
        let digest = Digest::of(&serde_json::to_vec(&parts).unwrap_or_default()).short();
        if self.sweep.is_some() { digest | i64::MIN } else { digest & i64::MAX }
    }
}

/// Finds or makes the group of each failure.
struct Sorter<'a> {
    run: &'a RunRow,
    /// By the signature's key.
    made: HashMap<i64, i64>,
}

impl Sorter<'_> {
    /// A vague failure joins an earlier group only if its case has been in that group.
    async fn sort(
        &mut self,
        db: &mut PgConnection,
        failures: &[(i32, Outcome, Signature)],
    ) -> Result<Vec<i64>> {
        let identity =
            |(case, _, signature): &(i32, _, Signature)| (signature.key, signature.is_vague.then_some(*case));
        let known = failures::groups_of(db, self.run, failures.iter().map(identity).collect()).await?;
        let mut groups = Vec::new();
        for failure @ (_, outcome, signature) in failures {
            groups.push(match known.get(&identity(failure)).or(self.made.get(&signature.key)) {
                Some(group) => *group,
                None => self.make(db, *outcome, signature).await?,
            });
        }
        Ok(groups)
    }

    async fn make(&mut self, db: &mut PgConnection, outcome: Outcome, signature: &Signature) -> Result<i64> {
        let rest =
            Signature { key: 0, shown: "further failures, each with its own message".into(), is_vague: true };
        let signature = if self.made.len() < limits::NEW_GROUPS_PER_RUN { signature } else { &rest };
        if let Some(group) = self.made.get(&signature.key) {
            return Ok(*group);
        }
        let group = failures::add_group(db, self.run, outcome, signature).await?;
        Ok(*self.made.entry(signature.key).or_insert(group))
    }
}

impl Coordinator {
    /// `devices` has the one that last ran each position, or 0.
    pub(crate) async fn group_failures(
        &self,
        db: &mut PgConnection,
        outcomes: &Outcomes<'_>,
        devices: &[i32],
    ) -> Result<()> {
        let Outcomes { run, ids, verdicts, variants } = outcomes;
        // A case that a device could not start is trouble too. One that no device got is not.
        let is_red = |&at: &usize| {
            verdicts[at].fails_run(true) || (verdicts[at] == Verdict::NotRun && devices[at] != 0)
        };
        let red: Vec<i32> = (0..verdicts.len()).filter(is_red).map(|position| position as i32).collect();
        if run.is_aside()
            || (red.is_empty()
                && !(verdicts.contains(&Verdict::Passed) && failures::has_groups(db, run).await?))
        {
            return Ok(());
        }
        failures::lock(db, run.suite_id).await?;
        store::plan_afresh(db).await?;
        let case_at = |position: i32| ids[position as usize % ids.len()];
        let (mut sorter, mut exposures) =
            (Sorter { run, made: HashMap::new() }, BTreeMap::<(i64, i32), Exposure>::new());
        for positions in red.chunks(CHUNK) {
            let told = failures::telling_attempts(db, run, positions).await?;
            let cases =
                store::cases::by_ids(db, &Vec::from_iter(positions.iter().copied().map(case_at))).await?;
            let signed = told.iter().map(|it| {
                let case = &cases[&case_at(it.position)];
                (case.id, it.outcome, Signature::of(it.outcome, &case.name, &it.message))
            });
            let (groups, mut rows) = (sorter.sort(db, &Vec::from_iter(signed)).await?, Vec::new());
            for (mut attempt, group) in told.into_iter().zip(groups) {
                let exposure = exposures.entry((group, attempt.device_id.unwrap_or(0))).or_default();
                *exposure = Exposure {
                    variant: attempt.variant_id,
                    failures: exposure.failures + 1,
                    results: exposure.results + 1,
                };
                text::bound(&mut attempt.message, limits::KIB);
                rows.push(NewFailure {
                    group,
                    case: case_at(attempt.position),
                    position: attempt.position,
                    device: attempt.device_id.filter(|_| !attempt.does_harm),
                    cost: attempt.duration_ns
                        + FLAKY_COST * i64::from(verdicts[attempt.position as usize] == Verdict::Flaky),
                    message: attempt.message,
                });
            }
            failures::insert(db, run, &rows).await?;
        }

        let members =
            failures::members(db, run, &Vec::from_iter(exposures.keys().map(|(group, _)| *group))).await?;
        for position in (0..verdicts.len())
            .filter(|&at| matches!(verdicts[at], Verdict::Passed | Verdict::UnexpectedPass))
        {
            for group in members.get(&case_at(position as i32)).into_iter().flatten() {
                let fresh = Exposure { variant: variants[position], ..Exposure::default() };
                exposures.entry((*group, devices[position])).or_insert(fresh).results += 1;
            }
        }
        let mut appeared = failures::roll_up(db, run, &Vec::from_iter(exposures)).await?;

        let fails_on_purpose = [FAULTS_SUITE, DRILLS_SUITE].contains(&run.suite.as_str());
        if run.source != Source::Import
            && !fails_on_purpose
            && !self.diagnosis_budget.is_zero()
            && self.only_for.is_none()
        {
            appeared.truncate(DIAGNOSES_PER_RUN);
            store::diagnoses::open(db, &appeared, run.id).await?;
        }
        Ok(())
    }
}
