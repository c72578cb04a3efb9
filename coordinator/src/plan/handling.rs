//! How a batch is to be run. It goes with the batch from queue to lease, and back after a loss.

use hipfarm_proto::wire::{Company, Probe};
use hipfarm_proto::{Isolation, Outcome};
use serde::{Deserialize, Serialize};

use super::batches::Terms;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Handling {
    pub isolation: Isolation,
    pub known_failure: bool,
    /// How much of a lane's time each case is expected to take.
    pub case_ms: f32,
    /// The cases depend on each other, so after a loss all of them run again.
    pub chained: bool,
    /// The agents that went down while they had these cases.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lost_on: Vec<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doubt: Option<Doubt>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probe: Option<Probe>,
}

/// A failure in company whose confirming was cut short.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Doubt {
    pub outcome: Outcome,
    pub company: Company,
}

impl From<Terms> for Handling {
    fn from(Terms { isolation, known_failure, chained, .. }: Terms) -> Handling {
        Handling { isolation, known_failure, chained, ..Handling::default() }
    }
}
