//! Leases and watermarks: what becomes of work when an agent goes, repeats itself or comes late.

use hipfarm_proto::Verdict::*;
use hipfarm_proto::api::{CaseResult, Run};
use hipfarm_proto::wire::coordinator_message::Message as Heard;
use hipfarm_proto::wire::record::Entry;
use hipfarm_proto::wire::*;
use nix::sys::signal::Signal;
use reqwest::Method;
use serde_json::json;

use crate::puppet::*;
use crate::support::*;

const WAITS: &str = "echo >> $STATE/began; until [ -e $STATE/go ]; do sleep 0.05; done";

#[test]
fn records_are_stored_once_and_late_ones_as_evidence() {
    let farm = Farm::simulating(0);
    let (puppet, protocol) = (Puppet::new(&farm, "a"), hipfarm_proto::PROTOCOL_VERSION);
    assert!(puppet.connect(protocol + 1).unwrap_err().message().contains("protocol"));
    let mut first_connection = puppet.connect(protocol).unwrap();
    send(
        farm.request(Method::POST, "/api/v1/runs")
            .json(&json!({"filter": ["*TexRef*"], "on": {"backend": "sim"}})),
    );
    let first = next_lease(&mut first_connection);

    let stranger = Puppet::new(&farm, "b");
    assert!(
        matches!(next(&mut stranger.connect(protocol).unwrap()), Heard::Welcome(it) if it.refused == ["SIM-puppet"])
    );
    stranger.report(&first, &[(1, settled(1, Outcome::Passed)), (2, Entry::End(End::default()))]);
    for _ in 0..2 {
        puppet.report(&first, &[(1, settled(0, Outcome::Passed)), (2, settled(99, Outcome::Passed))]);
    }

    // Coming back without the lease loses it, and only what is unfinished goes out again.
    let mut second_connection = puppet.connect(protocol).unwrap();
    let second = next_lease(&mut second_connection);
    assert_eq!(second.cases.iter().map(|case| case.position).collect::<Vec<_>>(), [1, 2]);
    puppet.report(&first, &[(3, settled(1, Outcome::Failed))]);
    puppet.report(
        &second,
        &[
            (1, settled(1, Outcome::Passed)),
            (2, settled(2, Outcome::Passed)),
            (3, Entry::End(End::default())),
        ],
    );
    farm.get("/api/v1/runs/1/events");
    puppet.report(&first, &[(4, settled(2, Outcome::Crashed))]);

    let result = |position| farm.get(&format!("/api/v1/runs/1/results/{position}")).json::<CaseResult>();
    let results = [0, 1, 2]
        .map(result)
        .map(|it| (it.verdict.unwrap(), it.attempts.iter().map(|it| it.late).collect::<Vec<_>>()));
    assert_eq!(results, [(Passed, vec![false]), (Flaky, vec![false, false]), (Passed, vec![true, false])]);
    assert_eq!(farm.get("/api/v1/runs/1").json::<Run>().late_failures, 1);
}

/// Signals the agent that has the case, and sees the case pass on another.
fn work_moves_after(signal: Signal) {
    let farm = Farm::start(&["--simulate", "0", "--lease-period", "4s"]);
    let first = farm.agent("first", &["--simulate", "1"]);
    let run = Process::capture(&mut farm.run_command(&[&farm.scripts("", &[("waits", WAITS, "")])]));
    farm.wait_for_state("began");
    let _second = farm.agent("second", &["--simulate", "1"]);
    first.signal(signal);
    eventually("the case to end with its agent", || {
        processes_in(&farm.path("first")).is_empty().then_some(())
    });
    farm.set_state("go");
    assert_eq!(run.finish().exits(0).report().of("waits").attempts.len(), 1);
    assert_eq!(std::fs::read_to_string(farm.path("state/began")).unwrap(), "\n\n");
}

#[test]
fn a_stopped_agent_gives_its_work_back() {
    work_moves_after(Signal::SIGTERM);
}

#[test]
fn a_killed_agent_loses_its_work_to_another() {
    work_moves_after(Signal::SIGKILL);
}

#[test]
fn a_case_outlasts_its_coordinator() {
    let mut farm = Farm::simulating(0);
    let _agent = farm.agent("node", &["--simulate", "1"]);
    let run = Process::capture(&mut farm.run_command(&[&farm.scripts("", &[("waits", WAITS, "")])]));
    farm.wait_for_state("began");
    farm.kill_and_restart();
    farm.set_state("go");
    run.finish().exits(0);
    assert_eq!(std::fs::read_to_string(farm.path("state/began")).unwrap(), "\n");
}

#[test]
fn work_that_has_not_started_goes_to_a_device_that_is_free() {
    let farm = Farm::simulating(0);
    let _busy = farm.agent("busy", &["--simulate", "1", "--workers-per-device", "1"]);
    let run = Process::capture(
        &mut farm
            .run_command(&[&farm.scripts("", &[("waits", WAITS, ""), ("frees", "touch $STATE/go", "")])]),
    );
    farm.wait_for_state("began");
    let _free = farm.agent("free", &["--simulate", "1"]);
    let report = run.finish().exits(0).report();
    assert_ne!(report.of("waits").attempts[0].device, report.of("frees").attempts[0].device);
}

#[test]
fn a_lease_that_gets_nowhere_is_taken_from_an_agent_that_is_alive() {
    let farm = Farm::start(&["--simulate", "0", "--lease-period", "1s"]);
    let puppet = Puppet::new(&farm, "a");
    let mut connection = puppet.connect(hipfarm_proto::PROTOCOL_VERSION).unwrap();
    send(
        farm.request(Method::POST, "/api/v1/runs")
            .json(&json!({"suite": "hip-drills", "filter": ["*Outlasts*"], "on": {"backend": "sim"}})),
    );
    next_lease(&mut connection);
    let _agent = farm.agent("node", &["--simulate", "1"]);
    assert!(farm.get("/api/v1/runs/1/events").text().contains(r#""counts":{"timed_out":1}"#));
    let stalled = farm.devices().remove(0);
    assert_eq!(stalled.state, hipfarm_proto::api::DeviceState::Idle);
    assert!(stalled.warnings()[0].contains("behind"), "{stalled:?}");
}

/// The case kills the agent whose worker started it.
const KILLS_ITS_AGENT: &str =
    "echo >> $STATE/kills; read _ _ _ agent _ < /proc/$PPID/stat; kill -KILL $agent; sleep 60";

#[test]
fn a_case_that_takes_down_two_hosts_is_blamed_and_its_neighbours_are_not() {
    let farm = Farm::start(&["--simulate", "0", "--lease-period", "3s"]);
    let me = nix::unistd::User::from_uid(nix::unistd::Uid::effective()).unwrap().unwrap().name;
    let mut agents =
        ["a", "b", "c", "d"].map(|name| farm.agent(name, &["--simulate", "2", "--case-user", &me]));
    let suite = farm.numbered(60, &format!("sleep 0.2; [ $N != 17 ] || {{ {KILLS_ITS_AGENT}; }}"));
    let report = farm.run(&[&suite]).exits(1).report();
    assert_eq!(report.run.counts.to_string(), "59 passed, 1 crashed");
    assert!(report.message("case 17").contains("took down its host"), "{:?}", report.of("case 17"));
    assert_eq!(farm.state("kills").len(), 2);
    assert_eq!(agents.iter_mut().filter_map(|agent| agent.0.try_wait().unwrap()).count(), 2);
}

#[test]
fn confirming_that_a_loss_cut_short_is_taken_up_elsewhere() {
    let farm = Farm::start(&["--simulate", "0", "--lease-period", "3s"]);
    let first = farm.agent("first", &["--simulate", "1"]);
    let clashes =
        "sleep 0.3; [ ! -e busy ] || exit 1; [ -e $STATE/alone ] || { touch $STATE/alone; sleep 60; }";
    let suite = farm.scripts("", &[("hog", "touch busy; sleep 0.8; rm busy", ""), ("clashes", clashes, "")]);
    let run = Process::capture(&mut farm.run_command(&[&suite]));
    farm.wait_for_state("alone");
    first.signal(Signal::SIGKILL);
    let _second = farm.agent("second", &["--simulate", "1"]);
    run.finish().exits(0).report().assert_verdicts(&[(Passed, &["hog"]), (OrderDependent, &["clashes"])]);
}
