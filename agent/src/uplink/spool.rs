//! Records that the coordinator has yet to acknowledge, in order and within a size limit.

use std::collections::VecDeque;

use hipfarm_proto::limits;
use hipfarm_proto::wire::Record;
use prost::Message;
use tokio::sync::watch;

/// Past this, cases wait to report, and so no more start.
const CAPACITY_BYTES: usize = 8 * limits::MIB;
const REPORT_BYTES: usize = limits::MIB;

#[derive(Default)]
struct Queue {
    records: VecDeque<Record>,
    bytes: usize,
}

fn weight(record: &Record) -> usize {
    size_of::<Record>() + record.encoded_len()
}

#[derive(Default)]
pub struct Spool(watch::Sender<Queue>);

impl Spool {
    async fn until(&self, condition: impl FnMut(&Queue) -> bool) {
        drop(self.0.subscribe().wait_for(condition).await);
    }

    pub async fn room(&self) {
        self.until(|queue| queue.bytes < CAPACITY_BYTES).await;
    }

    /// Never waits, so that a lease's records keep their order. Wait for [`Self::room`] afterwards.
    pub fn push(&self, record: Record) {
        self.0.send_modify(|queue| {
            queue.bytes += weight(&record);
            queue.records.push_back(record);
        });
    }

    /// One report's worth of records, once there is any.
    pub(super) async fn oldest(&self) -> Vec<Record> {
        self.until(|queue| !queue.records.is_empty()).await;
        let mut bytes = 0;
        let fits = |record: &&Record| {
            bytes += weight(record);
            bytes - weight(record) < REPORT_BYTES
        };
        self.0.borrow().records.iter().take_while(fits).cloned().collect()
    }

    pub(super) fn acknowledge(&self, count: usize) {
        self.0.send_modify(|queue| {
            queue.bytes -= queue.records.drain(..count).map(|it| weight(&it)).sum::<usize>()
        });
    }

    pub async fn emptied(&self) {
        self.until(|queue| queue.records.is_empty()).await;
    }
}
