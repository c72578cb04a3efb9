//! What a sealed run teaches about a case, and what the next plan makes of it.

use hipfarm_proto::{Isolation, Outcome, Purpose, Trial, Verdict};

/// A case is kept apart for this many runs, or up to twice as many, before it is tried in company
/// again. The spread keeps one run from having to try them all.
const RUNS_APART: i64 = 30;
/// A duration is rewritten only when it is off by a quarter and by this much.
const NOTICEABLE_NS: u64 = 2_000_000;
/// For this many runs after a failure, a case goes first.
const RUNS_URGENT: i64 = 10;

/// Times are counted in plans of the case's suite.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lesson {
    /// In a process of its own, start-up included.
    pub fresh_ns: Option<u64>,
    /// In a process that was already warm.
    pub shared_ns: Option<u64>,
    /// When it was last seen to end well in a process of its own. Until it has, it gets one.
    pub proven_fresh: Option<i64>,
    /// What it turned out to need, and until when.
    pub apart: Option<(Apart, i64)>,
    /// The short digest of the bundle with which it failed alone, if it failed last time.
    pub failed_alone: Option<i64>,
    /// When it last failed by its own fault.
    pub failed_at: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Apart {
    /// A process of its own. The cases after it start another, as they did when it failed.
    Fresh,
    Exclusive,
}

/// What learning needs to know of an attempt.
#[derive(Clone, Copy, Debug)]
pub struct Observation {
    pub trial: Trial,
    pub duration_ns: u64,
    pub own_process: bool,
    pub had_predecessors: bool,
    pub had_neighbours: bool,
    /// It left files or processes behind, which in a shared process could be anyone's.
    pub untidy: bool,
    pub measured: bool,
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
    /// `index` is the case's place in the run, and `shares` says whether the suite lets the case share a process.
    pub fn learn(
        &mut self,
        occasion: Occasion,
        index: usize,
        shares: bool,
        verdict: Verdict,
        attempts: &[Observation],
    ) {
        let counted = || attempts.iter().filter(|seen| seen.trial.counts());
        for seen in counted().filter(|seen| seen.trial.purpose != Purpose::Replay) {
            match (seen.own_process, seen.had_predecessors) {
                (true, _) => update(&mut self.fresh_ns, seen.duration_ns),
                // The first case of a process pays for its start, so it gives only an upper bound.
                (false, false)
                    if self.shared_ns.or(self.fresh_ns).is_some_and(|known| known < seen.duration_ns) => {}
                (false, _) => update(&mut self.shared_ns, seen.duration_ns),
            }
        }
        if verdict.fails_run(false) {
            self.failed_at = Some(occasion.plan);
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
        } else if failures().any(|seen| seen.own_process && !seen.had_neighbours) {
            self.failed_alone = occasion.bundle;
        }

        let passed_beside_others =
            counted().any(|seen| !seen.trial.outcome.is_failure() && seen.had_neighbours);
        let failed_beside_others = failures().next_back().is_some_and(|seen| seen.had_neighbours);
        let needed = match verdict {
            _ if attempts.iter().any(|seen| seen.measured) => Apart::Exclusive,
            _ if self.failed_alone.is_none()
                && attempts
                    .iter()
                    .any(|seen| seen.trial.voided && seen.trial.outcome == Outcome::TimedOut) =>
            {
                Apart::Exclusive
            }
            Verdict::OrderDependent if failed_beside_others && !passed_beside_others => Apart::Exclusive,
            Verdict::Flaky if failed_beside_others => Apart::Exclusive,
            Verdict::OrderDependent | Verdict::Flaky => Apart::Fresh,
            _ => return,
        };
        let until = occasion.plan + RUNS_APART + index as i64 % RUNS_APART;
        self.apart = Some((self.needs(occasion).map_or(needed, |known| known.max(needed)), until));
    }

    pub fn has_failed_lately(&self, occasion: Occasion) -> bool {
        self.failed_at.is_some_and(|plan| occasion.plan - plan <= RUNS_URGENT)
    }

    /// What the case has been seen to need lately.
    pub fn needs(&self, occasion: Occasion) -> Option<Apart> {
        self.apart.filter(|(_, until)| occasion.plan <= *until).map(|(apart, _)| apart)
    }

    pub fn isolation(&self, occasion: Occasion) -> Isolation {
        match self.needs(occasion) {
            None => Isolation::Shared,
            Some(Apart::Fresh) => Isolation::Fresh,
            Some(Apart::Exclusive) => Isolation::Exclusive,
        }
    }
}
