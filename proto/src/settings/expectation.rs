use chrono::NaiveDate;
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use super::Setting;
use crate::api::Variant;
use crate::case::{applies, numbers};
use crate::{Device, Digest, Expect, Globs, Invalid, Role, limits, require, text, wire};

/// What is known of some cases, so that it blocks no run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Expectation {
    /// By default it is made from what the expectation applies to.
    #[serde(default)]
    pub name: String,
    pub suite: String,
    /// Globs on case names.
    pub cases: Vec<String>,
    #[serde(default)]
    pub kind: Expect,
    /// Architectures or back ends. None means all.
    #[serde(default)]
    pub arch: Vec<String>,
    #[serde(default)]
    pub not_arch: Vec<String>,
    /// The first version of the runtime that it holds for, and the first that it no longer does.
    pub from_version: Option<String>,
    pub before_version: Option<String>,
    pub reason: String,
    pub owner: Option<String>,
    pub link: Option<String>,
    /// The last day on which it holds, in UTC.
    #[serde(default, deserialize_with = "date")]
    pub expires: Option<NaiveDate>,
}

/// TOML has dates of its own, and JSON has strings.
fn date<'de, D: Deserializer<'de>>(from: D) -> Result<Option<NaiveDate>, D::Error> {
    let parse = |value: toml::Value| {
        let text = value.as_str().map_or(value.to_string(), Into::into);
        text.parse().map_err(|_| serde::de::Error::custom(format!("{text} is not a date like 2027-03-31")))
    };
    Option::deserialize(from)?.map(parse).transpose()
}

impl Expectation {
    /// Whatever the runtime's version.
    pub fn holds_on(&self, variant: &Variant) -> bool {
        let device = Device {
            arch: variant.arch.clone().unwrap_or_default(),
            backend: variant.backend.unwrap_or_default().into(),
            ..Device::default()
        };
        applies(&self.arch, &self.not_arch, &device)
    }

    /// What an agent needs of it.
    pub fn for_agent(&self) -> wire::Expectation {
        let details: Vec<&str> = self.owner.iter().chain(&self.link).map(String::as_str).collect();
        wire::Expectation {
            kind: self.kind.into(),
            reason: if details.is_empty() {
                self.reason.clone()
            } else {
                format!("{} ({})", self.reason, details.join(", "))
            },
            only_on: self.arch.clone(),
            not_on: self.not_arch.clone(),
            from_version: self.from_version.clone().unwrap_or_default(),
            before_version: self.before_version.clone().unwrap_or_default(),
        }
    }
}

impl Setting for Expectation {
    const KIND: &'static str = "expectation";
    const KEEPER: Role = Role::Runner;

    fn name(&self) -> &str {
        &self.name
    }

    fn complete(&mut self) -> Result<(), Invalid> {
        require!(
            !self.cases.is_empty() && self.cases.iter().all(|it| !it.is_empty()),
            "`cases` is empty, or one of them is"
        );
        Globs::new(&self.cases)?;
        require!(!self.reason.trim().is_empty(), "`reason` is empty");
        require!(
            self.reason.len() <= limits::KIB && !self.reason.contains('\0'),
            "`reason` is not text of at most {} bytes",
            limits::KIB
        );
        text::check_label("`suite`", &self.suite)?;
        require!(
            self.arch.len() + self.not_arch.len() <= limits::DEVICES_PER_HOST,
            "it names too many architectures"
        );
        self.arch
            .iter()
            .chain(&self.not_arch)
            .try_for_each(|arch| text::check_label("an architecture", arch))?;
        self.owner.iter().try_for_each(|owner| text::check_label("`owner`", owner))?;
        self.link.iter().try_for_each(|link| text::check_link("`link`", link))?;
        for version in self.from_version.iter().chain(&self.before_version) {
            let is_numbers =
                version.len() <= limits::LABEL && version.split('.').all(|part| part.parse::<u64>().is_ok());
            require!(is_numbers, "{version:?} is not a version like \"6.4\"");
        }
        let bounds = self.from_version.as_deref().zip(self.before_version.as_deref());
        require!(
            bounds.is_none_or(|(from, before)| numbers(from) < numbers(before)),
            "no version is within its bounds"
        );
        if self.name.is_empty() {
            let scope = (
                &self.suite,
                &self.cases,
                &self.arch,
                &self.not_arch,
                &self.from_version,
                &self.before_version,
            );
            self.name =
                format!("{:.12}", Digest::of(&serde_json::to_vec(&scope).unwrap_or_default()).to_string());
        }
        Ok(())
    }
}
