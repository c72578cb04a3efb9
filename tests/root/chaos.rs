//! Runs suites while every part of the farm is harmed at random, and then checks the farm's account.
//!
//! `CHAOS_SEED`, `CHAOS_FAULTS`, `CHAOS_RESULTS` and `CHAOS_CASES` (in each run) make a longer one.

use std::collections::BTreeMap;
use std::fs::File;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::check::{Findings, Watch};
use crate::cluster::Fault::*;
use crate::cluster::{AGENTS, COORDINATORS, Cluster, DATABASE, Fault, PARTS};
use crate::support::*;

const CLIENTS: usize = 8;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect("a number"))
}

struct Chaos {
    cluster: Cluster,
    watch: Watch,
    /// Each with the name of its run.
    clients: Vec<Option<(String, Process)>>,
    submitted: u64,
    /// By part, with when it ends.
    harmed: BTreeMap<usize, (Fault, Instant)>,
    faults: BTreeMap<Fault, u64>,
}

impl Chaos {
    fn start() -> Chaos {
        let (program, cluster) = (fixtures::built().join("ledger"), Cluster::start());
        for client in 0..CLIENTS {
            say(Command::new("cp").arg("-RT").arg(&program).arg(cluster.path(&format!("suite-{client}"))))
                .exits(0);
        }
        let clients = (0..CLIENTS).map(|_| None).collect();
        Chaos {
            cluster,
            watch: Watch::default(),
            clients,
            submitted: 0,
            harmed: BTreeMap::new(),
            faults: BTreeMap::new(),
        }
    }

    fn submit(&mut self, client: usize) {
        self.submitted += 1;
        let (name, folder) =
            (format!("run{}", self.submitted), self.cluster.path(&format!("suite-{client}")));
        let (cases, state) = (setting("CHAOS_CASES", 200), self.cluster.path("state"));
        let config = format!(
            "name = 'ledger'\nkind = 'gtest'\nexecutables = ['bin/cases']\nisolation = 'shared'\ntimeout = '60s'\n\
             env = {{ RUN = '{name}', CASES = '{cases}', STATE = {state:?} }}\n[[override]]\ncases = ['*Alone']\nisolation = 'exclusive'"
        );
        std::fs::write(folder.join("hipfarm.toml"), config).unwrap();
        let choice: &[&str] = match self.submitted % 8 {
            1 => &["--wait-for-device", "--deadline", "3s"],
            2 => &["--on", "backend=sim", "--filter", "*Skips"],
            3..6 => &["--on", "backend=sim", "--exclude", "*Fails*"],
            _ => &["--on", "backend=sim"],
        };
        let mut command =
            self.cluster.hipfarm(DATABASE, &[&["run", text(&folder), "--build", &name], choice].concat());
        let log = File::options().create(true).append(true).open(self.cluster.path("clients.log")).unwrap();
        self.clients[client] = Some((name, Process::start(command.stdout(Stdio::null()).stderr(log))));
    }

    /// Ends the faults that are over, restarts what is down, and keeps the clients busy if asked to.
    fn tick(&mut self, submits: bool) {
        for (part, (fault, _)) in self.harmed.extract_if(.., |_, (_, until)| *until <= Instant::now()) {
            self.cluster.heal(part, fault);
        }
        self.cluster.revive(|part| matches!(self.harmed.get(&part), Some((Kill | Terminate, _))));
        for client in 0..CLIENTS {
            if let Some((name, process)) = &mut self.clients[client]
                && let Some(status) = process.0.try_wait().unwrap()
            {
                self.watch.exits.insert(std::mem::take(name), status.code());
                self.clients[client] = None;
            }
            // One at a time until the farm has learnt that the cases can share a process.
            if self.clients[client].is_none()
                && submits
                && (client == 0 || self.watch.results > setting("CHAOS_CASES", 200) * 2)
            {
                self.submit(client);
            }
        }
        self.watch.look(&self.cluster.db);
        std::thread::sleep(Duration::from_millis(50));
    }

    fn harm(&mut self, part: usize, fault: Fault, lasting: Duration) {
        if let std::collections::btree_map::Entry::Vacant(unharmed) = self.harmed.entry(part) {
            self.cluster.harm(part, fault);
            unharmed.insert((fault, Instant::now() + lasting));
            *self.faults.entry(fault).or_default() += 1;
        }
    }

    fn wait(&mut self, time: Duration) {
        let until = Instant::now() + time;
        while Instant::now() < until {
            self.tick(true);
        }
    }

    /// Lets every run end and every spool drain, and checks the lot.
    fn finish(&mut self) -> Findings {
        let start = Instant::now();
        while !(self.harmed.is_empty()
            && self.clients.iter().all(Option::is_none)
            && self.watch.unsealed == 0
            && self.cluster.spools_are_empty())
            && start.elapsed() < Duration::from_secs(240)
        {
            self.tick(false);
        }
        self.watch.check(&self.cluster)
    }
}

#[test]
fn nothing_is_lost_doubled_or_falsely_green() {
    let (seed, faults, results) =
        (setting("CHAOS_SEED", 1), setting("CHAOS_FAULTS", 42), setting("CHAOS_RESULTS", 3000));
    let (mut chaos, mut random, start) = (Chaos::start(), StdRng::seed_from_u64(seed), Instant::now());
    let kinds = |part| match part {
        DATABASE => &[Kill, Terminate, Freeze][..],
        _ if COORDINATORS.contains(&part) => &[Kill, Terminate, Freeze, Partition, CutOff],
        _ => &[Kill, Terminate, Freeze, Partition, FullDisk, Replay],
    };
    // Every kind of harm to every kind of part comes first, so that a short test has them all.
    let each = [DATABASE, COORDINATORS.start, AGENTS.start]
        .into_iter()
        .flat_map(|part| kinds(part).iter().map(move |kind| (part, *kind)));
    for (part, fault) in each {
        chaos.harm(part, fault, Duration::from_millis(500));
        chaos.wait(Duration::from_millis(800));
    }
    while chaos.faults.values().sum::<u64>() < faults || chaos.watch.results < results {
        let part = random.random_range(0..PARTS);
        // A fifth of them outlast a lease.
        let lasting = if random.random_bool(0.2) {
            random.random_range(3000..6000)
        } else {
            random.random_range(50..1500)
        };
        chaos.harm(part, *kinds(part).choose(&mut random).unwrap(), Duration::from_millis(lasting));
        chaos.wait(Duration::from_millis(random.random_range(100..1500)));
        assert!(start.elapsed().as_secs() < 300 + 3 * faults + results / 200, "the farm is getting nowhere");
    }
    let findings = chaos.finish();
    println!(
        "seed {seed}, {:.0?}, faults {:?}, {} bytes replayed\n{findings}",
        start.elapsed(),
        chaos.faults,
        chaos.cluster.replayed
    );
    assert!(findings.breaches.is_empty() && findings.tallies["results"] >= results);
}

#[test]
fn the_checker_sees_it_when_deduplication_is_broken() {
    let mut chaos = Chaos::start();
    let forgets = "CREATE FUNCTION forget() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.watermark := 0; RETURN NEW; END';
                   CREATE TRIGGER forget BEFORE UPDATE ON leases FOR EACH ROW EXECUTE FUNCTION forget()";
    block_on(sqlx::raw_sql(forgets).execute(&chaos.cluster.db)).unwrap();
    for part in AGENTS.cycle().take(100) {
        chaos.harm(part, Replay, Duration::from_millis(500));
        chaos.wait(Duration::from_millis(1500));
        if chaos.cluster.replayed > 2000 {
            break;
        }
    }
    let findings = chaos.finish();
    assert!(findings.breaches.contains_key("2: stored twice"), "{findings}");
}
