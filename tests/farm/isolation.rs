//! Overlap on a device must not change a verdict.

use hipfarm_proto::Verdict::*;
use hipfarm_proto::api::{CaseResult, Page};

use crate::support::*;

/// Marks itself as present for a moment, and fails if `others` lists anyone else.
fn alone_among(others: &str) -> String {
    format!(
        "me=$STATE/on-$HIPFARM_DEVICES-$$; touch $me; sleep 0.2; n=$(ls {others} | wc -l); rm $me; [ $n = 1 ]"
    )
}

#[test]
fn cases_overlap_on_a_device_by_default() {
    let farm = Farm::simulating(1);
    let meet = |me: &str, other: &str| {
        format!("touch $STATE/{me}; until [ -e $STATE/{other} ]; do sleep 0.05; done")
    };
    let report = farm
        .run(&[&farm.scripts("timeout = '60s'", &[("a", &meet("a", "b"), ""), ("b", &meet("b", "a"), "")])])
        .exits(0)
        .report();
    assert!(report.results.iter().all(|result| result.attempts[0].neighbours == 1));
}

#[test]
fn exclusive_and_host_cases_have_their_place_to_themselves() {
    let farm = Farm::simulating(2);
    let (on_device, on_host) = (alone_among("$STATE/on-$HIPFARM_DEVICES-*"), alone_among("$STATE/on-*"));
    let (sociable, pair) = (
        format!("{on_device} || true"),
        format!("echo $HIPFARM_DEVICES | grep -q 'SIM.*,SIM' && {{ {on_host}; }}"),
    );
    let names: Vec<String> = (0..12).map(|nth| nth.to_string()).collect();
    let kinds = [
        (&sociable, ""),
        (&on_device, "isolation = 'exclusive'"),
        (&on_host, "isolation = 'host'"),
        (&pair, "devices = 2"),
    ];
    let cases: Vec<_> = names
        .iter()
        .zip(kinds.iter().cycle())
        .map(|(name, (script, settings))| (&**name, &***script, *settings))
        .collect();
    let suite = farm.scripts("", &cases);
    // Two runs at once, so that each kind of case arrives while the others are going.
    for run in [(); 2].map(|()| Process::capture(&mut farm.run_command(&[&suite]))) {
        assert!(run.finish().exits(0).report().results.iter().all(|result| result.attempts.len() == 1));
    }
}

#[test]
fn a_case_that_its_neighbour_slows_past_its_limit_is_not_blamed() {
    let farm = Farm::simulating(1);
    let hog = "touch $STATE/hogging; sleep 4; rm $STATE/hogging";
    let suite = farm.scripts(
        "",
        &[
            ("hog", hog, ""),
            ("slowed", "sleep 0.5; while [ -e $STATE/hogging ]; do sleep 0.05; done", "timeout = '2s'"),
        ],
    );
    let report = farm.run(&[&suite]).exits(0).report();
    let attempts = &report.of("slowed").attempts;
    assert!(
        attempts.len() == 2 && attempts[0].voided.is_some() && attempts[1].neighbours == 0,
        "{attempts:#?}"
    );

    let attempts = farm.run(&[&suite]).exits(0).report().of("slowed").attempts.clone();
    assert!(attempts.len() == 1 && attempts[0].neighbours == 0, "it has not learnt: {attempts:#?}");
}

#[test]
fn a_hang_is_not_excused_by_having_had_neighbours() {
    let farm = Farm::simulating(1);
    let hangs_once = "[ -e $STATE/hung ] || { touch $STATE/hung; sleep 600; }";
    let suite =
        farm.scripts("", &[("bystander", "sleep 0.5", ""), ("hangs once", hangs_once, "timeout = '1s'")]);
    farm.run(&[&suite])
        .exits(1)
        .report()
        .assert_verdicts(&[(Passed, &["bystander"]), (TimedOut, &["hangs once"])]);
}

#[test]
fn a_failure_in_company_is_put_down_to_its_cause() {
    let farm = Farm::simulating(1);
    let cases = [
        ("hog", "touch busy; sleep 1; rm busy", ""),
        ("clashes", "sleep 0.4; [ ! -e busy ]", ""),
        ("fails once", "sleep 0.4; [ -e $STATE/failed ] || { touch $STATE/failed; exit 1; }", ""),
    ];
    let report = farm.run(&[&farm.scripts("", &cases)]).exits(1).report();
    report.assert_verdicts(&[(Passed, &["hog"]), (OrderDependent, &["clashes"]), (Flaky, &["fails once"])]);
}

#[test]
fn a_race_that_shows_only_on_a_busy_device_does_not_block_the_run() {
    let farm = Farm::simulating(1);
    // A worker that runs kernels has a thread for the simulated device, on top of its usual two.
    let is_busy =
        "agent=$(ps -o ppid= -p $PPID); ps -o comm= -o nlwp= --ppid $agent | grep -q 'worker.* [3-9]$'";
    let races = format!(
        "sleep 0.2; [ -e $STATE/failed ] || {{ touch $STATE/failed; exit 1; }}
         {is_busy} || exit 0
         echo >> $STATE/tries; [ $(( $(wc -l < $STATE/tries) % 3 )) = 1 ]"
    );
    let suite = farm.scripts("", &[("bystander", "sleep 0.5", ""), ("races", &races, "")]);
    let report = farm.run(&[&suite]).exits(0).report();
    assert_eq!(report.of("races").verdict, Some(OrderDependent));
    assert!(report.message("races").contains("keeps the device busy"), "{}", report.message("races"));
}

#[test]
fn each_device_has_a_working_directory_of_its_own() {
    let farm = Farm::simulating(2);
    let suite = farm.scripts("", &[("claims", "mkdir mine && sleep 0.3 && ./large", "")]);
    let large = std::path::Path::new(&suite).join("large");
    std::fs::write(&large, format!("#!/bin/sh\nexit 0\n{}", "#".repeat(2 << 20))).unwrap();
    std::fs::set_permissions(large, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    assert_eq!(farm.run(&[&suite, "--each", "device"]).exits(0).report().run.counts.of(Passed), 2);
}

#[test]
fn confirmations_are_capped() {
    let farm = Farm::simulating(1);
    let names: Vec<String> = (0..120).map(|nth| format!("case {nth}")).collect();
    let cases: Vec<_> = names.iter().map(|name| (name.as_str(), "sleep 0.05; exit 1", "")).collect();
    let report = farm.run(&[&farm.scripts("", &cases)]).exits(1).report();
    assert_eq!(
        (
            report.run.counts.of(Failed),
            report
                .results
                .iter()
                .filter(|it| it.attempts.len() > 1 && it.attempts[1].outcome.is_failure())
                .count()
        ),
        (120, 64)
    );
}

#[test]
fn each_shared_case_takes_its_turn_to_run_fresh() {
    let farm = Farm::simulating(1);
    let folder = farm.fixture("gtest");
    std::fs::write(
        folder.join("hipfarm.toml"),
        "name = 'a'\nkind = 'gtest'\nexecutables = ['bin/*']\nisolation = 'shared'",
    )
    .unwrap();
    let fresh_cases = || {
        let report = farm
            .run(&[text(&folder), "--filter", "Plain.Pass*", "--filter", "*/0", "--filter", "Plain.Skips"])
            .exits(0)
            .report();
        report
            .results
            .into_iter()
            .filter(|result| result.attempts[0].own_process)
            .map(|result| result.case)
            .collect::<Vec<_>>()
    };
    let mut all = fresh_cases();
    let mut in_turn: Vec<String> = (0..4).flat_map(|_| fresh_cases()).collect();
    all.sort();
    in_turn.sort();
    assert_eq!((all.len(), &in_turn), (4, &all));
}

#[test]
fn a_long_case_shows_its_output_live_and_keeps_its_files() {
    let farm = Farm::simulating(1);
    let script = "printf 'so far'; until [ -e $STATE/go ]; do sleep 0.05; done; cd $HIPFARM_ARTIFACTS; mkdir d; printf 'a\\0b' > 'd/a b'; ln -s /etc/passwd link";
    let run = Process::capture(&mut farm.run_command(&[&farm.scripts("", &[("long", script, "")])]));
    eventually("live output", || {
        let page: Page<CaseResult> =
            serde_json::from_slice(&farm.get("/api/v1/runs/1/results?running=true").body).ok()?;
        (page.items.first()?.running.as_ref()?.tail == "so far").then_some(())
    });
    farm.set_state("go");
    let artifacts = run.finish().exits(0).report().of("long").attempts[0].artifacts.clone();
    assert_eq!(
        artifacts.iter().map(|artifact| (&*artifact.path, artifact.size)).collect::<Vec<_>>(),
        [("d/a b", 3)]
    );
    assert_eq!(farm.get("/api/v1/runs/1/results/0/attempts/0/artifact?path=d%2Fa%20b").body, b"a\0b");
}

#[test]
fn commands_are_judged_by_status_and_see_no_secret() {
    let farm = Farm::simulating(0);
    let _agent = farm.agent("node", &["--simulate", "1"]);
    let cases = [
        ("passes", "[ -e hipfarm.toml ] && [ -z \"$(cat)\" ] && [ $MINE = 1 ]", "env.MINE = '1'"),
        ("sees no secret", "! env | grep -e hf_ -e CARGO_", ""),
        (
            "outlives a daemon",
            "(sleep 0.1 & echo $! > pid); while kill -0 $(cat pid); do sleep 0.05; done",
            "timeout = '30s'",
        ),
        ("skips", "echo no peer; exit 77", ""),
        ("fails", "exit 3", ""),
        ("crashes", "kill -BUS $$", ""),
        ("kills its worker", "sleep 600 & kill -KILL $PPID; wait", "isolation = 'exclusive'"),
    ];
    let report = farm.run(&[&farm.scripts("", &cases)]).exits(1).report();
    report.assert_verdicts(&[
        (Passed, &["passes", "sees no secret", "outlives a daemon"]),
        (Skipped, &["skips"]),
        (Failed, &["fails"]),
        (Crashed, &["crashes", "kills its worker"]),
    ]);
    assert_eq!((report.message("skips"), processes_in(&farm.path("node")).len()), ("no peer", 0));
}

#[test]
fn an_idle_host_s_spare_worker_takes_the_next_case_unless_it_has_died() {
    let farm = Farm::simulating(1);
    let suite = farm.scripts("", &[("names its worker", "echo $PPID > $STATE/worker", "")]);
    let workers = || {
        let parent = farm.process.0.id().to_string();
        say(std::process::Command::new("pgrep").args(["-x", "hipfarm-worker", "-P", &parent])).stdout
    };
    let spare = || {
        eventually("a spare", || {
            Some(workers()).filter(|it| it.lines().count() == 1 && *it != farm.state("worker"))
        })
    };
    farm.run(&[&suite]).exits(0);
    let first = spare();
    farm.run(&[&suite]).exits(0);
    assert_eq!(farm.state("worker"), first);

    let second = nix::unistd::Pid::from_raw(spare().trim().parse().unwrap());
    nix::sys::signal::kill(second, nix::sys::signal::SIGKILL).unwrap();
    assert_eq!(farm.run(&[&suite]).exits(0).report().results[0].attempts.len(), 1);
}
