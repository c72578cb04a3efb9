use anyhow::Result;
use hipfarm_coordinator::Access;
use hipfarm_proto::Role;
use hipfarm_proto::api::{NewToken, Page, Token, TokenRequest};
use reqwest::Method;

use crate::address::Address;
use crate::client::{Client, segment};
use crate::exit::Failure;
use crate::farm;

/// For the audit log, which has no token to name.
const ACTOR: &str = "a holder of DATABASE_URL";

#[derive(clap::Args)]
#[command(
    after_help = "With DATABASE_URL set, this goes straight to the database. Otherwise it needs an admin's token."
)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    address: Address,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print a new token
    Create {
        name: String,
        /// viewer, runner, agent or admin
        #[arg(long, value_parser = |word: &str| word.parse::<Role>().or(Err("use viewer, runner, agent or admin")))]
        role: Role,
        /// How long it lasts, as in 90d [default: until it is revoked]
        #[arg(long, value_name = "TIME")]
        expires: Option<String>,
    },
    /// List the tokens' names and roles
    List,
    /// End every token of this name
    Revoke { name: String },
}

enum Keeper {
    Database(Access),
    Farm(Client),
}

pub async fn execute(Arguments { action, address }: Arguments) -> Result<(), Failure> {
    let keeper = match farm::database_url()? {
        Some(database) => Keeper::Database(Access::open(&database).await?),
        None => Keeper::Farm(address.client()?),
    };
    match action {
        Action::Create { name, role, expires } => {
            println!("{}", keeper.create(&TokenRequest { name, role, expires }).await?)
        }
        Action::Revoke { name } => keeper.revoke(&name).await?,
        Action::List => {
            for Token { name, role, expires_at, .. } in keeper.list().await? {
                let until =
                    expires_at.map(|expiry| format!("  (until {})", expiry.format("%Y-%m-%d %H:%M UTC")));
                println!("{role:6}  {name}{}", until.unwrap_or_default());
            }
        }
    }
    Ok(())
}

impl Keeper {
    async fn create(&self, request: &TokenRequest) -> Result<String> {
        Ok(match self {
            Keeper::Database(access) => access.create_token(ACTOR, request).await?,
            Keeper::Farm(client) => {
                client.json::<NewToken>(client.request(Method::POST, "tokens").json(request)).await?.token
            }
        })
    }

    async fn list(&self) -> Result<Vec<Token>> {
        Ok(match self {
            Keeper::Database(access) => access.tokens().await?,
            Keeper::Farm(client) => {
                client.json::<Page<Token>>(client.request(Method::GET, "tokens")).await?.items
            }
        })
    }

    async fn revoke(&self, name: &str) -> Result<()> {
        match self {
            Keeper::Database(access) => Ok(access.revoke(ACTOR, name).await?),
            Keeper::Farm(client) => client
                .send(client.request(Method::DELETE, &format!("tokens/{}", segment(name))))
                .await
                .map(drop),
        }
    }
}
