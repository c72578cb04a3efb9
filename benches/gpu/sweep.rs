//! A Catch2 suite under CTest and under the farm. The folder needs a `CTestTestfile.cmake` with a
//! test for each case, and executables named `unit/**/*Test`.

use std::collections::BTreeMap;
use std::path::Path;

use hipfarm_proto::Verdict;

use crate::common::{ctest, timed};
use crate::support::*;

type Verdicts = BTreeMap<String, Verdict>;

/// A title, and the setting that orders the cases of a shared process.
pub type Order = (&'static str, &'static str);
pub const DECLARED: Order = ("shared", "");
pub const SHUFFLED: Order = ("shared and shuffled", "args = ['--order', 'rand', '--rng-seed', '1']");

/// The cases that block a run under one runner and not under the other.
fn disagreements(reference: &Verdicts, verdicts: &Verdicts) -> Vec<String> {
    let blocks =
        |verdict: Option<&Verdict>| verdict.is_none_or(|it| it.fails_run(false) || *it == Verdict::NotRun);
    let differing =
        reference.iter().filter(|(case, verdict)| blocks(Some(verdict)) != blocks(verdicts.get(*case)));
    differing.map(|(case, verdict)| format!("{case}: {verdict} became {:?}", verdicts.get(case))).collect()
}

/// `settings` go into the suite's `hipfarm.toml`.
pub fn compare(folder: &Path, settings: &str, orders: &[Order], jobs: &[usize]) {
    let (mut best, reference) = ctest(folder, 1);
    println!("ctest -j1: {best:.1} s, {}", reference.values().copied().collect::<hipfarm_proto::Counts>());
    for &jobs in jobs {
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
    };
    sweep("default settings, no history", "", 1);
    for (title, order) in orders {
        let shared = format!("isolation = 'shared'\n{order}");
        (1..=3).for_each(|nth| sweep(&format!("{title}, run {nth}"), &shared, 1));
        sweep(&format!("{title}, a new build"), &shared, 2);
    }
    sweep("default settings, with history", "", 2);
}
