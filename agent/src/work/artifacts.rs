//! Keeps the files that a case leaves in its artifact folder.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use hipfarm_proto::{Artifact, Attempt, limits, text};

use super::Host;
use crate::bundle;

/// Spools the folder's files, and empties it. Links are not followed: they could lead anywhere.
pub async fn collect(host: &Host, folder: &Path, attempt: &mut Attempt) {
    if fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none()) {
        return;
    }
    let (mut bytes, mut left_out) = (0, 0);
    let found =
        walkdir::WalkDir::new(folder).follow_root_links(false).sort_by_file_name().into_iter().flatten();
    for found in found.filter(|found| found.file_type().is_file()).collect::<Vec<_>>() {
        let path = found.path().strip_prefix(folder).unwrap_or(found.path()).to_string_lossy().into_owned();
        let size = found.metadata().map_or(0, |metadata| metadata.len());
        if attempt.artifacts.len() == limits::ARTIFACTS_PER_ATTEMPT
            || bytes + size > limits::ARTIFACT_BYTES_PER_ATTEMPT
        {
            left_out += 1;
            continue;
        }
        bytes += size;
        let keep = async {
            let file = File::options()
                .read(true)
                .custom_flags(nix::libc::O_NOFOLLOW | nix::libc::O_NONBLOCK)
                .open(found.path())?;
            // Another case may have swapped a folder for a link by now, to have root read for it.
            let opened = file.metadata()?;
            if !opened.is_file()
                || host.place.account.as_ref().is_some_and(|account| account.user != opened.uid())
            {
                return Err(std::io::Error::other("it is not a file of the case's own"));
            }
            host.uplink.spool.keep_file(file, size).await
        };
        match keep.await {
            Ok(digest) => attempt.artifacts.push(Artifact { path, size, digest: digest.to_string() }),
            Err(error) => attempt.notes.push(format!("can't keep the artifact {path}: {error:#}")),
        }
    }
    if left_out > 0 {
        let (files, mib) = (limits::ARTIFACTS_PER_ATTEMPT, limits::ARTIFACT_BYTES_PER_ATTEMPT >> 20);
        attempt.notes.push(format!(
            "left out {}, past the limit of {files} files and {mib} MiB",
            text::plural(left_out, "artifact")
        ));
    }
    bundle::remove_folder(folder);
    let _ = host.place.make_folder(folder);
}
