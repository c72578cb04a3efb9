//! Puts the farm's parts together in this process.

use std::fs::{DirBuilder, File, TryLockError};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use axum::serve::ListenerExt;
use hipfarm_agent::{Agent, Inherit};
use hipfarm_coordinator::{Blobs, BuiltIn, Coordinator, PgConnectOptions};
use hipfarm_proto::api::TokenRequest;
use hipfarm_proto::suite::BUILT_IN_SUITES;
use hipfarm_proto::{Invalid, Role, limits};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::postgres::Postgres;

pub const CLIENT_ENV: &str = "client.env";
/// How long requests get to finish when a server stops.
const DRAIN_TIME: Duration = Duration::from_secs(5);

pub fn default_data() -> PathBuf {
    let base = std::env::var_os("XDG_DATA_HOME").filter(|base| !base.is_empty()).map(PathBuf::from);
    base.unwrap_or_else(|| std::env::home_dir().unwrap_or_default().join(".local/share")).join("hipfarm")
}

/// The URL and token that `up` left in its data folder.
pub fn read_client_env(data: &Path) -> Option<(String, String)> {
    let text = std::fs::read_to_string(data.join(CLIENT_ENV)).ok()?;
    let value =
        |name| text.lines().find_map(|line| line.strip_prefix(name)).map(|value| value.trim().to_owned());
    Some((value("HIPFARM_URL=")?, value("HIPFARM_TOKEN=")?))
}

pub fn database_url() -> Result<Option<PgConnectOptions>, Invalid> {
    let url = std::env::var("DATABASE_URL").ok().filter(|url| !url.is_empty());
    url.map(|url| url.parse().map_err(|error| Invalid(format!("DATABASE_URL: {error}")))).transpose()
}

/// A token that is cancelled at the first SIGINT or SIGTERM.
pub fn on_signal() -> Result<CancellationToken> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let signalled = CancellationToken::new();
    let guard = signalled.clone().drop_guard();
    tokio::spawn(async move {
        let mut next = async || tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} };
        next().await;
        drop(guard);
        // Whoever asks twice does not want to wait for a tidy end.
        next().await;
        std::process::exit(crate::exit::Exit::NoAnswer as i32);
    });
    Ok(signalled)
}

#[derive(Clone, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Data {
    /// Where state lives [default: ~/.local/share/hipfarm]
    #[arg(long = "data", value_name = "DIR")]
    pub folder: Option<PathBuf>,
}

impl Data {
    pub fn path(&self) -> PathBuf {
        self.folder.clone().unwrap_or_else(default_data)
    }

    /// A folder in it that only this user can enter.
    pub fn private(&self, name: &str) -> Result<PathBuf> {
        let path = self.path().join(name);
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&path)
            .with_context(|| format!("can't create {}", path.display()))?;
        Ok(path)
    }
}

#[derive(Clone, clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Devices")]
pub struct AgentOptions {
    /// Use N simulated devices in place of the real ones
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(..=limits::DEVICES_PER_HOST as i64))]
    pub simulate: Option<u16>,
    /// How many processes may share a device [default: 4 to 8, by the host's cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=64))]
    pub workers_per_device: Option<u32>,
    /// The most that fetched suites may take on disk
    #[arg(long, value_name = "MIB", default_value_t = 20 << 10)]
    cache_size: u64,
    /// Pass this environment variable on to the cases too
    #[arg(long, value_name = "NAME")]
    keep_env: Vec<String>,
}

impl AgentOptions {
    pub async fn discover(&self, data: &Data, inherit: Option<Inherit>) -> Result<Agent> {
        let settings = hipfarm_agent::Settings {
            data: data.private("agent")?,
            simulate: self.simulate.map(usize::from),
            workers_per_device: self.workers_per_device,
            cache_bytes: self.cache_size.saturating_mul(1 << 20),
            inherit: inherit.unwrap_or_else(|| Inherit::Usual(self.keep_env.clone())),
        };
        Agent::discover(settings).await
    }
}

#[derive(Clone, clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Coordinator")]
pub struct ServerOptions {
    /// Where to serve pages, REST and gRPC. Port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    listen: String,
    /// The URL by which users reach the farm, if a proxy stands in front of it
    #[arg(long, value_name = "URL", env = "HIPFARM_PUBLIC_URL")]
    public_url: Option<String>,
    /// Where suites and artifacts are stored: a folder, or s3://BUCKET/PREFIX [default: blobs in --data]
    #[arg(long, value_name = "PLACE", env = "HIPFARM_BLOBS")]
    blobs: Option<String>,
}

/// A coordinator that is listening.
pub struct Server {
    pub coordinator: Arc<Coordinator>,
    /// How this machine reaches it.
    pub url: String,
    serving: JoinHandle<std::io::Result<()>>,
}

impl Server {
    pub async fn start(
        options: &ServerOptions,
        data: &Data,
        database: PgConnectOptions,
        only_for: Option<String>,
    ) -> Result<Server> {
        let listener = TcpListener::bind(&options.listen).await;
        let listener = listener
            .with_context(|| format!("can't listen on {}; choose another --listen", options.listen))?;
        let blobs = match &options.blobs {
            Some(place) => Blobs::open(place)?,
            None => Blobs::open(&data.private("blobs")?.to_string_lossy())?,
        };
        let suites = BUILT_IN_SUITES.map(|suite| (suite, hipfarm_agent::catalogue(suite))).into();
        let built_in = BuiltIn { digest: hipfarm_agent::CATALOGUE_DIGEST.into(), suites };
        let coordinator =
            Coordinator::start(hipfarm_coordinator::Settings { database, blobs, built_in, only_for }).await?;

        let address = listener.local_addr()?;
        let reachable = if address.ip().is_unspecified() {
            SocketAddr::from((Ipv4Addr::LOCALHOST, address.port()))
        } else {
            address
        };
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        let serve =
            axum::serve(listener, hipfarm_web::router(coordinator.clone(), options.public_url.as_deref()));
        let serving = tokio::spawn(
            serve.with_graceful_shutdown(coordinator.stopping.clone().cancelled_owned()).into_future(),
        );
        Ok(Server { coordinator, url: format!("http://{reachable}"), serving })
    }

    pub async fn token(&self, name: &str, role: Role, expires: Option<&str>) -> Result<String> {
        Ok(self
            .coordinator
            .access
            .create_token(&TokenRequest { name: name.into(), role, expires: expires.map(Into::into) })
            .await?)
    }

    pub async fn stop(self) {
        self.coordinator.stopping.cancel();
        let _ = tokio::time::timeout(DRAIN_TIME, self.serving).await;
    }
}

/// A database, a coordinator and an agent, on one data folder.
pub struct LocalFarm {
    pub server: Server,
    /// The name of the tokens that last only as long as this farm does.
    pub name: String,
    pub devices: Vec<hipfarm_proto::Device>,
    pub agent: JoinHandle<Result<()>>,
    stop_agent: CancellationToken,
    postgres: Option<Postgres>,
    _lock: File,
}

impl LocalFarm {
    /// Without `options` it is a farm for one run: on a free port, for its own user, and with no
    /// other agents to wait for.
    pub async fn start(
        data: &Data,
        agent: &AgentOptions,
        options: Option<&ServerOptions>,
    ) -> Result<LocalFarm> {
        let folder = data.private("")?.canonicalize()?;
        let lock = File::create(folder.join("lock"))
            .with_context(|| format!("can't write in {}", folder.display()))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                bail!(
                    "a farm is already running on {}; send the run to it, or choose another --data",
                    folder.display()
                )
            }
            locked => locked?,
        }
        // Scripts take this file for a sign that the farm is ready.
        let _ = std::fs::remove_file(folder.join(CLIENT_ENV));
        let is_for_one_run = options.is_none();
        let agent = agent.discover(data, is_for_one_run.then_some(Inherit::Everything)).await?;
        let (database, postgres) = match database_url()? {
            Some(database) => (database, None),
            None => Postgres::start(&folder).await.map(|postgres| (postgres.options(), Some(postgres)))?,
        };
        let name = format!("local-{}", agent.short_name());
        let private = ServerOptions { listen: "127.0.0.1:0".into(), public_url: None, blobs: None };
        let server =
            Server::start(options.unwrap_or(&private), data, database, is_for_one_run.then(|| name.clone()))
                .await?;

        // An earlier farm on this folder may have been killed.
        server.coordinator.cancel_runs_of(&name, "the end of its farm").await?;
        let _ = server.coordinator.access.revoke(&name).await;

        let (url, token) = (server.url.clone(), server.token(&name, Role::Agent, None).await?);
        let (devices, joined, stop_agent) =
            (agent.devices().to_vec(), CancellationToken::new(), CancellationToken::new());
        let signals = (joined.clone(), stop_agent.clone());
        let mut agent = tokio::spawn(async move { agent.run(&url, &token, signals.0, signals.1).await });
        if let Some(ended) = joined.run_until_cancelled(&mut agent).await {
            return Err(ended?.err().context("the agent stopped at once")?);
        }
        Ok(LocalFarm { server, name, devices, agent, stop_agent, postgres, _lock: lock })
    }

    pub async fn stop(self) {
        self.stop_agent.cancel();
        if !self.agent.is_finished() {
            let _ = self.agent.await;
        }
        let _ = tokio::time::timeout(DRAIN_TIME, self.server.coordinator.access.revoke(&self.name)).await;
        self.server.stop().await;
        drop(self.postgres);
    }
}
