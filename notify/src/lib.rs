//! Delivers the outbox. A notification arrives at least once, and a destination's arrive in order.

mod email;
mod http;
mod message;

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use hipfarm_coordinator::{Coordinator, Error};
use hipfarm_proto::api::Notification;
use hipfarm_proto::settings::{Destination, Service};

use self::message::Message;

const LOOK: Duration = Duration::from_millis(500);
const ANSWER_TIME: Duration = Duration::from_secs(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1800);

/// Sorted by what to do next.
enum Failure {
    /// Try again, after as long as the service asks if it does.
    Passing(String, Option<Duration>),
    Lasting(String),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        match error {
            Error::Unavailable(cause) => Failure::Passing(cause, None),
            other => Failure::Lasting(other.to_string()),
        }
    }
}

/// Runs until the coordinator stops. `farm_url` is for links.
pub async fn deliver_all(farm: Arc<Coordinator>, farm_url: String) {
    let (mut going, mut looks) = (FuturesUnordered::new(), tokio::time::interval(LOOK));
    looks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            () = farm.stopping.cancelled() => return,
            _ = looks.tick() => {}
            Some(_) = going.next() => {}
        }
        let claimed = farm.claim_notifications().await.unwrap_or_default();
        going.extend(
            claimed
                .into_iter()
                .map(|notification| tokio::spawn(settle(farm.clone(), farm_url.clone(), notification))),
        );
    }
}

async fn settle(farm: Arc<Coordinator>, farm_url: String, notification: Notification) {
    let silence = |_| Failure::Passing(format!("no answer in {ANSWER_TIME:?}"), None);
    let delivered = tokio::time::timeout(ANSWER_TIME, deliver(&farm, &farm_url, &notification))
        .await
        .map_err(silence)
        .flatten();
    let usual = Duration::from_secs(1 << (notification.tries - 1).min(16)).min(LONGEST_PAUSE);
    let (error, retry) = match delivered {
        Ok(()) => (None, None),
        Err(Failure::Passing(error, asked)) => {
            (Some(error), Some(asked.map_or(usual, |asked| asked.clamp(usual, 4 * LONGEST_PAUSE))))
        }
        Err(Failure::Lasting(error)) => (Some(error), None),
    };
    error.iter().for_each(|error| tracing::warn!("can't notify {}: {error}", notification.destination));
    // If this fails, it is tried again when its claim runs out.
    let _ = farm.settle_notification(notification.id, error, retry).await;
}

async fn deliver(farm: &Coordinator, farm_url: &str, notification: &Notification) -> Result<(), Failure> {
    let to: Destination = farm.setting(&notification.destination).await?;
    // Another coordinator may have it, or this one after a restart.
    let unset = |name: &String| Failure::Passing(format!("{name} is not set for the coordinator"), None);
    let secret = to
        .secret
        .as_ref()
        .map(|name| std::env::var(name).map_err(|_| unset(name)))
        .transpose()?
        .unwrap_or_default();
    let (message, secret) = (Message::about(farm, farm_url, notification).await?, secret.trim());
    match to.service {
        Service::Email => email::send(&to, secret, &message).await,
        Service::Webhook => http::webhook(&to, secret, &message).await,
        Service::Slack => http::slack(secret, &message).await,
        Service::Github | Service::Gitlab => http::commit_status(&to, secret, &message).await,
    }
}
