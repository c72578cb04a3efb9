use std::convert::Infallible;

use hipfarm_proto::RunId;
use sqlx::postgres::{PgArguments, PgListener};
use sqlx::query::Query;
use sqlx::{PgPool, Postgres};

use crate::Result;

pub enum Notice {
    Work,
    Sealed(RunId),
}

/// A statement that makes these changes, given as the parts of a `WITH`, and sends the notice in `$1`.
macro_rules! after {
    ($changes:literal) => {
        concat!("WITH ", $changes, " SELECT pg_notify('hipfarm', $1)")
    };
}
pub(super) use after;

impl Notice {
    /// Every coordinator hears it when the transaction commits.
    pub fn with(self, statement: &'static str) -> Query<'static, Postgres, PgArguments> {
        sqlx::query(statement).bind(match self {
            Notice::Work => String::new(),
            Notice::Sealed(run) => run.to_string(),
        })
    }
}

pub async fn listen(db: &PgPool, hear: impl Fn(Notice)) -> Result<Infallible> {
    let mut listener = PgListener::connect_with(db).await?;
    listener.listen("hipfarm").await?;
    // Work may have been queued while nobody was listening.
    hear(Notice::Work);
    loop {
        hear(listener.recv().await?.payload().parse().map_or(Notice::Work, |run| Notice::Sealed(RunId(run))));
    }
}
