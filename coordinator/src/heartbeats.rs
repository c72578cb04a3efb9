//! Records heartbeats. Those that arrive together share their queries.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use hipfarm_proto::wire::{LiveOutput, OutOfService, Telemetry};
use tokio::sync::{mpsc, oneshot};

use crate::store::agents::Touch;
use crate::store::leases::Open;
use crate::{Coordinator, Error, Result, promptly, store};

pub struct Beat {
    pub touch: Touch,
    /// The leases that have made progress.
    pub advancing: Vec<i64>,
    /// None if it had none last time either.
    pub live: Option<Vec<LiveOutput>>,
    /// By the device's id.
    pub readings: Vec<(i32, Telemetry)>,
}

/// What the farm has stored about an agent.
pub struct Standing {
    pub leases: Vec<Open>,
    pub out_of_service: OutOfService,
}

pub type Waiting = (Beat, oneshot::Sender<Result<Option<Standing>>>);

impl Coordinator {
    /// None once the connection is no longer the agent's rightful one.
    pub(crate) async fn beat(&self, beat: Beat) -> Result<Option<Standing>> {
        let (answering, answer) = oneshot::channel();
        let _ = self.beats.send((beat, answering));
        answer.await.map_err(|_| Error::Unavailable("the coordinator is stopping".into()))?
    }

    pub(crate) async fn record_beats(self: Arc<Self>, mut arriving: mpsc::UnboundedReceiver<Waiting>) {
        let mut waiting = Vec::new();
        while arriving.recv_many(&mut waiting, usize::MAX).await > 0 {
            let asker = |(beat, answering): Waiting| ((beat.touch.connection, answering), beat);
            let ((askers, beats), start): ((Vec<_>, _), _) =
                (waiting.drain(..).map(asker).unzip(), Instant::now());
            let mut recorded = promptly(self.lease_period / 4, self.record(beats)).await;
            for (connection, answering) in askers {
                let standing = recorded.as_mut().map(|all| all.remove(&(connection.id, connection.epoch)));
                let _ = answering.send(standing.map_err(|error| Error::Unavailable(error.to_string())));
            }
            self.rest_after(start).await;
        }
    }

    /// By the id and epoch of each rightful connection.
    async fn record(&self, mut beats: Vec<Beat>) -> Result<HashMap<(i32, i64), Standing>> {
        let db = &self.control_db;
        let rightful =
            store::agents::touch(db, &Vec::from_iter(beats.iter().map(|it| &it.touch)), self.lease_period)
                .await?;
        beats.retain(|Beat { touch, .. }| rightful.contains(&(touch.connection.id, touch.connection.epoch)));
        let agents = Vec::from_iter(beats.iter().map(|it| it.touch.connection.id));
        let (mut advancing, mut live, mut readings) = (HashSet::new(), Vec::new(), Vec::new());
        for (agent, beat) in agents.iter().zip(beats) {
            advancing.extend(beat.advancing.into_iter().map(|lease| (*agent, lease)));
            live.extend(beat.live.map(|outputs| (*agent, outputs)));
            readings.extend(beat.readings);
        }
        store::live::replace(db, &live).await?;
        store::health::save_telemetry(db, &readings).await?;
        let mut standings = self.standings(&agents, &advancing).await?;
        Ok(rightful
            .into_iter()
            .filter_map(|(agent, epoch)| Some(((agent, epoch), standings.remove(&agent)?)))
            .collect())
    }

    /// `advancing` has the agents' leases that have made progress, whose deadlines are restarted now and then.
    pub(crate) async fn standings(
        &self,
        agents: &[i32],
        advancing: &HashSet<(i32, i64)>,
    ) -> Result<HashMap<i32, Standing>> {
        let mut out = store::health::out_of_service(&self.control_db, agents).await?;
        let blank = |&agent: &i32| {
            (agent, Standing { leases: Vec::new(), out_of_service: out.remove(&agent).unwrap_or_default() })
        };
        let mut standings: HashMap<_, _> = agents.iter().map(blank).collect();
        let leases = store::leases::open_of(&self.control_db, agents).await?;
        let is_due = |it: &&Open| {
            it.quiet_s > self.lease_period.as_secs_f64() && advancing.contains(&(it.agent_id, it.id))
        };
        store::leases::advance(
            &self.control_db,
            &Vec::from_iter(leases.iter().filter(is_due).map(|it| it.id)),
        )
        .await?;
        for lease in leases {
            standings.entry(lease.agent_id).and_modify(|standing| standing.leases.push(lease));
        }
        Ok(standings)
    }
}
