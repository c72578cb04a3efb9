//! What a sealed run teaches about a case, and what the next plan makes of it.

use hipfarm_proto::{Isolation, Purpose, Trial, Verdict};
use serde::{Deserialize, Serialize};

/// Runs for which a case is kept apart, before it is tried in company again.
const RUNS_APART: i64 = 20;
/// A duration is rewritten only when it is off by a quarter and by this much.
const NOTICEABLE_NS: u64 = 2_000_000;

/// Times are counted in plans of the case's suite.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lesson {
    /// In a process of its own, start-up included.
    pub fresh_ns: Option<u64>,
    /// In a process that was already warm.
    pub shared_ns: Option<u64>,
    /// When it was last seen to end well in a process of its own. Until it has, it gets one.
    pub proven_fresh: Option<i64>,
    /// The isolation that it turned out to need, and until when.
    pub apart: Option<(Isolation, i64)>,
    /// The short digest of the bundle with which it failed alone, if it failed last time.
    pub failed_alone: Option<i64>,
}

/// What learning needs to know of an attempt.
#[derive(Clone, Copy, Debug)]
pub struct Observation {
    pub trial: Trial,
    pub duration_ns: u64,
    pub own_process: bool,
    pub predecessors: u32,
    pub neighbours: u32,
    /// It left files or processes behind, which in a shared process could be anyone's.
    pub untidy: bool,
}

/// The run that is being learnt from, or planned.
#[derive(Clone, Copy, Debug)]
pub struct Occasion {
    pub plan: i64,
    /// The bundle's short digest. None for a built-in suite, where a case that can't share is a
    /// finding to report each time, not something to plan around.
    pub bundle: Option<i64>,
}

fn update(known: &mut Option<u64>, seen: u64) {
    if known.is_none_or(|known| known.abs_diff(seen) > NOTICEABLE_NS.max(known / 4)) {
        *known = Some(seen);
    }
}

impl Lesson {
    /// `shares` says whether the suite lets the case share a process.
    pub fn learn(&mut self, occasion: Occasion, shares: bool, verdict: Verdict, attempts: &[Observation]) {
        let counted = || attempts.iter().filter(|seen| seen.trial.counts());
        for seen in counted().filter(|seen| seen.trial.purpose != Purpose::Replay) {
            match (seen.own_process, seen.predecessors) {
                (true, _) => update(&mut self.fresh_ns, seen.duration_ns),
                // The first case of a process pays for its start, so it gives only an upper bound.
                (false, 0)
                    if self.shared_ns.or(self.fresh_ns).is_some_and(|known| known < seen.duration_ns) => {}
                (false, _) => update(&mut self.shared_ns, seen.duration_ns),
            }
        }
        if occasion.bundle.is_none() || verdict == Verdict::NotRun {
            return;
        }
        let failures = || counted().filter(|seen| seen.trial.outcome.is_failure());
        if counted().any(|seen| seen.own_process && (seen.trial.outcome.is_failure() || seen.untidy)) {
            self.proven_fresh = None;
        } else if (shares || self.proven_fresh.is_none()) && counted().any(|seen| seen.own_process) {
            self.proven_fresh = Some(occasion.plan);
        }
        if failures().count() < counted().count() {
            self.failed_alone = None;
        } else if failures().any(|seen| seen.own_process && seen.neighbours == 0) {
            self.failed_alone = occasion.bundle;
        }

        // The last failure had the least company, since replays narrow it down.
        let blamed =
            failures().next_back().filter(|_| matches!(verdict, Verdict::OrderDependent | Verdict::Flaky));
        let crowded = attempts.iter().any(|seen| seen.trial.voided && seen.neighbours > 0);
        if (crowded && self.failed_alone.is_none()) || blamed.is_some_and(|seen| seen.neighbours > 0) {
            self.keep_apart(occasion, Isolation::Exclusive);
        } else if blamed.is_some() {
            self.keep_apart(occasion, Isolation::Fresh);
        }
    }

    pub fn keep_apart(&mut self, occasion: Occasion, isolation: Isolation) {
        if occasion.bundle.is_some() {
            self.apart = Some((isolation.max(self.needs(occasion)), occasion.plan + RUNS_APART));
        }
    }

    /// The isolation that the case has been seen to need lately.
    pub fn needs(&self, occasion: Occasion) -> Isolation {
        self.apart
            .filter(|(_, until)| occasion.plan <= *until)
            .map_or(Isolation::Shared, |(isolation, _)| isolation)
    }
}
