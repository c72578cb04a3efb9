//! Changing the farm's settings: all of a file's, or none.

use std::collections::{HashMap, HashSet};

use hipfarm_proto::api::{Application, Proposal, SettingChange};
use hipfarm_proto::settings::{self, Document, Setting, Sweep, keeper_of, to_toml};
use hipfarm_proto::{Invalid, RunId, Verdict, limits, text};
use sqlx::PgConnection;

use crate::store::settings::Stored;
use crate::{Caller, Coordinator, Error, Result, ResultFilter, store};

impl Coordinator {
    pub async fn settings<T: Setting>(&self) -> Result<Vec<T>> {
        store::settings::all(&self.db, None).await
    }

    pub async fn setting<T: Setting>(&self, name: &str) -> Result<T> {
        text::check_label("the name", name)?;
        store::settings::all(&self.db, Some(name))
            .await?
            .pop()
            .ok_or_else(|| Error::NotFound(format!("{} {name:?}", T::KIND)))
    }

    /// Returns what differs from the stored settings.
    pub async fn apply(
        &self,
        caller: &Caller,
        Application { text, source, dry_run, prune }: &Application,
    ) -> Result<Vec<SettingChange>> {
        text::check_label("the source", source)?;
        let documents = settings::parse(text).map_err(|cause| Invalid(format!("{source}: {cause}")))?;
        let mut transaction = self.db.begin().await?;
        let is_pruned = |stored: &Stored| *prune && stored.source.as_ref() == Some(source);
        let changes = self.change(&mut transaction, caller, &documents, Some(source), is_pruned).await?;
        if !dry_run {
            transaction.commit().await?;
        }
        Ok(changes)
    }

    /// Adds it, or replaces the one of its name. Returns it as it is stored.
    pub async fn put_setting<T: Setting>(&self, caller: &Caller, setting: T) -> Result<T> {
        caller.needs(T::KEEPER)?;
        let (document, mut transaction) = (setting.document()?, self.db.begin().await?);
        self.change(&mut transaction, caller, std::slice::from_ref(&document), None, |_| false).await?;
        transaction.commit().await?;
        serde_json::from_value(document.content).map_err(Error::corrupt)
    }

    pub async fn remove_setting<T: Setting>(&self, caller: &Caller, name: &str) -> Result<()> {
        caller.needs(T::KEEPER)?;
        let mut transaction = self.db.begin().await?;
        if self
            .change(&mut transaction, caller, &[], None, |it| it.kind == T::KIND && it.name == name)
            .await?
            .is_empty()
        {
            return Err(Error::NotFound(format!("{} {name:?}", T::KIND)));
        }
        Ok(transaction.commit().await?)
    }

    async fn change(
        &self,
        db: &mut PgConnection,
        caller: &Caller,
        documents: &[Document],
        source: Option<&str>,
        is_unwanted: impl Fn(&Stored) -> bool,
    ) -> Result<Vec<SettingChange>> {
        let (stored, mut changes) = (store::settings::lock_all(db).await?, Vec::new());
        let by_name: HashMap<_, _> = stored.iter().map(|it| ((&*it.kind, &*it.name), it)).collect();
        for document @ Document { kind, name, content } in documents {
            let before = by_name.get(&(*kind, &**name));
            if before.is_some_and(|it| {
                it.content == *content && (source.is_none() || it.source.as_deref() == source)
            }) {
                continue;
            }
            caller.needs(keeper_of(kind))?;
            store::settings::put(db, document, source).await?;
            if *kind == Sweep::KIND {
                let sweep: Sweep = serde_json::from_value(content.clone()).map_err(Error::corrupt)?;
                for request in sweep.requests(None) {
                    self.resolve(db, &request).await?;
                }
                let now = store::nights::now(db).await?;
                crate::sweeps::schedule(db, &sweep, now).await?;
            }
            let (before, after) = (before.map(|it| to_toml(kind, &it.content)), Some(to_toml(kind, content)));
            changes.extend((before != after).then(|| SettingChange {
                kind: kind.to_string(),
                name: name.clone(),
                before,
                after,
            }));
        }
        let kept: HashSet<_> = documents.iter().map(|it| (it.kind, &*it.name)).collect();
        for Stored { kind, name, content, .. } in
            stored.iter().filter(|it| is_unwanted(it) && !kept.contains(&(&*it.kind, &*it.name)))
        {
            caller.needs(keeper_of(kind))?;
            store::settings::remove(db, kind, name).await?;
            if kind == Sweep::KIND {
                store::nights::schedule(db, name, None).await?;
            }
            changes.push(SettingChange {
                kind: kind.clone(),
                name: name.clone(),
                before: Some(to_toml(kind, content)),
                after: None,
            });
        }
        for SettingChange { kind, name, after, .. } in &changes {
            store::audit::record(
                db,
                &caller.name,
                &format!("{kind}.{}", if after.is_some() { "set" } else { "remove" }),
                name,
            )
            .await?;
        }
        Ok(changes)
    }

    /// The disabled cases that could be enabled again.
    pub async fn proposals(&self) -> Result<Vec<Proposal>> {
        let (passed, mut proposals) =
            (ResultFilter { verdicts: vec![Verdict::Passed], ..ResultFilter::default() }, Vec::new());
        for (run, suite) in store::siblings::latest_probes(&self.db).await? {
            let (run, results) =
                (RunId(run), self.results(RunId(run), &passed, None, limits::PAGE).await?.items);
            proposals.extend(results.into_iter().map(|it| Proposal {
                suite: suite.clone(),
                case: it.case,
                variant: it.variant,
                run,
                position: it.position,
            }));
        }
        Ok(proposals)
    }
}
