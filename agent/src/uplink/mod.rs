//! The agent's link to the coordinator. Control and results have a connection each, so that a
//! backlog of results never delays a heartbeat.

mod blobs;
mod control;
mod spool;

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use hipfarm_proto::limits;
use hipfarm_proto::wire::agent_message::Message;
use hipfarm_proto::wire::farm_client::FarmClient;
use hipfarm_proto::wire::record::Entry;
use hipfarm_proto::wire::{Hello, Lease, Records, Want};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tonic::metadata::AsciiMetadataValue;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};

pub use self::spool::Spool;

/// After this long without an answer, a connection counts as dead.
const PATIENCE: Duration = Duration::from_secs(10);

type Client = FarmClient<InterceptedService<Channel, Bearer>>;

#[derive(Clone)]
struct Bearer(AsciiMetadataValue);

impl tonic::service::Interceptor for Bearer {
    fn call(&mut self, mut request: tonic::Request<()>) -> Result<tonic::Request<()>, tonic::Status> {
        request.metadata_mut().insert("authorization", self.0.clone());
        Ok(request)
    }
}

pub struct Uplink {
    url: String,
    hello: Hello,
    control: Client,
    data: Client,
    pub spool: Spool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Set while the control stream is up.
    outbox: Option<mpsc::UnboundedSender<Message>>,
    /// By device. They are sent again on each new connection.
    wants: HashMap<String, (Want, oneshot::Sender<Granted>)>,
    /// Each lease until its end is stored, with the token that revokes it.
    held: HashMap<i64, CancellationToken>,
    /// The long cases now running, by lease and position: since when, and the end of their output.
    live: HashMap<(i64, u32), (Instant, Vec<u8>)>,
    /// Devices that another agent holds.
    refused: Vec<String>,
}

pub struct Granted {
    pub lease: Lease,
    pub revoked: CancellationToken,
}

/// Waits a little longer after each failure, and by a random amount so that a fleet does not return as one.
#[derive(Default)]
struct Backoff(u32);

impl Backoff {
    async fn wait(&mut self) {
        let longest = Duration::from_millis(100 << self.0.min(4));
        self.0 += 1;
        tokio::time::sleep(longest.mul_f64(rand::random_range(0.5..1.0))).await;
    }
}

impl Uplink {
    pub fn new(url: &str, token: &str, hello: Hello) -> Result<Uplink> {
        let mut endpoint = Endpoint::from_shared(url.to_owned())
            .with_context(|| format!("{url:?} is not a URL"))?
            .connect_timeout(PATIENCE / 4)
            .http2_keep_alive_interval(PATIENCE / 2)
            .keep_alive_timeout(PATIENCE / 2);
        if url.starts_with("https:") {
            endpoint = endpoint.tls_config(ClientTlsConfig::new().with_native_roots())?;
        }
        let mut bearer: AsciiMetadataValue =
            format!("Bearer {}", token.trim()).parse().context("the token is malformed")?;
        bearer.set_sensitive(true);
        let client = || {
            FarmClient::with_interceptor(endpoint.connect_lazy(), Bearer(bearer.clone()))
                .max_decoding_message_size(limits::CASE_LIST)
        };
        Ok(Uplink {
            url: url.into(),
            hello,
            control: client(),
            data: client(),
            spool: Spool::default(),
            state: Mutex::default(),
        })
    }

    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Keeps both connections going. It returns only if the coordinator turns the agent away.
    pub async fn run(&self, joined: &CancellationToken) -> anyhow::Error {
        tokio::select! {
            refusal = self.stay_connected(joined) => refusal,
            never = self.report() => match never {},
        }
    }

    /// Asks for a lease for the device, and waits until one comes.
    pub async fn lease(&self, want: Want) -> Option<Granted> {
        let (granting, granted) = oneshot::channel();
        {
            let mut state = self.state();
            state.outbox.iter().for_each(|outbox| drop(outbox.send(Message::Want(want.clone()))));
            state.wants.insert(want.device.clone(), (want, granting));
        }
        granted.await.ok()
    }

    pub fn is_connected(&self) -> bool {
        self.state().outbox.is_some()
    }

    pub fn holds_device(&self, uuid: &str) -> bool {
        !self.state().refused.iter().any(|refused| refused == uuid)
    }

    /// Shows a case as running, or with `None` no longer.
    pub fn show_live(&self, lease: i64, position: u32, running: Option<(Instant, Vec<u8>)>) {
        match running {
            Some(running) => self.state().live.insert((lease, position), running),
            None => self.state().live.remove(&(lease, position)),
        };
    }

    /// Sends the spool's records in order, each until it is acknowledged.
    async fn report(&self) -> std::convert::Infallible {
        loop {
            let records = self.spool.oldest().await;
            let ended: Vec<i64> = records
                .iter()
                .filter(|it| matches!(it.entry, Some(Entry::End(_))))
                .map(|it| it.lease)
                .collect();
            let (count, message) =
                (records.len(), Records { agent_key: self.hello.agent_key.clone(), records });
            let mut backoff = Backoff::default();
            while let Err(status) = self.data.clone().report(message.clone()).await {
                if backoff.0 == 0 {
                    tracing::warn!("results are waiting for the coordinator: {}", status.message());
                }
                backoff.wait().await;
            }
            self.state().held.retain(|lease, _| !ended.contains(lease));
            self.spool.acknowledge(count);
        }
    }
}
