//! CTest. Its files are CMake programs, so `ctest` itself lists them; the farm then runs each test's
//! command by its properties.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hipfarm_proto::suite::{CONFIG_FILE, Config, FOLDER_VARIABLE};
use hipfarm_proto::wire::case::Launch as How;
use hipfarm_proto::wire::{Chain, Command, Skip};
use hipfarm_proto::{Case, Isolation};
use serde::Deserialize;
use serde_json::Value;

use super::suite::Answer;
use super::{Program, Suite, patterns};

pub const TEST_FILE: &str = "CTestTestfile.cmake";

#[derive(Deserialize)]
struct Listing {
    tests: Vec<Test>,
}

#[derive(Deserialize)]
struct Test {
    name: String,
    /// Absent where CTest can't find the executable.
    #[serde(default)]
    command: Vec<String>,
    #[serde(default)]
    properties: Vec<Property>,
}

#[derive(Deserialize)]
struct Property {
    name: String,
    value: Value,
}

impl Test {
    fn property(&self, name: &str) -> &Value {
        self.properties
            .iter()
            .find(|property| property.name == name)
            .map_or(&Value::Null, |property| &property.value)
    }

    fn is(&self, name: &str) -> bool {
        self.property(name).as_bool() == Some(true)
    }

    fn list(&self, name: &str) -> Vec<String> {
        texts(self.property(name))
    }
}

fn texts(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(|item| Some(item.as_str()?.into())).collect()
}

pub async fn list(suite: &Suite, config: &Config) -> Result<Vec<Case>> {
    ensure!(suite.folder.join(TEST_FILE).exists(), "there is no {TEST_FILE} in the suite's folder");
    let answer = ask(suite, "--show-only=json-v1").await?;
    let text = answer.text();
    // A test file may print before the document starts.
    let document = text.find("{\n").map_or("", |start| &text[start..]);
    let Listing { tests } =
        serde_json::from_str(document).map_err(|_| answer.unlike("a list of tests from ctest"))?;
    check_configuration(suite, tests.len()).await?;
    let mut cases = tests
        .iter()
        .map(|test| case(suite, config, test).with_context(|| test.name.clone()))
        .collect::<Result<Vec<_>>>()?;
    // Tests discovered in two executables of one folder can share a name.
    let mut uses = HashMap::<(String, String), usize>::new();
    for case in &mut cases {
        if let nth @ 2.. =
            *uses.entry((case.group.clone(), case.name.clone())).and_modify(|count| *count += 1).or_insert(1)
        {
            case.group += &format!(" ({nth})");
        }
    }
    chain(&tests, &mut cases)?;
    Ok(cases)
}

async fn ask(suite: &Suite, option: &str) -> Result<Answer> {
    let arguments = [&["ctest".into()], &suite.checkout.arguments[..], &[option.into()]].concat();
    let answer = suite.ask(&Program { arguments, ..Program::default() }).await;
    answer
        .context("ctest (from the package cmake) is needed on the agents")?
        .succeeded(&format!("ctest to list {TEST_FILE}"))
}

/// In a build of several configurations, CTest fails the tests that the chosen one lacks. Its JSON leaves them out.
async fn check_configuration(suite: &Suite, listed: usize) -> Result<()> {
    let files =
        walkdir::WalkDir::new(&suite.folder).into_iter().flatten().filter(|it| it.file_name() == TEST_FILE);
    if !files.flat_map(|file| std::fs::read_to_string(file.path())).any(|text| text.contains("NOT_AVAILABLE"))
    {
        return Ok(());
    }
    let answer = ask(suite, "--show-only").await?;
    let total = answer.text().lines().find_map(|line| line.strip_prefix("Total Tests: ")?.parse().ok());
    let total: usize = total.ok_or_else(|| answer.unlike("a count of tests from ctest"))?;
    ensure!(
        total <= listed,
        "{} of its {total} tests need one of the build's configurations; name it in {CONFIG_FILE}, as in args = [\"-C\", \"Release\"]",
        total - listed
    );
    Ok(())
}

fn case(suite: &Suite, config: &Config, test: &Test) -> Result<Case> {
    let portable = |texts: Vec<String>| texts.iter().map(|text| suite.contract(text)).collect::<Vec<_>>();
    let settings = test.list("ENVIRONMENT").into_iter().map(|pair| match pair.split_once('=') {
        Some((name, value)) => format!("{name}=define:{value}"),
        None => format!("{pair}=unset:"),
    });
    let countdown = test.property("TIMEOUT_AFTER_MATCH");
    let command = Command {
        arguments: portable(test.command.clone()),
        directory: suite.contract(test.property("WORKING_DIRECTORY").as_str().unwrap_or_default()),
        environment: portable(settings.chain(test.list("ENVIRONMENT_MODIFICATION")).collect()),
        skip_status: test.property("SKIP_RETURN_CODE").as_i64().map(|status| status as i32),
        will_fail: test.is("WILL_FAIL"),
        pass_patterns: test.list("PASS_REGULAR_EXPRESSION"),
        fail_patterns: test.list("FAIL_REGULAR_EXPRESSION"),
        skip_patterns: test.list("SKIP_REGULAR_EXPRESSION"),
        required_files: portable(test.list("REQUIRED_FILES")),
        countdown_patterns: texts(&countdown["regex"]),
        countdown_ms: (countdown["timeout"].as_f64().unwrap_or(0.0) * 1e3) as u64,
    };
    for pattern in command.pass_patterns.iter().chain(&command.fail_patterns).chain(&command.skip_patterns) {
        patterns::compile(pattern)?;
    }
    let subfolder = command.directory.strip_prefix(FOLDER_VARIABLE).and_then(|rest| rest.strip_prefix('/'));
    let mut case = config.case(subfolder.filter(|it| !it.is_empty()).unwrap_or(&config.name), &test.name);
    let timeout = test.property("TIMEOUT").as_f64().filter(|seconds| *seconds > 0.0);
    let timeout = timeout.map(|seconds| Duration::from_secs_f64(seconds.clamp(0.001, 1e9)));
    case.configure(None, timeout, test.is("RUN_SERIAL").then_some(Isolation::Host), None);
    case.skips
        .extend(test.is("DISABLED").then(|| Skip { reason: "DISABLED in CTest".into(), ..Skip::default() }));
    Ok(Case {
        tags: test.list("LABELS"),
        locks: test.list("RESOURCE_LOCK"),
        launch: Some(How::Command(command.into())),
        ..case
    })
}

/// Ties tests that share a fixture, or depend on each other, into chains with stages.
fn chain(tests: &[Test], cases: &mut [Case]) -> Result<()> {
    let by_fixture = |property| {
        let mut members = HashMap::<String, Vec<usize>>::new();
        for (index, test) in tests.iter().enumerate() {
            test.list(property)
                .into_iter()
                .for_each(|fixture| members.entry(fixture).or_default().push(index));
        }
        move |fixtures: Vec<String>| {
            fixtures.iter().filter_map(|it| members.get(it)).flatten().copied().collect::<Vec<_>>()
        }
    };
    let (setups, users, cleanups) =
        (by_fixture("FIXTURES_SETUP"), by_fixture("FIXTURES_REQUIRED"), by_fixture("FIXTURES_CLEANUP"));
    let by_name: HashMap<&str, usize> =
        tests.iter().enumerate().map(|(index, test)| (test.name.as_str(), index)).collect();
    let earlier = |(index, test): (usize, &Test)| {
        let mut earlier: Vec<usize> =
            test.list("DEPENDS").iter().filter_map(|name| by_name.get(name.as_str()).copied()).collect();
        earlier.extend(setups(test.list("FIXTURES_REQUIRED")));
        earlier.extend(
            setups(test.list("FIXTURES_CLEANUP")).into_iter().chain(users(test.list("FIXTURES_CLEANUP"))),
        );
        earlier.retain(|&other| other != index);
        earlier
    };
    let earlier: Vec<Vec<usize>> = tests.iter().enumerate().map(earlier).collect();

    // Each pass pushes a test behind those before it, and gives both the lower chain number.
    let (mut stages, mut chains) = (vec![0; tests.len()], Vec::from_iter(0..tests.len()));
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for (after, before) in
            earlier.iter().enumerate().flat_map(|(after, all)| all.iter().map(move |&before| (after, before)))
        {
            changed |= stages[after] <= stages[before] || chains[after] != chains[before];
            stages[after] = stages[after].max(stages[before] + 1);
            chains[after] = chains[after].min(chains[before]);
            chains[before] = chains[after];
            ensure!(stages[after] <= tests.len(), "{} is in a cycle of dependencies", tests[after].name);
        }
    }

    let in_use: std::collections::HashSet<usize> =
        (0..tests.len()).filter(|&it| !earlier[it].is_empty()).map(|it| chains[it]).collect();
    let names =
        |indexes: Vec<usize>| indexes.into_iter().map(|index| tests[index].name.clone()).collect::<Vec<_>>();
    for (index, test) in tests.iter().enumerate().filter(|(index, _)| in_use.contains(&chains[*index])) {
        let requires = names(setups(test.list("FIXTURES_REQUIRED")));
        let brings = [requires.clone(), names(cleanups(test.list("FIXTURES_REQUIRED")))].concat();
        cases[index].chain =
            Some(Chain { id: chains[index] as u32, stage: stages[index] as u32, requires, brings }.into());
    }
    Ok(())
}
