use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hipfarm_proto::api::{Each, Run, RunRequest};
use hipfarm_proto::bundle::Bundle;
use hipfarm_proto::suite::parse_duration;
use hipfarm_proto::{Conclusion, Role, Selector, text};
use reqwest::Method;
use tokio_util::sync::CancellationToken;

use super::Choice;
use crate::address::Address;
use crate::client::Client;
use crate::exit::{self, Exit, Failure};
use crate::farm::{self, AgentOptions, Data, LocalFarm};
use crate::report::{self, Progress};

#[derive(clap::Args)]
#[command(
    mut_arg("simulate", |argument| argument.requires("local")),
    mut_arg("workers_per_device", |argument| argument.requires("local")),
    mut_arg("folder", |argument| argument.requires("local")),
    mut_arg("case_user", |argument| argument.requires("local")),
    mut_args(|argument| match argument.get_id().as_str() {
        "keep_env" | "spool_size" | "drain_time" | "recovery_command" | "trust_uploads" => argument.hide(true),
        _ => argument,
    }),
)]
pub struct Arguments {
    /// A folder with a hipfarm.toml [default: the built-in suite, hip]
    suite_dir: Option<PathBuf>,
    /// A built-in or registered suite, in place of a folder
    #[arg(long, value_name = "NAME", conflicts_with = "suite_dir")]
    suite: Option<String>,
    #[command(flatten)]
    choice: Choice,
    /// Only devices with this arch, backend, device, driver, host, name or runtime
    #[arg(long, value_name = "KEY=VALUE")]
    on: Vec<String>,
    /// Run every case on each architecture, or on each device
    #[arg(long, value_name = "arch|device", value_parser = |word: &str| word.parse::<Each>().or(Err("use arch or device")))]
    each: Option<Each>,
    /// Name what is under test
    #[arg(long, value_name = "LABEL")]
    build: Option<String>,
    /// Give up on unfinished cases after this long [default: 6h]
    #[arg(long, value_name = "TIME", value_parser = |time: &str| parse_duration(time).map(|_| time.to_owned()))]
    deadline: Option<String>,
    /// If no such device is enrolled, wait for one instead of ending at once
    #[arg(long, conflicts_with_all = ["local", "each"])]
    wait_for_device: bool,
    /// Write the results as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Print the run and its results as JSON
    #[arg(long)]
    json: bool,
    /// Bring up a farm on this machine for the one run
    #[arg(long)]
    local: bool,
    #[command(flatten)]
    data: Data,
    #[command(flatten)]
    agent: AgentOptions,
    #[command(flatten)]
    address: Address,
}

/// All that can be checked and made ready without a farm.
struct Prepared {
    request: RunRequest,
    bundle: Option<(PathBuf, Bundle)>,
    junit: Option<File>,
    json: bool,
}

fn prepare(arguments: &Arguments) -> Result<Prepared> {
    arguments.choice.selection()?;
    let mut on = Selector::parse(&arguments.on)?;
    if arguments.agent.simulate.is_some()
        && !arguments.on.iter().any(|condition| condition.starts_with("backend="))
    {
        on = on.narrowed("backend", "sim");
    }
    // Made now, so that a wrong path shows before the run and no stale report outlives a failure.
    let create =
        |path: &Path| path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| File::create(path));
    let junit = arguments
        .junit
        .as_deref()
        .map(|path| create(path).with_context(|| format!("can't write {}", path.display())));
    let junit = junit.transpose()?;
    let not_the_suite: Vec<PathBuf> =
        arguments.junit.iter().cloned().chain([arguments.data.path()]).collect();
    let pack =
        |folder: &PathBuf| hipfarm_agent::pack(folder, &not_the_suite).map(|bundle| (folder.clone(), bundle));
    let Choice { filter, exclude, tag: tags } = arguments.choice.clone();
    let request = RunRequest {
        suite: arguments.suite.clone(),
        bundle: None,
        filter,
        exclude,
        tags,
        on,
        each: arguments.each,
        build: arguments.build.clone(),
        deadline: arguments.deadline.clone(),
        wait_for_device: arguments.wait_for_device,
    };
    Ok(Prepared {
        request,
        bundle: arguments.suite_dir.as_ref().map(pack).transpose()?,
        junit,
        json: arguments.json,
    })
}

pub async fn execute(arguments: Arguments) -> Result<Exit, Failure> {
    let prepared = prepare(&arguments).map_err(Failure::usage)?;
    let interrupted = farm::on_signal()?;
    if !arguments.local {
        let run = conduct(&arguments.address.client()?, prepared, &interrupted, true).await?;
        return Ok(run.conclusion.into());
    }
    let farm = LocalFarm::start(&arguments.data, &arguments.agent, None).await?;
    let run = async {
        let client = Client::new(farm.server.address(&farm.name, Role::Runner).await?)?;
        conduct(&client, prepared, &interrupted, false).await
    };
    let run = run.await;
    farm.stop().await;
    let run = run?;
    if let Some(account) =
        arguments.agent.account()?.filter(|_| !run.built_in && run.conclusion == Some(Conclusion::Failed))
    {
        eprintln!(
            "The cases ran as the user {}. If they need root's files, add --case-user root.",
            account.name
        );
    }
    let data =
        arguments.data.folder.map(|folder| format!(" --data {}", folder.display())).unwrap_or_default();
    let simulate = if run.simulated { " --simulate 0" } else { "" };
    eprintln!("To see it in a browser: hipfarm up{data}{simulate}");
    Ok(run.conclusion.into())
}

/// Submits the run, waits for it and reports it. `has_page` says whether its URL will outlast it.
async fn conduct(
    client: &Client,
    prepared: Prepared,
    interrupted: &CancellationToken,
    has_page: bool,
) -> Result<Run> {
    let Prepared { mut request, bundle, junit, json } = prepared;
    if let Some((folder, bundle)) = &bundle {
        request.bundle = Some(
            interrupted.run_until_cancelled(client.upload(folder, bundle)).await.context("interrupted")??,
        );
    }
    // With a key, another coordinator can be asked if this one's answer is lost.
    let key = format!("{:032x}", rand::random::<u128>());
    let submitted: Run = client
        .json(client.request(Method::POST, "runs").header("Idempotency-Key", key).json(&request))
        .await?;
    let id = submitted.id;
    eprintln!(
        "{}{}",
        report::title(&submitted),
        if has_page { format!(": {}", submitted.url) } else { String::new() }
    );

    let mut progress = Progress::new();
    let followed = interrupted.run_until_cancelled(client.follow(id, |run| progress.show(run))).await;
    drop(progress);
    let run = match followed {
        Some(run) => run?,
        None => client.json(client.request(Method::POST, &format!("runs/{id}/cancel"))).await?,
    };

    let reported = tell(client, &run, junit, json).await;
    if let Some(reason) = &run.reason {
        eprintln!("error: {}", text::printable(reason));
    }
    // A failed run outranks a report that could not be delivered.
    match reported {
        Err(error) if run.conclusion == Some(Conclusion::Failed) => drop(Failure::from(error).print()),
        reported => reported?,
    }
    Ok(run)
}

async fn tell(client: &Client, run: &Run, junit: Option<File>, json: bool) -> Result<()> {
    if let Some(mut file) = junit {
        let mut xml = client.send(client.transfer(Method::GET, &format!("runs/{}/junit", run.id))).await?;
        while let Some(chunk) = xml.chunk().await? {
            file.write_all(&chunk).context("can't write the JUnit file")?;
        }
    }
    let printed =
        if json { report::print_json(client, run).await } else { report::print_text(client, run).await };
    printed.or_else(|error| if exit::is_unread(&error) { Ok(()) } else { Err(error) })
}
