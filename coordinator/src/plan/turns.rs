//! Whose turn it is, among the runs that have work waiting, and so when each should end. It decides
//! without I/O or a clock.

use std::cmp::Reverse;

use hipfarm_proto::Selector;
use hipfarm_proto::api::Priority;
use sqlx::types::Json;

#[derive(Clone, Debug, Default, sqlx::FromRow)]
pub struct Load {
    pub run: i64,
    pub project: String,
    pub share: i32,
    pub priority: i16,
    pub selector: Json<Selector>,
    /// That are out now.
    pub leases: i64,
    pub lanes: i32,
    /// Of one lane's time.
    pub left_ms: f64,
    /// It has had nothing for so long that it goes first.
    #[sqlx(skip)]
    pub is_starving: bool,
}

impl Load {
    fn is_idle(&self) -> bool {
        self.priority == Priority::Idle as i16
    }

    /// Simulated and real devices are two fleets.
    pub fn competes_with(&self, other: &Load) -> bool {
        self.selector.is_simulated() == other.selector.is_simulated()
    }
}

/// The index of the run to serve next, of those that are `waiting`: the project that has least for its
/// share, then the highest priority, then the run that has least, then the oldest.
pub fn next(loads: &[Load], waiting: impl Fn(&Load) -> bool) -> Option<usize> {
    let mut held = std::collections::HashMap::<_, i64>::new();
    let account = |load: &'_ Load| (load.project.clone(), load.selector.is_simulated());
    loads
        .iter()
        .filter(|load| !load.is_idle())
        .for_each(|load| *held.entry(account(load)).or_default() += load.leases);
    let rank = |(_, load): &(usize, &Load)| {
        let used = held.get(&account(load)).map_or(0, |leases| (leases << 20) / i64::from(load.share));
        (load.is_idle(), !load.is_starving, used, Reverse(load.priority), load.leases, load.run)
    };
    loads.iter().enumerate().filter(|(_, load)| waiting(load)).min_by_key(rank).map(|(index, _)| index)
}

/// The run's own work, all that outranks it, and as much of its equals' as they will get meanwhile.
pub fn seconds_left(loads: &[Load], of: &Load) -> Option<f64> {
    let meanwhile = |other: &Load| match other.priority.cmp(&of.priority) {
        _ if other.is_idle() != of.is_idle() => {
            if of.is_idle() {
                other.left_ms
            } else {
                0.0
            }
        }
        _ if other.project != of.project => {
            other.left_ms.min(of.left_ms * f64::from(other.share) / f64::from(of.share))
        }
        std::cmp::Ordering::Greater => other.left_ms,
        std::cmp::Ordering::Equal => other.left_ms.min(of.left_ms),
        std::cmp::Ordering::Less => 0.0,
    };
    let work_ms: f64 = loads.iter().filter(|other| other.competes_with(of)).map(meanwhile).sum();
    (of.lanes > 0).then(|| work_ms / 1e3 / f64::from(of.lanes))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(13), cases: 300, ..Default::default() })]

        #[test]
        fn projects_get_their_shares_and_within_them_the_highest_priority_gets_all(
            runs in prop::collection::vec((0..3_usize, 0..4_i16), 1..8),
            shares in prop::array::uniform3(1..5),
        ) {
            let load = |(run, &(project, priority)): (i64, &(usize, i16))| {
                Load { run, project: project.to_string(), share: shares[project], priority, ..Load::default() }
            };
            let mut loads: Vec<Load> = (0..).zip(&runs).map(load).collect();
            for _ in 0..120 {
                let served = next(&loads, |_| true).unwrap();
                loads[served].leases += 1;
            }
            let per_share = |of: &Load| loads.iter().filter(|it| it.project == of.project).map(|it| it.leases).sum::<i64>() / i64::from(of.share);
            for (a, b) in loads.iter().flat_map(|a| loads.iter().map(move |b| (a, b))) {
                prop_assert!(a.is_idle() || b.is_idle() || (per_share(a) - per_share(b)).abs() <= 1);
                let is_outranked = (a.project == b.project && a.priority < b.priority) || (a.is_idle() && !b.is_idle());
                prop_assert!(!is_outranked || a.leases == 0);
            }
            if let Some(last) = loads.iter().rposition(|load| !load.is_idle()) {
                loads[last].is_starving = true;
                prop_assert_eq!(next(&loads, |_| true), Some(last));
            }
        }
    }
}
