//! Puts the unfinished cases of leases back in their queues, as `plan::loss` decides.

use hipfarm_proto::wire::CaseAttempt;
use hipfarm_proto::{Attempt, Outcome, Purpose};
use sqlx::PgConnection;

use crate::plan::loss::{Action, Loss, Unfinished, on_leases_lost};
use crate::store::attempts::NewAttempt;
use crate::store::leases::Locked;
use crate::store::queue::NewBatch;
use crate::{Coordinator, Result, store};

/// After any record of the agent's own.
const BLAME_SEQUENCE: i32 = i32::MAX;

/// The leases are locked and closed. Each keeps its positions, so that its agent's evidence is still
/// taken if it turns up. `wanted` says which of a lease's unsettled positions to look at.
pub async fn requeue(
    db: &mut PgConnection,
    mut leases: Vec<&Locked>,
    loss: Loss,
    wanted: impl Fn(i64, i32) -> bool,
) -> Result<()> {
    leases.retain(|lease| !lease.sealed);
    if leases.is_empty() {
        return Ok(());
    }
    let mut owed = store::leases::owed(db, &Vec::from_iter(leases.iter().map(|lease| lease.id))).await?;
    let unfinished = |lease: &&Locked| Unfinished {
        agent: lease.agent_id,
        lanes: lease.lanes as usize,
        handling: lease.handling.0.clone(),
        begun: lease.begun,
        positions: lease.positions.clone(),
        owed: owed.remove(&lease.id).into_iter().flatten().filter(|(at, _)| wanted(lease.id, *at)).collect(),
    };
    let unfinished: Vec<Unfinished> = leases.iter().map(unfinished).collect();
    let (mut batches, mut blamed) = (Vec::new(), Vec::new());
    for (lease, actions) in leases.into_iter().zip(on_leases_lost(&unfinished, loss)) {
        for action in actions {
            match action {
                Action::Requeue(positions, handling) => {
                    batches.push(NewBatch::from_lease(lease, &positions, handling))
                }
                Action::Blame(position, agents) => {
                    let hosts = store::leases::hosts_of(db, &agents).await?;
                    blamed.push(NewAttempt::leased(lease, BLAME_SEQUENCE, blame(lease, position, &hosts)));
                }
            }
        }
    }
    store::attempts::insert(db, blamed).await?;
    store::queue::add_batches(db, &batches).await
}

fn blame(lease: &Locked, position: i32, hosts: &[String]) -> CaseAttempt {
    let who = if lease.handling.chained { "it or a case of its fixture" } else { "it" };
    let message = format!("{who} took down its host each time that it ran: {}", hosts.join(", then "));
    let attempt = Attempt {
        purpose: Purpose::Blame.into(),
        own_process: true,
        ..Attempt::new(Outcome::Crashed, message)
    };
    CaseAttempt { position: position as u32, attempt: Some(attempt), settles: true, company: None }
}

impl Coordinator {
    /// Closes leases that their agent won't finish, and requeues their unfinished cases.
    pub(crate) async fn lose(&self, ids: &[i64], loss: Loss) -> Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        let mut transaction = self.control_db.begin().await?;
        let mut leases = store::leases::lock(&mut transaction, ids).await?;
        leases.retain(|lease| lease.open);
        leases.iter_mut().for_each(|lease| (lease.open, lease.went_down) = (false, loss == Loss::HostDown));
        store::leases::update(&mut transaction, &leases).await?;
        requeue(&mut transaction, leases.iter().collect(), loss, |_, _| true).await?;
        transaction.commit().await?;
        self.metrics.lost_leases.inc_by(leases.len() as u64);
        self.signals.lease_ended.notify_one();
        Ok(())
    }
}
