//! Declares a module for each `src/AREA/FILE.rs`, so that adding a case touches one file, and takes
//! a digest of everything that decides what the cases do.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

fn sorted_entries(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut paths =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

fn digest_tree(path: &Path, hasher: &mut blake3::Hasher) -> std::io::Result<()> {
    if path.is_dir() {
        return sorted_entries(path)?.iter().try_for_each(|entry| digest_tree(entry, hasher));
    }
    hasher.update(&fs::read(path)?);
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut hasher = blake3::Hasher::new();
    for folder in ["src", "../hip/src", "../../kernels/device"] {
        println!("cargo::rerun-if-changed={folder}");
        digest_tree(Path::new(folder), &mut hasher)?;
    }
    println!("cargo::rustc-env=CATALOGUE_DIGEST={}", hasher.finalize());

    let stem = |path: &Path| path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let mut modules = String::new();
    for area in sorted_entries(&Path::new("src").canonicalize()?)? {
        if area.is_dir() && stem(&area) != "harness" {
            writeln!(modules, "mod {} {{", stem(&area))?;
            for file in
                sorted_entries(&area)?.iter().filter(|file| file.extension().is_some_and(|it| it == "rs"))
            {
                writeln!(modules, "    #[path = {file:?}]\n    mod {};", stem(file))?;
            }
            modules += "}\n";
        }
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("areas.rs"), modules)?)
}
