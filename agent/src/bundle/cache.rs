//! The blobs that this host has fetched, within a size limit.

use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt};
use hipfarm_proto::Digest;
use hipfarm_proto::bundle::Bundle;
use hipfarm_proto::wire::Checkout;
use tokio::sync::Mutex;

use crate::Account;
use crate::uplink::Uplink;

const FETCHES_AT_ONCE: usize = 8;

pub struct Cache {
    folder: PathBuf,
    limit_bytes: u64,
    /// Held for a whole checkout, so that trimming never takes a file from under another.
    in_use: Arc<Mutex<()>>,
}

impl Cache {
    pub fn open(folder: PathBuf, limit_bytes: u64) -> std::io::Result<Cache> {
        std::fs::create_dir_all(&folder)?;
        Ok(Cache { folder, limit_bytes, in_use: Arc::default() })
    }

    /// Makes a private copy of the bundle in `into`, fetching only what is not here yet.
    /// `sibling` gives an earlier copy for the same run, if there is one by then.
    pub async fn check_out(
        &self,
        uplink: &Uplink,
        digest: Digest,
        into: PathBuf,
        owner: Option<Account>,
        sibling: impl Fn() -> Option<PathBuf>,
    ) -> Result<Checkout> {
        let in_use = self.in_use.clone().lock_owned().await;
        let manifest = tokio::fs::read(self.fetch(uplink, digest).await?).await?;
        let bundle: Bundle =
            serde_json::from_slice(&manifest).context("the bundle's manifest is unreadable")?;
        let config = bundle.check()?;
        if let Some(installed) = config.path.clone() {
            return Ok(Checkout {
                origin: installed.clone(),
                folder: installed,
                ..super::configured(bundle.config, config)
            });
        }
        let digests: HashSet<Digest> = bundle.files().map(|(_, _, digest)| digest).collect();
        let fetches = futures::stream::iter(digests).map(|digest| self.fetch(uplink, digest));
        fetches.buffer_unordered(FETCHES_AT_ONCE).try_for_each(|_| std::future::ready(Ok(()))).await?;

        let (folder, limit_bytes, sibling) = (self.folder.clone(), self.limit_bytes, sibling());
        tokio::task::spawn_blocking(move || {
            // This goes on if its lease is revoked, and the next try has to wait and then clear up.
            let _in_use = in_use;
            super::remove_folder(&into);

            let checkout =
                super::checkout::unpack(bundle, &folder, sibling.as_deref(), &into, owner.as_ref());
            trim(&folder, limit_bytes).and(checkout)
        })
        .await?
    }

    /// A file's time says when it was last used.
    async fn fetch(&self, uplink: &Uplink, digest: Digest) -> Result<PathBuf> {
        let path = self.folder.join(digest.to_string());
        if File::open(&path).and_then(|file| file.set_modified(SystemTime::now())).is_err() {
            let partial = tempfile::NamedTempFile::new_in(&self.folder)?.into_temp_path();
            uplink.download(digest, &partial).await?;
            partial.persist(&path)?;
        }
        Ok(path)
    }
}

/// Removes the files that were used longest ago, until the rest fit.
fn trim(folder: &Path, limit_bytes: u64) -> Result<()> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(folder)?.flatten() {
        let metadata = entry.metadata()?;
        files.push((metadata.modified()?, metadata.len(), entry.path()));
    }
    files.sort();
    let mut total: u64 = files.iter().map(|(_, size, _)| size).sum();
    for (_, size, path) in files {
        if total > limit_bytes {
            std::fs::remove_file(path)?;
            total -= size;
        }
    }
    Ok(())
}
