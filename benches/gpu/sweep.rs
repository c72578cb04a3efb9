//! A Catch2 suite under CTest and under the farm. The folder needs a `CTestTestfile.cmake` with a
//! test for each case, and executables named `unit/**/*Test`.

use std::collections::BTreeMap;
use std::path::Path;

use hipfarm_proto::Verdict;

use crate::common::{ctest, timed};
use crate::support::*;

type Verdicts = BTreeMap<String, Verdict>;

/// The cases that block a run under one runner and not under the other.
fn disagreements(reference: &Verdicts, verdicts: &Verdicts) -> Vec<String> {
    let blocks =
        |verdict: Option<&Verdict>| verdict.is_none_or(|it| it.fails_run(false) || *it == Verdict::NotRun);
    let differing =
        reference.iter().filter(|(case, verdict)| blocks(Some(verdict)) != blocks(verdicts.get(*case)));
    differing.map(|(case, verdict)| format!("{case}: {verdict} became {:?}", verdicts.get(case))).collect()
}

/// `settings` go into the suite's `hipfarm.toml`.
pub fn compare(folder: &Path, settings: &str, jobs: &[usize]) {
    let (mut best, reference) = ctest(folder, jobs[0]);
    println!(
        "ctest -j{}: {best:.1} s, {}",
        jobs[0],
        reference.values().copied().collect::<hipfarm_proto::Counts>()
    );
    for &jobs in &jobs[1..] {
        let (seconds, verdicts) = ctest(folder, jobs);
        let wrong = disagreements(&reference, &verdicts);
        println!("ctest -j{jobs}: {seconds:.1} s, {} wrong {wrong:?}", wrong.len());
        best = if wrong.is_empty() { best.min(seconds) } else { best };
    }

    let farm = Farm::start(&[]);
    let mut arguments = vec!["run", "--json", text(folder)];
    arguments.extend(reference.keys().flat_map(|case| ["--filter", case]));
    let sweep = |title: &str, isolation: &str, build: u32| {
        let config = format!(
            "name = 'sweep'\nkind = 'catch2'\nexecutables = ['unit/**/*Test']\ntimeout = '60s'\n{isolation}\n{settings}"
        );
        std::fs::write(folder.join("hipfarm.toml"), config).unwrap();
        std::fs::write(folder.join("build-number"), build.to_string()).unwrap();
        let (seconds, said) = timed(|| farm.say(&arguments));
        let Report { run, results } = said.report();
        let attempts = || results.iter().flat_map(|result| &result.attempts);
        let (attempts, processes) =
            (attempts().count(), attempts().filter(|attempt| attempt.predecessors == 0).count());
        let mut slowest: Vec<_> = results
            .iter()
            .map(|it| (it.attempts.iter().map(|it| it.duration_s).sum::<f64>(), &it.case))
            .collect();
        slowest.sort_by(|a, b| b.0.total_cmp(&a.0));
        let (busy, slowest) = (
            slowest.iter().map(|it| it.0).sum::<f64>(),
            format!("{:.1?}", &slowest[..slowest.len().min(12)]),
        );
        let wrong = disagreements(
            &reference,
            &results.into_iter().map(|it| (it.case, it.verdict.unwrap())).collect(),
        );
        println!(
            "{title}: {seconds:.1} s, {:.2}× CTest's best, {} wrong {wrong:?}",
            best / seconds,
            wrong.len()
        );
        println!("  {}; {attempts} attempts, {processes} first in their process", run.counts);
        println!("  {busy:.0} s in cases, most in {slowest}");
    };
    sweep("default settings, no history", "", 1);
    for (title, build) in [("shared, run 1", 1), ("shared, run 2", 1), ("shared, a new build", 2)] {
        sweep(title, "isolation = 'shared'", build);
    }
    sweep("default settings, with history", "", 2);
}
