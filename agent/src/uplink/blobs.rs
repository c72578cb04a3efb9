//! Moving files to and from the coordinator's blob store. Both ways wait out an outage.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use futures::StreamExt;
use hipfarm_proto::wire::record::Entry;
use hipfarm_proto::wire::{BlobName, Chunk, Record};
use hipfarm_proto::{Digest, limits};
use tokio::fs::File;
use tokio::io::AsyncWriteExt;
use tokio_util::io::ReaderStream;
use tonic::{Code, Status};

use super::line::TurnedAway;
use super::{Retry, Uplink};

const CHUNK_BYTES: usize = 256 * limits::KIB;
/// With the coordinator in reach, so many failures mean that its blob store is broken or full.
const UPLOAD_TRIES: u32 = 20;

impl Uplink {
    /// Waits to try again, or returns the error if that can't help.
    async fn retry_transfer(&self, retry: &mut Retry, status: Status) -> Result<()> {
        ensure!(![Code::NotFound, Code::InvalidArgument].contains(&status.code()), "{}", status.message());
        retry.after(&self.data, "a file is waiting for", &status).await
    }

    pub async fn download(&self, digest: Digest, to: &Path) -> Result<()> {
        let mut retry = Retry::default();
        while let Err(error) = self.download_once(digest, to).await {
            self.retry_transfer(&mut retry, error.downcast()?).await?;
        }
        Ok(())
    }

    /// An artifact that can't be stored is taken off its attempt, which must still get through.
    pub(super) async fn upload_artifacts(&self, records: &mut [Record]) -> Result<()> {
        for record in records {
            let Some(Entry::Attempt(made)) = &mut record.entry else { continue };
            let Some(attempt) = &mut made.attempt else { continue };
            for artifact in std::mem::take(&mut attempt.artifacts) {
                let uploaded = match self.spool.kept_file(&artifact.digest) {
                    Some(file) => self.upload(file).await.map(drop),
                    None => Ok(()),
                };
                // The file has to be there when the agent comes back with a new token.
                if uploaded.as_ref().is_err_and(anyhow::Error::is::<TurnedAway>) {
                    return uploaded;
                }
                self.spool.forget_file(&artifact.digest);
                match uploaded {
                    Ok(()) => attempt.artifacts.push(artifact),
                    Err(error) => {
                        attempt.notes.push(format!("can't keep the artifact {}: {error:#}", artifact.path))
                    }
                }
            }
        }
        Ok(())
    }

    async fn download_once(&self, digest: Digest, to: &Path) -> Result<()> {
        let mut chunks =
            self.data.client().get_blob(BlobName { digest: digest.to_string() }).await?.into_inner();
        let (mut file, mut hasher) = (File::create(to).await?, blake3::Hasher::new());
        while let Some(chunk) = chunks.message().await? {
            hasher.update(&chunk.data);
            self.state().has_fetched = true;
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
        let (mut retry, mut in_reach) = (Retry::default(), 0);
        loop {
            let content =
                ReaderStream::with_capacity(File::from_std(from_start(file.try_clone()?)?), CHUNK_BYTES);
            // A failed read leaves a hole, which the coordinator finds by the digest.
            let chunks = content.map(|data| Chunk { data: data.unwrap_or_default(), ..Chunk::default() });
            let first = Chunk { digest: digest.to_string(), ..Chunk::default() };
            match self.data.client().put_blob(futures::stream::iter([first]).chain(chunks)).await {
                Ok(_) => return Ok(digest),
                Err(status) if in_reach >= UPLOAD_TRIES => {
                    bail!("{}", status.message())
                }
                Err(status) => self.retry_transfer(&mut retry, status).await?,
            }
            in_reach += u32::from(self.is_connected());
        }
    }
}

fn from_start(mut file: std::fs::File) -> std::io::Result<std::fs::File> {
    std::io::Seek::rewind(&mut file).map(|()| file)
}
