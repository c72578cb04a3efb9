//! One module for each test framework. Each lists a suite's cases, says how to start exactly the
//! ones asked for, and reads from the output what became of them.

mod catch2;
mod command;
mod ctest;
mod google_benchmark;
mod gtest;
mod hip_tests;
mod lines;
mod measured;
mod patterns;
mod recognise;
mod suite;
mod transcript;

use std::path::Path;
use std::process::ExitStatus;

use anyhow::{Context, Result, bail};
use futures::{StreamExt, TryStreamExt};
use hipfarm_proto::Case;
use hipfarm_proto::suite::{CONFIG_FILE, Config, Framework};
use hipfarm_proto::wire::Checkout;
use hipfarm_proto::wire::case::Launch as How;

pub use self::ctest::TEST_FILE;
pub use self::hip_tests::to_expectations;
pub use self::recognise::recognise;
pub use self::suite::{Program, Suite, find_executables, spawn};
pub use self::transcript::Transcript;

const LISTINGS_AT_ONCE: usize = 8;
/// Linux takes no single argument longer than 128 KiB.
const ARGUMENT_BYTES: usize = 100_000;

/// Reads one process's output, and writes down what it shows.
pub trait Reader {
    /// Whether the process may be started.
    fn check_start(&self) -> Result<(), String> {
        Ok(())
    }

    /// Whether it hands each case its own part of the output. If not, there is one case, which gets it all.
    fn splits_output(&self) -> bool {
        false
    }

    fn feed(&mut self, output: &[u8], transcript: &mut Transcript);

    fn end(&mut self, status: ExitStatus, transcript: &mut Transcript);

    /// Whether a process whose cases all passed or skipped may end with this status.
    fn accepts(&self, status: ExitStatus) -> bool {
        status.success()
    }
}

pub struct Launch {
    pub program: Program,
    pub reader: Box<dyn Reader>,
    /// How many of the cases asked for it runs, counted from the first.
    pub cases: usize,
}

/// How to run the cases, which share an executable, in one process.
pub fn launch(suite: &Suite, cases: &[Case]) -> Result<Launch> {
    match cases.first().and_then(|case| case.launch.as_ref()) {
        Some(How::Catch2(how)) => Ok(catch2::launch(suite, how, cases)),
        Some(How::GoogleTest(how)) => Ok(gtest::launch(suite, &how.path, cases)),
        Some(How::GoogleBenchmark(how)) => google_benchmark::launch(suite, &how.path, &cases[0]),
        Some(How::Command(how)) => command::launch(suite, how),
        None => bail!("the case does not say how to start it"),
    }
}

/// Joins as many of the names as fit in one argument, and says how many that is.
fn join_fitting(names: impl Iterator<Item = String>, separator: &str) -> (String, usize) {
    let mut bytes = 0;
    let fits = |name: &String| {
        bytes += name.len() + separator.len();
        bytes <= ARGUMENT_BYTES
    };
    let fitting: Vec<String> = names.take_while(fits).collect();
    (fitting.join(separator), fitting.len())
}

pub async fn list(checkout: Checkout) -> Result<Vec<Case>> {
    let (config, suite) = (Config::parse(&checkout.config).context(CONFIG_FILE)?, Suite::open(checkout)?);
    let of_executable = async |path: String| {
        let listed = match config.kind {
            Framework::Catch2 => catch2::list(&suite, &config, &path).await,
            Framework::Gtest => gtest::list(&suite, &config, &path).await,
            Framework::GoogleBenchmark => google_benchmark::list(&suite, &config, &path).await,
            Framework::Ctest | Framework::Command => unreachable!("these have no executables"),
        };
        listed.context(path)
    };
    let mut cases = match config.kind {
        Framework::Command => command::list(&config),
        Framework::Ctest => ctest::list(&suite, &config).await?,
        Framework::Catch2 | Framework::Gtest | Framework::GoogleBenchmark => {
            let executables = find_executables(&suite.folder, &config.executables)?;
            futures::stream::iter(executables)
                .map(of_executable)
                .buffered(LISTINGS_AT_ONCE)
                .try_concat()
                .await?
        }
    };
    hip_tests::apply_conventions(&suite, &config, &mut cases)?;
    cases.iter_mut().for_each(|case| config.finish(case));
    Case::check_list(&cases)?;
    Ok(cases)
}

/// Lists the suite in a folder of this machine, with no farm, given what [`crate::read_config`] read.
pub async fn list_folder(folder: &Path, (text, config): (String, Config)) -> Result<Vec<Case>> {
    let folder = config.path.clone().unwrap_or(folder.canonicalize()?.to_string_lossy().into());
    list(Checkout { origin: folder.clone(), folder, ..crate::bundle::configured(text, config) }).await
}
