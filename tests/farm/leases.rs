//! Leases and watermarks: what becomes of work when an agent goes, repeats itself or comes late.

use futures::StreamExt;
use hipfarm_proto::Verdict::*;
use hipfarm_proto::api::{CaseResult, Run};
use hipfarm_proto::wire::agent_message::Message;
use hipfarm_proto::wire::coordinator_message::Message as Heard;
use hipfarm_proto::wire::farm_client::FarmClient;
use hipfarm_proto::wire::record::Entry;
use hipfarm_proto::wire::*;
use nix::sys::signal::Signal;
use reqwest::Method;
use serde_json::json;
use tonic::transport::Channel;

use crate::support::*;

const WAITS: &str = "echo >> $STATE/began; until [ -e $STATE/go ]; do sleep 0.05; done";

/// An agent whose every message the test writes.
struct Puppet<'a> {
    farm: &'a Farm,
    key: String,
    client: FarmClient<Channel>,
}

impl<'a> Puppet<'a> {
    fn new(farm: &'a Farm, name: &str) -> Self {
        Puppet {
            farm,
            key: name.repeat(32),
            client: block_on(FarmClient::connect(farm.url.clone())).unwrap(),
        }
    }

    fn signed<T>(&self, message: T) -> tonic::Request<T> {
        let mut request = tonic::Request::new(message);
        request
            .metadata_mut()
            .insert("authorization", format!("Bearer {}", self.farm.token).parse().unwrap());
        request
    }

    /// Connects, holding no lease, and asks for one.
    fn connect(&self, protocol: u32) -> Result<tonic::Streaming<CoordinatorMessage>, tonic::Status> {
        let devices =
            vec![Device { uuid: "SIM-puppet".into(), arch: "sim".into(), lanes: 1, ..Device::default() }];
        let catalogue = hipfarm_agent::CATALOGUE_DIGEST.into();
        let hello = Hello {
            protocol,
            agent_key: self.key.clone(),
            host: "puppet".into(),
            catalogue,
            devices,
            ..Hello::default()
        };
        let messages =
            [Message::Hello(hello), Message::Want(Want { device: "SIM-puppet".into(), ahead: false })];
        let messages = futures::stream::iter(messages.map(|it| AgentMessage { message: Some(it) }))
            .chain(futures::stream::pending());
        block_on(self.client.clone().control(self.signed(messages))).map(tonic::Response::into_inner)
    }

    fn report(&self, lease: &Lease, entries: &[(u32, Entry)]) {
        let record = |(sequence, entry): &(u32, Entry)| Record {
            lease: lease.id,
            sequence: *sequence,
            entry: Some(entry.clone()),
        };
        let records = Records { agent_key: self.key.clone(), records: entries.iter().map(record).collect() };
        block_on(self.client.clone().report(self.signed(records))).unwrap();
    }
}

fn next(stream: &mut tonic::Streaming<CoordinatorMessage>) -> Heard {
    block_on(stream.message()).unwrap().unwrap().message.unwrap()
}

fn next_lease(stream: &mut tonic::Streaming<CoordinatorMessage>) -> Lease {
    std::iter::repeat_with(|| next(stream))
        .find_map(|heard| if let Heard::Lease(lease) = heard { Some(lease) } else { None })
        .unwrap()
}

fn settled(position: u32, outcome: Outcome) -> Entry {
    Entry::Attempt(CaseAttempt {
        position,
        attempt: Some(Attempt::new(outcome, "a \0 in it")),
        settles: true,
    })
}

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
    stranger.report(&first, &[(1, settled(1, Outcome::Passed)), (2, Entry::End(End {}))]);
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
        &[(1, settled(1, Outcome::Passed)), (2, settled(2, Outcome::Passed)), (3, Entry::End(End {}))],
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
    let farm = Farm::simulating(0);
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
