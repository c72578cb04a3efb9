//! Judges a run's attempts, once for good or provisionally while it is going.

use std::collections::HashMap;

use futures::TryStreamExt;
use hipfarm_proto::{Conclusion, Counts, Isolation, Verdict, text};
use sqlx::PgConnection;

use crate::plan::lesson::Observation;
use crate::store::attempts::Evidence;
use crate::store::runs::RunRow;
use crate::{Coordinator, Result, store};

/// Hands each result that has attempts to `visit`, with its position and verdict.
async fn judge(
    db: &mut PgConnection,
    run: &RunRow,
    mut visit: impl FnMut(usize, Verdict, &[Evidence]) + Send,
) -> Result<()> {
    let mut rows = store::attempts::evidence(db, run);
    let (mut attempts, mut trials) = (Vec::<Evidence>::new(), Vec::new());
    loop {
        let next = rows.try_next().await?;
        if let Some(first) =
            attempts.first().filter(|first| next.as_ref().is_none_or(|it| it.position != first.position))
        {
            visit(first.position as usize, Verdict::of(&trials), &attempts);
            attempts.clear();
            trials.clear();
        }
        let Some(next) = next else { return Ok(()) };
        trials.push(next.observation().trial);
        attempts.push(next);
    }
}

/// The verdict at each position of a run that is going. None where the case has not finished.
pub async fn provisional(db: &mut PgConnection, run: &RunRow) -> Result<Vec<Option<Verdict>>> {
    let mut verdicts = vec![None; run.planned as usize];
    let note = |position: usize, verdict, attempts: &[Evidence]| {
        // The run may have been planned since its row was read.
        if let Some(slot) = verdicts.get_mut(position) {
            *slot = attempts.iter().any(|attempt| attempt.settles).then_some(verdict);
        }
    };
    judge(db, run, note).await?;
    Ok(verdicts)
}

/// Why a run that ended by itself gave no answer.
pub fn reason_for(counts: &Counts, built_in: bool) -> Option<String> {
    (counts.conclusion(built_in) == Conclusion::Incomplete).then(|| match counts.of(Verdict::NotRun) {
        0 if counts.total() == 0 => "there are no results".into(),
        0 => format!("nothing passed ({counts}); read the reasons, then select other cases or devices"),
        unrun => format!("{} could not be run", text::plural(unrun, "case")),
    })
}

impl Coordinator {
    /// Writes the verdicts of a run that the caller has locked. `cut_short` says why it did not end by itself.
    pub(crate) async fn seal(
        &self,
        db: &mut PgConnection,
        run: &RunRow,
        cut_short: Option<String>,
    ) -> Result<()> {
        let (cases, ids) = match run.case_list_id {
            Some(list) => (self.case_lists.cases(db, list).await?, self.case_lists.ids(db, list).await?),
            None => Default::default(),
        };
        let occasion = run.occasion(store::suites::plans(db, run.suite_id).await?);
        let known = store::lessons::load(db, &ids, run.is_simulated()).await?;
        let mut learnt = HashMap::new();
        let mut verdicts = vec![Verdict::NotRun; run.planned as usize];
        let mut variants = vec![0; run.planned as usize];
        let note = |position: usize, verdict, attempts: &[Evidence]| {
            verdicts[position] = verdict;
            variants[position] = attempts.last().map_or(0, |attempt| attempt.variant_id);
            let mut teach = |position: usize, change: &dyn Fn(&mut _)| {
                let id = ids[position % ids.len()];
                change(learnt.entry(id).or_insert_with(|| known.get(&id).cloned().unwrap_or_default()));
            };
            let seen: Vec<Observation> = attempts.iter().map(Evidence::observation).collect();
            let shares = cases[position % cases.len()].isolation() == Isolation::Shared;
            teach(position, &|lesson: &mut crate::plan::lesson::Lesson| {
                lesson.learn(occasion, shares, verdict, &seen)
            });
            if let Some(spoiler) =
                attempts.iter().find_map(|it| it.spoiler).filter(|_| verdict == Verdict::OrderDependent)
            {
                teach(spoiler as usize, &|lesson| lesson.keep_apart(occasion, Isolation::Fresh));
            }
        };
        judge(db, run, note).await?;
        learnt.retain(|id, lesson| known.get(id) != Some(lesson));
        store::lessons::save(db, learnt, run.is_simulated()).await?;

        let counts: Counts = verdicts.iter().copied().collect();
        // A cancel or a deadline that came after the last result changes nothing.
        let cut_short = cut_short.filter(|_| counts.total() == 0 || counts.of(Verdict::NotRun) > 0);
        let reason = cut_short.or_else(|| reason_for(&counts, run.is_built_in()));
        store::runs::seal(db, run, &verdicts, &variants, reason).await?;
        self.metrics.sealed_runs.inc();
        Ok(())
    }
}
