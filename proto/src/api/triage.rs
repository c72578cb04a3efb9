//! Failure groups, and what the farm and its users have found out about them.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Outcome, RunId};

/// Failures of one suite and project that have the same signature.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct FailureGroup {
    pub id: i64,
    pub suite: String,
    pub project: String,
    pub simulated: bool,
    /// The message, with its addresses, numbers, paths and ids masked.
    pub signature: String,
    /// The message names no cause, so the group holds only cases that began to fail in the same run.
    pub vague: bool,
    pub outcome: Outcome,
    pub status: GroupStatus,
    /// How many cases have failed this way, and the first of them.
    pub cases: u64,
    pub example: String,
    /// Since its first appearance: its failures, and those plus its cases' passes.
    pub failures: u64,
    pub results: u64,
    /// In the run that was asked about, or else in the last that had any.
    pub latest_failures: u64,
    pub first: Appearance,
    pub last: Appearance,
    pub assignee: Option<String>,
    pub bug: Option<String>,
    /// Experiments are under way.
    pub diagnosing: bool,
    pub finding: Option<Finding>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString, ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum GroupStatus {
    /// It appeared, or came back, in its sweep's last night. Outside sweeps, in the last day.
    New,
    Ongoing,
    /// It is marked as expected, and has not failed a run since.
    Expected,
    /// Its cases' latest run did not have it, or none has for a week.
    Quiet,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Appearance {
    pub run: RunId,
    pub at: DateTime<Utc>,
    pub build: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display, ToSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Cause {
    Build,
    Device,
    FlakyTest,
    Order,
    Infrastructure,
    Unknown,
}

impl Cause {
    /// Who should look at it.
    pub fn audience(self) -> &'static str {
        match self {
            Cause::Build => "the build's authors",
            Cause::Device | Cause::Infrastructure => "the fleet's operators",
            Cause::FlakyTest | Cause::Order | Cause::Unknown => "the test's owners",
        }
    }
}

/// What a diagnosis concluded.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Finding {
    pub cause: Cause,
    /// The first bad build, the device, the host or the spoiling case, where it came down to one.
    pub culprit: Option<String>,
    pub summary: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Diagnosis {
    /// The failure that the experiments repeat.
    pub case: String,
    pub run: RunId,
    pub position: u32,
    pub evidence: Vec<Experiment>,
    /// How many earlier builds were tried.
    pub builds_tried: u32,
    pub device_s: f64,
    pub started_at: DateTime<Utc>,
    pub ended_at: Option<DateTime<Utc>>,
}

/// What came of running the case in one way.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Experiment {
    pub title: String,
    pub device: String,
    pub build: Option<String>,
    /// With the group's signature.
    pub failed: u32,
    pub passed: u32,
    /// It failed in another way, skipped or could not be started.
    pub other: u32,
    pub runs: Vec<RunId>,
}

/// How often a group's cases have failed its way on one architecture, device, driver or build.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Share {
    pub name: String,
    pub failures: u64,
    pub results: u64,
}

/// Each list has the most failures first, and at most 50 entries.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Spread {
    pub archs: Vec<Share>,
    pub devices: Vec<Share>,
    pub drivers: Vec<Share>,
    pub builds: Vec<Share>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct GroupInRun {
    #[serde(flatten)]
    pub run: Appearance,
    pub failures: u64,
    pub results: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct GroupDetails {
    #[serde(flatten)]
    pub group: FailureGroup,
    pub spread: Spread,
    /// The latest runs of its cases, newest first.
    pub runs: Vec<GroupInRun>,
    pub diagnosis: Option<Diagnosis>,
    pub comments: Vec<Comment>,
    /// The last run that was started from it.
    pub rerun: Option<super::Run>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Comment {
    pub at: DateTime<Utc>,
    pub author: String,
    pub text: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum GroupAction {
    /// An empty name takes the assignment back.
    Assign {
        assignee: String,
    },
    /// An empty link takes it away.
    Link {
        bug: String,
    },
    Comment {
        text: String,
    },
    /// Adds an expectation for the cases that failed in the group's last run or night, on those architectures.
    Expect {
        reason: String,
    },
    /// Runs those cases again, as in the last run that had it.
    Rerun,
    /// Starts the diagnosis anew.
    Diagnose,
}
