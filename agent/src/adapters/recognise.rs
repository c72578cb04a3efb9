//! Guesses a `hipfarm.toml` for a build folder. It only reads files, since running a stranger's
//! executables could do anything.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Result, bail};
use hipfarm_proto::suite::{Framework, check_name};
use regex::bytes::Regex;

use super::ctest::TEST_FILE;
use super::suite::all_executables;

/// An option, symbol or library name that each framework leaves in an executable.
static SIGNS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("(--libidentify|libCatch2)|(gtest_list_tests|_ZN7testing4Test)|(benchmark_list_tests|_ZN9benchmark8internal)").unwrap()
});
const FRAMEWORKS: [Framework; 3] = [Framework::Catch2, Framework::Gtest, Framework::GoogleBenchmark];

fn framework_of(folder: &Path, path: &str) -> Option<usize> {
    let is_library = path.ends_with(".so") || path.contains(".so.") || path.contains("CMakeFiles/");
    let image =
        std::fs::read(folder.join(path)).ok().filter(|image| !is_library && image.starts_with(b"\x7fELF"))?;
    SIGNS.captures(&image)?.iter().skip(1).position(|sign| sign.is_some())
}

/// The text of the file, and remarks for its user.
pub fn recognise(folder: &Path) -> Result<(String, Vec<String>)> {
    let mut found = BTreeMap::<usize, Vec<String>>::new();
    for path in all_executables(folder) {
        framework_of(folder, &path)
            .into_iter()
            .for_each(|framework| found.entry(framework).or_default().push(path.clone()));
    }
    let whole = folder.canonicalize()?;
    let names = whole.iter().rev().filter_map(|part| part.to_str());
    let mut names = names.filter(|name| !name.starts_with("build") && check_name(name).is_ok());
    let quote = |text: &str| serde_json::Value::from(text).to_string();
    let name = quote(names.next().unwrap_or("tests"));

    let has_ctest = folder.join(TEST_FILE).exists();
    let is_hip_tests = folder.join("hipTestMain").is_dir();
    match found.iter().max_by_key(|(_, paths)| paths.len()) {
        // CTest may hold tests and properties that the executables know nothing of.
        most if has_ctest && !(is_hip_tests && most.is_some()) => {
            let faster = |(&framework, _): (&usize, _)| {
                format!(
                    "Its {} cases could share processes with kind = \"{0}\" and `executables`.",
                    FRAMEWORKS[framework]
                )
            };
            Ok((
                format!("name = {name}\nkind = \"ctest\"\ntimeout = \"10m\"\n"),
                Vec::from_iter(most.filter(|it| *it.0 < 2).map(faster)),
            ))
        }
        Some((&framework, paths)) => {
            let list: String =
                paths.iter().map(|path| format!("  {},\n", quote(&globset::escape(path)))).collect();
            let text = format!(
                "name = {name}\nkind = \"{}\"\nexecutables = [\n{list}]\ntimeout = \"10m\"\n",
                FRAMEWORKS[framework]
            );
            let others = found.iter().filter(|(other, _)| **other != framework);
            let left_out = |(&other, paths): (&usize, &Vec<String>)| {
                format!(
                    "A suite has one kind, so these {} executables are left out: {}",
                    FRAMEWORKS[other],
                    paths.join(", ")
                )
            };
            Ok((text, others.map(left_out).collect()))
        }
        None => bail!(
            "{} has no {TEST_FILE}, and no executable of Catch2, GoogleTest or Google Benchmark; \
             for other programs, write a suite of kind \"command\"",
            folder.display()
        ),
    }
}
