//! The planner and the loss rules together, over seeded histories of a model fleet.

use std::collections::{BTreeMap, VecDeque};

use hipfarm_proto::{Case, Isolation};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::batches::{Capacity, cut};
use super::handling::Handling;
use super::lesson::{Lesson, Occasion};
use super::loss::{Action, Loss, Unfinished, on_leases_lost};

const LANES: usize = 2;

#[derive(Default)]
struct History {
    queue: VecDeque<(Vec<i32>, Handling)>,
    /// The leases of each agent.
    hosts: Vec<Vec<Unfinished>>,
    /// How each case ended: true if it was blamed.
    endings: BTreeMap<i32, bool>,
    /// The times that a host went down while each case was out with it.
    losses: BTreeMap<i32, usize>,
}

impl History {
    fn end(&mut self, position: i32, blamed: bool) {
        assert_eq!(self.endings.insert(position, blamed), None, "case {position} ended twice");
    }

    fn lose(&mut self, agent: usize, loss: Loss) {
        let leases = std::mem::take(&mut self.hosts[agent]);
        for (position, _) in leases.iter().flat_map(|lease| &lease.owed).filter(|_| loss != Loss::Blameless) {
            *self.losses.entry(*position).or_default() += 1;
        }
        for action in on_leases_lost(&leases, loss).into_iter().flatten() {
            match action {
                Action::Requeue(positions, handling) => self.queue.push_front((positions, handling)),
                Action::Blame(position, _) => self.end(position, true),
            }
        }
    }

    fn lease(&mut self, agent: usize) {
        if let Some((positions, handling)) = self.queue.pop_front() {
            let owed = positions.iter().map(|&position| (position, None)).collect();
            let lease =
                Unfinished { agent: agent as i32, lanes: LANES, handling, begun: false, positions, owed };
            self.hosts[agent].push(lease);
        }
    }

    /// Begins a lease or ends its next case, and says which case that was. As on an agent, suspects
    /// begin one at a time unless they are `impatient`.
    fn step(&mut self, agent: usize, nth: usize, impatient: bool, killer: Option<i32>) -> Option<i32> {
        let leases = &mut self.hosts[agent];
        let nth = nth % leases.len().max(1);
        let lease = leases.get(nth)?;
        if !lease.begun {
            let needs_host = |it: &Unfinished| it.handling.isolation == Isolation::Host;
            let is_suspect = |it: &Unfinished| !it.handling.lost_on.is_empty();
            let clashes = |other: &Unfinished| {
                needs_host(lease)
                    || needs_host(other)
                    || (is_suspect(lease) && is_suspect(other) && !impatient)
            };
            leases[nth].begun = !leases.iter().any(|other| other.begun && clashes(other));
            return None;
        }
        let position = lease.owed[0].0;
        if Some(position) == killer {
            self.lose(agent, Loss::HostDown);
        } else {
            leases[nth].owed.remove(0);
            leases.retain(|lease| !lease.owed.is_empty());
            self.end(position, false);
        }
        Some(position)
    }
}

#[test]
fn every_case_ends_once_and_only_a_case_that_took_hosts_down_is_blamed() {
    let mut killers_caught = 0;
    for seed in 0..5000 {
        let mut random = StdRng::seed_from_u64(seed);
        let (count, hosts) = (random.random_range(1..120), random.random_range(1..5));
        let (is_stormy, has_long_cases) = (random.random_bool(0.5), random.random_bool(0.3));
        let shared_part = [0.0, 0.5, 1.0][random.random_range(0..3)];
        let case = |_| {
            let isolation = if random.random_bool(shared_part) { 0 } else { random.random_range(1..4) };
            Case { isolation, ..Case::default() }
        };
        let cases: Vec<Case> = (0..count).map(case).collect();
        let killer = random.random_bool(0.7).then(|| random.random_range(0..count));
        let (lessons, occasion) = (vec![Lesson::default(); cases.len()], Occasion { plan: 1, bundle: None });
        let batches = cut(
            &cases,
            &lessons,
            occasion,
            Capacity { devices: hosts, lanes: LANES * hosts, fleet: hosts, is_simulated: true },
        );
        let queue =
            batches.iter().map(|it| (it.cases.iter().map(|&at| at as i32).collect(), it.terms.into()));
        let mut history =
            History { queue: queue.collect(), hosts: vec![Vec::new(); hosts], ..History::default() };

        let (mut steps, mut victims) = (0, Vec::new());
        while !history.queue.is_empty() || history.hosts.iter().any(|leases| !leases.is_empty()) {
            steps += 1;
            assert!(steps < 200_000, "seed {seed}: the run does not end");
            let agent = random.random_range(0..hosts);
            match random.random_range(0..200) {
                0 => history.lose(agent, Loss::Blameless),
                1 if is_stormy => history.lose(agent, [Loss::HostDown, Loss::Stalled][steps % 2]),
                2..40 if history.hosts[agent].len() < 3 => history.lease(agent),
                nth => {
                    let ran = history.step(agent, nth, has_long_cases && nth % 8 == 0, killer);
                    victims.extend((ran.is_some() && ran == killer).then_some(agent));
                }
            }
        }

        assert!(history.endings.keys().copied().eq(0..count), "seed {seed}: a case has no ending");
        for (position, blamed) in &history.endings {
            let is_killer = Some(*position) == killer;
            assert!(*blamed == is_killer || (*blamed && is_stormy), "seed {seed}: case {position}");
            assert!(!blamed || history.losses[position] >= 2, "seed {seed}: blamed for one loss");
        }
        if let Some(killer) = killer {
            killers_caught += 1;
            let was_grouped = cases[killer as usize].isolation() == Isolation::Shared && count > 32;
            assert!(
                victims.len() <= 3 + usize::from(was_grouped || has_long_cases),
                "seed {seed}: it took {victims:?}"
            );
            victims.sort_unstable();
            victims.dedup();
            assert!(
                victims.len() <= 2 || has_long_cases || was_grouped,
                "seed {seed}: it toured {victims:?}"
            );
        }
    }
    assert!(killers_caught > 3000);
}
