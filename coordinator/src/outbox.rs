//! The outbox, for whoever delivers its notifications.

use std::time::Duration;

use hipfarm_proto::api::{Notification, Page};
use hipfarm_proto::{limits, text};

use crate::{Coordinator, Result, store};

/// If its coordinator dies, another tries a notification after this long.
const LENT: Duration = Duration::from_secs(60);
const PATIENCE: Duration = Duration::from_secs(24 * 3600);

impl Coordinator {
    /// Each has to be settled within a minute.
    pub async fn claim_notifications(&self) -> Result<Vec<Notification>> {
        crate::promptly(LENT / 4, store::outbox::claim(&self.db, LENT)).await
    }

    /// It is tried again after `retry`, if there is one, for up to a day.
    pub async fn settle_notification(
        &self,
        id: i64,
        mut error: Option<String>,
        retry: Option<Duration>,
    ) -> Result<()> {
        error.iter_mut().for_each(|error| text::bound(error, limits::KIB));
        crate::promptly(LENT / 4, store::outbox::settle(&self.db, id, error.as_deref(), retry, PATIENCE))
            .await
    }

    /// Newest first.
    pub async fn notifications(&self, before: Option<i64>, limit: usize) -> Result<Page<Notification>> {
        Ok(Page::of(
            store::outbox::list(&self.db, before.unwrap_or(i64::MAX), limit as i64 + 1).await?,
            limit,
            |it| it.id,
        ))
    }
}
