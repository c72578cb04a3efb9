//! Lays a bundle out in a folder. Files are copies, so a case that writes can't spoil the cache.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;

use anyhow::{Context, Result};
use hipfarm_proto::bundle::{Bundle, Entry};
use hipfarm_proto::suite::{Config, Framework};
use hipfarm_proto::wire::Checkout;

use super::{relocate, search_path};
use crate::Account;

/// Executables from this size are the bulk of a suite and no case writes to them, so the copies of
/// one run share them.
const LINKED_BYTES: u64 = 1 << 20;

/// A case may have made `original` lead to one of root's files, so what counts is who owns the link.
fn link(original: &Path, path: &Path, size: u64, owner: Option<&Account>) -> std::io::Result<bool> {
    let is_sound = |linked: fs::Metadata| {
        linked.is_file() && linked.len() == size && owner.is_none_or(|it| it.user == linked.uid())
    };
    match fs::hard_link(original, path) {
        Ok(()) if is_sound(path.symlink_metadata()?) => Ok(true),
        Ok(()) => fs::remove_file(path).map(|()| false),
        Err(_) => Ok(false),
    }
}

/// [`Bundle::check`] vouches that each entry's parent is a real folder, so nothing lands outside.
pub fn unpack(
    bundle: Bundle,
    cache: &Path,
    sibling: Option<&Path>,
    into: &Path,
    owner: Option<&Account>,
) -> Result<Checkout> {
    let config = bundle.check()?;
    fs::create_dir_all(into)?;
    // Cases can't get in until it is whole, whatever the agent's umask.
    fs::set_permissions(into, Permissions::from_mode(0o700))?;
    into.parent().map_or(Ok(()), |run| fs::set_permissions(run, Permissions::from_mode(0o755)))?;
    let folder = into.canonicalize()?.to_string_lossy().into_owned();
    // Paths sort after their parents.
    for (name, entry) in &bundle.entries {
        let path = into.join(name);
        let made = match entry {
            Entry::Folder { .. } => fs::create_dir(&path),
            Entry::Link { target } => symlink(target, &path),
            Entry::File { mode, size, .. }
                if mode & 0o111 != 0
                    && *size >= LINKED_BYTES
                    && sibling.map_or(Ok(false), |it| link(&it.join(name), &path, *size, owner))? =>
            {
                Ok(())
            }
            Entry::File { digest, .. } => fs::copy(cache.join(digest.to_string()), &path).map(drop),
        };
        made.with_context(|| format!("can't unpack {name}"))?;
    }
    for (name, entry) in &bundle.entries {
        if matches!(entry, Entry::File { mode, .. } if mode & 0o111 != 0 || name.contains(".so")) {
            search_path::relocate(into, name, &bundle.origin)
                .with_context(|| format!("can't relocate {name}"))?;
        }
    }
    if config.kind == Framework::Ctest {
        relocate::cmake_files(bundle.files().map(|(name, ..)| name), &bundle.origin, &folder)?;
    }
    // Last and from the inside out, since a mode may forbid what was done above.
    for (name, entry) in bundle.entries.iter().rev() {
        if let Entry::Folder { mode } | Entry::File { mode, .. } = entry {
            fs::set_permissions(into.join(name), Permissions::from_mode(*mode))?;
        }
        owner.map_or(Ok(()), |owner| owner.give(&into.join(name)))?;
    }
    owner.map_or(Ok(()), |owner| owner.give(into))?;
    Ok(Checkout { folder, origin: bundle.origin, ..configured(bundle.config, config) })
}

/// The part of a checkout that comes from `hipfarm.toml`.
pub fn configured(text: String, Config { args, env, .. }: Config) -> Checkout {
    Checkout { config: text, arguments: args, environment: env.into_iter().collect(), ..Checkout::default() }
}

/// Removes a folder, also where a case has taken away the permission to.
pub fn remove_folder(folder: &Path) {
    if fs::remove_dir_all(folder).is_err_and(|error| error.kind() != std::io::ErrorKind::NotFound) {
        // Root needs no permission, and must not be led by a case's link to change any.
        let is_barred = |found: &walkdir::DirEntry| {
            found.file_type().is_dir() && !nix::unistd::Uid::effective().is_root()
        };
        for found in walkdir::WalkDir::new(folder).into_iter().flatten().filter(is_barred) {
            let _ = fs::set_permissions(found.path(), Permissions::from_mode(0o700));
        }
        if let Err(error) = fs::remove_dir_all(folder) {
            tracing::warn!("can't remove {}: {error}", folder.display());
        }
    }
}
