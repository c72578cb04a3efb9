//! Writes a lease's records, and keeps track of which of its cases are still owed.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hipfarm_proto::wire::record::Entry;
use hipfarm_proto::wire::{Begin, CaseAttempt, Company, End, GiveBack, Record};
use hipfarm_proto::{Attempt, Outcome, Purpose};

use super::run::Task;
use crate::uplink::Uplink;

/// In an outage the work goes on unannounced.
const BEGIN_TIME: Duration = Duration::from_secs(5);

pub struct Reporter<'a> {
    uplink: &'a Uplink,
    lease: i64,
    is_probe: bool,
    books: Mutex<Books>,
}

#[derive(Default)]
struct Books {
    sequence: u32,
    unsettled: BTreeSet<u32>,
    /// Names of the chained cases that failed or did not run.
    broken: BTreeSet<String>,
    /// Since the last canary, an attempt has ended as a faulty device would make it.
    needs_canary: bool,
}

impl<'a> Reporter<'a> {
    pub fn new(uplink: &'a Uplink, lease: i64, tasks: &[Arc<Task>], is_probe: bool) -> Self {
        let unsettled = tasks.iter().map(|task| task.position).collect();
        Reporter { uplink, lease, is_probe, books: Mutex::new(Books { unsettled, ..Books::default() }) }
    }

    pub fn record(&self, entry: Entry) {
        let mut books = self.books.lock().unwrap();
        books.sequence += 1;
        self.uplink.spool.push(Record { lease: self.lease, sequence: books.sequence, entry: Some(entry) });
    }

    /// Tells the coordinator that work is about to start which may take the host down.
    pub async fn begin(&self) {
        self.record(Entry::Begin(Begin {}));
        let _ = tokio::time::timeout(BEGIN_TIME, self.uplink.spool.delivered()).await;
    }

    pub async fn attempt(&self, task: &Task, attempt: Attempt, settles: bool) {
        self.attempt_in(None, task, attempt, settles).await;
    }

    /// `company` is for a failure that has yet to be confirmed.
    pub async fn attempt_in(
        &self,
        company: Option<Company>,
        task: &Task,
        mut attempt: Attempt,
        settles: bool,
    ) {
        if matches!(attempt.outcome(), Outcome::Crashed | Outcome::TimedOut | Outcome::NotRun) {
            self.books.lock().unwrap().needs_canary = true;
        }
        if self.is_probe {
            attempt.set_purpose(Purpose::Probe);
        }
        if settles {
            let mut books = self.books.lock().unwrap();
            books.unsettled.remove(&task.position);
            if task.case.chain.is_some() && !matches!(attempt.outcome(), Outcome::Passed | Outcome::Skipped) {
                books.broken.insert(task.case.name.clone());
            }
        }
        attempt.bound();
        self.record(Entry::Attempt(CaseAttempt {
            position: task.position,
            attempt: Some(attempt),
            settles,
            company,
        }));
        self.uplink.spool.room().await;
    }

    /// Lets the attempts that the case has had stand.
    pub async fn settle(&self, task: &Task) {
        let mut unmade = Attempt::new(
            Outcome::NotRun,
            "not confirmed: this run has used up its confirmations on this host",
        );
        unmade.set_purpose(Purpose::Alone);
        self.attempt(task, unmade, true).await;
    }

    /// Asking clears it.
    pub fn needs_canary(&self) -> bool {
        std::mem::take(&mut self.books.lock().unwrap().needs_canary)
    }

    /// Whether the chained case of this name failed or did not run.
    pub fn is_broken(&self, name: &str) -> bool {
        self.books.lock().unwrap().broken.contains(name)
    }

    pub fn give_back(&self, positions: Vec<u32>) {
        let mut books = self.books.lock().unwrap();
        for position in &positions {
            books.unsettled.remove(position);
        }
        drop(books);
        self.record(Entry::GiveBack(GiveBack { positions }));
    }

    /// Ends the lease. The coordinator requeues what is unsettled.
    pub fn close(&self) {
        let unfinished = !self.books.lock().unwrap().unsettled.is_empty();
        self.record(Entry::End(End { unfinished }));
    }
}
