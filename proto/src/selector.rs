//! Choosing devices.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Backend, Invalid, require, text};

const KEYS: [&str; 7] = ["arch", "backend", "device", "driver", "host", "name", "runtime"];

/// What a selector can ask about a device.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Labels {
    pub backend: Backend,
    pub arch: String,
    pub device: String,
    pub host: String,
    pub name: String,
    pub driver: String,
    pub runtime: String,
}

/// Conditions on `arch`, `backend`, `device`, `driver`, `host`, `name` or `runtime`, all of which must
/// hold. A value lists alternatives between commas. Simulated devices match only `backend=sim`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(try_from = "BTreeMap<String, String>")]
pub struct Selector(BTreeMap<String, String>);

fn alternatives(value: &str) -> impl Iterator<Item = &str> {
    value.split(',').map(str::trim)
}

impl Selector {
    /// Reads `KEY=VALUE` conditions. Repeating a key adds an alternative.
    pub fn parse(conditions: &[String]) -> Result<Self, Invalid> {
        let mut map = BTreeMap::<String, String>::new();
        for condition in conditions {
            let (key, value) = condition
                .split_once('=')
                .ok_or_else(|| Invalid(format!("{condition:?} is not KEY=VALUE, as in arch=gfx942")))?;
            map.entry(key.trim().into())
                .and_modify(|all| *all += &format!(",{value}"))
                .or_insert(value.into());
        }
        map.try_into()
    }

    /// The same selector, with `key` held to one value.
    pub fn narrowed(&self, key: &str, value: &str) -> Self {
        let mut narrowed = self.clone();
        narrowed.0.insert(key.into(), value.into());
        narrowed
    }

    /// The value of `key`, if the selector allows only one.
    pub fn only(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str).filter(|value| !value.contains(','))
    }

    pub fn is_simulated(&self) -> bool {
        self.only("backend").is_some_and(|backend| backend.trim().eq_ignore_ascii_case("sim"))
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        let allows = |key: &str, actual: &str| {
            self.0
                .get(key)
                .is_none_or(|value| alternatives(value).any(|one| one.eq_ignore_ascii_case(actual)))
        };
        self.is_simulated() == (labels.backend == Backend::Sim)
            && allows("device", &labels.device)
            && allows("arch", &labels.arch)
            && allows("host", &labels.host)
            && allows("name", &labels.name)
            && allows("driver", &labels.driver)
            && allows("runtime", &labels.runtime)
            && allows("backend", &labels.backend.to_string())
    }
}

impl TryFrom<BTreeMap<String, String>> for Selector {
    type Error = Invalid;

    fn try_from(map: BTreeMap<String, String>) -> Result<Self, Invalid> {
        for (key, value) in &map {
            require!(
                KEYS.contains(&key.as_str()),
                "{key:?} is not a device key; use one of {}",
                KEYS.join(", ")
            );
            alternatives(value).try_for_each(|one| text::check_label(&format!("a value of {key}"), one))?;
        }
        if let Some(backends) = map.get("backend") {
            require!(
                !backends.contains(',') || !alternatives(backends).any(|one| one.eq_ignore_ascii_case("sim")),
                "a run can't mix simulated and real devices"
            );
        }
        Ok(Selector(map))
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let conditions: Vec<_> = self.0.iter().map(|(key, value)| format!("{key}={value}")).collect();
        f.write_str(&if conditions.is_empty() { "any real GPU".into() } else { conditions.join(" ") })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn device(backend: Backend, arch: &str) -> Labels {
        let [device, host, name, driver, runtime] = ["d", "h", "n", "1", "1"].map(Into::into);
        Labels { backend, arch: arch.into(), device, host, name, driver, runtime }
    }

    fn selector(conditions: &[&str]) -> Result<Selector, Invalid> {
        Selector::parse(&conditions.iter().map(|one| one.to_string()).collect::<Vec<_>>())
    }

    #[test]
    fn a_repeated_key_adds_an_alternative() {
        let either = selector(&["arch=gfx90a", "arch=GFX942"]).unwrap();
        assert!(either.matches(&device(Backend::Hip, "gfx942")));
        assert!(!either.matches(&device(Backend::Hip, "gfx1100")));
    }

    #[test]
    fn mistakes_are_named() {
        assert!(selector(&["gpu=x"]).unwrap_err().0.contains("arch, backend"));
        assert!(selector(&["arch"]).unwrap_err().0.contains("KEY=VALUE"));
        assert!(selector(&["backend=sim,cuda"]).unwrap_err().0.contains("mix"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), ..Default::default() })]

        #[test]
        fn a_simulated_device_is_only_chosen_by_backend(
            conditions in prop::collection::vec("(arch|backend|host|device)=(sim|h|d|hip|sim,hip)", 0..4),
        ) {
            let chosen = Selector::parse(&conditions).is_ok_and(|on| on.matches(&device(Backend::Sim, "sim")));
            prop_assert!(!chosen || conditions.contains(&"backend=sim".to_owned()));
        }
    }
}
