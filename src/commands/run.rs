use std::path::PathBuf;

use anyhow::{Context, Result};
use hipfarm_proto::api::{Each, Priority, Run, RunRequest};
use hipfarm_proto::bundle::Bundle;
use hipfarm_proto::suite::parse_duration;
use hipfarm_proto::{Conclusion, Role, Selector};
use reqwest::Method;
use tokio_util::sync::CancellationToken;

use super::Choice;
use super::build::Details;
use crate::address::Address;
use crate::client::Client;
use crate::exit::{Exit, Failure};
use crate::farm::{self, AgentOptions, Data, LocalFarm};
use crate::watch::{self, ReportOptions, Reports};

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
    /// Name what is under test [default: the commit]
    #[arg(long, value_name = "LABEL")]
    build: Option<String>,
    /// Give up on unfinished cases after this long [default: 6h]
    #[arg(long, value_name = "TIME", value_parser = |time: &str| parse_duration(time).map(|_| time.to_owned()))]
    deadline: Option<String>,
    /// If no such device is enrolled, wait for one instead of ending at once
    #[arg(long, conflicts_with_all = ["local", "each"])]
    wait_for_device: bool,
    /// Set a variable for every case
    #[arg(long, value_name = "NAME=VALUE", value_parser = |text: &str| text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("write NAME=VALUE"))]
    env: Vec<(String, String)>,
    /// Within its project: high, normal, low, or idle for after all others [default: normal]
    #[arg(long, value_parser = |word: &str| word.parse::<Priority>().or(Err("use high, normal, low or idle")))]
    priority: Option<Priority>,
    /// Block only on what is new since this run, or since this branch's latest
    #[arg(long, value_name = "RUN|BRANCH")]
    baseline: Option<String>,
    /// End at the first failure that blocks
    #[arg(long)]
    fail_fast: bool,
    /// Run each case N times, to hunt a flake
    #[arg(long, value_name = "N")]
    repeat: Option<u32>,
    /// Cancel older runs of the same kind on the build's branch
    #[arg(long)]
    supersede: bool,
    /// Run only the cases that are disabled
    #[arg(long)]
    only_disabled: bool,
    /// Print the run's id, and leave it going
    #[arg(long, conflicts_with_all = ["local", "junit", "summary"])]
    detach: bool,
    /// Bring up a farm on this machine for the one run
    #[arg(long)]
    local: bool,
    #[command(flatten)]
    data: Data,
    #[command(flatten)]
    details: Details,
    #[command(flatten)]
    reports: ReportOptions,
    #[command(flatten)]
    agent: AgentOptions,
    #[command(flatten)]
    address: Address,
}

/// All that can be checked and made ready without a farm.
struct Prepared {
    request: RunRequest,
    bundle: Option<(PathBuf, Bundle)>,
    runtime: Option<Bundle>,
}

fn prepare(arguments: &Arguments) -> Result<(Prepared, Reports)> {
    let mut on = Selector::parse(&arguments.on)?;
    if arguments.agent.simulate.is_some()
        && !arguments.on.iter().any(|condition| condition.starts_with("backend="))
    {
        on = on.narrowed("backend", "sim");
    }
    let reports = arguments.reports.open()?;
    let not_the_suite: Vec<PathBuf> =
        arguments.reports.paths().cloned().chain([arguments.data.path()]).collect();
    let pack =
        |folder: &PathBuf| hipfarm_agent::pack(folder, &not_the_suite).map(|bundle| (folder.clone(), bundle));
    let Choice { filter, exclude, tag: tags } = arguments.choice.clone();
    let details = &arguments.details;
    let request = RunRequest {
        suite: arguments.suite.clone(),
        filter,
        exclude,
        tags,
        on,
        each: arguments.each,
        build: arguments.build.clone().or(details.commit.clone()),
        deadline: arguments.deadline.clone(),
        wait_for_device: arguments.wait_for_device,
        env: arguments.env.iter().cloned().collect(),
        project: details.project.clone(),
        priority: arguments.priority,
        branch: details.branch.clone(),
        commit: details.commit.clone(),
        position: details.position,
        link: details.link.clone(),
        baseline: arguments.baseline.clone(),
        fail_fast: arguments.fail_fast,
        repeat: arguments.repeat,
        supersede: arguments.supersede,
        only_disabled: arguments.only_disabled,
        ..RunRequest::default()
    };
    request.check()?;
    let (bundle, runtime) = (arguments.suite_dir.as_ref().map(pack).transpose()?, details.pack_runtime()?);
    Ok((Prepared { request, bundle, runtime }, reports))
}

pub async fn execute(arguments: Arguments) -> Result<Exit, Failure> {
    let (prepared, reports) = prepare(&arguments).map_err(Failure::usage)?;
    let interrupted = farm::on_signal()?;
    if !arguments.local {
        let client = arguments.address.client()?;
        let run = submit(&client, prepared, &arguments.details, &interrupted).await?;
        if arguments.detach {
            return Ok(reports.detach(&run)?);
        }
        eprintln!("{}: {}", run.title(), run.url);
        return Ok(reports.follow(&client, run, &interrupted).await?.conclusion.into());
    }
    let farm =
        LocalFarm::start(&arguments.data, &arguments.agent, None, crate::farm::database_url()?).await?;
    let run = async {
        let client = Client::new(farm.server.address(&farm.name, Role::Runner).await?)?;
        let run = submit(&client, prepared, &arguments.details, &interrupted).await?;
        eprintln!("{}", run.title());
        reports.follow(&client, run, &interrupted).await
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

async fn submit(
    client: &Client,
    prepared: Prepared,
    details: &Details,
    interrupted: &CancellationToken,
) -> Result<Run> {
    let Prepared { mut request, bundle, runtime } = prepared;
    let upload = async {
        if let Some((folder, bundle)) = &bundle {
            request.bundle = Some(client.upload(folder, bundle).await?);
        }
        details.upload_runtime(client, runtime).await
    };
    request.runtime = interrupted.run_until_cancelled(upload).await.context("interrupted")??;
    watch::start(client, client.request(Method::POST, "runs").json(&request)).await
}
