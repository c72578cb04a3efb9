//! Writes a lease's records, and keeps track of which of its cases are still owed.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use hipfarm_proto::wire::record::Entry;
use hipfarm_proto::wire::{CaseAttempt, End, GiveBack, Record};
use hipfarm_proto::{Attempt, Outcome, Purpose};

use super::run::Task;
use crate::uplink::Uplink;

pub struct Reporter<'a> {
    uplink: &'a Uplink,
    lease: i64,
    tasks: &'a [Arc<Task>],
    books: Mutex<Books>,
}

#[derive(Default)]
struct Books {
    sequence: u32,
    unsettled: BTreeSet<u32>,
    /// Names of the chained cases that failed or did not run.
    broken: BTreeSet<String>,
}

impl<'a> Reporter<'a> {
    pub fn new(uplink: &'a Uplink, lease: i64, tasks: &'a [Arc<Task>]) -> Self {
        let unsettled = tasks.iter().map(|task| task.position).collect();
        Reporter { uplink, lease, tasks, books: Mutex::new(Books { unsettled, ..Books::default() }) }
    }

    pub fn record(&self, entry: Entry) {
        let mut books = self.books.lock().unwrap();
        books.sequence += 1;
        self.uplink.spool.push(Record { lease: self.lease, sequence: books.sequence, entry: Some(entry) });
    }

    pub async fn attempt(&self, task: &Task, mut attempt: Attempt, settles: bool) {
        if settles {
            let mut books = self.books.lock().unwrap();
            books.unsettled.remove(&task.position);
            if task.case.chain.is_some() && !matches!(attempt.outcome(), Outcome::Passed | Outcome::Skipped) {
                books.broken.insert(task.case.name.clone());
            }
        }
        attempt.bound();
        self.record(Entry::Attempt(CaseAttempt { position: task.position, attempt: Some(attempt), settles }));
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

    /// Gives back what is unsettled, and ends the lease.
    pub fn close(&self) {
        let unsettled = std::mem::take(&mut self.books.lock().unwrap().unsettled);
        if !unsettled.is_empty() {
            // The rest of a chain is no good without its start.
            let owed = self
                .tasks
                .iter()
                .filter(|task| task.case.chain.is_some() || unsettled.contains(&task.position));
            self.give_back(owed.map(|task| task.position).collect());
        }
        self.record(Entry::End(End {}));
    }
}
