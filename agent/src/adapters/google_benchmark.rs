//! Google Benchmark. Each benchmark gets a process, and is judged by the JSON that it writes.

use std::collections::HashSet;
use std::process::ExitStatus;

use anyhow::{Result, ensure};
use hipfarm_proto::suite::Config;
use hipfarm_proto::wire::Executable;
use hipfarm_proto::wire::case::Launch as How;
use hipfarm_proto::{Attempt, Case, Kind, Outcome};
use tempfile::NamedTempFile;

use super::{Launch, Reader, Suite, Transcript};

pub async fn list(suite: &Suite, config: &Config, path: &str) -> Result<Vec<Case>> {
    let answer = suite.ask(&suite.executable(path, &["--benchmark_list_tests=true"])).await?;
    let answer = answer.succeeded("a Google Benchmark executable to list its benchmarks")?;
    // Whatever it prints when it lists nothing is its own talk, and no benchmark.
    let chatter =
        suite.ask(&suite.executable(path, &["--benchmark_list_tests=true", "--benchmark_filter=^$"])).await?;
    let chatter = chatter.text();
    ensure!(
        !chatter.contains("[==========]"),
        "it runs GoogleTest cases when asked to list benchmarks; use kind = \"gtest\""
    );
    let launch = Some(How::GoogleBenchmark(Executable { path: path.into() }));
    let case =
        |name: &str| Case { kind: Kind::Benchmark.into(), launch: launch.clone(), ..config.case(path, name) };
    // Benchmarks of one name can't be selected apart, so they are one case with all their samples.
    let mut seen: HashSet<&str> = chatter.lines().collect();
    Ok(answer.text().lines().filter(|name| !name.is_empty() && seen.insert(*name)).map(case).collect())
}

pub fn launch(suite: &Suite, path: &str, case: &Case) -> Result<Launch> {
    // The filter is a POSIX extended expression, in which only these may be escaped.
    let escape = |c: char| r"\.[()*+?{|^$".contains(c).then_some('\\').into_iter().chain([c]);
    let filter = format!("--benchmark_filter=^{}$", case.name.chars().flat_map(escape).collect::<String>());
    let file = NamedTempFile::new()?;
    let mut program = suite.executable(path, &[&filter]);
    program.farm_arguments =
        vec![format!("--benchmark_out={}", file.path().display()), "--benchmark_out_format=json".into()];
    Ok(Launch { program, reader: Box::new(Report { name: case.name.clone(), file }), cases: 1 })
}

struct Report {
    name: String,
    file: NamedTempFile,
}

impl Reader for Report {
    fn feed(&mut self, _: &[u8], _: &mut Transcript) {}

    /// A file that is cut off means that the process ended in mid-case.
    fn end(&mut self, _: ExitStatus, transcript: &mut Transcript) {
        if let Ok(results) = hipfarm_reports::google_benchmark::read(self.file.as_file()) {
            let attempt =
                results.into_iter().find(|it| it.name == self.name).and_then(|mut it| it.attempts.pop());
            transcript.finish(
                attempt.unwrap_or(Attempt::new(Outcome::Failed, "the executable did not run this benchmark")),
            );
        }
    }
}
