use std::collections::HashMap;

use anyhow::{Result, bail};
use hipfarm_proto::Case;
use hipfarm_proto::suite::Config;
use hipfarm_proto::wire::Catch2;
use hipfarm_proto::wire::case::Launch as How;
use serde::Deserialize;

use crate::adapters::Suite;
use crate::adapters::lines::plain;

/// Catch2 hides the cases that are tagged as benchmarks, as well as those that ask for it.
const WANTED: &str = "~[.],[!benchmark]";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Listing {
    #[serde(default)]
    test_case: Vec<Listed>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Listed {
    name: String,
    /// As in `[fast][memory]`.
    #[serde(default)]
    tags: String,
}

pub async fn list(suite: &Suite, config: &Config, path: &str) -> Result<Vec<Case>> {
    let mut options = config.args.iter().map(|argument| argument.split('=').next().unwrap_or_default());
    if let Some(option) = options.find(|name| ["--shard-count", "--out", "-o"].contains(name)) {
        bail!("`args` can't have {option}, since the farm chooses the cases and reads their output");
    }
    let identity = suite.ask(&suite.executable(path, &["--libidentify"])).await?;
    let version = identity
        .text()
        .lines()
        .find_map(|line| line.strip_prefix("version:")?.trim().split('.').next()?.parse().ok());
    let listed = match version {
        Some(2) => list_version_2(suite, path).await?,
        Some(3_u32..) => list_version_3(suite, path).await?,
        Some(older) => bail!("it is built with Catch {older}, and only Catch2 2 and later are supported"),
        None => return Err(identity.unlike("a Catch2 executable")),
    };
    let mut spellings = HashMap::<String, usize>::new();
    listed.iter().for_each(|one| *spellings.entry(one.name.trim().to_lowercase()).or_default() += 1);
    let case = |Listed { name, tags }| {
        // Catch2 matches in any letter case, and a star at an end of a name can't be escaped.
        let ambiguous =
            spellings[&name.trim().to_lowercase()] > 1 || name.trim().trim_matches('*') != name.trim();
        let tags = tags.split(['[', ']']).filter(|tag| !tag.trim().is_empty()).map(String::from).collect();
        Case {
            tags,
            launch: Some(How::Catch2(Catch2 { path: path.into(), ambiguous })),
            ..config.case(path, &name)
        }
    };
    Ok(listed.into_iter().map(case).collect())
}

async fn list_version_3(suite: &Suite, path: &str) -> Result<Vec<Listed>> {
    let expected = "a list of cases";
    let program = suite
        .executable(path, &[&[WANTED, "--list-tests", "--reporter", "xml"], super::order(suite)].concat());
    let answer = suite.ask(&program).await?.succeeded(expected)?;
    let text = answer.text();
    let document = text.find("<MatchingTests").map_or("", |start| &text[start..]);
    Ok(quick_xml::de::from_str::<Listing>(document).map_err(|_| answer.unlike(expected))?.test_case)
}

/// One listing has whole names and the other has tags. Both exit with the number of cases.
async fn list_version_2(suite: &Suite, path: &str) -> Result<Vec<Listed>> {
    let names = suite
        .ask(&suite.executable(path, &[WANTED, "--list-test-names-only", "--verbosity", "high"]))
        .await?;
    let table = suite.ask(&suite.executable(path, &[WANTED, "--list-tests"])).await?;
    // The source line after each name tells it from whatever else the program prints.
    let name_in = |line: &str| {
        let (name, _) = line.rsplit_once("\t@")?;
        Some(
            name.strip_prefix('"')
                .and_then(|it| it.strip_suffix('"'))
                .filter(|it| it.starts_with('#'))
                .unwrap_or(name)
                .to_owned(),
        )
    };
    let names: Vec<String> = names.text().lines().filter_map(name_in).collect();
    match tags_in(&String::from_utf8_lossy(&plain(table.text().as_bytes()))) {
        Some(tags) if tags.len() == names.len() => {
            Ok(names.into_iter().zip(tags).map(|(name, tags)| Listed { name, tags }).collect())
        }
        _ => Err(table.unlike(&format!("both of its listings to have {} cases", names.len()))),
    }
}

/// A case starts at an indent of 2, its name goes on at 4, and its tags are at 6.
fn tags_in(table: &str) -> Option<Vec<String>> {
    let mut tags = Vec::<String>::new();
    for line in table.split_once(" test cases:\n")?.1.lines() {
        match line.len() - line.trim_start().len() {
            0 => return Some(tags),
            2 | 3 => tags.push(String::new()),
            6 => tags.last_mut()?.push_str(line.trim()),
            _ => {}
        }
    }
    None
}
