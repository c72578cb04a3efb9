use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Cron, Setting, Zone};
use crate::api::{Each, Priority, RunRequest};
use crate::{Invalid, Role, Selector, limits, require, text};

/// Runs that start by the clock: one for each suite and set of variables.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Sweep {
    pub name: String,
    /// Built-in or registered.
    pub suites: Vec<String>,
    pub cron: Cron,
    pub zone: Zone,
    #[serde(default)]
    pub filter: Vec<String>,
    #[serde(default)]
    pub exclude: Vec<String>,
    #[serde(default)]
    pub tags: Vec<String>,
    #[serde(default)]
    pub on: Selector,
    pub each: Option<Each>,
    /// Sets of variables, each under a name.
    #[serde(default)]
    pub env: BTreeMap<String, BTreeMap<String, String>>,
    pub project: Option<String>,
    /// Each night tests the latest build of this branch.
    pub branch: Option<String>,
    /// The default is `low`.
    pub priority: Option<Priority>,
    /// The default is `6h`.
    pub deadline: Option<String>,
    #[serde(default)]
    pub paused: bool,
}

impl Sweep {
    /// One night's runs.
    pub fn requests(&self, build: Option<&str>) -> Vec<RunRequest> {
        let Sweep { filter, exclude, tags, on, each, project, priority, deadline, .. } = self.clone();
        let (priority, build) = (priority.or(Some(Priority::Low)), build.map(Into::into));
        let common = RunRequest {
            filter,
            exclude,
            tags,
            on,
            each,
            project,
            priority,
            deadline,
            build,
            ..RunRequest::default()
        };
        let sets: Vec<_> =
            self.env.values().cloned().chain(self.env.is_empty().then(BTreeMap::new)).collect();
        let pairs = self.suites.iter().flat_map(|suite| sets.iter().map(move |set| (suite, set)));
        pairs
            .map(|(suite, set)| RunRequest { suite: Some(suite.clone()), env: set.clone(), ..common.clone() })
            .collect()
    }
}

impl Setting for Sweep {
    const KIND: &'static str = "sweep";
    const KEEPER: Role = Role::Runner;

    fn name(&self) -> &str {
        &self.name
    }

    fn complete(&mut self) -> Result<(), Invalid> {
        require!(!self.suites.is_empty(), "`suites` is empty");
        require!(
            self.suites.len() * self.env.len().max(1) <= limits::RUNS_PER_SWEEP,
            "it makes more than {} runs",
            limits::RUNS_PER_SWEEP
        );
        self.env
            .keys()
            .chain(&self.branch)
            .try_for_each(|name| text::check_label("a branch or a set's name", name))?;
        self.requests(None).iter().try_for_each(RunRequest::check)
    }
}
