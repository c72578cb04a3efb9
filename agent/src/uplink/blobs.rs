//! Moving files to and from the coordinator's blob store. Both ways wait out an outage.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use futures::StreamExt;
use hipfarm_proto::wire::{BlobName, Chunk};
use hipfarm_proto::{Digest, limits};
use tokio::fs::File;
use tokio::io::AsyncWriteExt;
use tokio_util::io::ReaderStream;
use tonic::{Code, Status};

use super::{Backoff, Uplink};

const CHUNK_BYTES: usize = 256 * limits::KIB;
/// With the coordinator in reach, so many failures mean that its blob store is broken or full.
const UPLOAD_TRIES: u32 = 20;

/// Returns the error unless trying again could help.
fn check_passing(error: anyhow::Error) -> Result<()> {
    match error.downcast_ref::<Status>() {
        Some(status) if matches!(status.code(), Code::NotFound | Code::InvalidArgument) => {
            bail!("{}", status.message())
        }
        Some(_) => Ok(()),
        None => Err(error),
    }
}

impl Uplink {
    pub async fn download(&self, digest: Digest, to: &Path) -> Result<()> {
        let mut backoff = Backoff::default();
        while let Err(error) = self.download_once(digest, to).await {
            check_passing(error)?;
            backoff.wait().await;
        }
        Ok(())
    }

    async fn download_once(&self, digest: Digest, to: &Path) -> Result<()> {
        let mut chunks =
            self.data.clone().get_blob(BlobName { digest: digest.to_string() }).await?.into_inner();
        let (mut file, mut hasher) = (File::create(to).await?, blake3::Hasher::new());
        while let Some(chunk) = chunks.message().await? {
            hasher.update(&chunk.data);
            file.write_all(&chunk.data).await?;
        }
        ensure!(Digest::from(hasher.finalize()) == digest, "the stored blob {digest} is damaged");
        file.flush().await?;
        Ok(file.sync_data().await?)
    }

    /// Returns the digest under which the file is stored.
    pub async fn upload(&self, file: std::fs::File) -> Result<Digest> {
        let copy = file.try_clone()?;
        let digest = tokio::task::spawn_blocking(move || Digest::of_reader(from_start(copy)?)).await??;
        let mut backoff = Backoff::default();
        loop {
            let content =
                ReaderStream::with_capacity(File::from_std(from_start(file.try_clone()?)?), CHUNK_BYTES);
            // A failed read leaves a hole, which the coordinator finds by the digest.
            let chunks = content.map(|data| Chunk { data: data.unwrap_or_default(), ..Chunk::default() });
            let first = Chunk { digest: digest.to_string(), ..Chunk::default() };
            match self.data.clone().put_blob(futures::stream::iter([first]).chain(chunks)).await {
                Ok(_) => return Ok(digest),
                Err(status) if backoff.0 >= UPLOAD_TRIES && self.is_connected() => {
                    bail!("{}", status.message())
                }
                Err(status) => check_passing(status.into())?,
            }
            backoff.wait().await;
        }
    }
}

fn from_start(mut file: std::fs::File) -> std::io::Result<std::fs::File> {
    std::io::Seek::rewind(&mut file).map(|()| file)
}
