use std::path::PathBuf;

use anyhow::Result;
use hipfarm_proto::api::{Build, Runtime};
use hipfarm_proto::bundle::Bundle;
use reqwest::Method;

use crate::address::Address;
use crate::client::Client;
use crate::exit::Failure;

#[derive(clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Build")]
pub struct Details {
    /// Whose share of the fleet it takes, and whose branches count [default: default]
    #[arg(long, value_name = "NAME", env = "HIPFARM_PROJECT")]
    pub project: Option<String>,
    /// The branch that it was built from, for --baseline and sweeps to find
    #[arg(long, value_name = "NAME")]
    pub branch: Option<String>,
    /// The commit that it was built from, which gets the status
    #[arg(long, value_name = "SHA")]
    pub commit: Option<String>,
    /// Its place among its branch's builds, such as a count of commits
    #[arg(long, value_name = "N")]
    pub position: Option<i64>,
    /// Where to read about it, such as its CI job
    #[arg(long, value_name = "URL")]
    pub link: Option<String>,
    /// Upload this ROCm or CUDA installation, for the cases to load in place of each node's own
    #[arg(long, value_name = "DIR")]
    runtime: Option<PathBuf>,
    /// The same, for one that is installed on the nodes
    #[arg(long, value_name = "PATH", conflicts_with = "runtime")]
    runtime_path: Option<String>,
}

impl Details {
    pub fn pack_runtime(&self) -> Result<Option<Bundle>> {
        self.runtime.as_deref().map(hipfarm_agent::pack_runtime).transpose()
    }

    pub async fn upload_runtime(&self, client: &Client, packed: Option<Bundle>) -> Result<Option<Runtime>> {
        Ok(match self.runtime.as_ref().zip(packed) {
            Some((folder, bundle)) => Some(Runtime::Bundle(client.upload(folder, &bundle).await?)),
            None => self.runtime_path.clone().map(Runtime::Path),
        })
    }
}

#[derive(clap::Args)]
pub struct Arguments {
    label: String,
    #[command(flatten)]
    details: Details,
    #[command(flatten)]
    address: Address,
}

pub async fn execute(Arguments { label, details, address }: Arguments) -> Result<(), Failure> {
    let (packed, client) = (details.pack_runtime().map_err(Failure::usage)?, address.client()?);
    let runtime = details.upload_runtime(&client, packed).await?;
    let Details { project, branch, commit, position, link, .. } = details;
    let build = Build { label, project, branch, commit, position, link, runtime };
    let stored: Build = client.json(client.request(Method::POST, "builds").json(&build)).await?;
    println!("Stored the build {}", stored.label);
    Ok(())
}
