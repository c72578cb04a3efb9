//! Asking for a run, and naming what it tests.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Each;
use crate::suite::parse_duration;
use crate::{Digest, Invalid, RunId, Selection, Selector, limits, require, text};

pub const DEFAULT_PROJECT: &str = "default";

/// What to run, and where.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RunRequest {
    /// A built-in or registered suite. With neither this nor `bundle`, it is `hip`.
    pub suite: Option<String>,
    /// An uploaded suite.
    pub bundle: Option<Digest>,
    /// Globs on case names. None means every case.
    pub filter: Vec<String>,
    pub exclude: Vec<String>,
    /// Keeps only cases with one of these tags or labels.
    pub tags: Vec<String>,
    pub on: Selector,
    pub each: Option<Each>,
    /// Variables for every case.
    pub env: BTreeMap<String, String>,
    /// Whose share of the fleet it takes. The default is `default`.
    pub project: Option<String>,
    /// The default is `normal`.
    pub priority: Option<Priority>,
    /// Names what is under test. The next five fields add to what is stored under that label.
    pub build: Option<String>,
    pub branch: Option<String>,
    pub commit: Option<String>,
    pub position: Option<i64>,
    pub link: Option<String>,
    pub runtime: Option<Runtime>,
    /// A run's id, or a branch for its latest run. Only new failures and lost coverage then block.
    pub baseline: Option<String>,
    /// Ends at the first failure that blocks.
    pub fail_fast: bool,
    /// Runs each case this often, each time in a new process.
    pub repeat: Option<u32>,
    /// Cancels older runs of the same kind on the same branch.
    pub supersede: bool,
    /// Takes only the cases that failed or were not run in that run.
    pub failures_of: Option<RunId>,
    /// Takes only the cases that are disabled, and runs them.
    pub only_disabled: bool,
    /// How long the run may take, as in `90m`. The default is `6h`.
    pub deadline: Option<String>,
    /// The longest that any case may take, where its own limit is longer.
    pub timeout: Option<String>,
    /// Waits for a matching device to enrol, instead of ending at once when there is none.
    pub wait_for_device: bool,
}

/// A run goes before its project's runs of lower priority. One that is `idle` goes after all others.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Priority {
    Idle,
    Low,
    Normal,
    High,
}

/// A folder with the GPU runtime's libraries in its `lib` or `lib64`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Runtime {
    Bundle(Digest),
    /// Where it is installed on the nodes.
    Path(String),
}

/// What is under test.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Build {
    pub label: String,
    pub project: Option<String>,
    pub branch: Option<String>,
    pub commit: Option<String>,
    /// Its place among its branch's builds, such as a count of commits.
    pub position: Option<i64>,
    pub link: Option<String>,
    /// The runtime that its runs load, in place of each node's own.
    pub runtime: Option<Runtime>,
}

fn check_labels(labels: &[(&str, &Option<String>)]) -> Result<(), Invalid> {
    labels
        .iter()
        .try_for_each(|(what, label)| label.as_deref().map_or(Ok(()), |label| text::check_label(what, label)))
}

impl Build {
    pub fn check(&self) -> Result<(), Invalid> {
        text::check_label("the build's label", &self.label)?;
        check_labels(&[
            ("the project", &self.project),
            ("the branch", &self.branch),
            ("the commit", &self.commit),
        ])?;
        require!(
            self.commit.as_ref().is_none_or(|it| it.bytes().all(|byte| byte.is_ascii_alphanumeric())),
            "a commit is letters and digits"
        );
        self.link.as_deref().map_or(Ok(()), |link| text::check_link("the build's link", link))?;
        if let Some(Runtime::Path(path)) = &self.runtime {
            let is_plain =
                path.len() <= 4 * limits::KIB && !path.contains(|c: char| c == ':' || c.is_control());
            require!(
                path.starts_with('/') && is_plain,
                "the runtime's path must be absolute, and hold no colon"
            );
        }
        Ok(())
    }
}

impl RunRequest {
    pub fn project(&self) -> &str {
        self.project.as_deref().unwrap_or(DEFAULT_PROJECT)
    }

    pub fn priority(&self) -> Priority {
        self.priority.unwrap_or(Priority::Normal)
    }

    pub fn selection(&self) -> Result<Selection, Invalid> {
        Selection::new(&self.filter, &self.exclude, &self.tags)
    }

    /// Whether it looks into some cases, and so says nothing of its build as a whole.
    pub fn is_experiment(&self) -> bool {
        self.failures_of.is_some() || self.only_disabled || self.repeat.is_some()
    }

    /// What it says of its build.
    pub fn described_build(&self) -> Option<Build> {
        let RunRequest { build, project, branch, commit, position, link, runtime, .. } = self;
        let [project, branch, commit, link] = [project, branch, commit, link].map(Clone::clone);
        Some(Build {
            label: build.clone()?,
            project,
            branch,
            commit,
            position: *position,
            link,
            runtime: runtime.clone(),
        })
    }

    pub fn check(&self) -> Result<(), Invalid> {
        self.selection()?;
        self.deadline.iter().chain(&self.timeout).try_for_each(|time| parse_duration(time).map(drop))?;
        check_labels(&[
            ("the suite's name", &self.suite),
            ("the project", &self.project),
            ("the baseline", &self.baseline),
        ])?;
        require!(self.suite.is_none() || self.bundle.is_none(), "give either a suite or a bundle, not both");
        require!(
            !self.wait_for_device || self.each.is_none(),
            "a run can't both wait for a device and go to each"
        );
        require!(
            self.repeat.is_none_or(|times| (1..=limits::REPEATS).contains(&times)),
            "repeat must be 1 to {}",
            limits::REPEATS
        );
        require!(
            self.env.len() <= limits::VARIABLES_PER_RUN,
            "more than {} variables",
            limits::VARIABLES_PER_RUN
        );
        for (name, value) in &self.env {
            text::check_label("a variable's name", name)?;
            require!(
                !name.contains('=') && !value.contains('\0') && value.len() <= limits::MESSAGE,
                "{name} can't be set to that"
            );
            let is_farms = name.ends_with("_VISIBLE_DEVICES")
                || name == "GPU_DEVICE_ORDINAL"
                || name.starts_with("HIPFARM_");
            require!(!is_farms, "{name} is the farm's to set");
        }
        let has_details = [&self.branch, &self.commit, &self.link].iter().any(|it| it.is_some());
        match self.described_build() {
            Some(build) => build.check()?,
            None => require!(
                !has_details && self.position.is_none() && self.runtime.is_none(),
                "a branch, commit, position, link or runtime needs a build's label"
            ),
        }
        Ok(())
    }
}
