//! `hipfarm.toml`: what a suite's folder says about itself.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize};

use crate::{Case, Globs, Invalid, Isolation, Kind, limits, require, text};

pub const CONFIG_FILE: &str = "hipfarm.toml";
/// The suite that a run takes when it names none.
pub const DEFAULT_SUITE: &str = "hip";
/// The cases of the default suite, each with the fault that it must catch switched on.
pub const FAULTS_SUITE: &str = "hip-faults";
/// Cases that misbehave on purpose, to see how a farm copes.
pub const DRILLS_SUITE: &str = "hip-drills";
/// The one case by which an agent judges a device's health.
pub const CANARY_SUITE: &str = "hip-canary";
/// Cases that do nothing, to time the farm itself.
pub const EMPTY_SUITE: &str = "hip-empty";
pub const BUILT_IN_SUITES: [&str; 5] = [DEFAULT_SUITE, FAULTS_SUITE, DRILLS_SUITE, CANARY_SUITE, EMPTY_SUITE];
/// Stands for the suite's folder, wherever an agent has put it.
pub const FOLDER_VARIABLE: &str = "${HIPFARM_SUITE}";

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
const LONGEST_DURATION: Duration = Duration::from_secs(3650 * 24 * 3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Framework {
    Catch2,
    Gtest,
    GoogleBenchmark,
    Ctest,
    Command,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    pub name: String,
    pub kind: Framework,
    /// Globs, relative to the suite's folder.
    #[serde(default)]
    pub executables: Vec<String>,
    /// Passed to each of the executables, or to `ctest` when it lists.
    #[serde(default)]
    pub args: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    #[serde(default, deserialize_with = "duration")]
    timeout: Option<Duration>,
    isolation: Option<Isolation>,
    /// Where the suite is installed on the nodes. Nothing is uploaded then.
    pub path: Option<String>,
    /// hip-tests' lists of disabled cases. By default, those that its executables would apply.
    pub disabled: Option<Vec<String>>,
    /// Once a day, the disabled cases are tried on devices that have nothing else to do.
    #[serde(default)]
    pub probe_disabled: bool,
    /// Globs of files to leave out of the upload.
    #[serde(default)]
    pub ignore: Vec<String>,
    #[serde(default, rename = "case")]
    pub cases: Vec<CommandCase>,
    #[serde(default, rename = "override")]
    overrides: Vec<Override>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CommandCase {
    pub name: String,
    pub run: Vec<String>,
    pub group: Option<String>,
    #[serde(default)]
    pub tags: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    pub kind: Option<Kind>,
    #[serde(default, deserialize_with = "duration")]
    pub timeout: Option<Duration>,
    pub isolation: Option<Isolation>,
    pub devices: Option<u32>,
}

/// Settings for the cases whose names match. A later override wins.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Override {
    #[serde(deserialize_with = "globs")]
    cases: Globs,
    kind: Option<Kind>,
    #[serde(default, deserialize_with = "duration")]
    timeout: Option<Duration>,
    isolation: Option<Isolation>,
    devices: Option<u32>,
}

/// Reads a length of time such as `30s` or `1h 30m`.
pub fn parse_duration(text: &str) -> Result<Duration, Invalid> {
    let duration = humantime::parse_duration(text)
        .map_err(|error| Invalid(format!("{text:?} is not a duration like \"30s\" or \"10m\": {error}")))?;
    require!(
        (Duration::from_millis(1)..=LONGEST_DURATION).contains(&duration),
        "{text:?} is not between 1ms and 3650d"
    );
    Ok(duration)
}

fn duration<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    parse_duration(&String::deserialize(from)?).map(Some).map_err(serde::de::Error::custom)
}

fn globs<'de, D: Deserializer<'de>>(from: D) -> Result<Globs, D::Error> {
    Globs::new(&Vec::<String>::deserialize(from)?).map_err(serde::de::Error::custom)
}

/// Accepts a name for a suite of the user's own.
pub fn check_name(name: &str) -> Result<(), Invalid> {
    text::check_label("the suite's name", name)?;
    require!(!BUILT_IN_SUITES.contains(&name), "{name:?} is the name of a built-in suite; choose another");
    Ok(())
}

impl Config {
    pub fn parse(text: &str) -> Result<Config, Invalid> {
        require!(
            text.len() <= limits::SUITE_CONFIG,
            "larger than {} MiB",
            limits::SUITE_CONFIG / limits::MIB
        );
        let config: Config =
            toml::from_str(text).map_err(|error| Invalid(error.to_string().trim_end().into()))?;
        config.check()?;
        Ok(config)
    }

    fn check(&self) -> Result<(), Invalid> {
        let kind = self.kind;
        check_name(&self.name)?;
        if matches!(kind, Framework::Ctest | Framework::Command) {
            require!(self.executables.is_empty(), "kind \"{kind}\" takes no `executables`");
            require!(self.args.is_empty() || kind == Framework::Ctest, "kind \"{kind}\" takes no `args`");
        } else {
            require!(
                !self.executables.is_empty(),
                "kind \"{kind}\" needs `executables`, as in [\"unit/**/*Test\"]"
            );
        }
        if kind == Framework::Command {
            require!(!self.cases.is_empty(), "kind \"command\" needs at least one [[case]]");
        } else {
            require!(self.cases.is_empty(), "[[case]] is only for kind \"command\"; see [[override]]");
        }
        require!(self.path.as_ref().is_none_or(|path| path.starts_with('/')), "`path` must be absolute");
        let selects =
            kind == Framework::Catch2 && self.args.first().is_some_and(|first| !first.starts_with('-'));
        require!(!selects, "`args` can't select Catch2's cases; use --tag or --filter");
        let mut seen = HashSet::new();
        for case in &self.cases {
            Case::check_name(case.group.as_ref().unwrap_or(&self.name), &case.name)?;
            require!(seen.insert((&case.group, &case.name)), "two cases are named {:?}", case.name);
            require!(!case.run.is_empty(), "`run` of {:?} is empty", case.name);
        }
        for name in self.env.keys().chain(self.cases.iter().flat_map(|case| case.env.keys())) {
            require!(
                !name.is_empty() && !name.contains(['=', '\0']),
                "{name:?} can't name an environment variable"
            );
        }
        let most = limits::DEVICES_PER_HOST as u32;
        let asked =
            self.cases.iter().map(|case| case.devices).chain(self.overrides.iter().map(|one| one.devices));
        require!(
            asked.flatten().all(|devices| (1..=most).contains(&devices)),
            "`devices` must be 1 to {most}"
        );
        Ok(())
    }

    /// Whether its cases follow from its upload alone. An executable's may depend on the GPU or the
    /// environment, and a list of disabled cases may be a file on the node.
    pub fn has_lasting_cases(&self) -> bool {
        self.kind == Framework::Command && self.path.is_none() && self.disabled.is_none()
    }

    /// A case with the suite's defaults.
    pub fn case(&self, group: &str, name: &str) -> Case {
        Case {
            group: group.into(),
            name: name.into(),
            isolation: self.isolation.unwrap_or(Isolation::Fresh).into(),
            timeout_ms: self.timeout.unwrap_or(DEFAULT_TIMEOUT).as_millis() as u64,
            ..Case::default()
        }
    }

    /// Gives the overrides the last word on a listed case.
    pub fn finish(&self, case: &mut Case) {
        for one in &self.overrides {
            if one.cases.matches(&case.name) {
                case.configure(one.kind, one.timeout, one.isolation, one.devices);
            }
        }
        case.isolate_by_nature();
    }
}

impl Case {
    /// Applies the settings that are given.
    pub fn configure(
        &mut self,
        kind: Option<Kind>,
        timeout: Option<Duration>,
        isolation: Option<Isolation>,
        devices: Option<u32>,
    ) {
        self.kind = kind.map_or(self.kind, Into::into);
        self.timeout_ms = timeout.map_or(self.timeout_ms, |timeout| timeout.as_millis() as u64);
        self.isolation = isolation.map_or(self.isolation, Into::into);
        self.peers = devices.map_or(self.peers, |devices| devices - 1);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const SUITE: &str = "name = 'a'\nkind = 'gtest'\nexecutables = ['*']\n";

    #[test]
    fn overrides_have_the_last_word() {
        let text =
            format!("{SUITE}timeout = '1m'\n[[override]]\ncases = ['Slow.*']\ntimeout = '1h'\ndevices = 2");
        let config = Config::parse(&text).unwrap();
        let [slow, quick] = ["Slow.One", "Quick.One"].map(|name| {
            let mut case = config.case("g", name);
            config.finish(&mut case);
            (case.timeout().as_secs(), case.isolation())
        });
        assert_eq!(slow, (3600, Isolation::Exclusive));
        assert_eq!(quick, (60, Isolation::Fresh));
    }

    #[test]
    fn mistakes_are_named_with_their_line() {
        for (line, expected) in
            [("timout = '1m'", "unknown field `timout`"), ("timeout = '5'", "not a duration")]
        {
            let Invalid(message) = Config::parse(&format!("{SUITE}{line}")).unwrap_err();
            assert!(message.contains(expected) && message.contains("line 4"), "{message}");
        }
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        let saved = format!("\u{feff}\r\n{}", SUITE.replace('\n', "\r\n"));
        assert_eq!(Config::parse(&saved).unwrap().executables, ["*"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..Default::default() })]

        #[test]
        fn an_accepted_timeout_is_usable(timeout in "[0-9.]{0,22} ?(ns|ms|s|m|h|d|y|)") {
            if let Ok(config) = Config::parse(&format!("{SUITE}timeout = '{timeout}'")) {
                let limit = config.case("g", "n").timeout();
                prop_assert!(!limit.is_zero() && limit <= LONGEST_DURATION);
            }
        }
    }
}
