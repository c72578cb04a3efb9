//! `hipfarm demo`: a farm of its own, on simulated devices, with a history that it really runs.

mod story;

use std::path::{Path, PathBuf};

use anyhow::Result;
use hipfarm_agent::Agent;
use hipfarm_proto::{Role, require};
use indicatif::ProgressIterator;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use self::story::{NIGHTS, Story};
use crate::client::Client;
use crate::commands::serve;
use crate::exit::Failure;
use crate::farm::{self, AgentOptions, Data, LocalFarm};
use crate::server::ServerOptions;

/// In the folder of a demo whose history is whole.
const FILLED: &str = "demo-is-filled";

#[derive(clap::Args)]
pub struct Arguments {
    /// Keep the demo in this folder, which is empty or an earlier demo's [default: one that is removed at the end]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Where to serve it. Port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8081")]
    listen: String,
}

fn host(name: &str) -> Result<AgentOptions> {
    AgentOptions::parse(&[
        "--simulate",
        "4",
        "--simulate-arch",
        "a,b",
        "--drain-time",
        "1s",
        "--host-name",
        name,
    ])
}

pub async fn execute(Arguments { data, listen }: Arguments) -> Result<(), Failure> {
    let passing = tempfile::Builder::new().prefix("hipfarm-demo-").tempdir()?;
    let folder = data.unwrap_or(passing.path().into());
    let is_empty = folder.read_dir().map_or(true, |mut entries| entries.next().is_none());
    require!(
        is_empty || folder.join(FILLED).exists(),
        "{} is neither empty nor a finished demo's folder",
        folder.display()
    );
    hipfarm_web::set_banner(
        "Demo: the devices are simulated, the faults are planted, and the nights ran one straight after another",
    );

    let (stop, data) = (farm::on_signal()?, Data { folder: Some(folder.clone()) });
    let farm =
        LocalFarm::start(&data, &host("node-a")?, Some(&ServerOptions::for_demo(listen)), None).await?;
    let mut hosts = Hosts { farm: &farm, folder: &folder, working: JoinSet::new(), stop: stop.clone() };
    let ended = stop.run_until_cancelled(hosts.show(is_empty)).await;
    stop.cancel();
    hosts.working.join_all().await;
    farm.stop().await;
    Ok(ended.unwrap_or(Ok(()))?)
}

/// The hosts besides the farm's own.
struct Hosts<'a> {
    farm: &'a LocalFarm,
    folder: &'a Path,
    working: JoinSet<Result<()>>,
    stop: CancellationToken,
}

impl Hosts<'_> {
    async fn find(&self, name: &str) -> Result<Agent> {
        host(name)?.discover(&Data { folder: Some(self.folder.join(name)) }, |_| ()).await
    }

    async fn join(&mut self, agent: Agent) -> Result<()> {
        let address = self.farm.server.address(&self.farm.name, Role::Agent).await?;
        let (joined, stop) = (CancellationToken::new(), self.stop.clone());
        let has_joined = joined.clone().cancelled_owned();
        self.working.spawn(async move { agent.run(&address, joined, stop).await });
        tokio::select! {
            () = has_joined => Ok(()),
            Some(ended) = self.working.join_next() => ended?,
        }
    }

    async fn show(&mut self, fills: bool) -> Result<()> {
        let (farm, second, newest) = (self.farm, self.find("node-b").await?, self.find("node-c").await?);
        self.join(second).await?;
        if fills {
            let address = farm.server.address("demo", Role::Admin).await?;
            let caller = farm.server.coordinator.access.identify(&address.token).await?;
            let story =
                Story { farm: &farm.server.coordinator, client: Client::new(address)?.quiet(), caller };
            story.begin(&format!("SIM-{}-", newest.short_name())).await?;
            let mut newest = Some(newest);
            eprintln!("Running {NIGHTS} nights on simulated devices");
            for night in (0..NIGHTS).progress() {
                if let Some(agent) = newest.take_if(|_| night + 1 == NIGHTS) {
                    self.join(agent).await?;
                }
                story.night(night).await?;
            }
            farm.server.coordinator.access.revoke("demo", "demo").await?;
            std::fs::write(self.folder.join(FILLED), "")?;
        } else {
            self.join(newest).await?;
        }
        serve::announce(farm, self.folder).await?;
        std::future::pending().await
    }
}
