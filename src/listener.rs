//! Accepts connections, with or without TLS, and holds them to the stated limits.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::{Extension, Router};
use hipfarm_proto::limits;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

/// For a client to say something, to finish its handshake, or to answer a ping.
const PATIENCE: Duration = Duration::from_secs(20);

pub fn read_tls(certificates: &Path, key: &Path) -> Result<TlsAcceptor> {
    let chain = CertificateDer::pem_file_iter(certificates).and_then(Iterator::collect);
    let chain = chain.with_context(|| format!("can't read certificates from {}", certificates.display()))?;
    let private = PrivateKeyDer::from_pem_file(key)
        .with_context(|| format!("can't read a private key from {}", key.display()))?;
    let provider = rustls::crypto::CryptoProvider::get_default().context("there is no TLS provider")?;
    let config = rustls::ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?;
    let config = config.with_no_client_auth().with_single_cert(chain, private);
    let mut config =
        config.with_context(|| format!("can't use {} with {}", certificates.display(), key.display()))?;
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(Arc::new(config).into())
}

/// Returns once `stop` is cancelled and the requests under way have been answered.
pub async fn serve(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    mut router: Router,
    stop: CancellationToken,
) {
    // The usual 1,024 would not do for a fleet's connections.
    let _ = getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, most)| setrlimit(Resource::RLIMIT_NOFILE, most, most));
    if tls.is_some() {
        router = router.layer(Extension(hipfarm_web::Encrypted));
    }
    // This builds each route now, and not again for every request.
    let (router, connections) = (router.with_state(()), GracefulShutdown::new());
    while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok((stream, _)) if connections.count() < limits::CONNECTIONS => {
                tokio::spawn(greet(stream, tls.clone(), router.clone(), connections.watcher()));
            }
            Ok((_, peer)) => {
                tracing::warn!("closed a connection from {peer}: the limit is {}", limits::CONNECTIONS)
            }
            Err(error) => {
                tracing::warn!("can't accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(listener);
    connections.shutdown().await;
}

async fn greet(
    stream: TcpStream,
    tls: Option<TlsAcceptor>,
    router: Router,
    watcher: Watcher,
) -> std::io::Result<()> {
    stream.set_nodelay(true)?;
    tokio::time::timeout(PATIENCE, stream.readable()).await??;
    match tls {
        Some(tls) => {
            converse(tokio::time::timeout(PATIENCE, tls.accept(stream)).await??, router, watcher).await
        }
        None => converse(stream, router, watcher).await,
    }
    Ok(())
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    router: Router,
    watcher: Watcher,
) {
    let mut builder = Builder::new(TokioExecutor::new());
    // It also bounds an idle connection, which clients keep for up to 90 s.
    builder.http1().timer(TokioTimer::new()).header_read_timeout(6 * PATIENCE);
    let mut http2 = builder.http2();
    http2.timer(TokioTimer::new()).max_concurrent_streams(limits::STREAMS_PER_CONNECTION);
    http2.keep_alive_interval(PATIENCE).keep_alive_timeout(PATIENCE);
    let _ =
        watcher.watch(builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router))).await;
}
