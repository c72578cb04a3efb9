//! Describes a folder by content.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use hipfarm_proto::bundle::{Bundle, Entry};
use hipfarm_proto::suite::{CONFIG_FILE, Config, Framework};
use hipfarm_proto::{Digest, limits};
use walkdir::os::unix::PermissionsExt;
use walkdir::{DirEntry, WalkDir};

use crate::adapters::{TEST_FILE, find_executables};

/// Large or ever-changing, and of no use to a case.
const ALWAYS_IGNORED: [&str; 4] =
    ["**/.git", "**/CMakeFiles/**/*.o", "**/CMakeFiles/**/*.o.d", "**/Testing/Temporary"];

/// The text of the folder's `hipfarm.toml`, and what it says.
pub fn read_config(folder: &Path) -> Result<(String, Config)> {
    ensure!(folder.is_dir(), "{} is not a folder", folder.display());
    let path = folder.join(CONFIG_FILE);
    ensure!(path.exists(), "{} has no {CONFIG_FILE}; `hipfarm init {0}` writes one", folder.display());
    let read = || -> Result<_> {
        let text = std::io::read_to_string(File::open(&path)?.take(limits::SUITE_CONFIG as u64 + 1))?;
        let config = Config::parse(&text)?;
        Ok((text, config))
    };
    read().with_context(|| path.display().to_string())
}

fn ignored(config: &Config) -> Result<GlobSet> {
    let mut globs = GlobSetBuilder::new();
    for pattern in
        config.ignore.iter().map(|it| it.trim_start_matches("./").trim_end_matches('/')).chain(ALWAYS_IGNORED)
    {
        globs.add(
            GlobBuilder::new(pattern)
                .literal_separator(true)
                .build()
                .with_context(|| format!("{CONFIG_FILE}: `ignore`"))?,
        );
    }
    Ok(globs.build()?)
}

/// Makes the folder's manifest, without the paths in `leave_out`: the farm's own state and reports.
pub fn pack(folder: &Path, leave_out: &[PathBuf]) -> Result<Bundle> {
    pack_as(folder, read_config(folder)?, leave_out)
}

/// A runtime travels as a suite does, under settings that are never run.
pub fn pack_runtime(folder: &Path) -> Result<Bundle> {
    const SETTINGS: &str = "name = 'runtime'\nkind = 'command'\ncase = [{ name = 'none', run = ['false'] }]";
    crate::runtime::library_folders(folder)?;
    pack_as(folder, (SETTINGS.into(), Config::parse(SETTINGS)?), &[])
}

fn pack_as(folder: &Path, (text, config): (String, Config), leave_out: &[PathBuf]) -> Result<Bundle> {
    let root = folder.canonicalize()?;
    let mut bundle = Bundle { config: text, origin: root.to_string_lossy().into(), ..Bundle::default() };
    if let Some(installed) = config.path {
        return Ok(Bundle { origin: installed, ..bundle });
    }
    let in_folder = || folder.display().to_string();
    let executables = find_executables(&root, &config.executables).with_context(in_folder)?;
    ensure!(
        config.kind != Framework::Ctest || root.join(TEST_FILE).exists(),
        "{} has no {TEST_FILE}",
        folder.display()
    );

    let (ignored, leave_out) =
        (ignored(&config)?, Vec::from_iter(leave_out.iter().flat_map(|path| path.canonicalize())));
    let relative = |found: &DirEntry| found.path().strip_prefix(&root).unwrap_or(found.path()).to_owned();
    let wanted = |found: &DirEntry| {
        !ignored.is_match(relative(found)) && !leave_out.iter().any(|path| path == found.path())
    };
    for found in WalkDir::new(&root).min_depth(1).into_iter().filter_entry(wanted) {
        let found = found?;
        let mut add = || -> Result<()> {
            let path =
                relative(&found).into_os_string().into_string().ok().context("its name is not UTF-8")?;
            bundle.entries.extend(entry(&root, &found)?.map(|entry| (path, entry)));
            ensure!(
                bundle.entries.len() <= limits::BUNDLE_ENTRIES,
                "the suite has more than {} files",
                limits::BUNDLE_ENTRIES
            );
            Ok(())
        };
        add().with_context(|| found.path().display().to_string())?;
    }
    if let Some(lost) = executables.iter().find(|path| !bundle.entries.contains_key(*path)) {
        anyhow::bail!("{}: {lost} is among both `executables` and `ignore`", in_folder());
    }
    bundle.check().with_context(in_folder)?;
    Ok(bundle)
}

/// None for a socket, pipe or device, which has no content to send.
fn entry(root: &Path, found: &DirEntry) -> Result<Option<Entry>> {
    let metadata = found.metadata()?;
    let (mode, size) = (metadata.permissions().mode() & 0o777, metadata.len());
    if metadata.is_symlink() {
        let mut target = found.path().read_link()?;
        // Builds make absolute links, which would point nowhere on an agent.
        if let Ok(inside) = target.strip_prefix(root) {
            target = PathBuf::from_iter(std::iter::repeat_n("..", found.depth() - 1)).join(".").join(inside);
        }
        return Ok(Some(Entry::Link { target: target.to_str().context("its target is not UTF-8")?.into() }));
    }
    if metadata.is_file() {
        ensure!(size <= limits::BLOB, "it is larger than {} GiB", limits::BLOB >> 30);
        return Ok(Some(Entry::File { mode, size, digest: Digest::of_reader(File::open(found.path())?)? }));
    }
    Ok(metadata.is_dir().then_some(Entry::Folder { mode }))
}
