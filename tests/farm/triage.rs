//! Failure groups, their diagnoses, and what users do with them.

use hipfarm_proto::Verdict;
use hipfarm_proto::api::{
    CaseHistory, CaseResult, Cause, GroupDetails, GroupStatus, HeatMap, Overview, Page, Run, SearchResults,
    Timeline,
};
use serde_json::json;

use crate::support::planted::Planted;
use crate::support::*;

fn found(details: &GroupDetails) -> (Cause, Option<&str>) {
    let finding = details.group.finding.as_ref().unwrap();
    (finding.cause, finding.culprit.as_deref())
}

#[test]
fn each_kind_of_fault_gets_its_cause_and_no_verdict_changes() {
    let lab = Planted::start(65);
    let (farm, device, host) = (&lab.farm, &lab.devices[2], lab.devices[4].trim_end_matches('0'));
    // The flake fails every third time, wherever it runs.
    let tick = format!("echo >> {0} && [ $(($(wc -c < {0}) % 3)) = 0 ]", farm.path("state/ticks").display());
    lab.suite(
        "planted",
        12,
        &format!(
            "is Case.n1 && since 41 && fail \"wrong sum at $address\"
             is Case.n4 && on {device} && fail 'a bit has flipped'
             is Case.n9 && after Case.n7 && fail 'stale handle'"
        ),
    );
    lab.suite("flaky", 2, &format!("is Case.n1 && {tick} && fail 'lost a race'"));
    lab.suite("hosts", 2, &format!("is Case.n1 && on {host} && fail 'no space left'"));
    assert!(
        ["planted", "flaky", "hosts"].iter().all(|suite| lab
            .run(suite, 1, &lab.devices[..2])
            .counts
            .failures()
            == 0)
    );
    let runs = ["planted", "flaky", "hosts"].map(|suite| lab.run(suite, 65, &lab.devices));

    let of = |words| farm.diagnosed(farm.group(words).id);
    let build = of("wrong sum at #");
    assert_eq!(found(&build), (Cause::Build, Some("b41")));
    let diagnosis = build.diagnosis.unwrap();
    assert!(
        diagnosis.builds_tried <= 8
            && diagnosis.evidence.iter().any(|it| it.title == "On another architecture" && it.failed > 0)
    );
    assert_eq!(found(&of("flipped")), (Cause::Device, Some(&**device)));
    assert_eq!(
        of("flipped")
            .spread
            .devices
            .iter()
            .filter(|it| it.failures > 0)
            .map(|it| &it.name)
            .collect::<Vec<_>>(),
        [device]
    );
    assert_eq!(found(&of("stale")), (Cause::Order, Some("Case.n7")));
    assert_eq!(found(&of("race")), (Cause::FlakyTest, None));
    assert_eq!(found(&of("space")), (Cause::Infrastructure, Some("node-b")));

    assert!(runs.iter().all(|run| farm.get(&format!("/api/v1/runs/{}", run.id)).json::<Run>() == *run));
    assert_eq!((farm.get("/api/v1/runs").json::<Page<Run>>().items.len(), farm.groups("").len()), (6, 5));
    assert!(farm.devices().iter().all(|device| !device.is_out()));
    let flake = farm.get(&format!("/api/v1/runs/{}/results/1", runs[1].id)).json::<CaseResult>().case_id;
    let rates = farm.get(&format!("/api/v1/cases/{flake}")).json::<CaseHistory>().flake_rates;
    assert_eq!(rates.iter().map(|it| it.results).collect::<Vec<_>>(), [5, 5]);
    assert_eq!(rates.iter().map(|it| it.flakes).sum::<u64>(), runs[1].counts.failures());
    assert!(
        farm.say(&["failures", &build.group.id.to_string()])
            .exits(0)
            .stdout
            .contains("With b1, the last good build")
    );
}

#[test]
fn uploads_are_bisected_and_a_file_left_by_an_earlier_case_is_traced_to_it() {
    let farm = Farm::start(&["--simulate", "2", "--workers-per-device", "1", "--diagnosis-budget", "1m"]);
    let run = |build: u32, filter: &str| {
        let sum = if build < 4 { "true" } else { "echo the sum is wrong; false" };
        let suite =
            farm.scripts(&format!("env.BUILD = '{build}'"), &[("sum", sum, ""), ("smoke", "true", "")]);
        farm.run(&[&suite, "--build", &format!("v{build}"), "--filter", filter]);
    };
    // The builds in between never ran the case.
    (1..=6).for_each(|build| run(build, if build % 5 == 1 { "*" } else { "smoke" }));
    assert_eq!(found(&farm.diagnosed(farm.group("sum is wrong").id)), (Cause::Build, Some("v4")));

    let cases =
        [("a", "true", ""), ("litters", "touch lock", ""), ("b", "true", ""), ("trips", "! ls lock", "")];
    farm.run(&[&farm.scripts("", &cases), "--on", &format!("device={}", farm.devices()[0].uuid)]).exits(1);
    assert_eq!(found(&farm.diagnosed(farm.group("lock").id)), (Cause::Order, Some("litters")));
}

#[test]
fn an_experiment_gives_way_to_a_run_and_goes_on_afterwards() {
    for lanes in ["1", "4"] {
        let farm =
            Farm::start(&["--simulate", "1", "--workers-per-device", lanes, "--diagnosis-budget", "1m"]);
        let sticks_once =
            "if ! mkdir $STATE/failed && mkdir $STATE/stuck; then sleep 600; fi 2>&-; echo wrong sum; false";
        farm.run(&[&farm.scripts("", &[("sum", sticks_once, "")])]).exits(1);
        eventually("the experiment", || farm.path("state/stuck").exists().then_some(()));
        farm.run(&[&farm.scripts("isolation = 'exclusive'", &[("other", "true", "")])]).exits(0);
        let diagnosed = farm.diagnosed(farm.group("wrong sum").id);
        assert_eq!(found(&diagnosed).0, Cause::Unknown);
        assert!(
            diagnosed.diagnosis.as_ref().unwrap().evidence.iter().any(|it| it.failed > 0),
            "{diagnosed:#?}"
        );
    }
}

#[test]
fn a_branch_is_not_named_for_what_may_be_older_and_its_runs_do_not_quieten_main_s_failure() {
    let farm = Farm::start(&["--simulate", "2", "--diagnosis-budget", "1m"]);
    let run = |branch: &str, build: &str, script: &str| {
        farm.run(&[
            &farm.scripts("", &[("sum", script, "")]),
            "--branch",
            branch,
            "--build",
            build,
            "--env",
            "SUM=a b",
        ])
        .report()
    };
    let broken = "echo the sum $SUM is wrong; false";
    run("main", "m1", "true");
    let command = run("pr", "p1", broken).results.remove(0).reproduce.unwrap();
    assert_eq!(
        say(std::process::Command::new("sh").args(["-c", &command])).exits(1).stdout,
        "the sum a b is wrong\n"
    );
    assert_eq!(found(&farm.diagnosed(farm.group("is wrong").id)), (Cause::Build, None));
    run("main", "m2", broken);
    run("pr", "p2", broken);
    run("pr", "p3", "true");
    assert_eq!(farm.group("is wrong").status, GroupStatus::New);
    run("main", "m3", "true");
    assert_eq!(farm.group("is wrong").status, GroupStatus::Quiet);
}

#[test]
fn a_hang_is_traced_to_its_build_and_a_drained_device_is_not_waited_for() {
    let farm = Farm::start(&["--simulate", "2", "--diagnosis-budget", "1m"]);
    for (build, script) in [("good", "true"), ("bad", "sleep 60")] {
        farm.run(&[&farm.scripts("timeout = '500ms'", &[("waits", script, "")]), "--build", build]);
    }
    assert_eq!(found(&farm.diagnosed(farm.group("timed out").id)), (Cause::Build, Some("bad")));

    farm.run(&[&farm.numbered(1, "echo >> $STATE/runs; sleep 0.3; echo out of luck; false")]).exits(1);
    eventually("an experiment", || (farm.state("runs").len() > 2).then_some(()));
    farm.say(&["devices", "drain", &farm.devices()[0].host]).exits(0);
    assert_eq!(found(&farm.diagnosed(farm.group("luck").id)), (Cause::Unknown, None));
}

#[test]
fn a_diagnosis_keeps_to_its_budget_and_outlasts_its_coordinator() {
    let mut farm = Farm::start(&["--simulate", "2", "--diagnosis-budget", "2s"]);
    farm.run(&[&farm.numbered(
        1,
        "echo >> $STATE/runs; sleep 0.2; [ -e $STATE/seen ] || { touch $STATE/seen; echo once only; false; }",
    )])
    .exits(1);
    eventually("an experiment", || (farm.state("runs").len() > 2).then_some(()));
    farm.kill_and_restart();
    let details = farm.diagnosed(farm.group("once only").id);
    assert_eq!(found(&details), (Cause::Unknown, None));
    assert!(details.group.finding.unwrap().summary.contains("budget for experiments ran out"));
    assert!((2..=10).contains(&details.diagnosis.unwrap().evidence[0].passed));
}

#[test]
fn three_thousand_failures_from_four_causes_make_four_groups() {
    let farm = Farm::simulating(0);
    let case = |nth: u64| {
        let id = nth.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let message = match nth % 4 {
            0 => format!("Memory access fault by GPU node-{} on address {id:#x}, in Unit_{nth}", nth % 7),
            1 => format!(
                "/src/unit/a{nth}.cc:{nth}: FAILED:\n hipMalloc(&amp;p{nth}, size) returned hipErrorOutOfMemory"
            ),
            2 => format!(
                "/src/unit/b{nth}.cc:{nth}: FAILED:\n hipMalloc(&amp;q, {id}) returned hipErrorInvalidValue"
            ),
            _ => format!("job {id:x} lost /tmp/tmp.{nth}/kernel.co after {}.{nth} ms", nth % 90),
        };
        format!(
            "<testcase classname='g{}' name='Unit_{nth}'><failure>{message}</failure></testcase>",
            nth % 3
        )
    };
    std::fs::write(
        farm.path("red.xml"),
        format!("<testsuite>{}</testsuite>", String::from_iter((0..3000).map(case))),
    )
    .unwrap();
    farm.say(&["import", text(&farm.path("red.xml"))]).exits(0);
    let groups = farm.groups("");
    assert_eq!(
        Vec::from_iter(groups.iter().map(|it| (it.latest_failures, it.cases, it.status))),
        [(750, 750, GroupStatus::New); 4]
    );
    assert_eq!(farm.act(groups[0].id, json!({"action": "rerun"})).status, 422);

    let count = |query: &str| {
        farm.get(&format!("/api/v1/runs/1/results?limit=5000&{query}")).json::<Page<CaseResult>>().items.len()
    };
    assert_eq!(
        [
            count("search=outofmemory"),
            count("group=g1"),
            count(&format!("group=g1&failure={}", groups[0].id))
        ],
        [750, 1000, 250]
    );
    let search: SearchResults = farm.get("/api/v1/search?q=unit_2996").json();
    assert_eq!((&*search.cases[0].case, search.failures.len()), ("Unit_2996", 1));
}

#[test]
fn what_users_note_carries_over_and_a_silent_failure_does_not_join_another_s_group() {
    let farm = Farm::simulating(1);
    let script = |flag: &str, words: &str| format!("[ ! -e $STATE/{flag} ] || {{ echo {words}; exit 1; }}");
    let (leak, first, second) =
        (script("leak", "leaked $$ handles"), script("first", ""), script("second", ""));
    let suite = farm.scripts(
        "",
        &[("=a*", &leak, ""), ("=ab", "true", ""), ("first", &first, ""), ("second", &second, "")],
    );
    farm.say(&["register", &suite]).exits(0);
    farm.apply("[[sweep]]\nname = 'nightly'\nsuites = ['scripts']\non.backend = 'sim'\ncron = '0 2 1 1 *'\nzone = 'UTC'", &[]).exits(0);
    let night = || {
        let night: hipfarm_proto::api::Night =
            send(farm.request(reqwest::Method::POST, "/api/v1/sweeps/nightly/start")).json();
        farm.wait(&night.runs[0].to_string()).report()
    };
    let becomes = |status| eventually("the status", || (farm.group("leaked").status == status).then_some(()));
    ["leak", "first"].into_iter().for_each(|flag| farm.set_state(flag));
    let report = night();
    let id = report.of("=a*").failure_group.unwrap();
    assert_eq!(report.of("=a*").attempts[0].device_state.as_ref().unwrap().driver, farm.devices()[0].driver);
    assert_eq!(farm.get("/api/v1/overview").json::<Overview>().new_failures.items.len(), 2);
    assert!(
        farm.get("/api/v1/runs/1/csv?verdict=failed")
            .text()
            .contains("\r\n\"'=a*\",\"scripts\",\"simulated\",failed,")
    );
    assert_eq!(
        farm.get("/api/v1/runs/1/heat-map").json::<HeatMap>().rows[0].cells,
        std::slice::from_ref(&report.run.counts)
    );
    assert_eq!(
        farm.get("/api/v1/runs/1/timeline").json::<Timeline>().devices[0].attempts,
        report.results.iter().map(|it| it.attempts.len() as u64).sum::<u64>()
    );
    assert_eq!(farm.act(id, json!({"action": "link", "bug": "javascript:alert(1)"})).status, 422);
    for action in [
        json!({"action": "assign", "assignee": "Ada"}),
        json!({"action": "link", "bug": "https://bugs.test/7"}),
        json!({"action": "comment", "text": "mine"}),
    ] {
        assert_eq!(farm.act(id, action).status, 200);
    }

    farm.set_state("second");
    let later = night();
    becomes(GroupStatus::Ongoing);
    let group = farm.group("leaked");
    assert_eq!(
        (group.id, group.assignee.as_deref(), group.failures, group.last.run),
        (id, Some("Ada"), 2, later.run.id)
    );
    assert_eq!(later.of("first").failure_group, report.of("first").failure_group);
    assert_ne!(later.of("second").failure_group, report.of("first").failure_group);

    std::fs::remove_file(farm.path("state/leak")).unwrap();
    night();
    becomes(GroupStatus::Quiet);
    farm.set_state("leak");
    night();
    becomes(GroupStatus::New);
    let details: GroupDetails = farm.act(id, json!({"action": "expect", "reason": "known"})).json();
    assert_eq!(
        (details.group.status, details.comments.len(), details.runs.len()),
        (GroupStatus::Expected, 1, 4)
    );
    let verdicts = night();
    assert_eq!(
        [verdicts.verdicts()["=a*"], verdicts.verdicts()["=ab"]],
        [Verdict::ExpectedFailure, Verdict::Passed]
    );
    assert!(verdicts.message("=a*").contains("known (Ada, https://bugs.test/7)"));
}
