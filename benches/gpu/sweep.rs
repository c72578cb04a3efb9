//! A Catch2 suite under CTest and under the farm. The folder needs a `CTestTestfile.cmake` with a
//! test for each case, and executables named `unit/**/*Test`.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use hipfarm_proto::{Counts, Globs, Verdict};

use crate::common::{ctest, timed};
use crate::support::*;

type Verdicts = BTreeMap<String, Verdict>;

fn blocks(verdict: Option<&Verdict>) -> bool {
    verdict.is_none_or(|it| it.fails_run(false) || *it == Verdict::NotRun)
}

/// Whether each case fails when CTest runs it alone. That is only tried once a runner has failed it.
struct Truth<'a> {
    folder: &'a Path,
    fails: BTreeMap<String, Option<bool>>,
}

impl Truth<'_> {
    fn wrong(&mut self, verdicts: &Verdicts) -> Vec<String> {
        let mut wrong = Vec::new();
        for (case, fails) in &mut self.fails {
            if fails.is_none() && blocks(verdicts.get(case)) {
                let exactly = format!("^{}$", case.replace(|c: char| !c.is_alphanumeric(), "."));
                let alone = say(Command::new("ctest")
                    .args(["--timeout", "60", "-R", &exactly])
                    .current_dir(self.folder));
                *fails = Some(alone.status != Some(0));
            }
            wrong.extend(
                (fails.unwrap_or(false) != blocks(verdicts.get(case)))
                    .then(|| format!("{case}: {:?}", verdicts.get(case))),
            );
        }
        wrong
    }
}

/// `settings` go into the suite's `hipfarm.toml`.
pub fn compare(folder: &Path, settings: &str, jobs: &[usize]) {
    let (mut truth, mut times) = (Truth { folder, fails: BTreeMap::new() }, Vec::new());
    for &jobs in jobs {
        let (seconds, verdicts) = ctest(folder, jobs);
        for (case, verdict) in &verdicts {
            truth.fails.entry(case.clone()).or_insert((jobs == 1).then(|| blocks(Some(verdict))));
        }
        let (wrong, counts) = (truth.wrong(&verdicts), Counts::from_iter(verdicts.values().copied()));
        println!("ctest -j{jobs}: {seconds:.1} s, {counts}, {} wrong {wrong:?}", wrong.len());
        times.push((!wrong.is_empty(), seconds));
    }
    let (_, best) = times.into_iter().min_by(|a, b| a.partial_cmp(b).unwrap()).unwrap();

    // That is the default, which the tests' farms turn off.
    let farm = Farm::start(&["--diagnosis-budget", "30m"]);
    let filters = Vec::from_iter(truth.fails.keys().map(|case| Globs::escape(case)));
    let mut arguments = vec!["run", "--json", text(folder)];
    arguments.extend(filters.iter().flat_map(|case| ["--filter", case]));
    let shared = "isolation = 'shared'";
    let sweeps = [
        ("default settings, no history", "", 1),
        ("shared, run 1", shared, 1),
        ("shared, run 2", shared, 1),
        ("shared, run 3", shared, 1),
        ("shared, a new build", shared, 2),
    ];
    for (nth, (title, isolation, build)) in sweeps.into_iter().enumerate() {
        let config = format!(
            "name = 'sweep'\nkind = 'catch2'\nexecutables = ['unit/**/*Test']\ntimeout = '60s'\n{isolation}\n{settings}"
        );
        std::fs::write(folder.join("hipfarm.toml"), config).unwrap();
        std::fs::write(folder.join("build-number"), build.to_string()).unwrap();
        let (seconds, said) = timed(|| farm.say(&arguments));
        if let Some(reports) = std::env::var_os("REPORTS") {
            std::fs::write(Path::new(&reports).join(format!("sweep-{nth}.json")), &said.stdout).unwrap();
        }
        let Report { run, results } = said.report();
        let attempts = || results.iter().flat_map(|result| &result.attempts);
        let (attempts, processes) =
            (attempts().count(), attempts().filter(|attempt| attempt.predecessors == 0).count());
        let wrong = truth.wrong(&results.into_iter().map(|it| (it.case, it.verdict.unwrap())).collect());
        println!(
            "{title}: {seconds:.1} s, {:.2}× CTest's best, {} wrong {wrong:?}",
            best / seconds,
            wrong.len()
        );
        println!("  {}; {attempts} attempts, {processes} first in their process", run.counts);
    }
}
