//! A suite's folder, described by content.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::suite::{CONFIG_FILE, Config};
use crate::{Digest, Invalid, limits, require};

/// As many links as Linux follows in one path.
const LINK_HOPS: usize = 40;

/// The manifest of a suite's folder. It is stored as a blob, whose digest names what is under test.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Bundle {
    /// The text of `hipfarm.toml`.
    pub config: String,
    /// The folder's absolute path on the machine that it came from.
    #[serde(default)]
    pub origin: String,
    /// By path, relative to the folder. Every entry's parent folder is an entry too.
    #[serde(default)]
    pub entries: BTreeMap<String, Entry>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Entry {
    Folder { mode: u32 },
    File { mode: u32, size: u64, digest: Digest },
    Link { target: String },
}

impl Bundle {
    /// Accepts a bundle that unpacks wholly inside its folder, and returns its settings.
    pub fn check(&self) -> Result<Config, Invalid> {
        require!(self.entries.len() <= limits::BUNDLE_ENTRIES, "more than {} files", limits::BUNDLE_ENTRIES);
        for (path, entry) in &self.entries {
            let plain = |part: &str| !matches!(part, "" | "." | "..") && !part.contains('\0');
            require!(path.split('/').all(plain), "{path:?} is not a plain relative path");
            if let Some((parent, _)) = path.rsplit_once('/') {
                let in_folder = matches!(self.entries.get(parent), Some(Entry::Folder { .. }));
                require!(in_folder, "the parent of {path:?} is not a folder of the bundle");
            }
            match entry {
                Entry::Folder { mode } | Entry::File { mode, .. } => {
                    require!(*mode <= 0o777, "{path:?} has mode {mode:o}; only permission bits are kept");
                }
                Entry::Link { target } => require!(
                    self.stays_inside(path),
                    "{path:?} is a link to {target:?}, which leaves the suite's folder or loops; \
                     copy its target in, or add it to `ignore` in {CONFIG_FILE}"
                ),
            }
        }
        Config::parse(&self.config).map_err(|error| Invalid(format!("{CONFIG_FILE}: {error}")))
    }

    /// Follows `path` as the kernel would. Looking only at a link's text would miss `a/..` where
    /// `a` is itself a link to the top.
    fn stays_inside(&self, path: &str) -> bool {
        let mut ahead: Vec<&str> = path.rsplit('/').collect();
        let mut reached: Vec<&str> = Vec::new();
        let mut hops = 0;
        while let Some(part) = ahead.pop() {
            match part {
                "" | "." => {}
                ".." if reached.pop().is_none() => return false,
                ".." => {}
                _ => {
                    reached.push(part);
                    if let Some(Entry::Link { target }) = self.entries.get(&reached.join("/")) {
                        hops += 1;
                        let usable = (1..4096).contains(&target.len()) && !target.contains('\0');
                        if hops > LINK_HOPS || target.starts_with('/') || !usable {
                            return false;
                        }
                        reached.pop();
                        ahead.extend(target.rsplit('/'));
                    }
                }
            }
        }
        true
    }

    /// Each file's path, size and digest.
    pub fn files(&self) -> impl Iterator<Item = (&str, u64, Digest)> {
        self.entries.iter().filter_map(|(path, entry)| match entry {
            Entry::File { size, digest, .. } => Some((path.as_str(), *size, *digest)),
            Entry::Folder { .. } | Entry::Link { .. } => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(entries: &[(&str, Option<&str>)]) -> Result<(), Invalid> {
        let entry = |target: &Option<&str>| match target {
            Some(target) => Entry::Link { target: target.to_string() },
            None => Entry::Folder { mode: 0o755 },
        };
        let entries = entries.iter().map(|(path, target)| (path.to_string(), entry(target))).collect();
        Bundle { config: "name = 'a'\nkind = 'ctest'".into(), entries, ..Bundle::default() }.check().map(drop)
    }

    #[test]
    fn inner_links_are_accepted() {
        assert_eq!(check(&[("lib", None), ("lib/a", Some("../bin/b")), ("here", Some("."))]), Ok(()));
    }

    #[test]
    fn nothing_may_lead_outside() {
        let escapes: [&[_]; 7] = [
            &[("../a", None)],
            &[("/a", None)],
            &[("a", Some("/etc"))],
            &[("a", Some("b/../.."))],
            &[("top", Some(".")), ("a", Some("top/.."))],
            &[("b", None), ("a", Some("b")), ("a/c", None)],
            &[("a", Some("a"))],
        ];
        for entries in escapes {
            assert!(check(entries).is_err(), "{entries:?}");
        }
    }
}
