//! Notices when the agent itself has stood still, as under SIGSTOP or in a paused machine.

use std::sync::Mutex;
use std::time::{Duration, Instant};

pub const INTERVAL: Duration = Duration::from_millis(250);
/// A busy host makes shorter gaps than this.
const LONGEST_GAP: Duration = Duration::from_secs(1);

pub struct Pulse(Mutex<(Instant, Duration)>);

impl Pulse {
    pub fn new() -> Pulse {
        Pulse(Mutex::new((Instant::now(), Duration::ZERO)))
    }

    /// The time lost so far. It has to be asked at least every [`INTERVAL`].
    pub fn frozen(&self) -> Duration {
        let (felt_at, frozen) = &mut *self.0.lock().unwrap();
        let gap = std::mem::replace(felt_at, Instant::now()).elapsed();
        if gap > LONGEST_GAP {
            *frozen += gap;
        }
        *frozen
    }
}
