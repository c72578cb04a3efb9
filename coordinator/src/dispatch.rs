//! Matches devices that want work with queues that have some. One task does it for all of this
//! coordinator's agents, so that a thousand wants cost one claim and not a thousand.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use hipfarm_proto::api::{Priority, Runtime};
use hipfarm_proto::wire::coordinator_message::Message;
use hipfarm_proto::wire::{self, Assignment, Doubt, Lease};
use hipfarm_proto::{Case, Labels};
use sqlx::PgConnection;
use tokio::sync::mpsc;

use crate::plan::turns;
use crate::store::queue::{Claimed, OpenQueue};
use crate::{Coordinator, Result, promptly, store};

/// Catches work whose notice was missed.
const LOOK_AGAIN: Duration = Duration::from_secs(1);
/// Between runs that compete, the wants at hand are shared out in about this many turns.
const TURNS: usize = 16;

/// A device on one connection of its agent.
pub struct Seat {
    pub agent: i32,
    pub epoch: i64,
    pub device: i32,
    pub labels: Labels,
    /// Other devices of its architecture that are in service on its host.
    pub peers: AtomicU32,
    pub catalogue: String,
    pub takes_uploads: bool,
    pub outbox: mpsc::UnboundedSender<Message>,
}

pub struct Want {
    pub seat: Arc<Seat>,
    pub ahead: bool,
}

impl Seat {
    fn can_take(&self, queue: &OpenQueue) -> bool {
        // A probe that is not meant for its own device is meant for a peer.
        let is_under_probe = queue.probes == Some(self.device) && queue.selector.only("device").is_none();
        !is_under_probe
            && self.peers.load(Ordering::Relaxed) >= queue.peers as u32
            && queue.catalogue.as_ref().is_none_or(|digest| *digest == self.catalogue)
            && (self.takes_uploads || !queue.runs_users_code())
            && queue.selector.matches(&self.labels)
    }
}

impl Coordinator {
    pub(crate) async fn dispatch(self: Arc<Self>, mut wanted: mpsc::UnboundedReceiver<Want>) {
        let (mut wants, mut arrived) = (HashMap::<String, Want>::new(), Vec::new());
        let mut fed = HashMap::new();
        loop {
            tokio::select! {
                _ = wanted.recv_many(&mut arrived, usize::MAX) => {}
                () = self.signals.work.notified() => {}
                () = tokio::time::sleep(LOOK_AGAIN), if !wants.is_empty() => {}
            }
            wants.extend(arrived.drain(..).map(|want| (want.seat.labels.device.to_ascii_lowercase(), want)));
            wants.retain(|_, want| !want.seat.outbox.is_closed());
            let start = Instant::now();
            if let Err(error) = promptly(self.lease_period / 2, self.serve(&mut wants, &mut fed)).await {
                tracing::warn!("can't hand out work: {error}");
                tokio::time::sleep(LOOK_AGAIN / 4).await;
            }
            self.rest_after(start).await;
        }
    }

    /// Gives each device a batch of the run whose turn it is. `fed` has when each run was last seen to have any.
    async fn serve(&self, wants: &mut HashMap<String, Want>, fed: &mut HashMap<i64, Instant>) -> Result<()> {
        if wants.is_empty() {
            return Ok(());
        }
        let db = &mut *self.control_db.acquire().await?;
        let queues = store::queue::open(db, self.only_for.as_deref()).await?;
        let mut waiting: HashMap<i64, &[OpenQueue]> =
            queues.chunk_by(|a, b| a.run_id == b.run_id).map(|all| (all[0].run_id, all)).collect();
        fed.retain(|run, _| waiting.contains_key(run));
        if waiting.len() < 2 {
            fed.clear();
            return self.serve_run(db, &mut &queues[..], wants, usize::MAX).await.map(drop);
        }
        let mut loads = store::queue::loads(db, false).await?;
        for load in &mut loads {
            let fed_at =
                fed.entry(load.run).and_modify(|at| *at = if load.leases > 0 { Instant::now() } else { *at });
            load.is_starving = fed_at.or_insert_with(Instant::now).elapsed() > self.lease_period;
        }
        let portion = wants.len().div_ceil(TURNS);
        while let Some(turn) =
            turns::next(&loads, |load| waiting.get(&load.run).is_some_and(|it| !it.is_empty()))
                .filter(|_| !wants.is_empty())
        {
            let load = &mut loads[turn];
            let queues = waiting.get_mut(&load.run).expect("it is waiting");
            let granted =
                self.serve_run(db, queues, wants, if load.is_starving { 1 } else { portion }).await?;
            if granted > 0 {
                (load.leases, load.is_starving) = (load.leases + granted as i64, false);
                fed.insert(load.run, Instant::now());
            }
        }
        Ok(())
    }

    /// Grants up to `most` leases, and says how many. The queues that have no more to give are taken off.
    async fn serve_run(
        &self,
        db: &mut PgConnection,
        queues: &mut &[OpenQueue],
        wants: &mut HashMap<String, Want>,
        most: usize,
    ) -> Result<usize> {
        let mut granted = 0;
        while let Some(queue) = queues.first().filter(|_| granted < most) {
            // A run on each device has a queue for each, which must not each look at every want.
            let mut takers: Vec<&Want> = match queue.selector.only("device") {
                Some(device) => wants.get(&device.trim().to_ascii_lowercase()).into_iter().collect(),
                None => wants.values().collect(),
            };
            takers.retain(|want| want.seat.can_take(queue));
            takers.sort_by_key(|want| (want.ahead, want.seat.device));
            let seats: Vec<&Seat> = takers.iter().map(|want| &*want.seat).collect();
            let cases = match queue.case_list_id.filter(|_| !seats.is_empty()) {
                Some(list) => self.case_lists.cases(db, list).await?,
                None => Arc::default(),
            };
            for claimed in store::queue::claim(db, queue, &seats, most - granted).await? {
                self.metrics.leases.inc();
                self.metrics.queue_wait.observe(claimed.waited_s.max(0.0));
                granted += 1;
                // If the agent has gone meanwhile, the lease is found missing when it is next heard from.
                if let Some(Want { seat, .. }) = wants.remove(&claimed.uuid.to_ascii_lowercase()) {
                    let _ = seat.outbox.send(Message::Lease(lease(queue, &seat, &cases, &claimed)));
                }
            }
            if granted < most {
                *queues = &queues[1..];
            }
        }
        Ok(granted)
    }
}

fn lease(queue: &OpenQueue, seat: &Seat, cases: &[Case], claimed: &Claimed) -> Lease {
    let Claimed { handling, .. } = claimed;
    let at = |position: u32| cases[position as usize % cases.len()].clone();
    let assign = |&position: &i32| {
        let mut case = at(position as u32);
        case.isolate(handling.isolation);
        let doubt = handling.doubt.as_ref().map(|doubt| Doubt {
            outcome: doubt.outcome.into(),
            before: doubt.company.before.iter().copied().map(at).collect(),
            beside: doubt.company.beside.iter().copied().map(at).collect(),
        });
        Assignment {
            position: position as u32,
            case: Some(case),
            known_failure: handling.known_failure,
            doubt,
        }
    };
    Lease {
        id: claimed.id,
        run: queue.run_id,
        device: seat.labels.device.clone(),
        suite: queue.suite.clone(),
        bundle: queue.bundle.clone().unwrap_or_default(),
        cases: claimed.positions.iter().map(assign).collect(),
        suspect: !handling.lost_on.is_empty(),
        probe: handling.probe.unwrap_or_default().into(),
        repeats: queue.repeats.unwrap_or(0) as u32,
        only_disabled: queue.only_disabled,
        case_ms: handling.case_ms,
        is_last: queue.is_experiment,
        yields: queue.is_experiment && queue.priority == Priority::Idle as i16,
        fails_fast: queue.fail_fast,
        environment: queue.env.0.clone().into_iter().collect(),
        runtime: queue.runtime.as_deref().map(|runtime| match runtime {
            Runtime::Bundle(bundle) => wire::lease::Runtime::RuntimeBundle(bundle.to_string()),
            Runtime::Path(path) => wire::lease::Runtime::RuntimePath(path.clone()),
        }),
    }
}
