use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use futures::TryFutureExt;
use hipfarm_proto::api::Run;
use hipfarm_proto::limits;
use reqwest::multipart::{Form, Part};
use reqwest::{Body, Method};
use tokio_util::io::ReaderStream;

use crate::address::Address;
use crate::exit::{self, Failure};
use crate::report;

#[derive(clap::Args)]
pub struct Arguments {
    /// Together they make one run. If any is bad, nothing is stored
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The suite whose history the results join [default: imported]
    #[arg(long, value_name = "NAME")]
    suite: Option<String>,
    /// Name what was under test
    #[arg(long, value_name = "LABEL")]
    build: Option<String>,
    /// Print the run and its results as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    address: Address,
}

fn form(files: Vec<PathBuf>) -> Result<Form> {
    let (mut form, mut total) = (Form::new(), 0);
    for path in files {
        let name = path.display().to_string();
        let metadata = std::fs::File::open(&path)
            .and_then(|file| file.metadata())
            .with_context(|| format!("can't read {name}"))?;
        ensure!(!metadata.is_dir(), "{name} is a folder; name the files in it");
        total += metadata.len();
        ensure!(
            total <= limits::IMPORT,
            "{name} takes the import past its limit of {} MiB",
            limits::IMPORT >> 20
        );
        // Opened again when its turn comes, so that thousands of files need no descriptor each.
        let content = tokio::fs::File::open(path)
            .map_ok(|file| ReaderStream::with_capacity(file, 1 << 18))
            .try_flatten_stream();
        form = form.part("file", Part::stream(Body::wrap_stream(content)).file_name(name));
    }
    Ok(form)
}

pub async fn execute(Arguments { files, suite, build, json, address }: Arguments) -> Result<(), Failure> {
    let (form, client) = (form(files).map_err(Failure::usage)?, address.client()?);
    let request =
        client.transfer(Method::POST, "imports").query(&[("suite", suite), ("build", build)]).multipart(form);
    let run: Run = client.json(request).await?;
    let printed = match json {
        true => report::print_json(&client, &run).await,
        false => writeln!(std::io::stdout(), "{} is stored, with {}: {}", run.title(), run.counts, run.url)
            .map_err(Into::into),
    };
    printed.or_else(|error| if exit::is_unread(&error) { Ok(()) } else { Err(error.into()) })
}
