//! Real executables of each framework, with cases that misbehave on purpose.

use std::path::Path;
use std::process::Command;

use hipfarm_proto::Verdict::{self, *};
use hipfarm_proto::api::MeasurementSummary;

use crate::support::*;

type Table<'a> = &'a [(Verdict, &'a [&'a str])];

const CATCH2: Table = &[
    (
        Passed,
        &[
            "passes",
            "asserts nothing",
            "may fail",
            "leaves a child",
            "prints bad bytes",
            "spoils the next",
            "twin",
        ],
    ),
    (
        Passed,
        &[
            r#"odd, [name] with "quotes" & a \ - <int, 3>"#,
            "-starts with a dash",
            "~tilde and a * star",
            "#hash",
            "*star*",
        ],
    ),
    (
        Passed,
        &["a name that is long enough to be wrapped by the listing, which breaks lines at eighty columns"],
    ),
    (Passed, &["Performance_copy", "naps", "exclude:naps", "in ${HIPFARM_SUITE}"]),
    (Failed, &["fails in a section", "throws", "fails and then skips", "TWIN"]),
    (Crashed, &["segfaults", "aborts", "is killed", "exits with success"]),
    (TimedOut, &["hangs"]),
    (
        Skipped,
        &[
            "skips",
            "skips natively",
            "is tagged disabled",
            "is excluded here",
            "is on a disabled list",
            "needs two devices",
        ],
    ),
];

const GTEST: Table = &[
    (
        Passed,
        &[
            "Plain.Passes",
            "Plain.PassesToo",
            "Order.Spoils",
            "Some/Sized.IsSmall/0",
            "Typed/std::unsigned int-32.Passes",
        ],
    ),
    (
        Failed,
        &[
            "Plain.Fails",
            "Mishap.FailsAndThenSkips",
            "Mishap.FailsAtExit",
            "Some/Sized.IsSmall/1",
            "Untidy.Passes",
        ],
    ),
    (Crashed, &["Mishap.Segfaults", "Mishap.ExitsWithSuccess"]),
    (TimedOut, &["Mishap.Hangs"]),
    (Skipped, &["Plain.Skips", "Plain.DISABLED_IsOff"]),
];

fn configure(folder: &Path, kind: &str, isolation: &str) -> String {
    std::fs::write(folder.join("off.json"), r#"{"DisabledTests": ["=== prose ===", "is on a dis*"]}"#)
        .unwrap();
    let config = format!(
        "name = 'fixture'\nkind = '{kind}'\nexecutables = ['**/cases']\nisolation = '{isolation}'\ndisabled = ['off.json']\n\
         [[override]]\ncases = ['*angs']\ntimeout = '1s'"
    );
    std::fs::write(folder.join("hipfarm.toml"), config).unwrap();
    text(folder).into()
}

/// Runs the fixture with a process for each case. Then, on another farm, it runs it calm so that
/// its cases may share, and for real. Both must give the table's verdicts.
fn fresh_and_shared(fixture: &str, kind: &str, table: Table, spoilt: &str) -> [(Farm, Report); 2] {
    [("fresh", Passed), ("shared", OrderDependent)].map(|(isolation, verdict_of_spoilt)| {
        let farm = Farm::simulating(1);
        let folder = farm.fixture(fixture);
        let arguments = [&configure(&folder, kind, isolation), "--exclude", "floods"];
        if isolation == "shared" {
            std::fs::write(folder.join("calm"), "").unwrap();
            let calm = farm.run(&arguments).exits(0).report();
            assert!(
                calm.results
                    .iter()
                    .flat_map(|result| &result.attempts)
                    .all(|attempt| attempt.predecessors == 0)
            );
            std::fs::remove_file(folder.join("calm")).unwrap();
        }
        let report = farm.run(&arguments).exits(1).report();
        report.assert_verdicts(&[table, &[(verdict_of_spoilt, &[spoilt])]].concat());
        assert_eq!(processes_in(&farm.path("data/agent")), [] as [&str; 0]);
        (farm, report)
    })
}

fn medians(measurements: &[MeasurementSummary]) -> Vec<(&str, &str, f64)> {
    measurements.iter().map(|it| (&*it.name, &*it.unit, it.median)).collect()
}

fn catch2(fixture: &str) {
    let runs = fresh_and_shared(fixture, "catch2", CATCH2, "is spoilt");
    for (farm, report) in &runs {
        let expected = [
            ("fails in a section", "[broken] "),
            ("throws", "thrown on purpose"),
            ("segfaults", "SIGSEGV"),
            ("exits with success", "exited with status 0 before the case had ended"),
            ("skips", "no such feature"),
            ("skips natively", "no such feature"),
            ("is on a disabled list", "off.json"),
        ];
        for (case, words) in expected {
            assert!(report.message(case).contains(words), "{:#?}", report.of(case));
        }
        assert!(report.of("leaves a child").attempts[0].notes[0].starts_with("ended 1 leftover program"));
        assert!(
            farm.output(report, "prints bad bytes", 0).windows(8).any(|bytes| bytes == b"a\0b\xff\xfe<i>")
        );
        assert!(String::from_utf8_lossy(&farm.output(report, "passes", 0)).contains("through a <stream>"));
        let expected = [("4 KB", "s", 0.00025), ("4 KB/bandwidth", "B/s", 16.5e9)];
        assert_eq!(medians(&report.of("Performance_copy").measurements), expected);
        for case in ["fails in a section", "is spoilt"]
            .map(|case| report.of(case))
            .iter()
            .filter(|it| it.verdict != Some(Passed))
        {
            let again = say(Command::new("sh").args(["-c", case.reproduce.as_ref().unwrap()]));
            assert!(again.status != Some(0) && again.stdout.contains(&case.case), "{again:?}");
        }
    }
    let (farm, shared) = &runs[1];
    assert!(
        shared.of("segfaults").attempts[0].outcome.is_failure()
            && !shared.of("segfaults").attempts[0].own_process
    );
    assert!(shared.message("is spoilt").starts_with("fails only after spoils the next"));

    // It has learnt to keep the two apart.
    let next = farm.run(&[text(&farm.path(fixture)), "--filter", "*spoil*"]).exits(0).report();
    assert!(
        next.results.iter().all(|result| result.attempts.len() == 1 && result.attempts[0].predecessors == 0)
    );
    assert_eq!(farm.run(&[text(&farm.path(fixture)), "--tag", "smoke"]).exits(0).report().results.len(), 2);
}

#[test]
fn catch2_version_2() {
    catch2("catch2_2");
}

#[test]
fn catch2_version_3() {
    catch2("catch2_3");
}

#[test]
fn catch2_benchmarks_become_measurements() {
    let farm = Farm::simulating(1);
    for fixture in ["catch2_2", "catch2_3"] {
        for analysis in ["'--benchmark-resamples=10'", "'--benchmark-no-analysis'"] {
            let folder = farm.fixture(fixture);
            let args = format!("args = ['--benchmark-samples=3', '--benchmark-warmup-time=1', {analysis}]");
            std::fs::write(
                folder.join("hipfarm.toml"),
                format!("name = 'naps'\nkind = 'catch2'\nexecutables = ['bin/*']\nenv.NAPS = '1'\n{args}"),
            )
            .unwrap();
            let report = farm.run(&[text(&folder), "--tag", "!benchmark"]).exits(0).report();
            let found = medians(&report.of("naps").measurements);
            let long = "deeply/for 5 ms, under a name that takes 2 lines of the table";
            assert_eq!(
                Vec::from_iter(found.iter().map(|it| (it.0, it.1))),
                ["for 2 ms", long, "deeply/not at all"].map(|name| (name, "s"))
            );
            assert!(found[0].2 >= 0.002 && found[1].2 >= 0.005 && found[2].2 < found[0].2, "{found:?}");
        }
    }
}

#[test]
fn google_test() {
    for (_farm, report) in fresh_and_shared("gtest", "gtest", GTEST, "Order.IsSpoilt") {
        assert!(
            report.message("Plain.Fails").contains("on purpose")
                && report.message("Plain.Skips").contains("no such feature")
        );
        assert!(report.message("Mishap.FailsAtExit").contains("exited with status 3"));
        assert!(report.message("Untidy.Passes").contains("a leak"), "{}", report.message("Untidy.Passes"));
    }
}

#[test]
fn coloured_and_brief_output_gives_the_same_verdicts() {
    let farm = Farm::simulating(1);
    for (fixture, kind, args, [passes, fails]) in [
        ("gtest", "gtest", "'--gtest_color=yes', '--gtest_brief=1'", ["Plain.Passes", "Plain.Fails"]),
        ("catch2_2", "catch2", "'--use-colour', 'yes'", ["passes", "fails in a section"]),
        ("catch2_3", "catch2", "'--colour-mode', 'ansi'", ["passes", "fails in a section"]),
    ] {
        let folder = farm.fixture(fixture);
        let config =
            format!("name = '{fixture}'\nkind = '{kind}'\nexecutables = ['bin/cases']\nargs = [{args}]");
        std::fs::write(folder.join("hipfarm.toml"), config).unwrap();
        let report = farm.run(&[text(&folder), "--filter", passes, "--filter", fails]).exits(1).report();
        report.assert_verdicts(&[(Passed, &[passes]), (Failed, &[fails])]);
    }
}

#[test]
fn a_gigabyte_of_output_is_cut_as_it_is_read() {
    let farm = Farm::simulating(0);
    let agent = farm.agent("node", &["--simulate", "1"]);
    let report = farm
        .run(&[&configure(&farm.fixture("catch2_2"), "catch2", "fresh"), "--filter", "floods"])
        .exits(0)
        .report();
    let (attempt, output) =
        (&report.of("floods").attempts[0], String::from_utf8(farm.output(&report, "floods", 0)).unwrap());
    assert!(attempt.output_dropped > 999_000_000 && output.len() < 300_000);
    assert!(
        output.contains("first words")
            && output.contains(&format!("dropped {} bytes", attempt.output_dropped))
            && output.contains("last words")
    );
    assert!(agent.memory("VmHWM") < 200.0, "the agent held the output");
}

#[test]
fn google_benchmark() {
    let farm = Farm::simulating(1);
    let folder = farm.fixture("google_benchmark");
    assert!(farm.say(&["init", text(&folder)]).exits(0).stdout.contains("kind = \"google-benchmark\""));
    let report = farm.run(&[text(&folder)]).exits(1).report();
    let [small, large] =
        [8, 80].map(|size| format!("copy<char *>/{size}/iterations:4/repeats:3/manual_time"));
    report.assert_verdicts(&[
        (Passed, &[&small, &large]),
        (Failed, &["reports_error"]),
        (Crashed, &["exits"]),
    ]);
    assert_eq!(
        medians(&report.of(&small).measurements)[..2],
        [("real_time", "s", 0.002), ("bytes_per_second", "B/s", 4000.0)]
    );
    assert_eq!((report.of(&small).measurements[0].count, report.message("reports_error")), (3, "no memory"));
    assert!(report.results.iter().all(|result| result.attempts[0].neighbours == 0));
}

#[test]
fn init_recognises_each_framework_and_overwrites_nothing() {
    let farm = Farm::simulating(0);
    for (fixture, kind, case) in
        [("catch2_2", "catch2", "twin"), ("catch2_3", "catch2", "twin"), ("gtest", "gtest", "Plain.Passes")]
    {
        let folder = farm.fixture(fixture);
        assert!(farm.say(&["init", text(&folder)]).exits(0).stdout.contains(&format!("kind = \"{kind}\"")));
        assert!(
            farm.say(&["cases", text(&folder)]).exits(0).stdout.contains(&format!("bin/cases  {case}\n"))
        );
        farm.say(&["init", text(&folder)]).exits(2).complains(&["is there already"]);
    }
    farm.say(&["init", text(&farm.path("data/blobs"))]).exits(2).complains(&["kind \"command\""]);
}

#[test]
fn ctest() {
    let farm = Farm::simulating(2);
    let (built, moved) = (farm.path("build"), farm.path("elsewhere"));
    fixtures::cmake(&fixtures::sources().join("ctest"), &built, &[]);
    farm.say(&["init", text(&built)]).exits(0);
    let by_ctest =
        say(Command::new("ctest").args(["--output-junit", "junit.xml"]).current_dir(&built)).stdout;

    // With the build folder spoilt, each absolute path has to have been followed into the bundle.
    farm.say(&["register", text(&built)]).exits(0);
    let name =
        std::fs::read_to_string(built.join("hipfarm.toml")).unwrap().split('"').nth(1).unwrap().to_owned();
    std::fs::rename(&built, &moved).unwrap();
    std::fs::create_dir_all(built.join("lib")).unwrap();
    std::fs::write(built.join("lib/libanswer.so.1.0"), "a build in progress").unwrap();
    let report = farm.run(&["--suite", &name]).exits(1).report();
    report.assert_verdicts(&[
        (
            Passed,
            &[
                "links_a_library",
                "will_fail",
                "passes_by_pattern",
                "has_its_environment",
                "has_its_directory",
            ],
        ),
        (
            Passed,
            &["runs_serially", "takes_a_lock_1", "takes_a_lock_2", "takes_a_lock_3", "is_in_a_subfolder"],
        ),
        (Passed, &["sets_up", "uses_a_fixture", "cleans_up", "ends_no_line", "links_by_rpath"]),
        (Passed, &["starts_a_service", "uses_a_service", "stops_one_service"]),
        (Failed, &["fails_by_a_windows_line", "lacks_its_directory", "links_a_namesake"]),
        (
            Failed,
            &["is_missing", "fails", "will_fail_but_passes", "fails_and_then_skips", "lacks_its_pattern"],
        ),
        (Failed, &["fails_by_pattern", "lacks_a_file", "sets_up_badly"]),
        (Crashed, &["will_fail_but_crashes"]),
        (TimedOut, &["times_out", "is_slow_after_a_match"]),
        (Skipped, &["skips_by_status", "skips_by_pattern", "is_disabled"]),
        (NotRun, &["uses_a_broken_fixture"]),
    ]);
    assert!(
        report.message("lacks_its_directory").ends_with("/absent is missing")
            && !built.join("Testing").exists()
    );
    assert_eq!(processes_in(&farm.path("data/agent")), [] as [&str; 0]);
    let imported = farm.say(&["import", "--json", text(&moved.join("junit.xml"))]).exits(0).report();
    for (case, verdict) in report.verdicts() {
        assert_eq!(
            imported.of(case).verdict == Some(Skipped),
            verdict == Skipped || case == "fails_and_then_skips",
            "{case}"
        );
        let line = by_ctest
            .lines()
            .find(|line| line.contains(" Test ") && line.contains(&format!(": {case} ")))
            .unwrap();
        assert_eq!(line.contains("Passed"), verdict == Passed, "{line}");
    }
    assert_eq!(
        (report.of("runs_serially").attempts[0].neighbours, &*report.of("is_in_a_subfolder").group),
        (0, "more")
    );

    farm.run(&["--suite", &name, "--tag", "quick"])
        .exits(0)
        .report()
        .assert_verdicts(&[(Passed, &["links_a_library"])]);
    let report = farm.run(&["--suite", &name, "--filter", "uses_a_fixture"]).exits(0).report();
    report.assert_verdicts(&[(Passed, &["sets_up", "uses_a_fixture", "cleans_up"])]);
}

#[test]
fn a_build_of_several_configurations_needs_one_named() {
    let (farm, folder) = (Farm::simulating(1), tempfile::tempdir().unwrap());
    let tests = r#"add_test(plain true)
        if(CTEST_CONFIGURATION_TYPE MATCHES "^Debug$")
          add_test(built false)
        else()
          add_test(built NOT_AVAILABLE)
        endif()"#;
    std::fs::write(folder.path().join("CTestTestfile.cmake"), tests).unwrap();
    let run = |args: &str| {
        std::fs::write(
            folder.path().join("hipfarm.toml"),
            format!("name = 'a'\nkind = 'ctest'\nargs = [{args}]"),
        )
        .unwrap();
        farm.run(&[text(folder.path())])
    };
    for args in ["", "'-C', 'Debgu'"] {
        run(args).exits(3).complains(&["1 of its 2 tests need one of the build's configurations"]);
    }
    run("'-C', 'Debug'").exits(1).report().assert_verdicts(&[(Passed, &["plain"]), (Failed, &["built"])]);
}

#[test]
fn a_missing_library_is_named_with_its_executable() {
    let farm = Farm::simulating(1);
    let folder = farm.path("build");
    fixtures::cmake(&fixtures::sources().join("ctest"), &folder, &[]);
    std::fs::remove_dir_all(folder.join("lib")).unwrap();
    std::fs::write(folder.join("hipfarm.toml"), "name = 'a'\nkind = 'catch2'\nexecutables = ['asks']")
        .unwrap();
    let words = ["asks: ", "libanswer.so.1.0: cannot open shared object file"];
    assert!(farm.run(&[text(&folder)]).exits(3).complains(&words).report().results.is_empty());
    farm.say(&["cases", text(&folder)]).exits(2).complains(&words);
}
