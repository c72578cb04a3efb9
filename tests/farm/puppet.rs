//! Speaking the agents' protocol from a test.

use futures::StreamExt;
use hipfarm_proto::wire::agent_message::Message;
use hipfarm_proto::wire::coordinator_message::Message as Heard;
use hipfarm_proto::wire::farm_client::FarmClient;
use hipfarm_proto::wire::record::Entry;
use hipfarm_proto::wire::*;
use tonic::transport::Channel;

use crate::support::*;

/// An agent whose every message the test writes.
pub struct Puppet {
    key: String,
    pub token: String,
    pub client: FarmClient<Channel>,
}

impl Puppet {
    pub fn new(farm: &Farm, name: &str) -> Self {
        Puppet {
            token: farm.token.clone(),
            key: name.repeat(32),
            client: block_on(FarmClient::connect(farm.url.clone())).unwrap(),
        }
    }

    pub fn signed<T>(&self, message: T) -> tonic::Request<T> {
        let mut request = tonic::Request::new(message);
        request.metadata_mut().insert("authorization", format!("Bearer {}", self.token).parse().unwrap());
        request
    }

    /// Connects, holding no lease, and asks for one. Its heartbeats then claim every lease, and its
    /// clock stands at 1970.
    pub fn connect(&self, protocol: u32) -> Result<tonic::Streaming<CoordinatorMessage>, tonic::Status> {
        let devices =
            vec![Device { uuid: "SIM-puppet".into(), arch: "sim".into(), lanes: 1, ..Device::default() }];
        let catalogue = hipfarm_agent::CATALOGUE_DIGEST.into();
        let hello = Hello {
            protocol,
            agent_key: self.key.clone(),
            host: "puppet".into(),
            catalogue,
            devices,
            takes_uploads: true,
            ..Hello::default()
        };
        let messages =
            [Message::Hello(hello), Message::Want(Want { device: "SIM-puppet".into(), ahead: false })];
        let beat = async |()| {
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
            Some((Message::Heartbeat(Heartbeat { leases: (1..99).collect(), ..Heartbeat::default() }), ()))
        };
        let messages = futures::stream::iter(messages)
            .chain(futures::stream::unfold((), beat))
            .map(|it| AgentMessage { message: Some(it) });
        block_on(self.client.clone().control(self.signed(messages))).map(tonic::Response::into_inner)
    }

    pub fn report(&self, lease: &Lease, entries: &[(u32, Entry)]) {
        let record = |(sequence, entry): &(u32, Entry)| Record {
            lease: lease.id,
            sequence: *sequence,
            entry: Some(entry.clone()),
        };
        let records = Records {
            agent_key: self.key.clone(),
            records: entries.iter().map(record).collect(),
            protocol: hipfarm_proto::PROTOCOL_VERSION,
        };
        block_on(self.client.clone().report(self.signed(records))).unwrap();
    }
}

pub fn next(stream: &mut tonic::Streaming<CoordinatorMessage>) -> Heard {
    block_on(stream.message()).unwrap().unwrap().message.unwrap()
}

pub fn next_lease(stream: &mut tonic::Streaming<CoordinatorMessage>) -> Lease {
    std::iter::repeat_with(|| next(stream))
        .find_map(|heard| if let Heard::Lease(lease) = heard { Some(lease) } else { None })
        .unwrap()
}

pub fn settled(position: u32, outcome: Outcome) -> Entry {
    Entry::Attempt(CaseAttempt {
        position,
        attempt: Some(Attempt::new(outcome, "a \0 in it")),
        settles: true,
        company: None,
    })
}
