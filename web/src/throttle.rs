//! Limits on how often a client may ask, and on how many streams are open.

use std::num::NonZeroU32;
use std::sync::Arc;

use axum::http::StatusCode;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use hipfarm_proto::{Digest, limits};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::problem::{Answer, Failure};

/// Clients that have gone quiet are forgotten after each so many new ones.
const SWEEP_EVERY: usize = 4096;

pub struct Throttle {
    requests: DefaultKeyedRateLimiter<i64>,
    streams: Arc<Semaphore>,
}

impl Default for Throttle {
    fn default() -> Throttle {
        let [rate, burst] = [limits::REQUESTS_PER_SECOND, limits::REQUEST_BURST]
            .map(|it| NonZeroU32::new(it).expect("a limit"));
        Throttle {
            requests: RateLimiter::keyed(Quota::per_second(rate).allow_burst(burst)),
            streams: Arc::new(Semaphore::new(limits::EVENT_STREAMS)),
        }
    }
}

impl Throttle {
    /// It goes by the secret and not by its owner, so that a refusal needs no database.
    pub fn admit(&self, secret: &str, cost: NonZeroU32) -> Answer<()> {
        if self.requests.len().is_multiple_of(SWEEP_EVERY) {
            self.requests.retain_recent();
        }
        match self.requests.check_key_n(&Digest::of(secret.trim().as_bytes()).short(), cost) {
            Ok(Ok(())) => Ok(()),
            _ => {
                let (rate, burst) = (limits::REQUESTS_PER_SECOND / cost, limits::REQUEST_BURST / cost);
                Err(Failure(
                    StatusCode::TOO_MANY_REQUESTS,
                    format!("the limit is {rate} requests a second, after a burst of {burst}"),
                ))
            }
        }
    }

    pub fn open_stream(&self) -> Answer<OwnedSemaphorePermit> {
        let refusal = |_| {
            Failure(
                StatusCode::TOO_MANY_REQUESTS,
                format!("the limit is {} event streams at once", limits::EVENT_STREAMS),
            )
        };
        self.streams.clone().try_acquire_owned().map_err(refusal)
    }
}
