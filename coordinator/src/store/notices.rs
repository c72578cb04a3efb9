use std::convert::Infallible;

use hipfarm_proto::RunId;
use sqlx::postgres::PgListener;
use sqlx::{PgConnection, PgPool};

use crate::Result;

const CHANNEL: &str = "hipfarm";

pub enum Notice {
    Work,
    Sealed(RunId),
}

/// Every coordinator hears it when the transaction commits.
pub async fn send(db: &mut PgConnection, notice: Notice) -> Result<()> {
    let payload = match notice {
        Notice::Work => String::new(),
        Notice::Sealed(run) => run.to_string(),
    };
    sqlx::query("SELECT pg_notify($1, $2)").bind(CHANNEL).bind(payload).execute(db).await?;
    Ok(())
}

pub async fn listen(db: &PgPool, hear: impl Fn(Notice)) -> Result<Infallible> {
    let mut listener = PgListener::connect_with(db).await?;
    listener.listen(CHANNEL).await?;
    // Work may have been queued while nobody was listening.
    hear(Notice::Work);
    loop {
        hear(listener.recv().await?.payload().parse().map_or(Notice::Work, |run| Notice::Sealed(RunId(run))));
    }
}
