//! The REST client that the commands share.

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use futures::{StreamExt, TryStreamExt};
use hipfarm_proto::api::{BundleReceipt, CaseResult, Page, Problem, Run};
use hipfarm_proto::bundle::Bundle;
use hipfarm_proto::{Digest, Invalid, RunId, require, text};
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};
use serde::de::DeserializeOwned;
use tokio::io::AsyncBufReadExt;
use tokio_util::io::StreamReader;

use crate::farm;

/// How long a run is waited for while the farm does not answer.
const OUTAGE: Duration = Duration::from_secs(120);
/// The event stream says something every 15 s.
const SILENCE: Duration = Duration::from_secs(45);
const UPLOADS_AT_ONCE: usize = 8;

/// Where the farm is. Without either variable, it is the one that `hipfarm up` runs by default.
#[derive(Clone, clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Farm")]
pub struct Address {
    /// The farm's URL. Its token is read from HIPFARM_TOKEN
    #[arg(long, env = "HIPFARM_URL")]
    url: Option<String>,
}

impl Address {
    /// The URL and the token.
    pub fn resolve(&self) -> Result<(String, String), Invalid> {
        let Some(url) = self.url.as_deref().map(str::trim).filter(|url| !url.is_empty()) else {
            let advice = "no farm is named: set HIPFARM_URL and HIPFARM_TOKEN, start `hipfarm up`, or use `run --local`";
            return farm::read_client_env(&farm::default_data()).ok_or(Invalid(advice.into()));
        };
        let is_web = Url::parse(url).is_ok_and(|url| ["http", "https"].contains(&url.scheme()));
        require!(is_web, "the farm's URL {url:?} does not start with http:// or https://");
        let token = std::env::var("HIPFARM_TOKEN").map_err(|_| Invalid("HIPFARM_TOKEN is not set".into()))?;
        Ok((url.trim_end_matches('/').into(), token.trim().into()))
    }

    pub fn client(&self) -> Result<Client> {
        let (url, token) = self.resolve()?;
        Client::new(url, token)
    }
}

pub struct Client {
    http: reqwest::Client,
    url: String,
    token: String,
}

impl Client {
    pub fn new(url: String, token: String) -> Result<Client> {
        let mut http = reqwest::Client::builder().connect_timeout(Duration::from_secs(10));
        if !url.starts_with("https:") {
            // Loading the system's certificates takes longer than a small run, and a proxy would see the token.
            http = http.tls_certs_only([]).no_proxy();
        }
        Ok(Client { http: http.build()?, url, token })
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.transfer(method, path).timeout(OUTAGE)
    }

    /// A request that takes as long as its content does.
    pub fn transfer(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}/api/v1/{path}", self.url)).bearer_auth(&self.token)
    }

    /// A refusal that the user has to correct comes back as [`Invalid`].
    pub async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let unreachable = |error: reqwest::Error| {
            anyhow!("can't reach the farm at {}: {}", self.url, anyhow!(error).root_cause())
        };
        let response = request.send().await.map_err(unreachable)?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        match response.json::<Problem>().await {
            Err(_) => Err(anyhow!("{} answered {status}; is it a hipfarm coordinator?", self.url)),
            Ok(problem)
                if status.is_server_error()
                    || [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(&status) =>
            {
                Err(anyhow!("the farm at {} says: {}", self.url, problem.detail))
            }
            Ok(problem) => Err(Invalid(problem.detail).into()),
        }
    }

    pub async fn json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        self.send(request)
            .await?
            .json()
            .await
            .with_context(|| format!("can't read the answer of {}", self.url))
    }

    /// Sends the files that the farm lacks, and returns the bundle's digest.
    pub async fn upload(&self, folder: &Path, bundle: &Bundle) -> Result<Digest> {
        let offer = || self.json::<BundleReceipt>(self.request(Method::POST, "bundles").json(bundle));
        let mut receipt = offer().await?;
        if receipt.bundle.is_none() {
            let files: HashMap<Digest, (&str, u64)> =
                bundle.files().map(|(path, size, digest)| (digest, (path, size))).collect();
            let missing: Vec<_> =
                receipt.missing.iter().filter_map(|digest| files.get_key_value(digest)).collect();
            let bytes = text::quantity(missing.iter().map(|(_, (_, size))| *size as f64).sum(), "B");
            eprintln!(
                "Uploading {} of {} ({bytes})",
                missing.len(),
                text::plural(bundle.files().count(), "file")
            );
            let put = async |(digest, &(path, _)): (&Digest, &(&str, u64))| {
                let content = tokio::fs::File::open(folder.join(path)).await?;
                let body =
                    reqwest::Body::wrap_stream(tokio_util::io::ReaderStream::with_capacity(content, 1 << 18));
                let sent = self.send(self.transfer(Method::PUT, &format!("blobs/{digest}")).body(body)).await;
                sent.map(drop).with_context(|| format!("can't upload {path}"))
            };
            futures::stream::iter(missing).map(Ok).try_for_each_concurrent(UPLOADS_AT_ONCE, put).await?;
            receipt = offer().await?;
        }
        receipt.bundle.context("the farm lost files of the suite as they were uploaded")
    }

    /// Shows each change of the run until it has a conclusion. It outlasts a coordinator's restart.
    pub async fn follow(&self, id: RunId, mut show: impl FnMut(&Run)) -> Result<Run> {
        let mut heard = Instant::now();
        loop {
            let listen = async {
                let events = self.send(self.transfer(Method::GET, &format!("runs/{id}/events")));
                let events = tokio::time::timeout(SILENCE, events)
                    .await??
                    .bytes_stream()
                    .map_err(std::io::Error::other);
                let mut lines = StreamReader::new(events).lines();
                while let Some(line) = tokio::time::timeout(SILENCE, lines.next_line()).await?? {
                    heard = Instant::now();
                    if let Some(data) = line.strip_prefix("data:") {
                        let run: Run = serde_json::from_str(data)?;
                        show(&run);
                        if run.conclusion.is_some() {
                            return Ok(run);
                        }
                    }
                }
                Err(anyhow!("the farm at {} closed the stream", self.url))
            };
            match listen.await {
                Ok(run) => return Ok(run),
                Err(error) => {
                    ensure!(heard.elapsed() < OUTAGE && !error.is::<Invalid>(), "lost run {id}: {error}")
                }
            }
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }

    pub async fn results(&self, id: RunId, query: &[(&str, &str)]) -> Result<Page<CaseResult>> {
        self.json(self.request(Method::GET, &format!("runs/{id}/results")).query(query)).await
    }
}
