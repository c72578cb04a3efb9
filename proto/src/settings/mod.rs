//! What a farm is told to keep doing: sweeps, expectations, projects and destinations. They come from
//! a TOML file or through REST, and are stored alike.

mod destination;
mod expectation;
mod schedule;
mod sweep;

use std::collections::HashSet;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use toml::Spanned;
use utoipa::ToSchema;

pub use self::destination::{Destination, Service, Topic};
pub use self::expectation::Expectation;
pub use self::schedule::{Cron, Zone};
pub use self::sweep::Sweep;
use crate::{Invalid, Role, require, text};

pub trait Setting: Serialize + DeserializeOwned + Send + Unpin + 'static {
    /// Its word in files and in routes.
    const KIND: &'static str;
    /// Who may change one.
    const KEEPER: Role;

    fn name(&self) -> &str;

    /// Checks it, and fills in what was left to the farm.
    fn complete(&mut self) -> Result<(), Invalid>;

    fn document(mut self) -> Result<Document, Invalid> {
        self.complete()?;
        text::check_label("the name", self.name())?;
        let content = serde_json::to_value(&self).map_err(|error| Invalid(error.to_string()))?;
        Ok(Document { kind: Self::KIND, name: self.name().into(), content })
    }
}

/// A setting of any kind that has been checked.
#[derive(Clone, Debug)]
pub struct Document {
    pub kind: &'static str,
    pub name: String,
    pub content: serde_json::Value,
}

pub fn keeper_of(kind: &str) -> Role {
    [(Sweep::KIND, Sweep::KEEPER), (Expectation::KIND, Expectation::KEEPER), (Project::KIND, Project::KEEPER)]
        .into_iter()
        .find(|(known, _)| *known == kind)
        .map_or(Destination::KEEPER, |(_, keeper)| keeper)
}

/// A setting as a file would have it, without what is empty or off.
pub fn to_toml(kind: &str, content: &serde_json::Value) -> String {
    let is_empty = |value: &serde_json::Value| {
        value.is_null()
            || *value == false
            || value.as_array().is_some_and(Vec::is_empty)
            || value.as_object().is_some_and(|it| it.is_empty())
    };
    let mut fields: Vec<_> =
        content.as_object().into_iter().flatten().filter(|(_, value)| !is_empty(value)).collect();
    fields.sort_by_key(|(key, _)| *key != "name");
    let line = |(key, value): (&String, _)| Some(format!("{key} = {}\n", toml::Value::try_from(value).ok()?));
    format!("[[{kind}]]\n{}", fields.into_iter().filter_map(line).collect::<String>())
}

/// A share of the fleet. A project needs no setting to exist, and has a share of 1 without one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Project {
    pub name: String,
    /// When projects compete, each gets work in proportion to this.
    pub share: u16,
}

impl Setting for Project {
    const KIND: &'static str = "project";
    const KEEPER: Role = Role::Admin;

    fn name(&self) -> &str {
        &self.name
    }

    fn complete(&mut self) -> Result<(), Invalid> {
        require!(self.share > 0, "`share` must be at least 1");
        Ok(())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    sweep: Vec<Spanned<Sweep>>,
    expectation: Vec<Spanned<Expectation>>,
    project: Vec<Spanned<Project>>,
    destination: Vec<Spanned<Destination>>,
}

/// Every error names its line.
pub fn parse(text: &str) -> Result<Vec<Document>, Invalid> {
    fn placed<T: Setting>(
        all: Vec<Spanned<T>>,
    ) -> impl Iterator<Item = (usize, &'static str, Result<Document, Invalid>)> {
        all.into_iter().map(|one| (one.span().start, T::KIND, one.into_inner().document()))
    }
    let file: File = toml::from_str(text).map_err(|error| Invalid(error.to_string().trim_end().into()))?;
    let (mut seen, mut documents) = (HashSet::new(), Vec::new());
    for (start, kind, document) in placed(file.sweep)
        .chain(placed(file.expectation))
        .chain(placed(file.project))
        .chain(placed(file.destination))
    {
        let unique = document.and_then(|it| match seen.insert((kind, it.name.clone())) {
            true => Ok(it),
            false => Err(Invalid("it is there twice".into())),
        });
        let line = || 1 + text.bytes().take(start).filter(|byte| *byte == b'\n').count();
        documents.push(unique.map_err(|cause| Invalid(format!("the {kind} at line {}: {cause}", line())))?);
    }
    Ok(documents)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(12), ..Default::default() })]

        #[test]
        fn what_is_written_reads_back_the_same(words in r#"[a-c"'\\#=\[é][a-c "'\\#=\[é]{0,8}"#, is_date_quoted: bool) {
            let (words, date) = (toml::Value::from(words), if is_date_quoted { "'2030-01-02'" } else { "2030-01-02" });
            let text = format!(
                "[[sweep]]\nname = {words}\nsuites = ['hip']\ncron = '0 2 * * *'\nzone = 'UTC'\nenv.a.B = {words}\n\
                 [[expectation]]\nsuite = 'hip'\ncases = [{words}]\nreason = {words}\nexpires = {date}"
            );
            let write = |text: &str| parse(text).unwrap().iter().map(|it| to_toml(it.kind, &it.content)).collect::<String>();
            prop_assert_eq!(write(&write(&text)), write(&text));
            prop_assert!(write(&text).contains("2030-01-02"));
        }
    }
}
