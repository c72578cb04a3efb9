//! hip-tests' lists of disabled cases: JSON with prose among the names, and for AMD with
//! preprocessor conditions on the architecture. The executables apply a list only when they are
//! given exactly one argument, so the farm has to.

use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use hipfarm_proto::settings::Expectation;
use hipfarm_proto::suite::Config;
use hipfarm_proto::wire::Skip;
use hipfarm_proto::{Expect, Globs};
use regex::Regex;

use super::device_word;
use crate::adapters::Suite;

const USUAL_FOLDER: &str = "hipTestMain/config";
static USUAL_NAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^config_(amd|nvidia)_linux(?:_common|_(gfx\w+))?(?:\.json)?$").unwrap());
/// One word, which a template case follows with ` - ` and its type.
static CASE_NAME: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^(\*?\w[^\s]*|\w+_\S+ [-–] .+)$").unwrap());
static TOKEN: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"|[\[\]]"#).unwrap());
static DEFINED: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^\s*defined[\s(]+(\w+)[\s)]*$").unwrap());

/// The lists that the suite names, or else those in hip-tests' usual place, each for its own vendor.
pub fn load(suite: &Suite, config: &Config) -> Result<Vec<(Globs, Skip)>> {
    let usual = |entry: std::fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        let found = USUAL_NAME.captures(&name)?;
        Some((
            format!("{USUAL_FOLDER}/{name}"),
            vec![device_word(found.get(2).map_or(&found[1], |arch| arch.as_str()))],
        ))
    };
    let mut files: Vec<(String, Vec<String>)> = match &config.disabled {
        Some(named) => named.iter().map(|path| (path.clone(), Vec::new())).collect(),
        None => std::fs::read_dir(suite.folder.join(USUAL_FOLDER))
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(usual)
            .collect(),
    };
    files.sort();
    let mut rules = Vec::new();
    for (path, devices) in files {
        let read = std::fs::read_to_string(suite.folder.join(&path))
            .map_err(Into::into)
            .and_then(|text| parse(&text));
        for Section { only_on, not_on, names } in read.with_context(|| path.clone())? {
            let only_on = if only_on.is_empty() { devices.clone() } else { only_on };
            let patterns: Vec<String> = names.iter().map(|name| glob_of(name)).collect();
            rules.push((
                Globs::new(&patterns)?,
                Skip { reason: format!("disabled in {path}"), only_on, not_on, disabled: true },
            ));
        }
    }
    Ok(rules)
}

/// What a list says, as expectations. A line of prose among the names is the reason for those after it.
pub fn to_expectations(file_name: &str, text: &str, suite: &str, kind: Expect) -> Result<Vec<Expectation>> {
    let vendor =
        ["amd", "nvidia"].into_iter().find(|vendor| file_name.starts_with(&format!("config_{vendor}_")));
    let arch = USUAL_NAME.captures(file_name).and_then(|found| Some(found.get(2)?.as_str()));
    let devices = Vec::from_iter(arch.or(vendor).map(device_word));
    let mut all = Vec::<Expectation>::new();
    for Section { only_on, not_on, names } in parse(text)? {
        let (arch, mut reason) =
            (if only_on.is_empty() { devices.clone() } else { only_on }, format!("disabled in {file_name}"));
        for name in names.iter().filter(|name| !name.is_empty()) {
            if !CASE_NAME.is_match(name) {
                reason =
                    format!("{} (disabled in {file_name})", name.trim_matches(['=', '*', '-', '#', ' ']));
                hipfarm_proto::text::bound(&mut reason, hipfarm_proto::limits::KIB);
            } else if !all
                .iter()
                .any(|it| (&it.arch, &it.not_arch) == (&arch, &not_on) && it.cases.contains(&glob_of(name)))
            {
                match all
                    .last_mut()
                    .filter(|last| (&last.arch, &last.not_arch, &last.reason) == (&arch, &not_on, &reason))
                {
                    Some(last) => last.cases.push(glob_of(name)),
                    None => all.push(Expectation {
                        suite: suite.into(),
                        cases: vec![glob_of(name)],
                        kind,
                        arch: arch.clone(),
                        not_arch: not_on.clone(),
                        reason: reason.clone(),
                        ..Expectation::default()
                    }),
                }
            }
        }
    }
    Ok(all)
}

/// Only a star is special in a name.
fn glob_of(name: &str) -> String {
    name.split('*').map(|part| globset::escape(part).replace('\\', "\\\\")).collect::<Vec<_>>().join("*")
}

/// Names under one condition.
#[derive(Clone, Debug, Default, PartialEq)]
struct Section {
    only_on: Vec<String>,
    not_on: Vec<String>,
    names: Vec<String>,
}

fn parse(text: &str) -> Result<Vec<Section>> {
    let (mut sections, mut defined, mut in_condition) = (vec![Section::default()], Vec::new(), false);
    let (mut after_key, mut in_list, mut closed) = (false, false, false);
    for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim)) {
        if let Some(directive) = line.strip_prefix('#').map(str::trim) {
            let (word, rest) = directive.split_once(char::is_whitespace).unwrap_or((directive, ""));
            let name_in = |term| Some(DEFINED.captures(term)?[1].to_owned());
            let only_on = match word {
                "if" => rest.split("||").map(name_in).collect::<Option<Vec<_>>>(),
                "ifdef" => Some(vec![rest.trim().into()]),
                _ => None,
            };
            let last = sections.last().cloned().unwrap_or_default();
            sections.push(match (word, only_on) {
                ("define", _) => {
                    defined.extend(rest.split_whitespace().next().map(String::from));
                    Section { names: Vec::new(), ..last }
                }
                (_, Some(names)) if !std::mem::replace(&mut in_condition, true) => {
                    let always = names.iter().any(|name| defined.contains(name));
                    Section { only_on: if always { Vec::new() } else { names }, ..Section::default() }
                }
                ("else", _) if !last.only_on.is_empty() => Section { not_on: last.only_on, ..Section::default() },
                ("endif", _) if std::mem::take(&mut in_condition) => Section::default(),
                _ => bail!("line {number}: only unnested `#if defined A || defined B`, #else and #endif are understood"),
            });
            continue;
        }
        for token in TOKEN.find_iter(line).map(|token| token.as_str()) {
            match token {
                "[" => in_list = after_key,
                "]" => closed |= std::mem::take(&mut in_list),
                name if in_list => {
                    let name: String =
                        serde_json::from_str(name).unwrap_or_else(|_| name.trim_matches('"').into());
                    sections
                        .last_mut()
                        .into_iter()
                        .for_each(|section| section.names.push(name.trim().into()));
                }
                key => after_key = key == "\"DisabledTests\"",
            }
        }
    }
    ensure!(closed && !in_condition, "it has no whole \"DisabledTests\" list");
    sections.retain(|section| !section.names.is_empty());
    Ok(sections)
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIST: &str = r#"#define COMMON
{ "Info": [ "made on", __DATE__ ],
  "DisabledTests": [
  #if defined COMMON
    "=== these [all] hang ===", "Unit_a",
  #endif
  #if defined gfx90a || defined  gfx942
    "Unit_b - <int>",
  #else
    "Unit_c*",
  #endif
  ]
}"#;

    #[test]
    fn conditions_become_architectures() {
        let sections = parse(&LIST.replace('\n', "\r\n")).unwrap();
        let shown: Vec<_> = sections
            .iter()
            .map(|it| format!("{:?} {:?} {}", it.only_on, it.not_on, it.names.join("|")))
            .collect();
        let expected = [
            "[] [] === these [all] hang ===|Unit_a",
            r#"["gfx90a", "gfx942"] [] Unit_b - <int>"#,
            r#"[] ["gfx90a", "gfx942"] Unit_c*"#,
        ];
        assert_eq!(shown, expected);
    }

    #[test]
    fn what_is_not_understood_is_refused() {
        assert!(
            parse(&LIST.replace("defined COMMON", "!defined A"))
                .unwrap_err()
                .to_string()
                .starts_with("line 4")
        );
        assert!(parse(&LIST[..LIST.len() - 8]).is_err());
    }

    #[test]
    fn prose_becomes_the_reason() {
        let all = to_expectations("config_amd_linux", LIST, "suite", Expect::Disabled).unwrap();
        let shown: Vec<_> =
            all.iter().map(|it| format!("{:?} {:?} {}", it.arch, it.cases, it.reason)).collect();
        assert_eq!(shown[0], r#"["hip"] ["Unit_a"] these [all] hang (disabled in config_amd_linux)"#);
        assert_eq!(shown[1], r#"["gfx90a", "gfx942"] ["Unit_b - <int>"] disabled in config_amd_linux"#);
    }

    #[test]
    fn only_a_star_is_a_wildcard() {
        let names = Globs::new(&["Unit_[a]*", "**** prose ****"].map(glob_of)).unwrap();
        assert!(names.matches("Unit_[a]_more") && !names.matches("Unit_a"));
    }
}
