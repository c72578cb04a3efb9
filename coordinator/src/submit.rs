//! Turns a request into a run.

use std::time::Duration;

use hipfarm_proto::api::{Run, RunRequest};
use hipfarm_proto::suite::{DEFAULT_SUITE, parse_duration};
use hipfarm_proto::{Digest, Invalid, RunId, Selection, require, text};

use crate::store::runs::{NewRun, Source};
use crate::{Caller, Coordinator, Error, Result, store};

const DEFAULT_DEADLINE: Duration = Duration::from_secs(6 * 3600);

impl Coordinator {
    /// Sending the same `key` again gives the same run.
    pub async fn submit(&self, caller: &Caller, request: &RunRequest, key: Option<&str>) -> Result<Run> {
        Selection::new(&request.filter, &request.exclude, &request.tags)?;
        request.build.as_deref().map_or(Ok(()), |build| text::check_label("the build's label", build))?;
        key.map_or(Ok(()), |key| text::check_label("Idempotency-Key", key))?;
        require!(
            !request.wait_for_device || request.each.is_none(),
            "a run can't both wait for a device and go to each"
        );
        let time = request.deadline.as_deref().map_or(Ok(DEFAULT_DEADLINE), parse_duration)?;
        let (suite, bundle) = self.resolve(request).await?;
        let (source, digest) = match bundle {
            Some(bundle) => (Source::Bundle, bundle.to_string()),
            None => (Source::BuiltIn, self.built_in.digest.clone()),
        };

        let mut transaction = self.db.begin().await?;
        let new = NewRun {
            suite: &suite,
            source,
            digest: Some(&digest),
            request,
            key,
            submitted_by: &caller.name,
            time,
        };
        let id = match store::runs::insert(&mut transaction, new).await? {
            Some(run) => {
                let id = run.id();
                store::audit::record(
                    &mut transaction,
                    &caller.name,
                    "run.start",
                    &format!("run {id} of {suite}"),
                )
                .await?;
                match self.built_in.suites.get(suite.as_str()) {
                    Some(cases) => self.plan(&mut transaction, run, cases.clone()).await?,
                    None => self.queue_listing(&mut transaction, &run).await?,
                }
                id
            }
            None => earlier_run(&mut transaction, caller, request, key.unwrap_or_default()).await?,
        };
        transaction.commit().await?;
        self.run(id).await
    }

    /// The suite's name, and its bundle unless it is built in.
    async fn resolve(&self, request: &RunRequest) -> Result<(String, Option<Digest>)> {
        if let Some(bundle) = request.bundle {
            require!(request.suite.is_none(), "give either a suite or a bundle, not both");
            return Ok((self.suite_name_of(bundle).await?, Some(bundle)));
        }
        let name = request.suite.as_deref().unwrap_or(DEFAULT_SUITE);
        text::check_label("the suite's name", name)?;
        if self.built_in.suites.contains_key(name) {
            return Ok((name.into(), None));
        }
        let suites = self.suites().await?;
        let names: Vec<_> = suites.iter().map(|suite| suite.name.as_str()).collect();
        let unknown =
            || Invalid(format!("no suite is registered as {name:?}; there are: {}", names.join(", ")));
        Ok((name.into(), suites.iter().find(|suite| suite.name == name).ok_or_else(unknown)?.bundle))
    }
}

async fn earlier_run(
    db: &mut sqlx::PgConnection,
    caller: &Caller,
    request: &RunRequest,
    key: &str,
) -> Result<RunId> {
    let run = store::runs::by_key(db, &caller.name, key).await?;
    if run.request.0 != *request {
        return Err(Error::Conflict(format!(
            "that Idempotency-Key made run {} from a different request",
            run.id()
        )));
    }
    Ok(run.id())
}
