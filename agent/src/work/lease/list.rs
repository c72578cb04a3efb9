//! A lease without cases, which asks for the list of its suite's cases.

use std::io::Write;

use anyhow::{Result, bail};
use hipfarm_proto::Case;
use hipfarm_proto::wire::record::Entry;
use hipfarm_proto::wire::worker_event::Event;
use hipfarm_proto::wire::worker_request::Request;
use hipfarm_proto::wire::{Listing, listing};
use prost::Message;

use super::Work;

impl Work<'_> {
    /// A failure on a host that is in trouble is left unsaid, so that another host tries.
    pub(super) async fn report_listing(&self, prepared: Result<(), String>) {
        let listed = async {
            prepared?;
            self.list().await.map_err(|error| format!("{error:#}"))
        }
        .await;
        if listed.is_ok() || self.host.trouble().is_none() {
            let listing = Some(listed.map_or_else(listing::Listing::Error, listing::Listing::Blob));
            self.reporter.record(Entry::Listing(Listing { listing }));
        }
    }

    /// Returns the digest of the uploaded listing.
    async fn list(&self) -> Result<String> {
        let mut pass = self.host.gate.queue(self.needs(&Case::default(), false));
        let waiting = self.host.uplink.waiting(self.lease);
        pass.admitted().await;
        drop(waiting);
        self.reporter.begin().await;
        let mut hired =
            self.host.pool.spawn(&self.host.devices, Some(self.run), &pass.devices, false).await?;
        hired.worker().send(Request::List(self.run.checkout(self.device).unwrap_or_default())).await;
        let listed = match hired.worker().event().await {
            Some(Event::Listed(listed)) => listed,
            Some(Event::Error(error)) => match &self.host.place.account {
                Some(account) => {
                    bail!("{error}\n(as the user {}; see the agent's --case-user)", account.name)
                }
                None => bail!(error),
            },
            _ => bail!("the worker {}", hired.end().await.describe()),
        };
        self.host.pool.keep(hired);
        let mut file = tempfile::tempfile_in(&self.host.place.scratch)?;
        file.write_all(&listed.encode_to_vec())?;
        Ok(self.host.uplink.upload(file).await?.to_string())
    }
}
