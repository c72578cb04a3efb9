//! Having cases load a build's GPU runtime, and seeing which one they really did.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

/// How the names of the runtimes' own libraries start: the two runtimes proper, and then their parts.
/// The drivers' belong to the host.
const LIBRARIES: [&str; 5] =
    ["libamdhip64.so", "libcudart.so", "libhsa-runtime64.so", "libhiprtc.so", "libnvrtc.so"];

fn is_runtime(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| LIBRARIES.iter().any(|start| name.to_string_lossy().starts_with(start)))
}

/// The folders of an installation that hold a runtime's libraries. There is at least one.
pub fn library_folders(root: &Path) -> Result<Vec<PathBuf>> {
    let has_runtime = |folder: &PathBuf| {
        folder.read_dir().into_iter().flatten().flatten().any(|file| is_runtime(&file.path()))
    };
    let folders: Vec<PathBuf> =
        ["lib", "lib64"].map(|name| root.join(name)).into_iter().filter(has_runtime).collect();
    ensure!(
        !folders.is_empty(),
        "{} has no lib or lib64 folder with any of {}",
        root.display(),
        LIBRARIES.join(", ")
    );
    Ok(folders)
}

fn real_paths<'a>(paths: impl Iterator<Item = &'a str>) -> Vec<String> {
    let paths: BTreeSet<&Path> = paths.map(Path::new).filter(|path| is_runtime(path)).collect();
    let real = paths
        .into_iter()
        .map(|path| path.canonicalize().unwrap_or(path.into()).to_string_lossy().into_owned());
    Vec::from_iter(real.collect::<BTreeSet<_>>())
}

pub fn loaded_here() -> Vec<String> {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
    real_paths(maps.lines().filter_map(|line| Some(&line[line.find('/')?..])))
}

/// The variables that have glibc's loader write a log for each process in the folder.
pub fn logging_to(folder: &str) -> [(String, Option<String>); 2] {
    [("LD_DEBUG".into(), Some("libs".into())), ("LD_DEBUG_OUTPUT".into(), Some(format!("{folder}/log")))]
}

/// What those logs show to have been loaded. They are removed.
pub fn take_logged(folder: &str) -> Vec<String> {
    let mut logs = String::new();
    for log in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        logs += &String::from_utf8_lossy(&std::fs::read(log.path()).unwrap_or_default());
        let _ = std::fs::remove_file(log.path());
    }
    real_paths(logs.lines().filter_map(|line| Some(line.split_once("calling init: ")?.1)))
}

/// A runtime that was loaded from elsewhere, or a part of one that the installation has too.
pub fn stray<'a>(root: &Path, loaded: &'a [String]) -> Option<&'a String> {
    let own =
        library_folders(root).unwrap_or_default().into_iter().flat_map(std::fs::read_dir).flatten().flatten();
    let own: Vec<PathBuf> = own.map(|file| file.path()).filter(|path| is_runtime(path)).collect();
    let kind = |path: &Path| {
        LIBRARIES
            .iter()
            .find(|start| path.file_name().is_some_and(|it| it.to_string_lossy().starts_with(**start)))
    };
    loaded.iter().find(|loaded| {
        let mut alike = own.iter().filter(|own| kind(own) == kind(loaded.as_ref())).peekable();
        let must_be_own =
            alike.peek().is_some() || kind(loaded.as_ref()).is_some_and(|kind| LIBRARIES[..2].contains(kind));
        must_be_own && !alike.any(|own| own.canonicalize().is_ok_and(|own| own == Path::new(loaded)))
    })
}
