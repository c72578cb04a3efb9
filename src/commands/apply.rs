//! The commands for the farm's settings: `apply`, and `expect`, which writes some.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hipfarm_proto::api::{Application, Page, SettingChange};
use hipfarm_proto::settings::{self, Setting};
use hipfarm_proto::{Expect, Invalid, text};
use reqwest::Method;

use crate::address::Address;
use crate::exit::Failure;
use crate::report::print_list;

#[derive(clap::Args)]
pub struct Arguments {
    /// TOML with [[sweep]], [[expectation]], [[project]] and [[destination]] tables
    file: PathBuf,
    /// Show what would change, and store nothing
    #[arg(long)]
    dry_run: bool,
    /// Remove what an earlier file of this name had, and this one lacks
    #[arg(long)]
    prune: bool,
    /// Print the changes as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    address: Address,
}

/// The file's name and text.
fn read(path: &Path) -> Result<(String, String), Failure> {
    let text = std::fs::read_to_string(path)
        .with_context(|| format!("can't read {}", path.display()))
        .map_err(Failure::usage)?;
    Ok((path.file_name().unwrap_or_default().to_string_lossy().into(), text))
}

fn difference(SettingChange { kind, name, before, after }: &SettingChange) -> String {
    let [old, new] =
        [before, after].map(|text| text.iter().flat_map(|text| text.lines().skip(1)).collect::<Vec<_>>());
    let only = |sign: char, these: &[&str], those: &[&str]| -> String {
        these.iter().filter(|line| !those.contains(line)).map(|line| format!("\n  {sign} {line}")).collect()
    };
    let verb = if before.is_none() {
        "add"
    } else if after.is_none() {
        "remove"
    } else {
        "change"
    };
    format!("{verb} {kind} {name}{}{}", only('-', &old, &new), only('+', &new, &old))
}

pub async fn execute(Arguments { file, dry_run, prune, json, address }: Arguments) -> Result<(), Failure> {
    let (source, text) = read(&file)?;
    settings::parse(&text).map_err(|cause| Invalid(format!("{}: {cause}", file.display())))?;
    let (client, application) = (address.client()?, Application { text, source, dry_run, prune });
    let changes: Page<SettingChange> =
        client.json(client.request(Method::POST, "settings").json(&application)).await?;
    print_list(&changes.items, json, difference)?;
    eprintln!(
        "{} {}",
        if dry_run { "It would make" } else { "Made" },
        text::plural(changes.items.len(), "change")
    );
    Ok(())
}

#[derive(clap::Args)]
pub struct Lists {
    /// hip-tests' lists, under their usual names, which say whose GPUs they are for
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    #[arg(long, value_name = "NAME")]
    suite: String,
    /// disabled leaves the cases unstarted; failure and flake run them, and excuse their failures
    #[arg(long, default_value = "disabled", value_parser = |word: &str| word.parse::<Expect>().or(Err("use disabled, failure or flake")))]
    kind: Expect,
}

pub fn convert(Lists { files, suite, kind }: Lists) -> Result<(), Failure> {
    let (mut seen, mut all) = (std::collections::HashSet::new(), String::new());
    for file in files {
        let (name, text) = read(&file)?;
        let expectations = hipfarm_agent::to_expectations(&name, &text, &suite, kind)
            .with_context(|| file.display().to_string());
        for expectation in expectations.map_err(Failure::usage)? {
            let document = expectation.document()?;
            all.extend(
                seen.insert(document.name)
                    .then(|| settings::to_toml(document.kind, &document.content) + "\n"),
            );
        }
    }
    Ok(std::io::stdout().write_all(all.as_bytes())?)
}
