//! Telling a faulty device from a faulty build, and what follows.

use std::process::Command;

use hipfarm_proto::Verdict::*;
use hipfarm_proto::api::{DeviceAction, DeviceEvent, DeviceState, Page};
use hipfarm_proto::wire::record::Entry;
use hipfarm_proto::wire::{Finding, Health, Lease};
use nix::sys::ptrace;
use nix::unistd::Pid;

use crate::support::*;

/// Fails at once on a device that has a file in `$STATE`.
const FAILS_IF_MARKED: &str = "[ ! -e $STATE/$HIPFARM_DEVICES ] && sleep 0.05";

fn events(farm: &Farm, uuid: &str) -> Vec<DeviceEvent> {
    farm.get(&format!("/api/v1/devices/{uuid}/events")).json::<Page<DeviceEvent>>().items
}

fn wait_for_quarantined(farm: &Farm, uuids: &[&String]) {
    eventually("the quarantine to change", || {
        farm.devices_in(DeviceState::Quarantined).iter().eq(uuids.iter().copied()).then_some(())
    });
}

/// An agent on which every process crashes, the canary too, if its device has a file in `$STATE`.
fn sickly_agent(farm: &Farm, options: &[&str]) -> Process {
    let (source, library) = (fixtures::sources().join("sick_device.c"), farm.path("sick.so"));
    say(Command::new("cc").args(["-shared", "-fPIC", text(&source), "-o", text(&library)])).exits(0);
    let mut command =
        farm.agent_command("node", &[options, &["--keep-env", "LD_PRELOAD", "--keep-env", "SICK"]].concat());
    farm.join("node", command.env("LD_PRELOAD", library).env("SICK", farm.path("state")))
}

#[test]
fn one_fast_failing_device_among_eight_is_quarantined_until_it_is_well() {
    let farm = Farm::start(&["--simulate", "8", "--workers-per-device", "2", "--lease-period", "2s"]);
    let bad = farm.devices().remove(5).uuid;
    farm.set_state(&bad);
    let report = farm.run(&[&farm.numbered(200, FAILS_IF_MARKED)]).exits(0).report();
    assert_eq!(
        (report.run.counts.of(Passed), farm.devices_in(DeviceState::Quarantined)),
        (200, vec![bad.clone()])
    );
    let attempts = || report.results.iter().flat_map(|result| &result.attempts);
    assert!(
        attempts().any(|it| it.voided.is_some())
            && attempts().all(|it| it.voided.is_none() || it.device == Some(bad.clone()))
    );
    let event =
        eventually("the evidence", || Some(events(&farm, &bad).remove(0)).filter(|it| it.evidence.is_some()));
    assert!(
        event.reason.unwrap().contains("pass on its peers")
            && event.evidence.unwrap().recent_cases[0].starts_with("failed: case")
    );

    eventually("a trial to fail", || {
        farm.get("/api/v1/runs/2").text().contains(r#""conclusion":"failed""#).then_some(())
    });
    wait_for_quarantined(&farm, &[&bad]);
    std::fs::remove_file(farm.path("state").join(&bad)).unwrap();
    wait_for_quarantined(&farm, &[]);
}

#[test]
fn a_device_that_took_a_single_case_is_found_out_too() {
    let farm = Farm::start(&["--simulate", "4", "--workers-per-device", "1"]);
    let bad = farm.devices().remove(1).uuid;
    farm.set_state(&bad);
    farm.run(&[&farm.numbered(4, "sleep 0.5; [ ! -e $STATE/$HIPFARM_DEVICES ]")]).exits(0);
    assert_eq!(farm.devices_in(DeviceState::Quarantined), [bad]);
}

#[test]
fn a_device_gets_no_work_while_its_quarantine_is_being_stored() {
    let farm = Farm::simulating(2);
    let [first, second] = [0, 1].map(|nth| farm.devices().remove(nth).uuid);
    let mut blocker = farm.database();
    block_on(sqlx::raw_sql("BEGIN; LOCK TABLE device_events IN SHARE MODE").execute(&mut blocker)).unwrap();
    let quarantine =
        Process::capture(&mut farm.command(&["devices", "quarantine", &first, "--reason", "a test"]));
    eventually("it to wait", || {
        (farm.count("SELECT count(*) FROM pg_locks WHERE NOT granted") > 0).then_some(())
    });

    let report = farm.run(&[&farm.numbered(20, "sleep 0.1")]).exits(0).report();
    assert!(report.results.iter().all(|result| result.attempts[0].device == Some(second.clone())));
    drop(blocker);
    quarantine.finish().exits(0);
}

#[test]
fn a_finding_that_arrives_again_or_out_of_turn_changes_nothing() {
    let farm = Farm::simulating(0);
    let puppet = crate::puppet::Puppet::new(&farm, "a");
    let _connection = puppet.connect(hipfarm_proto::PROTOCOL_VERSION).unwrap();
    let quarantined_after = |(number, health): (i64, Health)| {
        let finding =
            Finding { device: "SIM-puppet".into(), health: health.into(), number, ..Finding::default() };
        puppet.report(&Lease::default(), &[(0, Entry::Finding(finding))]);
        farm.devices_in(DeviceState::Quarantined).len()
    };
    assert_eq!(
        [(1, Health::Faulty), (2, Health::Sound), (1, Health::Faulty)].map(quarantined_after),
        [1, 0, 0]
    );
}

#[test]
fn no_device_is_blamed_for_a_build_that_fails_everywhere_or_for_flakes() {
    let farm = Farm::start(&["--simulate", "8", "--workers-per-device", "1"]);
    let report =
        farm.run(&[&farm.numbered(80, "[ $((N % 8)) != 0 ] || kill -SEGV $$; exit 1")]).exits(1).report();
    assert_eq!(report.run.counts.to_string(), "70 failed, 10 crashed");
    let report =
        farm.run(&[&farm.numbered(80, "mkdir $STATE/$N 2>/dev/null && exit 1; exit 0")]).exits(1).report();
    assert_eq!(report.run.counts.of(Passed), 0);
    assert!(
        farm.devices()
            .iter()
            .all(|device| device.trouble.is_none() && events(&farm, &device.uuid).is_empty())
    );
}

#[test]
fn no_device_is_blamed_for_what_a_case_did_to_its_copy_of_the_suite() {
    let farm = Farm::start(&["--simulate", "2", "--workers-per-device", "1"]);
    let suite = farm.numbered(
        12,
        "sleep 0.1; [ ! -e junk ] || exit 1; if mkdir $STATE/once 2>/dev/null; then touch junk; fi",
    );
    let report = farm.run(&[&suite]).exits(1).report();
    assert!(report.run.counts.of(Failed) >= 2, "{}", report.run.counts);
    assert!(farm.devices().iter().all(|device| events(&farm, &device.uuid).is_empty()));
}

#[test]
fn a_hang_is_tried_on_a_peer_only_the_first_time() {
    let farm = Farm::simulating(2);
    let suite = farm.scripts("timeout = '3s'", &[("hangs", "sleep 600", "")]);
    let attempts = [(); 2].map(|()| farm.run(&[&suite]).exits(1).report().of("hangs").attempts.len());
    assert_eq!(attempts, [2, 1]);
}

#[test]
fn a_failed_canary_voids_its_victims_and_runs_the_operators_command() {
    let farm = Farm::simulating(0);
    let recover = format!(
        "rm {0}/$HIPFARM_DEVICES && echo $HIPFARM_DEVICES >> {0}/recovered",
        text(&farm.path("state"))
    );
    let _agent = sickly_agent(&farm, &["--simulate", "4", "--recovery-command", &recover]);
    let bad = farm.devices().remove(2).uuid;
    let breaks = format!(
        "[ $HIPFARM_DEVICES = {bad} ] && mkdir $STATE/broken && touch $STATE/{bad} && kill -BUS $$; sleep 0.1"
    );
    let report = farm.run(&[&farm.numbered(100, &breaks)]).exits(0).report();
    let mut voided =
        report.results.iter().flat_map(|result| &result.attempts).filter_map(|it| it.voided.as_ref());
    assert!(voided.any(|why| why.contains("the canary failed: its process was killed by SIGABRT")));

    let history = eventually("its return", || Some(events(&farm, &bad)).filter(|events| events.len() == 2));
    assert_eq!(
        [history[1].action, history[0].action],
        [Some(DeviceAction::Quarantine), Some(DeviceAction::Restore)]
    );
    assert!(
        history[1].voided > 0
            && history[1].evidence.is_some()
            && farm.state("recovered") == format!("{bad}\n")
    );
}

#[test]
fn the_cap_keeps_a_fault_of_all_devices_from_emptying_the_fleet() {
    let farm = Farm::simulating(0);
    drop(sickly_agent(&farm, &["--simulate", "8"]));
    farm.devices().iter().for_each(|device| farm.set_state(&device.uuid));
    let _agent = sickly_agent(&farm, &["--simulate", "8"]);
    assert_eq!(farm.devices_in(DeviceState::Quarantined).len(), 2);
    assert_eq!(farm.say(&["devices"]).exits(0).stdout.matches("left in service, since 2 of 8").count(), 6);
    farm.run(&["--filter", "*NoWork"]).exits(3);
}

#[test]
fn a_process_that_cannot_be_killed_takes_its_device_out_until_it_is_gone() {
    let farm = Farm::simulating(2);
    let script = "mkdir $STATE/once || exit 0; echo $$ $HIPFARM_DEVICES > $STATE/new; mv $STATE/new $STATE/stuck; exec sleep 600";
    let run = Process::capture(
        &mut farm.run_command(&[&farm.scripts("timeout = '3s'", &[("sticks", script, "")])]),
    );
    farm.wait_for_state("stuck");
    let (process, device) = farm
        .state("stuck")
        .trim()
        .split_once(' ')
        .map(|(id, on)| (Pid::from_raw(id.parse().unwrap()), on.to_owned()))
        .unwrap();
    // A traced shell would stop at its next SIGCHLD.
    let name = || std::fs::read_to_string(format!("/proc/{process}/comm")).unwrap();
    eventually("the shell to become sleep", || (name() == "sleep\n").then_some(()));
    // A tracer that asks to see a process exit holds it there, even after SIGKILL.
    ptrace::seize(process, ptrace::Options::PTRACE_O_TRACEEXIT).unwrap();
    run.finish().exits(0);
    assert!(events(&farm, &device)[0].reason.as_ref().unwrap().contains("(sleep) can't be killed"));
    wait_for_quarantined(&farm, &[&device]);
    ptrace::detach(process, None).unwrap();
    wait_for_quarantined(&farm, &[]);
}

#[test]
fn an_operator_drains_quarantines_and_restores() {
    let farm = Farm::simulating(1);
    let only = farm.devices().remove(0);
    let waits = "echo >> $STATE/began; until [ -e $STATE/go ]; do sleep 0.05; done";
    let suite = farm.scripts("", &[("waits", waits, "")]);
    let run = Process::capture(&mut farm.run_command(&[&suite]));
    farm.wait_for_state("began");
    assert!(
        farm.say(&["devices", "drain", &only.host, "--reason", "new fan"])
            .exits(0)
            .stdout
            .starts_with("draining")
    );
    farm.set_state("go");
    run.finish().exits(0);
    farm.run(&["--deadline", "1s"]).exits(3).complains(&["is drained: new fan"]);

    farm.say(&["devices", "restore", &only.uuid]).exits(0);
    ["go", "began"].iter().for_each(|name| std::fs::remove_file(farm.path("state").join(name)).unwrap());
    let run = Process::capture(&mut farm.run_command(&[&suite]));
    farm.wait_for_state("began");
    farm.say(&["devices", "quarantine", &only.uuid]).exits(0);
    eventually("the case to be ended", || {
        processes_in(farm.folder.path()).iter().all(|it| !it.contains("began")).then_some(())
    });
    farm.set_state("go");
    let _other = farm.agent("other", &["--simulate", "1"]);
    assert_ne!(run.finish().exits(0).report().of("waits").attempts[0].device, Some(only.uuid.clone()));
    assert_eq!(farm.say(&["devices", "history", &only.uuid]).exits(0).stdout.matches("by admin").count(), 3);
    farm.say(&["devices", "drain", "nothing"]).exits(2).complains(&["no device or host"]);
}
