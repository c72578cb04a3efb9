//! What becomes of the cases that a lease left unfinished. It decides without I/O.
//!
//! When a host goes down, the cases that may have been running become suspects. Each then runs apart
//! from other suspects, and says when it begins. So if a second host goes down, there is one to blame.

use hipfarm_proto::Isolation;

use super::handling::{Doubt, Handling};

/// A process with more cases left than this stays one suspect, since a process for each would take long.
const SPLIT_AT_ONCE: usize = 32;
/// Where there is no second host, the same one has to go down this often.
const MOST_LOSSES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    /// The agent gave the lease up or never got it, or its device was taken away.
    Blameless,
    /// The agent fell silent, or was started again.
    HostDown,
    /// The agent is alive, and the lease is getting nowhere.
    Stalled,
}

#[derive(Clone, Debug)]
pub struct Unfinished {
    pub agent: i32,
    pub lanes: usize,
    pub handling: Handling,
    pub begun: bool,
    pub positions: Vec<i32>,
    /// The positions that are not settled, in the lease's order.
    pub owed: Vec<(i32, Option<Doubt>)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Requeue(Vec<i32>, Handling),
    /// With the agents that it took down.
    Blame(i32, Vec<i32>),
}

impl Unfinished {
    fn is_running_suspect(&self) -> bool {
        self.begun && !self.handling.lost_on.is_empty() && !self.owed.is_empty()
    }
}

/// The actions for each of the leases, which were lost together.
pub fn on_leases_lost(leases: &[Unfinished], loss: Loss) -> Vec<Vec<Action>> {
    let suspects: Vec<i32> = leases.iter().filter(|it| it.is_running_suspect()).map(|it| it.agent).collect();
    let decide = |lease: &Unfinished| match loss {
        _ if lease.owed.is_empty() => Vec::new(),
        Loss::Blameless => together(lease, &lease.owed, &lease.handling),
        _ if lease.handling.lost_on.is_empty() => first_loss(lease),
        _ if !lease.begun => together(lease, &lease.owed, &lease.handling),
        _ => further_loss(lease, suspects.iter().filter(|agent| **agent == lease.agent).count() == 1),
    };
    leases.iter().map(decide).collect()
}

fn struck(lease: &Unfinished) -> Handling {
    Handling { lost_on: [&lease.handling.lost_on[..], &[lease.agent]].concat(), ..lease.handling.clone() }
}

/// One batch, less the cases that only need confirming.
fn together(lease: &Unfinished, owed: &[(i32, Option<Doubt>)], handling: &Handling) -> Vec<Action> {
    if handling.chained {
        return vec![Action::Requeue(lease.positions.clone(), handling.clone())];
    }
    let (doubtful, plain): (Vec<_>, Vec<_>) = owed.iter().cloned().partition(|(_, doubt)| doubt.is_some());
    let positions: Vec<i32> = plain.into_iter().map(|(position, _)| position).collect();
    let rest = (!positions.is_empty()).then(|| Action::Requeue(positions, handling.clone()));
    apart(&doubtful, handling).into_iter().chain(rest).collect()
}

/// A batch and a process for each.
fn apart(owed: &[(i32, Option<Doubt>)], handling: &Handling) -> Vec<Action> {
    let isolation = handling.isolation.max(Isolation::Fresh);
    let single = |(position, doubt): &(i32, Option<Doubt>)| {
        Action::Requeue(vec![*position], Handling { isolation, doubt: doubt.clone(), ..handling.clone() })
    };
    owed.iter().map(single).collect()
}

fn first_loss(lease: &Unfinished) -> Vec<Action> {
    let Unfinished { handling, owed, lanes, .. } = lease;
    // Cases start in order. Twice the lanes allows for results that had not arrived yet.
    let suspects = match handling.isolation {
        _ if handling.chained => return together(lease, owed, &struck(lease)),
        Isolation::Shared if owed.len() > SPLIT_AT_ONCE => return together(lease, owed, &struck(lease)),
        Isolation::Shared => owed.len(),
        Isolation::Fresh => 2 * lanes,
        Isolation::Exclusive | Isolation::Host => 2,
    };
    let (suspects, unstarted) = owed.split_at(suspects.min(owed.len()));
    [apart(suspects, &struck(lease)), together(lease, unstarted, handling)].concat()
}

fn further_loss(lease: &Unfinished, is_only_suspect: bool) -> Vec<Action> {
    let handling = struck(lease);
    if !handling.chained && lease.positions.len() > 1 {
        return apart(&lease.owed, &handling);
    }
    let is_enough = handling.lost_on.len() >= MOST_LOSSES || handling.lost_on[0] != lease.agent;
    match (is_only_suspect, is_enough) {
        // A probe has no say in its case's verdict, so it is only given up.
        (true, true) if handling.probe.is_some() => Vec::new(),
        (true, true) => vec![Action::Blame(lease.owed[0].0, handling.lost_on)],
        (true, false) => together(lease, &lease.owed, &handling),
        (false, _) => together(lease, &lease.owed, &Handling { isolation: Isolation::Host, ..handling }),
    }
}
