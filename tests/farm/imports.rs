//! Result files, in and out.

use hipfarm_proto::Verdict::*;
use hipfarm_proto::api::{Page, Run};
use reqwest::Method;

use crate::support::*;

const JUNIT: &str = r#"<testsuite name="unit">
  <testcase name="twice" time="0.5"/>
  <testcase name="twice"><error message="boom"/><system-out>said &lt;this&gt;</system-out></testcase>
  <testcase name="retried"><flakyFailure message="once"/></testcase>
</testsuite>"#;
const BENCHMARKS: &str = r#"{"benchmarks": [{"name": "copy/8", "real_time": 250, "time_unit": "us"}]}"#;

fn write(farm: &Farm, name: &str, content: &str) -> String {
    std::fs::write(farm.path(name), content).unwrap();
    text(&farm.path(name)).into()
}

#[test]
fn files_become_one_finished_run() {
    let farm = Farm::simulating(0);
    let files = [write(&farm, "a.xml", JUNIT), write(&farm, "b.json", BENCHMARKS)];
    let report = farm.say(&["import", "--json", "--build", "7", &files[0], &files[1]]).exits(0).report();
    let results: Vec<_> =
        report.results.iter().map(|result| (&*result.case, result.verdict.unwrap())).collect();
    assert_eq!(results, [("twice", Passed), ("twice", Failed), ("retried", Flaky), ("copy/8", Passed)]);
    assert_eq!((report.run.imported, report.of("copy/8").measurements[0].median), (true, 0.00025));
    assert_eq!(farm.get("/api/v1/runs/1/results/1/attempts/0/output").text(), "said <this>");

    let posted = send(farm.request(Method::POST, "/api/v1/imports?suite=other").body(JUNIT));
    assert_eq!((posted.status, posted.json::<Run>().counts.total()), (201, 3));
    let empty = farm
        .say(&["import", "--json", &write(&farm, "c.xml", "<testsuites tests=\"6\"/>")])
        .exits(0)
        .report();
    assert_eq!(empty.run.conclusion, Some(hipfarm_proto::Conclusion::Incomplete));
}

#[test]
fn one_bad_file_stores_nothing() {
    let farm = Farm::simulating(0);
    let many = write(
        &farm,
        "many.xml",
        &format!("<testsuite>{}</testsuite>", "<testcase name=\"a\"/>".repeat(12_000)),
    );
    let bad = [
        ("cut.xml", &JUNIT[..JUNIT.len() - 12], "cut off"),
        ("bomb.xml", "<!DOCTYPE a [<!ENTITY b \"&c;&c;\">]><testsuite name=\"&b;\"/>", "entity"),
        ("notes.txt", "all passed", "neither JUnit XML nor Google Benchmark JSON"),
        ("other.json", "{\"tests\": []}", "missing field `benchmarks`"),
    ];
    for (name, content, words) in bad {
        farm.say(&["import", &many, &write(&farm, name, content)]).exits(2).complains(&[name, words]);
    }
    std::fs::File::create(farm.path("huge.xml")).unwrap().set_len(1 << 30).unwrap();
    farm.say(&["import", text(&farm.path("huge.xml"))]).exits(2).complains(&["huge.xml", "512 MiB"]);
    assert!(farm.get("/api/v1/runs").json::<Page<Run>>().items.is_empty());
}

#[test]
fn an_export_imports_with_the_same_verdicts() {
    let farm = Farm::simulating(1);
    let cases = [
        ("<passes> & \"more\"", "true", ""),
        ("fails", r"printf 'a\0\033[1m\377]]> <b>'; exit 1", ""),
        ("crashes", "kill -SEGV $$", ""),
        ("skips", "exit 77", ""),
        ("is not run", "true", "devices = 2"),
    ];
    let junit = farm.path("junit.xml");
    let exported = farm.run(&[&farm.scripts("", &cases), "--junit", text(&junit)]).exits(1).report();
    let imported = farm.say(&["import", "--json", text(&junit)]).exits(0).report();
    assert_eq!((imported.verdicts(), imported.run.counts.0.len()), (exported.verdicts(), 5));
}
