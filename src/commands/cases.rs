use std::io::{BufWriter, Write};
use std::path::PathBuf;

use anyhow::Context;
use hipfarm_proto::suite::{BUILT_IN_SUITES, DEFAULT_SUITE};
use hipfarm_proto::{Case, text};
use serde_json::json;

use super::Choice;
use crate::exit::Failure;

#[derive(clap::Args)]
pub struct Arguments {
    /// A folder with a hipfarm.toml [default: the built-in suite, hip]
    suite_dir: Option<PathBuf>,
    /// A built-in suite, in place of a folder
    #[arg(long, value_name = "NAME", conflicts_with = "suite_dir", value_parser = BUILT_IN_SUITES)]
    suite: Option<String>,
    #[command(flatten)]
    choice: Choice,
    /// Print a JSON list
    #[arg(long)]
    json: bool,
}

pub async fn execute(arguments: Arguments) -> Result<(), Failure> {
    let selection = arguments.choice.selection()?;
    let cases = selection.apply(match &arguments.suite_dir {
        Some(folder) => {
            let config = hipfarm_agent::read_config(folder).map_err(Failure::usage)?;
            hipfarm_agent::list_folder(folder, config)
                .await
                .with_context(|| folder.display().to_string())
                .map_err(Failure::usage)?
        }
        None => hipfarm_agent::catalogue(arguments.suite.as_deref().unwrap_or(DEFAULT_SUITE)),
    });
    let mut out = BufWriter::new(std::io::stdout());
    if arguments.json {
        let entry = |case: &Case| {
            json!({
                "case": case.name, "group": case.group, "kind": case.kind(), "tags": case.tags,
                "isolation": case.isolation(), "devices": case.peers + 1, "timeout_s": case.timeout().as_secs_f64(),
            })
        };
        writeln!(out, "{:#}", serde_json::Value::from_iter(cases.iter().map(entry)))?;
    } else {
        let width = cases.iter().map(|case| case.group.chars().count()).max().unwrap_or(0);
        for case in &cases {
            writeln!(out, "{}", text::printable(&format!("{:width$}  {}", case.group, case.name)))?;
        }
    }
    Ok(out.flush()?)
}
