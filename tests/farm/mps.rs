//! Shared processes under NVIDIA's MPS, with a script for its control program.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use hipfarm_proto::Verdict::*;
use tempfile::TempDir;

use crate::support::*;

/// The folder has the stand-in, and its `log`.
fn farm_with_mps() -> (Farm, TempDir) {
    let folder = TempDir::new().unwrap();
    let (control, log) = (folder.path().join("control"), folder.path().join("log"));
    std::fs::set_permissions(folder.path(), PermissionsExt::from_mode(0o777)).unwrap();
    let source = fixtures::sources().join("stand_ins/nvidia-cuda-mps-control");
    say(std::process::Command::new("cp").arg(source).arg(&control)).exits(0);
    let options = ["--simulate", "1", "--mps-control", text(&control)];
    (Farm::start_with(&options, &[("CUDA_STAND_IN_LOG", text(&log))]), folder)
}

#[test]
fn only_shared_processes_are_clients_and_a_case_that_fails_there_leaves() {
    let (farm, mps) = farm_with_mps();
    let faults = r#"[ -e "$CUDA_MPS_PIPE_DIRECTORY/control" ] && echo $name >> $STATE/clients && is A.n3 && fail slow"#;
    let suite = farm.stand_in_suite("a", &[("A", 4)], faults);
    farm.run(&[&suite]).exits(0);
    assert_eq!(farm.state("clients"), "");

    let report = farm.run(&[&suite]).exits(0).report();
    report.assert_verdicts(&[(Passed, &["A.n0", "A.n1", "A.n2"]), (OrderDependent, &["A.n3"])]);
    assert!(report.message("A.n3").starts_with("fails only under MPS"), "{}", report.message("A.n3"));
    assert!(
        farm.state("clients").starts_with("A.n1\nA.n2\nA.n3\n") && !farm.state("clients").contains("A.n0")
    );

    let report = farm.run(&[&suite]).exits(0).report();
    assert!(matches!(&report.of("A.n3").attempts[..], [only] if only.own_process));
    eventually("each server to be told to quit, and its folder to go", || {
        let log = std::fs::read_to_string(mps.path().join("log")).unwrap();
        let folders = Vec::from_iter(log.lines().filter_map(|line| line.strip_prefix("started ")));
        let are_gone = folders.iter().all(|folder| !Path::new(folder).exists());
        (are_gone && log.matches("quit").count() == folders.len()).then_some(())
    });
}

#[test]
fn a_shared_process_keeps_its_context_and_a_case_that_minds_leaves() {
    let (farm, _mps) = farm_with_mps();
    let (folder, state) = (farm.fixture("driver_api"), farm.path("state"));
    let config = "name = 'a'\nkind = 'gtest'\nexecutables = ['bin/cases']\nisolation = 'shared'";
    std::fs::write(folder.join("hipfarm.toml"), format!("{config}\nenv.STATE = {state:?}")).unwrap();
    farm.run(&[text(&folder)]).exits(0);
    assert_eq!(farm.state("contexts").lines().count(), 22);

    // `Context.Once` has its turn at a process of its own, and the other two share one.
    farm.run(&[text(&folder), "--filter", "Context.*"]).exits(0);
    assert_eq!(farm.state("contexts").lines().count(), 22 + 2);

    let minds = "Release.EndsTheContext";
    let report = farm.run(&[text(&folder)]).exits(0).report();
    assert_eq!(report.of(minds).verdict, Some(OrderDependent));
    assert_eq!(report.of(minds).attempts[0].notes, ["the farm kept its CUDA context after each release"]);
    assert_eq!(farm.run(&[text(&folder)]).exits(0).report().of(minds).verdict, Some(Passed));
}

#[test]
fn a_fault_is_held_against_the_process_that_made_it_and_no_other() {
    let (farm, _mps) = farm_with_mps();
    let faults = r#"
        news=$CUDA_MPS_PIPE_DIRECTORY/news
        if [ "$CUDA_MPS_PIPE_DIRECTORY" ] && [ ! -e $STATE/faulted ]; then
            if is A.n1; then
                until [ -e $STATE/B.n0 ] && [ -e $STATE/C.n0 ]; do sleep 0.02; done
                echo "Client {PID: $$, Context ID: 1} encountered a fatal GPU error." > $news
                while [ -e $news ]; do sleep 0.02; done
                touch $STATE/faulted
                fail 'illegal access'
            else
                touch $STATE/$name
                until [ -e $STATE/faulted ]; do sleep 0.02; done
                if is B.n0; then fail 'illegal access'; else skip 'no device'; fi
            fi
        fi"#;
    let suite = farm.stand_in_suite("a", &[("A", 2), ("B", 1), ("C", 1)], faults);
    farm.run(&[&suite]).exits(0);
    let report = farm.run(&[&suite]).exits(1).report();
    report.assert_verdicts(&[(Passed, &["A.n0", "B.n0", "C.n0"]), (Flaky, &["A.n1"])]);
    let attempts = &report.of("B.n0").attempts;
    assert!(matches!(&attempts[..], [first, _] if first.voided.is_some()), "{attempts:#?}");
}

#[test]
fn a_victim_that_fails_before_the_server_logs_the_fault_is_voided_too() {
    let (farm, _mps) = farm_with_mps();
    let faults = r#"
        if [ "$CUDA_MPS_PIPE_DIRECTORY" ] && [ ! -e $STATE/faulted ]; then
            if is A.n1; then
                touch $STATE/culprit
                until [ -e $STATE/victim ]; do sleep 0.02; done
                echo "Client {PID: $$, Context ID: 1} encountered a fatal GPU error." > $CUDA_MPS_PIPE_DIRECTORY/news
                touch $STATE/faulted
                fail 'illegal access'
            elif is B.n0; then
                until [ -e $STATE/culprit ]; do sleep 0.02; done
                touch $STATE/victim
                fail 'illegal access'
            else
                sleep 600
            fi
        fi"#;
    let suite = farm.stand_in_suite("a", &[("A", 2), ("B", 2)], faults);
    farm.run(&[&suite]).exits(0);
    let report = farm.run(&[&suite]).exits(1).report();
    report.assert_verdicts(&[(Passed, &["A.n0", "B.n0", "B.n1"]), (Flaky, &["A.n1"])]);
}

#[test]
fn after_a_client_is_killed_a_fault_is_held_against_nobody_and_stuck_clients_run_again() {
    let (farm, _mps) = farm_with_mps();
    let faults = r#"
        if [ "$CUDA_MPS_PIPE_DIRECTORY" ] && [ ! -e $STATE/faulted ]; then
            touch $STATE/$name
            if is A.n1; then
                until [ -e $STATE/B.n0 ] && [ -e $STATE/C.n0 ]; do sleep 0.02; done
                echo $$ > $STATE/doomed
                fail 'wrong sum'
            elif is B.n0; then
                until [ -s $STATE/doomed ] && [ ! -e /proc/$(cat $STATE/doomed) ]; do sleep 0.02; done
                echo "Client {PID: $$, Context: 1} encountered a fatal GPU error." > $CUDA_MPS_PIPE_DIRECTORY/news
                touch $STATE/faulted
            fi
            is A.n1 || sleep 600
        fi"#;
    let suite = farm.stand_in_suite("a", &[("A", 3), ("B", 1), ("C", 1)], faults);
    farm.run(&[&suite]).exits(0);
    let report = farm.run(&[&suite]).exits(1).report();
    report.assert_verdicts(&[(Passed, &["A.n0", "A.n2", "B.n0", "C.n0"]), (Flaky, &["A.n1"])]);
    assert!(["B.n0", "C.n0"].iter().all(|case| report.of(case).attempts[0].voided.is_some()));
}

#[test]
fn a_device_goes_without_a_server_that_does_not_start() {
    let farm = Farm::start(&["--simulate", "1", "--mps-control", "/bin/false"]);
    let suite =
        farm.stand_in_suite("a", &[("A", 3)], r#"[ "$CUDA_MPS_PIPE_DIRECTORY" ] && fail 'no server'"#);
    farm.run(&[&suite]).exits(0);
    assert!(farm.run(&[&suite]).exits(0).report().results.iter().all(|it| it.attempts.len() == 1));
    assert!(farm.log().contains("goes without MPS: /bin/false exited with status 1"), "{}", farm.log());
}
