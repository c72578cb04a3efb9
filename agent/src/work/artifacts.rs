//! Keeps the files that a case leaves in its artifact folder.

use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use hipfarm_proto::{Artifact, Attempt, limits, text};

use crate::bundle;
use crate::uplink::Uplink;

/// Uploads the folder's files, and empties it. Links are not followed: they could lead anywhere.
pub async fn collect(uplink: &Uplink, folder: &Path, attempt: &mut Attempt) {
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
        let upload = async {
            uplink
                .upload(File::options().read(true).custom_flags(nix::libc::O_NOFOLLOW).open(found.path())?)
                .await
        };
        match upload.await {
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
    let _ = fs::create_dir(folder);
}
