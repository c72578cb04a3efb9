//! Wake-ups between tasks and between coordinators. They only save time: whoever waits for one
//! also looks for itself now and then.

use std::sync::Arc;
use std::time::Duration;

use hipfarm_proto::RunId;
use tokio::sync::{Notify, broadcast};

use crate::Coordinator;
use crate::store::notices::{self, Notice};

pub struct Signals {
    /// Batches were queued.
    pub work: Notify,
    /// A lease ended, so a run may be ready for its next step.
    pub lease_ended: Notify,
    pub sealed: broadcast::Sender<RunId>,
}

impl Default for Signals {
    fn default() -> Self {
        Signals { work: Notify::new(), lease_ended: Notify::new(), sealed: broadcast::Sender::new(256) }
    }
}

impl Coordinator {
    pub(crate) async fn relay_signals(self: Arc<Self>) {
        loop {
            let relay = |notice| match notice {
                Notice::Work => self.signals.work.notify_one(),
                Notice::Sealed(run) => drop(self.signals.sealed.send(run)),
            };
            let Err(error) = notices::listen(&self.control_db, relay).await;
            tracing::debug!("not listening for notices: {error}");
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}
