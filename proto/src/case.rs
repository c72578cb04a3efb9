//! Questions about a case that both the planner and the agent ask.

use std::collections::HashSet;
use std::time::Duration;

use crate::wire::case::Launch;
use crate::{Case, Device, Invalid, Isolation, Kind, limits, require};

impl Case {
    pub fn timeout(&self) -> Duration {
        Duration::from_millis(self.timeout_ms)
    }

    pub fn is_built_in(&self) -> bool {
        self.launch.is_none()
    }

    /// Raises the isolation to at least `needed`.
    pub fn isolate(&mut self, needed: Isolation) {
        self.set_isolation(self.isolation().max(needed));
    }

    /// Raises the isolation to what the case's nature demands, whatever its suite asked for.
    pub fn isolate_by_nature(&mut self) {
        let shareable = match &self.launch {
            None | Some(Launch::GoogleTest(_)) => true,
            Some(Launch::Catch2(catch2)) => !catch2.ambiguous,
            Some(Launch::GoogleBenchmark(_) | Launch::Command(_)) => false,
        };
        if self.kind() == Kind::Benchmark || self.peers > 0 {
            self.isolate(Isolation::Exclusive);
        } else if !shareable {
            self.isolate(Isolation::Fresh);
        }
    }

    /// Why the case must not start on this device, if it mustn't.
    pub fn skip_reason(&self, device: &Device) -> Option<&str> {
        let names = |all: &[String]| {
            all.iter().any(|name| *name == device.arch || name.parse() == Ok(device.backend()))
        };
        let applies = |skip: &&crate::wire::Skip| {
            (skip.only_on.is_empty() || names(&skip.only_on)) && !names(&skip.not_on)
        };
        self.skips.iter().find(applies).map(|skip| skip.reason.as_str())
    }

    pub fn check_name(group: &str, name: &str) -> Result<(), Invalid> {
        let start = &name[..name.floor_char_boundary(80)];
        require!(!name.is_empty(), "a case in {group:?} has no name");
        require!(
            name.len() <= limits::CASE_NAME,
            "the name {start:?}… is longer than {} bytes",
            limits::CASE_NAME
        );
        require!(
            group.len() <= limits::GROUP_NAME,
            "the group of {start:?} is longer than {} bytes",
            limits::GROUP_NAME
        );
        require!(
            !name.contains('\0') && !group.contains('\0'),
            "the name or group of {start:?} holds a NUL byte"
        );
        Ok(())
    }

    /// Accepts a listing whose cases can be stored and told apart.
    pub fn check_list(cases: &[Case]) -> Result<(), Invalid> {
        let mut seen = HashSet::with_capacity(cases.len());
        for Case { group, name, .. } in cases {
            Case::check_name(group, name)?;
            require!(seen.insert((group, name)), "{group} has two cases named {name:?}; rename one");
        }
        Ok(())
    }
}
