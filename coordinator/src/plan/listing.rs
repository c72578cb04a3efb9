//! Finding out which cases an uploaded suite has.

use hipfarm_proto::{Case, Digest, Invalid, limits};
use sqlx::PgConnection;

use super::batches::Batch;
use crate::store::leases::Listed;
use crate::store::queue::NewQueue;
use crate::store::runs::RunRow;
use crate::{Coordinator, Error, Result, store, working_through};

/// The blob that each bundle was last listed as.
pub type Listings = quick_cache::sync::Cache<Digest, Digest>;

impl Coordinator {
    /// Has one of the run's devices list the suite, since that may need a GPU runtime.
    pub(crate) async fn queue_listing(&self, db: &mut PgConnection, run: &RunRow) -> Result<()> {
        let (fleet, selector) = (self.fleet(&mut *db).await?, &run.request.on);
        if fleet.matching(selector).next().is_none() && !run.request.wait_for_device {
            return self.seal(db, run, Some(fleet.explain_mismatch(selector))).await;
        }
        if let Some(why) = self.hopeless(&fleet, run, selector, 0) {
            return self.seal(db, run, Some(why)).await;
        }
        let queue = NewQueue {
            selector: selector.clone(),
            peers: 0,
            patience: self.patience_for(&[]),
            probes: None,
            batches: vec![Batch::listing().at(0)],
        };
        store::queue::add(db, run.id(), &[queue]).await
    }

    /// Moves on a run that the caller has locked, whose lease for listing has ended.
    pub(crate) async fn after_listing(&self, db: &mut PgConnection, run: RunRow) -> Result<()> {
        let trouble = match store::leases::listing(db, run.id()).await? {
            Some(listed) => match self.take_listing(&run, listed).await {
                Ok(cases) => return self.plan(db, run, cases).await,
                Err(error @ Error::Unavailable(_)) => return Err(error),
                Err(error) => format!("the suite could not be listed: {error}"),
            },
            None => match store::leases::lost_listings(db, run.id()).await? {
                agents if agents.len() < 2 => return self.queue_listing(db, &run).await,
                agents => {
                    let hosts = store::leases::hosts_of(db, &agents).await?.join(", then ");
                    format!("listing the suite took down its host each time: {hosts}")
                }
            },
        };
        self.seal(db, &run, Some(trouble)).await
    }

    async fn take_listing(&self, run: &RunRow, listed: Listed) -> Result<Vec<Case>> {
        let blob = listed.listing_blob.ok_or(Invalid(listed.listing_error.unwrap_or_default()))?.parse()?;
        let cases = self.read_listing(blob).await?;
        working_through(cases.len(), || Case::check_list(&cases))?;
        self.listings.insert(run.digest.as_deref().unwrap_or_default().parse()?, blob);
        Ok(cases)
    }

    async fn read_listing(&self, blob: Digest) -> Result<Vec<Case>> {
        let encoded = self.blobs.read(blob, limits::CASE_LIST).await?;
        Ok(store::case_lists::decode(&encoded).map_err(|error| Invalid(error.to_string()))?)
    }

    /// The cases that the bundle had before, unless the run has another use for a listing: that waits for
    /// its devices, and tries its runtime.
    pub(crate) async fn earlier_listing(&self, run: &RunRow, bundle: Option<Digest>) -> Option<Vec<Case>> {
        if run.request.wait_for_device || run.build.as_ref().is_some_and(|build| build.runtime.is_some()) {
            return None;
        }
        self.read_listing(self.listings.get(&bundle?)?).await.ok()
    }
}
