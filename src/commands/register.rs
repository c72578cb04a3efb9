use std::path::PathBuf;

use hipfarm_proto::api::{Registration, Suite};
use reqwest::Method;

use crate::address::Address;
use crate::exit::Failure;

#[derive(clap::Args)]
pub struct Arguments {
    /// A folder with a hipfarm.toml, whose `name` it is registered under
    suite_dir: PathBuf,
    #[command(flatten)]
    address: Address,
}

pub async fn execute(Arguments { suite_dir, address }: Arguments) -> Result<(), Failure> {
    let bundle = hipfarm_agent::pack(&suite_dir, &[]).map_err(Failure::usage)?;
    let client = address.client()?;
    let bundle = client.upload(&suite_dir, &bundle).await?;
    let Suite { name, .. } =
        client.json(client.request(Method::POST, "suites").json(&Registration { bundle })).await?;
    println!("Registered {name} as {bundle}");
    Ok(())
}
